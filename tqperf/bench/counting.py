"""Counts the work of a session's calls in iterations that are not timed, and makes rows of it.

Every run with a reference counts both sides. A suite with `hotspots`, `soak_s` or `check` counts every variant.

Each side gets a start of its own, which is not timed. After a warm-up, two iterations are traced in the clients, the
controller and the storage units. A line of TransferQueue counts for the call on whose behalf it runs, in whichever
thread or coroutine. In a server, that is from decoding the call's request to sending the reply, which leaves out idle
loops. Of two counts that differ by timing, the smaller is taken. Requests are those to the controller and the units,
and their bytes include the replies.

Counting needs `probes`. If it fails, a warning says so, and time alone judges.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from tqperf.bench.iteration import LiveIteration
from tqperf.bench.live_run import LiveRun
from tqperf.bench.scenarios.choose import play
from tqperf.bench.session import Session
from tqperf.errors import MeasurementError
from tqperf.probe import counter
from tqperf.probe.code import CONFIG, SourceCode
from tqperf.probe.counter import Counts, Line, Tally
from tqperf.probe.operation import Operation
from tqperf.probe.stages import OPERATIONS, STEP, role_of
from tqperf.probe.statements import AT_IMPORT, Statement, digest_of, label_of
from tqperf.results.rows import FUNCTIONS, REQUEST_COUNTS, WORK, FunctionRow, RequestCount, WorkRow
from tqperf.stats.summary import grouped
from tqperf.suites.workload import Workload

_ITERATIONS = 2  # after one warm-up; what differs between them depends on timing

Where = tuple[str, str, str]  # operation, stage, and the role of the process


@dataclass
class _Seen:
    """One function in one place. The counts are for each call, by iteration."""

    lines: list[float] = field(default_factory=lambda: [0.0] * _ITERATIONS)
    statements: set[Statement] = field(default_factory=set)
    callers: set[Line] = field(default_factory=set)


@dataclass(frozen=True)
class Count:
    work: list[WorkRow]
    requests: list[RequestCount]
    code: SourceCode

    def store(self, variant: str, live: LiveRun) -> None:
        _keep_functions(variant, self.code, live)
        live.keep(WORK, self.work)
        live.keep(REQUEST_COUNTS, self.requests)


def count_work(session: Session, works: Sequence[Workload]) -> Count:
    """`session` must be a `counted` one. Counts do not depend on load, so several sessions can count at once."""
    played: dict[tuple[str, str], list[list[Operation]]] = defaultdict(list)
    if not all(session.ask(dict.fromkeys(session.servers, counter.count_requests)).values()):
        raise MeasurementError("The lines of its servers cannot be traced.")
    for work in works:
        for index in range(1 + _ITERATIONS):
            play(iteration := LiveIteration(session, work, 0, index, -1 - index))
            if index:
                played[work.scale, work.payload].append(iteration.operations)
    counts: dict[str, Counts] = session.ask_all(counter.take_counts)
    if not all(each and all(one.lines for one in (each.outside, *each.requests.values())) for each in counts.values()):
        raise MeasurementError("The lines of its processes cannot be traced.")
    code = _loaded(session)
    return Count(*counted_rows(session.variant.name, session.variant.requested.backend, played, counts, code), code)


def counted_rows(
    variant: str,
    backend: str,
    played: Mapping[tuple[str, str], Sequence[Sequence[Operation]]],
    counts: Mapping[str, Counts],
    code: SourceCode,
) -> tuple[list[WorkRow], list[RequestCount]]:
    """`played` has each iteration's operations by scale and payload, and `counts` is by process."""
    rows, requests, in_calls = list[WorkRow](), list[RequestCount](), set[Line]()
    for (scale, payload), iterations in played.items():
        tallies = [list(_tallies(operations, counts)) for operations in iterations]
        place = {"variant": variant, "scale": scale, "payload": payload}
        rows += _work_rows(tallies, code, place)
        requests += _request_rows(tallies, place)
        in_calls |= {line for own in tallies for _, tally, _ in own for line in tally.lines}
    return [*rows, *_outside_rows(variant, backend, counts.values(), in_calls, code)], requests


def source_code(session: Session, live: LiveRun) -> SourceCode:
    """As the session has loaded it. The run keeps each variant's functions once."""
    _keep_functions(session.variant.name, code := _loaded(session), live)
    return code


def _loaded(session: Session) -> SourceCode:
    writer = session.writers[0].name
    code: SourceCode = session.ask({writer: SourceCode.loaded})[writer]
    return code


def _keep_functions(variant: str, code: SourceCode, live: LiveRun) -> None:
    if not any(row.variant == variant for row in live.kept[FUNCTIONS.name]):
        live.keep(FUNCTIONS, [FunctionRow(**vars(each), variant=variant) for each in code.functions])


