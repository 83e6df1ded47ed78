"""Gives each stack that was seen to the operation and the stage that it was working for."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tqperf.probe.code import PACKAGE, SourceCode, short_path
from tqperf.probe.inside import Servers, stretches
from tqperf.probe.operation import Operation, Span, Wait
from tqperf.probe.points import POINTS
from tqperf.probe.sampler import RATE, Frame, Sighting, Stack
from tqperf.probe.stages import role_of
from tqperf.results.rows import Sample

_LATE_S = 0.002  # py-spy notes the time a little after it has looked
_IDLE_FILES = ("selectors.py", "threading.py", "queue.py", "concurrent/futures/thread.py", "zmq/sugar/poll.py")
_MODULES = {point.name: point.target.partition(":")[0] or "interface" for point in POINTS}


def sample_rows(
    operations: Sequence[Operation],
    calls: Mapping[str, int],
    servers: Servers,
    seen: Mapping[str, Sequence[Sighting]],
    code: SourceCode,
    **place: Any,
) -> list[Sample]:
    """`calls` is by kind, `seen` is by process, and `place` is the variant, scale and payload."""
    counts = Counter[tuple[str, str, str, Stack]]()
    seconds: dict[tuple[str, str, str, Stack], float] = defaultdict(float)
    for process, sightings in seen.items():
        busy = sorted(each._replace(stack=stack) for each in sightings if (stack := _trimmed(each.stack)))
        for operation, stage, each, share in _placed(process, busy, operations, servers):
            key = operation.kind, stage, role_of(process), each.stack
            counts[key] += max(1, round(each.seconds * RATE))
            seconds[key] += each.seconds * share / calls[operation.kind]
    for key in _awaiting(operations, code):
        seconds.setdefault(key, 1 / (RATE * calls[key[0]]))
    return [
        Sample(
            **place,
            op=op,
            stage=stage,
            process=process,
            stack=[f"{frame.function} ({frame.file})" for frame in stack],
            **(owner := _owner(stack))._asdict(),
            code=code.line(owner.file, owner.line),
            seconds=own,
            count=counts[op, stage, process, stack],
        )
        for (op, stage, process, stack), own in seconds.items()
    ]


def _placed(
    process: str, sightings: Sequence[Sighting], operations: Sequence[Operation], servers: Servers
) -> Iterator[tuple[Operation, str, Sighting, float]]:
    """With the share that is this operation's, since a server works for all the clients that are waiting."""
    moments, found = [each.at for each in sightings], defaultdict(list)
    for operation in operations:
        waits = [wait for wait in operation.waits if wait.process == process]
        if operation.process != process and not waits:
            continue
        start = operation.clock_s - (servers.offset(operation.process, process) if waits else 0)
        for index in range(bisect_right(moments, start), bisect_right(moments, start + operation.total_s)):
            at_s, stack = moments[index] - start, sightings[index].stack
            span = _served(operation, waits, at_s, stack) if waits else _own(operation, at_s, stack)
            if span:
                found[index].append((operation, span.stage))
    for index, own in found.items():
        yield from ((operation, stage, sightings[index], 1 / len(own)) for operation, stage in own)


def _own(operation: Operation, at_s: float, stack: Stack) -> Span | None:
    """The innermost probed function in the stack. The event loop's own work goes to the latest span that is open."""
    near = [span for span in operation.spans if _distance(span, at_s) <= _LATE_S]
    for frame in reversed(stack):
        named = [span for span in near if _bare(span.name) == _bare(frame.function) and _is_package(frame)]
        if named:
            return min(named, key=lambda span: _distance(span, at_s))
    return max((span for span in near if not _distance(span, at_s)), key=lambda span: span.start_s, default=None)


def _served(operation: Operation, waits: Sequence[Wait], at_s: float, stack: Stack) -> Span | None:
    nearest = min(waits, key=lambda wait: _distance(wait, at_s))
    is_for_it = _distance(nearest, at_s) <= _LATE_S and any(map(_is_package, stack))
    return operation.spans[nearest.span_id] if is_for_it else None


def _awaiting(operations: Sequence[Operation], code: SourceCode) -> Iterator[tuple[str, str, str, Stack]]:
    """A suspended coroutine is in no stack. So each stage names the probed function with most time of its own."""
    own_s: dict[tuple[str, str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for operation in operations:
        for each in stretches(operation):
            key = operation.kind, each.span.stage, role_of(operation.process)
            own_s[key][each.span.name] += 0 if each.wait else each.seconds
    lines = {(function.file, function.name): function.line for function in code.functions}
    for key, by_name in own_s.items():
        name = max(by_name, key=by_name.__getitem__)
        file = f"{PACKAGE}/{_MODULES[name].replace('.', '/')}.py" if name in _MODULES else ""
        function = _bare(name) if file else name
        yield *key, (Frame(function, file, lines.get((file, function), 0)),)


def _trimmed(whole: Stack) -> Stack:
    """From TransferQueue's first frame or the event loop's callback on, without tqperf's frames.

    Empty for a thread that waits for another, and for Ray's and tqperf's own work.
    """
    stack = [frame._replace(file=short_path(frame.file)) for frame in whole]
    callback = max((at + 1 for at, frame in enumerate(stack) if frame.file == "asyncio/events.py"), default=0)
    first = callback or next((at for at, frame in enumerate(stack) if _is_package(frame)), None)
    if first is None or stack[-1].file in _IDLE_FILES:
        return ()
    return tuple(frame for frame in stack[first:] if not frame.file.startswith("tqperf/"))


def _owner(stack: Stack) -> Frame:
    """The line to change is TransferQueue's, whichever library it calls."""
    frame = next(filter(_is_package, reversed(stack)), stack[-1])
    return frame._replace(function=_bare(frame.function))


def _is_package(frame: Frame) -> bool:
    return frame.file.startswith(f"{PACKAGE}/")


def _bare(name: str) -> str:
    """Without its class. A comprehension or a lambda is part of the function around it."""
    return next((part for part in reversed(name.split(".")) if not part.startswith("<")), name)


def _distance(span: Span | Wait, at_s: float) -> float:
    return max(0.0, span.start_s - at_s, at_s - span.end_s)
