"""Joins a client's calls to what the servers noted, and so splits each stage that waits for a server into parts.

tqperf notes each request inside the controller and the storage units, and joins it to the client's call by its id. That
splits every stage that waits for a server, in `run`, `replay` and `profile`, on releases 0.1.8 to 0.1.11. The parts add
up to their stage. They are in `inside_s`, the stage tree, `inside.png` and Perfetto.

No request or reply arrives before it was sent, which bounds the offset between two clocks. `in_transit` is used where
that leaves an error above a tenth of the time on the way. A replay splits about its last 10,000 requests, and a profile
the first 10,000 calls of each process.
"""

import dataclasses
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap
from operator import itemgetter

from tqperf.probe.operation import Message, Operation, Span, Wait, slices
from tqperf.probe.server_log import Log, Served
from tqperf.probe.stages import IN_TRANSIT, INBOUND, OTHER, OUTBOUND, PARTS, QUEUE, SERVER_PARTS

Inside = dict[str, dict[str, float]]  # seconds by stage and part

_DRIFT = 1e-4  # the most by which two hosts' clocks differ in rate
_CLOCK_ERROR = 0.1  # the most that the offset's error may be, of a request's time on its way, to tell out from in


@dataclass(frozen=True)
class _Offset:
    """What must be added to a server's clock to give a client's lies between these."""

    low: float = -math.inf
    high: float = math.inf
    at: float = 0

    def narrowed(self, low: float, high: float, at: float) -> "_Offset":
        drift = _DRIFT * abs(at - self.at)
        return _Offset(max(low, self.low - drift), min(high, self.high + drift), at)

    @property
    def is_one_clock(self) -> bool:
        return self.low <= 0 <= self.high

    @property
    def value(self) -> float:
        return 0.0 if self.is_one_clock else (self.low + self.high) / 2

    @property
    def error(self) -> float:
        return 0.0 if self.is_one_clock else abs(self.high - self.low) / 2


class Servers:
    """The logs of the servers, by process.

    No request arrives before it was sent, and no reply either. That bounds the offset between two hosts' clocks.
    """

    def __init__(self, logs: Mapping[str, Log]) -> None:
        self._logs = logs
        self._by_request: dict[str, tuple[str, Served]] = {}
        self._by_thread: dict[tuple[str, int], list[Served]] = defaultdict(list)
        self._offsets: dict[tuple[str, str], _Offset] = defaultdict(_Offset)
        for process, log in logs.items():
            for served in starmap(Served, log.served):
                self._by_request[served.request] = process, served
                self._by_thread[process, served.thread].append(served)

    def joined(self, operations: Sequence[Operation]) -> list[Operation]:
        """The operations with their `waits`, and with the servers' collections that fell into them."""
        for operation in operations:
            for request, reply, process, served in self._exchanges(operation):
                self._learn(operation, request, reply, process, served)
        return [self._joined(operation) for operation in operations]

    def offset(self, client: str, server: str) -> float:
        """What to add to the server's clock, once operations between the two have been joined."""
        return self._offsets[client, server].value

    def _joined(self, operation: Operation) -> Operation:
        exchanges = list(self._exchanges(operation))
        waits = [wait for exchange in exchanges for wait in self._waits(operation, *exchange)]
        own = [(process, served.kind, served.own_s) for *_, process, served in exchanges if served.own_s is not None]
        collecting = dict(operation.gc_by_process_s)
        for process, log in self._logs.items():
            if (operation.process, process) in self._offsets:
                start = operation.clock_s - self.offset(operation.process, process)
                collecting[process] = _within(log.collections, start, start + operation.total_s)
        return dataclasses.replace(operation, waits=waits, served=own, gc_by_process_s=collecting)

    def _exchanges(self, operation: Operation) -> Iterator[tuple[Message, Message, str, Served]]:
        messages = {message.id: message for message in operation.messages}
        for request in operation.messages:
            process, served = self._by_request.get(request.id, ("", None))
            if served and served.reply in messages:
                yield request, messages[served.reply], process, served

    def _learn(self, operation: Operation, request: Message, reply: Message, process: str, served: Served) -> _Offset:
        key, origin = (operation.process, process), operation.clock_s
        low, high = origin + request.end_s - served.arrived, origin + reply.start_s - served.encoded
        self._offsets[key] = self._offsets[key].narrowed(low, high, origin)
        return self._offsets[key]

    def _waits(
        self, operation: Operation, request: Message, reply: Message, process: str, served: Served
    ) -> Iterator[Wait]:
        offset = self._learn(operation, request, reply, process, served)
        shift = offset.value - operation.clock_s
        moments = [moment + shift for moment in (served.arrived, served.decoded, served.worked, served.encoded)]
        on_its_way = moments[0] - request.end_s + reply.start_s - moments[-1]
        out, back = (OUTBOUND, INBOUND) if offset.error <= _CLOCK_ERROR * on_its_way else (IN_TRANSIT, IN_TRANSIT)
        stretches: list[tuple[float, str, str]] = [(request.start_s, out, served.kind)]
        for earlier in self._before(process, served, request.end_s - shift):
            stretches += [(max(earlier.arrived + shift, request.end_s), QUEUE, earlier.kind)]
            stretches += [(earlier.sent + shift, out, served.kind)]
        stretches += [(moment, part, served.kind) for moment, part in zip(moments, (*SERVER_PARTS, back), strict=True)]
        for (start, part, kind), (end, _, _) in pairwise([*stretches, (reply.end_s, "", "")]):
            if end > start:
                yield Wait(request.span_id, request.id, kind, part, process, served.thread, start, end)

    def _before(self, process: str, served: Served, since: float) -> list[Served]:
        """The requests that the same thread was handling after `since`, and before this one."""
        own = self._by_thread[process, served.thread]
        first = bisect_right(own, since, key=lambda each: each.sent)
        return own[first : bisect_right(own, served.arrived, key=lambda each: each.sent)]


