"""Runs a command, and ends it with all its descendants when standard input closes.

The kernel closes that pipe however its owner dies, so this also cleans up after SIGKILL.
Usage: supervisor.py GRACE_S SCRATCH_FOLDER COMMAND...
"""

import contextlib
import ctypes
import select
import shutil
import signal
import subprocess
import sys
import time

import psutil

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_INNER_DEADLINE_S = 10


def supervise(grace_s: float, scratch: str, command: list[str]) -> int:
    prctl = ctypes.CDLL(None).prctl
    # Orphans now become children of this process, so every descendant can be found by id.
    prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    child = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, cwd=scratch, preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    )
    try:
        while child.poll() is None and not select.select([sys.stdin], [], [], 0.25)[0]:
            pass
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(grace_s)
        status = child.poll()
        patience_ends = time.monotonic() + _INNER_DEADLINE_S
        while descendants := psutil.Process().children(recursive=True):
            for process in descendants:
                with contextlib.suppress(psutil.NoSuchProcess):
                    # A supervisor among them ends once its owner has, and has a folder of its own to remove first.
                    if time.monotonic() > patience_ends or not _supervises(process):
                        process.kill()
            psutil.wait_procs(descendants, timeout=1)
        shutil.rmtree(scratch, ignore_errors=True)
    return 128 - status if status is not None and status < 0 else status or 0


def _supervises(process: psutil.Process) -> bool:
    try:
        return __file__ in process.cmdline()
    except psutil.AccessDenied:
        return False


if __name__ == "__main__":
    sys.exit(supervise(float(sys.argv[1]), sys.argv[2], sys.argv[3:]))
