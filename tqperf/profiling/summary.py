"""A profile's calls, summed up so that those which overlap do not count one moment twice.

Field names are the JSON keys. Processes are placed by their hosts' clocks.
"""

import pickle
from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tqperf.errors import some_of
from tqperf.probe import stages
from tqperf.probe.inside import Inside, Servers, split, summed
from tqperf.probe.server_log import Log
from tqperf.profiling.format import Call, server_logs
from tqperf.stats.summary import percentiles, total_parts
from tqperf.units import format_seconds

_NS = 1e9
_MOST_FIELDS = 100
MOST_SPLIT = 10_000  # calls of one process


@dataclass(frozen=True, kw_only=True)
class InFlight:
    busy_s: float  # the time with any of the calls in flight
    mean_in_flight: float  # during that time
    most_in_flight: int


@dataclass(frozen=True, kw_only=True)
class CallTotals(InFlight):
    """The finished calls of one function from one place."""

    call: str
    site: str | None
    op: str
    count: int
    failed: int
    bytes: int | None  # a lower bound if there are unsized_calls
    unsized_calls: int
    keys: int | None
    fields: list[str]
    actors: list[str]
    time_sum_s: float
    p50_s: float | None
    p90_s: float | None
    p99_s: float | None
    stages_s: dict[str, float]  # they add up to time_sum_s
    inside_s: Inside = field(default_factory=dict)  # the parts of a stage add up to it
    behind_s: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Caller(InFlight):
    process: str
    actor: str | None
    count: int


@dataclass(frozen=True, kw_only=True)
class OpenCall:
    call: str
    site: str | None
    op: str
    stage: str
    function: str
    age_s: float  # when its process last reported
    started_at: float  # Unix time
    process: str
    actor: str | None


@dataclass
class _Tally:
    edges: "array[int]" = field(default_factory=lambda: array("q"))  # each call's start and end
    sums: Counter[str] = field(default_factory=Counter)
    stages_ns: Counter[str] = field(default_factory=Counter)
    fields: dict[str, None] = field(default_factory=dict)
    whole: list[bytes] = field(default_factory=list)  # pickled operations, which take a tenth of the memory


class Tallies:
    """What is kept of one file while it is read: two numbers a call, and its first calls whole."""

    def __init__(self) -> None:
        self.groups: dict[tuple[str, str | None, str, str, str | None], _Tally] = defaultdict(_Tally)
        self.open: list[Call] = []
        self.server: tuple[str | None, Log] = None, Log()  # its actor's name, and what it served
        self.unsplit = 0
        self._kept = 0

    def add(self, call: Call, stages_ns: Mapping[str, int]) -> None:
        operation = call.operation
        tally = self.groups[call.name, call.site, operation.kind, operation.process, call.actor]
        tally.edges.extend((call.start_ns, call.start_ns + call.total_ns))
        tally.sums.update(failed=operation.failed, unsized=call.unsized, bytes=operation.bytes or 0)
        tally.sums.update(keys=call.keys or 0, without_keys=call.keys is None)
        tally.stages_ns.update(stages_ns)
        if operation.messages:
            if self._kept < MOST_SPLIT:
                self._kept += 1
                tally.whole.append(pickle.dumps(operation))
            else:
                self.unsplit += 1
        if len(tally.fields) < _MOST_FIELDS:
            tally.fields |= dict.fromkeys(call.fields)


@dataclass(frozen=True)
class ProfileSummary:
    in_flight: InFlight  # open calls included, as in `callers`
    calls: list[CallTotals]
    callers: list[Caller]
    open_calls: list[OpenCall]
    unsplit: int = 0

    @property
    def results(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "unsplit"}

    @property
    def warnings(self) -> list[str]:
        found = []
        if unsized := [each for each in self.calls if each.unsized_calls]:
            found.append(
                f"{sum(each.unsized_calls for each in unsized):,} of the calls moved values whose size is not known "
                f"(in {some_of([each.call for each in unsized])}), so bytes and rates are too low"
            )
        if self.unsplit:
            found.append(
                f"Only the first {MOST_SPLIT:,} calls of a process are split into parts, so {self.unsplit:,} count "
                "as `other`"
            )
        if self.open_calls:
            oldest = self.open_calls[0]
            found.append(
                f"{len(self.open_calls):,} of the calls had not returned, and counts leave those out; the oldest is "
                f"{oldest.call}, open for {format_seconds(oldest.age_s)} and in {oldest.stage}"
            )
        return found