@dataclass(frozen=True, slots=True)
class Stretch:
    """A time in which one span was at work, and in one part of a wait or in none."""

    start_s: float
    end_s: float
    share: float  # of that time, which it has in common with the other spans at work
    span: Span
    wait: Wait | None

    @property
    def seconds(self) -> float:
        return (self.end_s - self.start_s) * self.share


def stretches(operation: Operation) -> Iterator[Stretch]:
    """They add up to the operation's time, and by stage to what `attribute` gives."""
    waits: dict[int, list[Wait]] = defaultdict(list)
    for wait in sorted(operation.waits, key=lambda wait: wait.start_s):
        waits[wait.span_id].append(wait)
    for start, end, at_work in slices(operation.spans):
        for span in at_work:
            moment, share = start, 1 / len(at_work)
            for wait in waits.get(span.span_id, ()):
                first, last = max(wait.start_s, moment), min(wait.end_s, end)
                if last > first:
                    if first > moment:
                        yield Stretch(moment, first, share, span, None)
                    yield Stretch(first, last, share, span, wait)
                    moment = last
            if end > moment:
                yield Stretch(moment, end, share, span, None)


@dataclass(frozen=True)
class Split:
    inside_s: Inside  # the parts add up to their stage; a stage that waited for no server is left out
    behind_s: dict[str, float]  # the time in `server_queue`, by the request and the server that it was behind


def split(operation: Operation) -> Split:
    parts: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    behind: dict[str, float] = defaultdict(float)
    for each in stretches(operation) if operation.waits or operation.part_shares else ():
        shares = operation.part_shares.get(each.span.name) or {each.wait.part if each.wait else OTHER: 1}
        for part, share in shares.items():
            parts[each.span.stage][part] += each.seconds * share
        if each.wait and each.wait.part == QUEUE:
            behind[f"{each.wait.kind} in {each.wait.process}"] += each.seconds
    return Split({stage: _in_order(own) for stage, own in parts.items() if set(own) != {OTHER}}, dict(behind))


def apportioned(stages_s: Mapping[str, float], splits: Iterable[Inside]) -> Inside:
    """Each stage's time, divided as the splits together divide theirs."""
    sums = summed(splits)
    return {
        stage: {part: seconds * stages_s[stage] / sum(own.values()) for part, seconds in own.items()}
        for stage in stages_s
        if (own := sums.get(stage))
    }


def summed(splits: Iterable[Inside]) -> Inside:
    sums: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for each in splits:
        for stage, parts in each.items():
            for part, seconds in parts.items():
                sums[stage][part] += seconds
    return {stage: _in_order(own) for stage, own in sums.items()}


def _in_order(parts: Mapping[str, float]) -> dict[str, float]:
    return {part: parts[part] for part in PARTS if part in parts} | dict(parts)


def _within(spans: Sequence[tuple[float, float]], start: float, end: float) -> float:
    """How much of these times, which follow one another, lies between the two."""
    own = spans[bisect_right(spans, start, key=itemgetter(1)) : bisect_right(spans, end, key=itemgetter(0))]
    return sum((min(last, end) - max(first, start) for first, last in own), 0.0)
