"""Counts the lines of TransferQueue that a process runs, each for the call or the request that it works for.

It slows them many times over, so it runs only in sessions that are not timed. A thread cannot be traced once it runs,
so Ray calls `install` in each process before anything else.
"""

import functools
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, TypeVar, cast

from tqperf.probe.code import PACKAGE, short_path
from tqperf.probe.patches import Patches, message_class
from tqperf.probe.recorder import current

# Ray's `worker_process_setup_hook`, which as a variable also reaches the actors that an actor creates.
VARIABLES = {"__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR": f"{__name__}.install"}

Line = tuple[str, int]  # file and number
_Value = TypeVar("_Value")


@dataclass
class Tally:
    lines: dict[Line, int] = field(default_factory=lambda: defaultdict(int))
    callers: dict[Line, tuple[Line, ...]] = field(default_factory=dict)  # in the package, when the line first ran
    request: str = ""  # its kind, in a server
    bytes: int = 0  # of that request and its reply


@dataclass
class Counts:
    """Of one process. What runs for no call and no request is start-up, or a loop that waits."""

    outside: Tally = field(default_factory=Tally)
    calls: dict[tuple[float, str], Tally] = field(default_factory=lambda: defaultdict(Tally))  # by `clock_s` and stage
    requests: dict[str, Tally] = field(default_factory=dict)  # by id


class _InHand(threading.local):
    request: Tally | None = None


_counts: Counts | None = None
_in_hand = _InHand()
_known: dict[object, object] = {}


def install() -> None:
    global _counts
    _counts = Counts()
    threading.settrace(_on_call)
    trace_this_thread()


def trace_this_thread() -> None:
    """For Ray's own threads, which `threading` does not start. It does nothing in a process that does not count."""
    if _counts:
        sys.settrace(_on_call)


def count_requests(_: object) -> bool:
    """Run inside a server. A request's lines are those of its thread from decoding it to sending the reply."""
    import zmq

    if not _counts or not (messages := message_class()):
        return False
    decode, send = messages.deserialize.__func__, zmq.Socket.send_multipart

    @functools.wraps(decode)
    def decoding(cls: Any, frames: Any, *args: Any, **kwargs: Any) -> Any:
        tally = _in_hand.request = Tally(bytes=_size(frames))
        message = decode(cls, frames, *args, **kwargs)
        tally.request = message.request_type.name
        _counts.requests[message.request_id] = tally
        return message

    @functools.wraps(send)
    def sending(socket: Any, frames: Any, *args: Any, **kwargs: Any) -> Any:
        if tally := _in_hand.request:
            tally.bytes, _in_hand.request = tally.bytes + _size(frames), None
        return send(socket, frames, *args, **kwargs)

    patches = Patches()
    patches.replace(messages, "deserialize", classmethod(decoding))
    patches.replace(zmq.Socket, "send_multipart", sending)
    return True


def take_counts(_: object) -> Counts | None:
    """All since the process began, or None if something else has taken over the tracing."""
    if not _counts or threading.gettrace() is not _on_call:
        return None
    sys.settrace(None)  # sending them runs no line of the package, and would take several times as long

    def copy(tally: Tally) -> Tally:
        """The other threads go on."""
        return Tally(tally.lines.copy(), tally.callers.copy(), tally.request, tally.bytes)

    calls, requests = (
        {key: copy(tally) for key, tally in list(tallies.items())} for tallies in (_counts.calls, _counts.requests)
    )
    return Counts(copy(_counts.outside), calls, requests)  # type: ignore[arg-type]


def _on_call(frame: FrameType, event: str, _: object) -> Callable[..., Any] | None:
    return _on_line if _in_package(frame.f_code.co_filename) else None


def _on_line(frame: FrameType, event: str, _: object) -> Callable[..., Any]:
    if event == "line" and _counts:
        span = current.get()
        if span and not span.operation.ended:
            tally = _counts.calls[span.operation.calls[0].start, span.stage]
        else:
            tally = _in_hand.request or _counts.outside
        line = _shared((_in_package(frame.f_code.co_filename), frame.f_lineno))
        tally.lines[line] += 1
        if line not in tally.callers:
            tally.callers[line] = _callers(frame)
    return _on_line


def _callers(frame: FrameType) -> tuple[Line, ...]:
    found, caller = [], frame.f_back
    while caller:
        if file := _in_package(caller.f_code.co_filename):
            found.append((file, caller.f_lineno))
        caller = caller.f_back
    return _shared(tuple(found))


def _shared(value: _Value) -> _Value:
    """The same lines and callers recur in thousands of tallies, and pickle sends one object once."""
    return cast(_Value, _known.setdefault(value, value))


@functools.cache
def _in_package(path: str) -> str:
    """The file's short path, or nothing if it is not TransferQueue's."""
    return file if (file := short_path(path)).startswith(f"{PACKAGE}/") else ""


def _size(frames: Any) -> int:
    return sum(memoryview(frame).nbytes for frame in frames)
