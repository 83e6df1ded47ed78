"""A profile's calls, summed up so that those which overlap do not count one moment twice.

Field names are the JSON keys. Processes are placed by their hosts' clocks.

The job's time runs from its first call to its last, by the hosts' clocks.

- `in_flight`: `busy_s`, the time with any call in flight, and `mean_in_flight` and `most_in_flight` during it.
- `callers[]`: The same for each `process` and `actor`.
- `calls[]`: The same for each `call` and `site`, with `count`, `bytes`, `keys`, `fields`, `p50_s`, `p90_s`, `p99_s`,
  `stages_s`, and `inside_s` and `behind_s`.
- `calls[].empty`, `starved_s`: Replies without samples, and the time that consumers starved.
- `live`, `uncleared_partitions[]`, `drifts[]`: What the job keeps, and what grows.
- `open_calls[]`: Calls that have not returned: `call`, `site`, `stage`, and `age_s` when the process last reported.

In a thread's time, its concurrent calls share each moment equally. `time_sum_s` and `stages_s` are plain sums.

- `live`: `keys` and `bytes` at the end, and `most_keys` and `most_bytes`. With `unsized`, the bytes are lower bounds.
- `uncleared_partitions[]`: Each one's `partition` (the CRC-32 of its name), the `call` and `site` of its first write,
  `fields`, `age_s`, `keys` and `bytes`. One is left out while it is younger than another from that site was at its
  first clear.
- `drifts[]`: A `verdict` (`growing`, `flat` or `inconclusive`), with `per_iteration` and its `interval`, and `level`
  and `last` at the two ends.
"""

import pickle
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tqperf.errors import some_of
from tqperf.probe import stages
from tqperf.probe.inside import Inside, Servers, split, summed
from tqperf.probe.server_log import Log
from tqperf.profiling.format import SIZES, SUFFIX, Call, Decoder, server_logs
from tqperf.profiling.growth import LIVE_BYTES, LIVE_KEYS, JobClock, JobDrift, Series, job_growth
from tqperf.profiling.live import Changes, Holdings, Live, UnclearedPartition
from tqperf.profiling.polls import Polls
from tqperf.stats.summary import percentiles, total_parts
from tqperf.units import format_seconds
from tqperf.verdicts.drifts import TIME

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
    empty: int | None  # replies without samples
    starved_s: float | None  # summed over its processes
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
    starved_s: float | None

    @property
    def name(self) -> str:
        """At the start of a sentence."""
        return self.actor or f"Process {self.process}"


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
    unusual: bytearray = field(default_factory=bytearray)  # for each call, whether it failed or was empty
    starved: "array[int]" = field(default_factory=lambda: array("q"))  # the start and end of each streak of polls
    sums: Counter[str] = field(default_factory=Counter)
    stages_ns: Counter[str] = field(default_factory=Counter)
    fields: dict[str, None] = field(default_factory=dict)
    whole: list[bytes] = field(default_factory=list)  # pickled operations, which take a tenth of the memory


_Site = tuple[str, str | None, str]  # a function, where it is called, and its operation
_Parts = list[tuple[_Tally, str | None]]  # of each process, with its actor


class Tallies:
    """What is kept of one file while it is read: a few numbers a call, its changes, and its first calls whole."""

    def __init__(self) -> None:
        self.groups: dict[tuple[str, str | None, str, str, str | None], _Tally] = defaultdict(_Tally)
        self.changes = Changes()
        self.open: list[Call] = []
        self.server: tuple[str | None, Log] = None, Log()  # its actor's name, and what it served
        self.sizes = np.zeros((0, 1 + len(SIZES)), np.int64)
        self.process = ""
        self.has_every_call = True
        self.unsplit = 0
        self._kept = 0
        self._polls = Polls()

    def add(self, call: Call, stages_ns: Mapping[str, int]) -> None:
        operation, tally, empty = call.operation, self._tally(call), call.empty
        self.process = operation.process
        self.changes.add(call)
        self._starve(self._polls.add(call))
        tally.edges.extend((call.start_ns, call.start_ns + call.total_ns))
        tally.unusual.append(operation.failed or bool(empty))
        tally.sums.update(empty=bool(empty), without_answer=empty is None)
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

    def close(self, decoder: Decoder) -> None:
        """After the file's last line."""
        self.open, self.server = decoder.open_calls(), (decoder.actor, decoder.log)
        self.sizes = np.array(sorted(decoder.sizes), np.int64).reshape(-1, 1 + len(SIZES))
        self.process = self.process or ":".join(decoder.path.name.removesuffix(SUFFIX).rsplit("-", 1))
        self.has_every_call = decoder.version != 1
        self._starve(self._polls.unanswered())
        # A process that lists an empty queue and never reads from it is no consumer.
        if not any(op == "get" for _, _, op, _, _ in self.groups):
            for (_, _, op, _, _), tally in self.groups.items():
                if op == "list":
                    del tally.starved[:]

    def _tally(self, call: Call) -> _Tally:
        return self.groups[call.name, call.site, call.operation.kind, call.operation.process, call.actor]

    def _starve(self, streaks: Iterable[tuple[Call, int, int]]) -> None:
        for poll, start_ns, end_ns in streaks:
            self._tally(poll).starved.extend((start_ns, end_ns))