def summarise(files: Sequence[Tallies]) -> ProfileSummary:
    by_call: dict[tuple[str, str | None, str], list[tuple[_Tally, str | None]]] = defaultdict(list)
    by_process: dict[tuple[str, str | None], array[int]] = defaultdict(lambda: array("q"))
    finished: Counter[tuple[str, str | None]] = Counter()
    for file in files:
        for (name, site, op, process, actor), tally in file.groups.items():
            by_call[name, site, op].append((tally, actor))
            by_process[process, actor] += tally.edges
            finished[process, actor] += len(tally.edges) // 2
        for call in file.open:
            by_process[call.operation.process, call.actor].extend((call.start_ns, call.start_ns + call.total_ns))
    servers = Servers(server_logs(file.server for file in files))
    calls = [_totals(*key, parts, servers) for key, parts in by_call.items()]
    callers = [
        Caller(**vars(in_flight([edges])), process=process, actor=actor, count=finished[process, actor])
        for (process, actor), edges in by_process.items()
    ]
    return ProfileSummary(
        in_flight(list(by_process.values())),
        sorted(calls, key=lambda each: -each.busy_s),
        sorted(callers, key=lambda each: -each.busy_s),
        sorted((_open_call(call) for file in files for call in file.open), key=lambda each: -each.age_s),
        sum(file.unsplit for file in files),
    )


def in_flight(edges: Sequence[Sequence[int]]) -> InFlight:
    """Of calls that are given as alternating starts and ends, in nanoseconds."""
    moments = np.concatenate([np.asarray(each, np.int64) for each in (*edges, ())])
    changes = np.tile([1, -1], len(moments) // 2)
    order = np.lexsort((changes, moments))
    levels, lengths = np.cumsum(changes[order])[:-1], np.diff(moments[order])
    busy = int(lengths[levels > 0].sum())
    return InFlight(
        busy_s=busy / _NS,
        mean_in_flight=float(np.dot(levels, lengths.astype(float))) / busy if busy else 0.0,
        most_in_flight=int(levels.max(initial=0)),
    )


def _totals(
    name: str, site: str | None, op: str, parts: Sequence[tuple[_Tally, str | None]], servers: Servers
) -> CallTotals:
    tallies = [tally for tally, _ in parts]
    times = np.diff(np.concatenate([each.edges for each in tallies]).reshape(-1, 2)).ravel() / _NS
    sums = sum((each.sums for each in tallies), Counter[str]())
    stages_ns = sum((each.stages_ns for each in tallies), Counter[str]())
    p50, p90, p99 = percentiles(times).values()
    stages_s = {stage: stages_ns[stage] / _NS for stage in stages.in_order(stages_ns)}
    splits = [split(*servers.joined([pickle.loads(whole)])) for each in tallies for whole in each.whole]
    return CallTotals(
        **vars(in_flight([each.edges for each in tallies])),
        call=name,
        site=site,
        op=op,
        count=len(times),
        failed=sums["failed"],
        bytes=None if sums["unsized"] and not sums["bytes"] else sums["bytes"],
        unsized_calls=sums["unsized"],
        keys=None if sums["without_keys"] else sums["keys"],
        fields=list(dict.fromkeys(name for each in tallies for name in each.fields))[:_MOST_FIELDS],
        actors=sorted({actor for _, actor in parts if actor}),
        time_sum_s=float(times.sum()),
        p50_s=p50,
        p90_s=p90,
        p99_s=p99,
        stages_s=stages_s,
        inside_s=_filled(summed(each.inside_s for each in splits), stages_s),
        behind_s=total_parts(each.behind_s for each in splits),
    )


def _filled(inside: Inside, stages_s: Mapping[str, float]) -> Inside:
    """What was not split is `other`."""
    named = {stage: {part: own[part] for part in own if part != stages.OTHER} for stage, own in inside.items()}
    return {stage: own | {stages.OTHER: max(0.0, stages_s[stage] - sum(own.values()))} for stage, own in named.items()}


def _open_call(call: Call) -> OpenCall:
    span, operation = call.innermost(), call.operation
    return OpenCall(
        call=call.name,
        site=call.site,
        op=operation.kind,
        stage=span.stage,
        function=span.name,
        age_s=call.total_ns / _NS,
        started_at=operation.started_at,
        process=operation.process,
        actor=call.actor,
    )