def _tallies(operations: Sequence[Operation], counts: Mapping[str, Counts]) -> Iterator[tuple[Where, Tally, float]]:
    """What every process did for these operations, each with the share that makes it a mean for one call."""
    calls = [each for each in operations if each.kind != STEP]
    of_kind, is_step = Counter(each.kind for each in calls), len(calls) < len(operations)
    in_clients = grouped(
        ((process, *key, tally) for process, own in counts.items() for key, tally in own.calls.items()),
        lambda entry: entry[:2],
    )
    for call in calls:
        found = [
            (stage, process, tally) for process, _, stage, tally in in_clients.get((call.process, call.clock_s), ())
        ]
        for message in call.messages:
            served = (
                (process, own.requests[message.id]) for process, own in counts.items() if message.id in own.requests
            )
            found += [(call.spans[message.span_id].stage, *each) for each in served]
        for stage, process, tally in found:
            yield (call.kind, stage, role_of(process)), tally, 1 / of_kind[call.kind]
            if is_step:
                yield (STEP, call.kind, role_of(process)), tally, 1


def _work_rows(
    iterations: Sequence[Sequence[tuple[Where, Tally, float]]], code: SourceCode, place: Mapping[str, Any]
) -> Iterator[WorkRow]:
    times: dict[tuple[Where, Line, int], float] = defaultdict(float)
    above: dict[tuple[Where, Line], set[Line]] = defaultdict(set)
    for number, tallies in enumerate(iterations):
        for where, tally, share in tallies:
            for line, count in tally.lines.items():
                times[where, line, number] += count * share
                above[where, line].update(tally.callers.get(line, ()))
    seen: dict[tuple[Where, str, str], _Seen] = defaultdict(_Seen)
    for (where, line), callers in above.items():
        ran = code.statements.at(*line)
        for statement in ran:
            own = seen[where, statement.file, statement.function]
            own.lines = [so_far + times[where, line, number] / len(ran) for number, so_far in enumerate(own.lines)]
            own.statements |= {statement, *(each for each in statement.implies if each.function == statement.function)}
            own.callers |= callers
    for ((op, stage, process), file, function), own in seen.items():
        labels = {_label(each) for line in own.callers for each in code.statements.at(*line)} - {
            label_of(function, file)
        }
        counts: dict[str, Any] = {"lines": min(own.lines), "most_lines": max(own.lines), "callers": sorted(labels)}
        if op in OPERATIONS:  # the counts of calls that overlap also vary by timing
            counts["added_lines"] = own.lines[-1] - own.lines[0]
        yield WorkRow(**place, op=op, stage=stage, process=process, **counts, **_ran(own.statements, code))


def _request_rows(
    iterations: Sequence[Sequence[tuple[Where, Tally, float]]], place: Mapping[str, Any]
) -> Iterator[RequestCount]:
    """The fewest of each kind, which leaves out polls that depend on timing."""
    each = [
        grouped((one for one in own if one[1].request), lambda one: (*one[0], one[1].request)) for own in iterations
    ]
    for key in each[0]:
        requests, size = min(
            (sum(share for *_, share in own), sum(tally.bytes * share for _, tally, share in own))
            for own in (tallies.get(key, []) for tallies in each)
        )
        op, stage, process, kind = key
        yield RequestCount(**place, op=op, stage=stage, process=process, kind=kind, requests=requests, bytes=size)


def _outside_rows(
    variant: str, backend: str, counts: Iterable[Counts], in_calls: Collection[Line], code: SourceCode
) -> Iterator[WorkRow]:
    """What ran, but in no counted call: at import, at the start, in the warm-up, between calls or in the background."""
    tallies = (tally for own in counts for tally in (own.outside, *own.calls.values(), *own.requests.values()))
    lines = {line for tally in tallies for line in tally.lines}
    everything = {each for line in lines for each in code.statements.at(*line)}
    ran = everything - {each for line in in_calls for each in code.statements.at(*line)}
    ran |= {each for statement in ran for each in statement.implies}
    ran |= {each for statement in everything for each in statement.implies if each.function == AT_IMPORT}
    ran |= set(code.statements.unseen(everything, lines))
    place: dict[str, Any] = {"variant": variant, "scale": "", "payload": "", "op": ""}
    for own in grouped(ran, _label).values():
        yield WorkRow(**place, **_ran(own, code))
    for file, content in (*code.others, (CONFIG, _defaults_in_use(code.config, backend))):
        yield WorkRow(**place, file=file, function=AT_IMPORT, digests=[digest_of(file, content)], at=[0], code=[""])


def _ran(statements: Iterable[Statement], code: SourceCode) -> dict[str, Any]:
    own = sorted(statements, key=lambda each: (each.line, each.text))
    return {
        "file": own[0].file,
        "function": own[0].function,
        "digests": list(map(code.statements.digest, own)),
        "at": [each.line for each in own],
        "code": [code.line(each.file, each.line) or "" for each in own],
    }


def _defaults_in_use(config: str, backend: str) -> str:
    """config.yaml without its comments and the sections of the other backends."""
    sections = yaml.safe_load(config)
    others = {name for name, own in sections["backend"].items() if isinstance(own, dict) and name != backend}
    sections["backend"] = {name: own for name, own in sections["backend"].items() if name not in others}
    return yaml.safe_dump(sections)


def _label(statement: Statement) -> str:
    return label_of(statement.function, statement.file)