@dataclass(frozen=True)
class ProfileSummary:
    in_flight: InFlight  # open calls included, as in `callers`
    calls: list[CallTotals]
    callers: list[Caller]
    open_calls: list[OpenCall]
    starved_s: float | None  # summed over the processes
    live: Live | None
    uncleared_partitions: list[UnclearedPartition] | None
    drifts: list[JobDrift]
    growth: dict[str, list[Any]]  # the columns of a table of their readings
    unsplit: int
    strangers: int

    @property
    def results(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("growth", "unsplit", "strangers")}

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
        if self.strangers and self.live:
            found.append(
                f"No recorded call wrote {self.strangers:,} of the samples that were cleared, so live keys and bytes "
                "are too low; a process was not recorded, or the samples were there before"
            )
        if self.open_calls:
            oldest = self.open_calls[0]
            found.append(
                f"{len(self.open_calls):,} of the calls had not returned, and counts leave those out; the oldest is "
                f"{oldest.call}, open for {format_seconds(oldest.age_s)} and in {oldest.stage}"
            )
        return found


def summarise(files: Sequence[Tallies]) -> ProfileSummary:
    by_call: dict[_Site, _Parts] = defaultdict(list)
    by_process: dict[tuple[str, str | None], array[int]] = defaultdict(lambda: array("q"))
    tallies_of: dict[tuple[str, str | None], list[_Tally]] = defaultdict(list)
    for file in files:
        for (name, site, op, process, actor), tally in file.groups.items():
            by_call[name, site, op].append((tally, actor))
            by_process[process, actor] += tally.edges
            tallies_of[process, actor].append(tally)
        for call in file.open:
            by_process[call.operation.process, call.actor].extend((call.start_ns, call.start_ns + call.total_ns))
    logs, has_every_call = server_logs(file.server for file in files), all(file.has_every_call for file in files)
    servers = Servers(logs)
    calls = [_totals(*key, parts, servers) for key, parts in by_call.items()]
    callers = [
        Caller(
            **vars(in_flight([edges])),
            process=process,
            actor=actor,
            count=sum(len(each.unusual) for each in tallies_of[process, actor]),
            starved_s=_starved_s(tallies_of[process, actor]) if has_every_call else None,
        )
        for (process, actor), edges in by_process.items()
    ]
    end_ns = max((max(edges) for edges in by_process.values()), default=0)
    holdings = Holdings([file.changes for file in files])
    live = holdings.live()
    series = [*_call_times(by_call), *_live_series(holdings if live else None), *_process_sizes(files, logs)]
    drifts, growth = job_growth(series, _clock(by_call, end_ns)) if by_call else ([], {})
    return ProfileSummary(
        in_flight=in_flight(list(by_process.values())),
        calls=sorted(calls, key=lambda each: -each.busy_s),
        callers=sorted(callers, key=lambda each: -each.busy_s),
        open_calls=sorted((_open_call(call) for file in files for call in file.open), key=lambda each: -each.age_s),
        starved_s=_known_sum([each.starved_s for each in callers]),
        live=live,
        uncleared_partitions=holdings.uncleared(end_ns),
        drifts=drifts,
        growth=growth,
        unsplit=sum(file.unsplit for file in files),
        strangers=holdings.strangers,
    )


def most_starved(callers: Sequence[Caller]) -> Caller | None:
    return max((each for each in callers if each.starved_s), key=lambda each: each.starved_s or 0, default=None)


def _starved_s(tallies: Sequence[_Tally]) -> float | None:
    """Of one process, whose consumers may starve at the same time."""
    if any(each.sums["without_answer"] for each in tallies):
        return None
    return in_flight([each.starved for each in tallies]).busy_s


def _known_sum(values: Sequence[float | None]) -> float | None:
    return None if None in values else sum(filter(None, values), 0.0)


def _edges(parts: _Parts) -> NDArray[np.int64]:
    """A row for each call, with its start and its end."""
    return np.concatenate([tally.edges for tally, _ in parts]).reshape(-1, 2)


def _clock(by_call: Mapping[_Site, _Parts], end_ns: int) -> JobClock:
    starts = {key: _edges(parts)[:, 0] for key, parts in by_call.items()}
    clears = [np.full(len(own), op == "clear") for (_, _, op), own in starts.items()]
    return JobClock(np.concatenate(list(starts.values())), np.concatenate(clears), end_ns)


def _call_times(by_call: Mapping[_Site, _Parts]) -> Iterator[Series]:
    """Without failures and empty replies, which take another time than the rest."""
    for (name, site, op), parts in by_call.items():
        edges = _edges(parts)[~np.concatenate([np.frombuffer(tally.unusual, bool) for tally, _ in parts])]
        starts, ends = edges[np.argsort(edges[:, 0])].T
        yield Series(TIME, starts, (ends - starts) / _NS, {"op": op, "call": name, "site": site})


def _live_series(holdings: Holdings | None) -> Iterator[Series]:
    if holdings:
        yield Series(LIVE_KEYS, holdings.moments, holdings.keys)
        yield Series(LIVE_BYTES, holdings.moments, holdings.bytes)


def _process_sizes(files: Sequence[Tallies], servers: Mapping[str, Log]) -> Iterator[Series]:
    roles = {id(log): role for role, log in servers.items()}
    for file in files:
        actor, log = file.server
        names = {"process": roles[id(log)]} if id(log) in roles else {"process": file.process, "actor": actor}
        for column, metric in enumerate(SIZES, 1):
            yield Series(metric, file.sizes[:, 0], file.sizes[:, column], names)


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


def _totals(name: str, site: str | None, op: str, parts: _Parts, servers: Servers) -> CallTotals:
    tallies = [tally for tally, _ in parts]
    times = np.diff(_edges(parts)).ravel() / _NS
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
        empty=None if sums["without_answer"] else sums["empty"],
        starved_s=_known_sum([_starved_s([each]) for each in tallies]),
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
