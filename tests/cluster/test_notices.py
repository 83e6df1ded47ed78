import subprocess
import sys

import pytest

PROGRAM = """
import time
from tqperf.cluster.connection import connected

with connected():
    import ray
    from ray._private.utils import push_error_to_driver

    for _ in range(30):  # the driver subscribes in the background
        for text in ("WARNING: 8 PYTHON worker processes have been started on node: a", "A node has died."):
            push_error_to_driver(ray._private.worker.global_worker, "notice", text)
        time.sleep(0.1)
"""


@pytest.mark.system
def test_rays_notices_stay_out_of_stdout():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True, timeout=300)
    assert done.stdout == ""
    assert "Ray: A node has died.\n" in done.stderr and "worker processes" not in done.stderr
