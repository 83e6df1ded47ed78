"""The real py-spy, on the test's own process."""

import os
import subprocess
import sys
import threading
import time

import pytest

from tqperf.probe.code import SourceCode, short_path
from tqperf.probe.sampler import Sampler
from tqperf.probe.usage import Neighbours

DENIED = """
import ctypes, types
from tqperf.probe.sampler import start_sampler
PR_SET_DUMPABLE, PR_CAPBSET_DROP, CAP_SYS_PTRACE = 4, 24, 19
ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_SYS_PTRACE, 0, 0, 0)
ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
print(start_sampler(types.SimpleNamespace()))
"""


def test_a_sleep_is_seen_when_it_happens(monkeypatch, tmp_path):
    def dozing():
        time.sleep(0.6)

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    sampler = Sampler()
    assert not list(tmp_path.iterdir())  # which a kill would leave behind
    began = time.perf_counter()
    dozing()
    ended = time.perf_counter()
    seen = [each for each in sampler.finish().seen if each.stack[-1].function.endswith("dozing")]
    assert seen and all(began - 0.2 < each.at < ended for each in seen)
    assert sum(each.seconds for each in seen) > 0.3


def test_where_ptrace_is_denied_it_says_how_to_allow_it():
    assert "--cap-add SYS_PTRACE" in subprocess.check_output([sys.executable, "-c", DENIED], text=True)


def test_a_functions_digest_ignores_comments_and_place_but_not_code():
    texts = ("def f():\n    return 1\n", "\n# why\ndef f():\n    return 1  # so\n", "def f():\n    return 2\n")
    first, moved, changed = (SourceCode({"a.py": text}).functions[0] for text in texts)
    assert (first.digest == moved.digest != changed.digest, moved.line) == (True, 3)


def test_a_file_has_one_name_wherever_its_package_is():
    names = {
        "/opt/tqperf/.venv/lib/python3.11/site-packages/transfer_queue/client.py": "transfer_queue/client.py",
        "/home/a/.cache/tqperf/transferqueue/12ab/transfer_queue/utils/x.py": "transfer_queue/utils/x.py",
        "/opt/tqperf/.venv/lib/python3.11/site-packages/zmq/sugar/poll.py": "zmq/sugar/poll.py",
        "/opt/tqperf/python/lib/python3.12/asyncio/events.py": "asyncio/events.py",
        "/opt/tqperf/tqperf/probe/recorder.py": "tqperf/probe/recorder.py",
    }
    assert {path: short_path(path) for path in names} == names


def test_the_cpu_time_of_another_process_is_read_and_one_that_has_ended_is_left_out():
    code = (
        "import time\ninput()\nend = time.process_time() + 0.2\nwhile time.process_time() < end: pass\nprint()\ninput()"
    )
    with subprocess.Popen([sys.executable, "-u", "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        instrument = Neighbours({"busy": other.pid, "own": os.getpid(), "gone": 2**22 + 1})
        instrument.start("put")
        os.write(other.stdin.fileno(), b"\n")
        other.stdout.readline()
        instrument.stop()
        seen = instrument.drain()
        other.kill()
    assert seen["cpu_by_process_s"].keys() == seen["rss_by_process_bytes"].keys() == {"busy", "own"}
    assert 0.2 <= seen["cpu_by_process_s"]["busy"] < 1


@pytest.mark.parametrize(("threads", "each_s"), [(1, 0.4), (8, 0.05)])
def test_a_thread_counts_only_while_it_lives(threads, each_s):
    def dozing():
        time.sleep(each_s)

    sampler = Sampler()
    for _ in range(threads):
        thread = threading.Thread(target=dozing)
        thread.start()
        thread.join()
        time.sleep(1.2 / threads)
    seen_s = sum(each.seconds for each in sampler.finish().seen if each.stack[-1].function.endswith("dozing"))
    assert 0.2 < seen_s < 0.9
