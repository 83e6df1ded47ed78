import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support.waiting import wait_for

from tqperf.cluster.child import Child
from tqperf.errors import MeasurementError

OWNER = """
import time
from tqperf.cluster.child import Child
child = Child("server", ["sh", "-c", "(setsid sleep 300 &); touch ready; sleep 300"])
child.wait_until((child.scratch / "ready").exists, 30)
print(child.scratch, flush=True)
time.sleep(300)
"""


def test_a_killed_owner_leaves_no_process_and_no_folder(tmp_path):
    with subprocess.Popen([sys.executable, "-c", OWNER], stdout=subprocess.PIPE, text=True) as owner:
        scratch = tmp_path / owner.stdout.readline().strip()
        family = psutil.Process(owner.pid).children(recursive=True)
        owner.kill()
    assert len(family) >= 4  # the supervisor behind its shell, the server and a detached grandchild
    wait_for(lambda: not scratch.exists(), "the scratch folder to go", 30)
    assert not [process for process in family[2:] if process.is_running()]


def test_a_server_that_started_servers_leaves_none_of_their_folders():
    with Child("outer", [sys.executable, "-u", "-c", OWNER]) as outer:
        inner = Path(wait_for(lambda: outer.output().strip(), "the inner server", 30))
        assert inner.is_dir()
    assert not inner.exists() and not outer.scratch.exists()


def test_a_server_that_ends_at_once_is_reported_with_its_output():
    with pytest.raises(MeasurementError, match=r"server ended as it started.*port in use"):
        Child("server", ["sh", "-c", "echo port in use; exit 1"]).wait_until(lambda: False, 30)
