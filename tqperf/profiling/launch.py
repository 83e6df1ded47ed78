"""Runs a command with profiling switched on, and otherwise as if it had been started directly.

The program keeps its descriptors, signals and exit status, and dies if tqperf is killed. `--format json` sends its
stdout to stderr, and prints `exit_status`, `folder` and `files[]`. From Python, put `with tqperf.profile("prof"):`
around `ray.init` and the work, and import TransferQueue's functions by name only inside it. Its workers record until
they end.
"""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from tqperf.errors import InputError
from tqperf.profiling.format import profile_files
from tqperf.profiling.session import make_folder, profiling_env

_PR_SET_PDEATHSIG = 1
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_RELAYED = (
    *_FROM_KEYBOARD,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGXCPU,
)


def run_profiled(command: Sequence[str], path: Path, stdout_to_stderr: bool = False) -> tuple[int, list[Path]]:
    """The command's exit status, as a shell would give it, and the trace files."""
    folder = make_folder(path)
    if profile_files(folder):
        raise InputError(f"{folder} already holds a profile, and two jobs would be analysed as one. Name a new folder.")
    env = os.environ | profiling_env(folder, os.environ.get("PYTHONPATH"))
    children: list[subprocess.Popen[bytes]] = []
    early: list[int] = []

    def relay(number: int, _: object) -> None:
        if not children:
            early.append(number)
        # A terminal sends Ctrl-C and Ctrl-\ to the job as well, and a second one would cut its clean-up short.
        elif number not in _FROM_KEYBOARD or not _in_foreground():
            children[0].send_signal(number)

    with ExitStack() as stack:
        for number in _RELAYED:
            # The program inherits that a signal is ignored, as under nohup, only if there is no handler here.
            if signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, relay))
        try:
            stdout = sys.__stderr__ if stdout_to_stderr else None
            children.append(subprocess.Popen(command, env=env, stdout=stdout, close_fds=False, preexec_fn=_tie()))
        except OSError as error:
            raise InputError(f"Cannot run '{command[0]}': {error.strerror}.") from error
        for sent in early:
            children[0].send_signal(sent)
        status = children[0].wait()
    return 128 - status if status < 0 else status, profile_files(folder)


def _tie() -> Callable[[], None] | None:
    """SIGKILL cannot be passed on, so Linux is asked to send it to the program when this process ends."""
    prctl = getattr(ctypes.CDLL(None), "prctl", None)
    return prctl and (lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL))


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
