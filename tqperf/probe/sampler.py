"""Samples the stacks of the process that it runs in, waiting threads included, by way of py-spy.

With `hotspots=true`, py-spy samples the Python stacks of all processes, waiting included, in a further round that is
never timed. It takes 150 samples a second for ten seconds of each variant, scale and payload, and for up to thirty if a
slower operation is very short. The report lists the lines of each large stage, and the page has a flame graph for each
operation. Time in a library goes to the line of TransferQueue that called it.

Sampling slows a call, so each stage's samples are scaled to its timed seconds. A suspended coroutine is in no stack;
its time goes to the stage's probed function.

py-spy needs ptrace: `--cap-add SYS_PTRACE` in Docker, the capability `SYS_PTRACE` in Kubernetes, or
`kernel.yama.ptrace_scope` at 0 or 1 on a host. Without it the run warns and goes on.
"""

import ctypes
import json
import math
import os
import shutil
import signal
import subprocess
import sysconfig
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from tqperf.errors import MeasurementError
from tqperf.probe.patches import Patches

RATE = 150  # samples a second
_MARKS, _MARK_S = 30, 0.01
_PR_SET_PTRACER = 0x59616D61
_STOP_DEADLINE_S = 30
_DENIALS = ("permission", "permitted", "executable name")  # the same check guards /proc/PID/exe
_ALLOW = (
    "py-spy needs ptrace. In Docker add --cap-add SYS_PTRACE, in Kubernetes add SYS_PTRACE to the container's "
    "securityContext.capabilities, and on a host set the sysctl kernel.yama.ptrace_scope to 0 or 1."
)


class Frame(NamedTuple):
    function: str
    file: str
    line: int


Stack = tuple[Frame, ...]  # outermost first


class Sighting(NamedTuple):
    """py-spy notes only changes. The time until the next one is a fair estimate of the time spent in this stack."""

    at: float  # by `perf_counter`
    seconds: float
    stack: Stack


@dataclass(frozen=True)
class Sightings:
    seen: list[Sighting]  # without the stacks in which the threads were while the process had nothing to do
    failure: str | None = None


class _Absences(Patches):
    """py-spy does not note that a thread has gone, so its last stack seems to run on, until another takes its id."""

    def __init__(self) -> None:
        super().__init__()
        self._gaps: dict[int, list[list[float]]] = defaultdict(list)  # by thread id: from an end to the next start
        # A thread's first and last acts. Those that are running already will do the last too.
        begin, end = vars(threading.Thread)["_set_ident"], vars(threading.Thread)["_delete"]

        def beginning(thread: threading.Thread) -> None:
            begin(thread)
            if gaps := self._gaps[threading.get_ident()]:
                gaps[-1][1] = time.perf_counter()

        def ending(thread: threading.Thread) -> None:
            self._gaps[threading.get_ident()].append([time.perf_counter(), math.inf])
            end(thread)

        self.replace(threading.Thread, "_set_ident", beginning)
        self.replace(threading.Thread, "_delete", ending)

    def left_of(self, sighting: Sighting, thread: int) -> Iterator[Sighting]:
        """The parts in which a thread had that id. A sample stands for the interval after it, even beyond the end."""
        start, end = sighting.at, sighting.at + sighting.seconds
        for gone, back in self._gaps[thread]:
            if back > start and gone < end:
                last = max(gone, min(end, sighting.at + 1 / RATE))
                yield sighting._replace(at=start, seconds=last - start)
                start = max(back, last)
        if start < end:
            yield sighting._replace(at=start, seconds=end - start)


class Sampler:
    """Make it while the process is idle."""

    def __init__(self) -> None:
        # Files without a name, so that a process that is killed leaves none behind.
        self._file, errors = (open(os.memfd_create(name), "rb") for name in ("samples", "errors"))  # noqa: SIM115
        self._moments: list[float] = []
        program = shutil.which("py-spy", path=sysconfig.get_path("scripts")) or shutil.which("py-spy")
        if not program:
            raise MeasurementError("py-spy is not installed.")
        # Yama lets a process be traced by its own children only if it says so.
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(os.getpid()), 0, 0, 0)
        options = ["--idle", "--nonblocking", "--full-filenames", "--format", "chrometrace", "--rate", str(RATE)]
        self._spy = subprocess.Popen(
            [program, "record", *options, "--pid", str(os.getpid()), "--output", f"/dev/fd/{self._file.fileno()}"],
            pass_fds=[self._file.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        )
        if not any("Sampling" in line for line in self._spy.stdout or ()):
            self._spy.wait()
            said = os.pread(errors.fileno(), 4096, 0).decode(errors="replace").strip().partition("\n")[0].rstrip(".")
            is_denied = any(word in said.lower() for word in _DENIALS)
            raise MeasurementError(_ALLOW if is_denied else f"py-spy failed: {said}.")
        self._absences = _Absences()
        _mark(self._moments)

    def finish(self) -> Sightings:
        with self._file:
            self._spy.send_signal(signal.SIGINT)
            try:
                self._spy.communicate(timeout=_STOP_DEADLINE_S)
                seen = list(_sightings(json.loads(self._file.read())))
            except (OSError, ValueError, subprocess.TimeoutExpired) as error:
                self._spy.kill()
                return Sightings([], f"py-spy left no samples: {error}.")
            finally:
                self._absences.remove()
        depths = ((sum(frame[:2] == ("_mark", __file__) for frame in each.stack), each.at) for _, each in seen)
        # No mark was seen before it was made, and with so many, one was seen almost at once.
        shift = max((self._moments[depth - 1] - at for depth, at in depths if depth), default=None)
        if shift is None:
            return Sightings([], "py-spy's samples do not show this process.")
        shifted = ((thread, each._replace(at=each.at + shift)) for thread, each in seen)
        timed = [part for thread, each in shifted for part in self._absences.left_of(each, thread)]
        idle = {each.stack for each in timed if each.at <= self._moments[_MARKS // 2] < each.at + each.seconds}
        return Sightings([each for each in timed if each.stack not in idle])


def start_sampler(owner: Any) -> str | None:
    """Returns why it cannot."""
    try:
        owner._tqperf_sampler = Sampler()
    except MeasurementError as error:
        owner._tqperf_sampler = None
        return str(error)
    return None


def finish_sampler(owner: Any) -> Sightings:
    sampler: Sampler | None = owner._tqperf_sampler
    return sampler.finish() if sampler else Sightings([])


def _mark(moments: list[float]) -> None:
    """py-spy counts from a start of its own. The depth of this recursion shows it what time it is."""
    moments.append(time.perf_counter())
    time.sleep(_MARK_S)
    if len(moments) < _MARKS:
        _mark(moments)


def _sightings(events: list[dict[str, Any]]) -> Iterator[tuple[int, Sighting]]:
    """Each with its thread."""
    by_thread = defaultdict(list)
    for event in events:
        by_thread[event["tid"]].append(event)
    for thread, own in by_thread.items():
        stack: list[Frame] = []
        changes = []
        for microseconds, together in groupby(own, lambda event: event["ts"]):
            for event in together:
                if event["ph"] == "B":
                    stack.append(Frame(event["name"], event["args"]["filename"], event["args"]["line"] or 0))
                else:
                    stack.pop()
            changes.append((microseconds / 1e6, tuple(stack)))
        for (at, frames), (end, _) in pairwise(changes):
            if frames:
                yield thread, Sighting(at, end - at, frames)
