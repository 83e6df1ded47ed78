"""Iterations that explain a run's times and are never among them: at other shapes, and under the stack sampler."""

import dataclasses
import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count

from tqperf.bench.lap import Lap
from tqperf.bench.record import Record
from tqperf.bench.scripts.script import ScriptedWork
from tqperf.bench.session import Session
from tqperf.bench.stacks import sample_rows
from tqperf.probe.code import SourceCode
from tqperf.probe.operation import Operation
from tqperf.probe.stages import STEP
from tqperf.results.rows import FUNCTIONS, SAMPLES, SHAPES, FunctionRow
from tqperf.suites.workload import Workload

Play = Callable[[Lap], list[Operation]]

_THINNER, _FEWER = 128, 16
_SHAPE_ITERATIONS = 3
_SAMPLING_S, _LONGEST_SAMPLING_S = 10, 30
_IN_FLIGHT_S = 1.5  # for which a slower operation is sampled, if that is reached in time
_FEWEST_SAMPLED = 3


def largest(works: Sequence[Workload]) -> list[Workload]:
    """One of each payload of the cycle."""
    plain = (work for work in works if not isinstance(work, ScriptedWork))
    ordered = sorted(plain, key=lambda work: work.samples * work.fields * work.length)
    return list({work.payload: work for work in ordered}.values())


def measure_shapes(session: Session, work: Workload, record: Record, play: Play) -> None:
    """The same values with far fewer bytes, and then far fewer of those values."""
    thin = dataclasses.replace(work, length=max(1, work.length // _THINNER))
    few = dataclasses.replace(thin, samples=max(1, work.samples // _FEWER))
    record.doing(f"measuring {session.variant.name} at other shapes than {work.scale}")
    first = session.plan.suite.warmup - 1  # one warm-up
    session.call("Counting", session.crew.members, "count_at_master", True)
    laps = [Lap(session, shape, 0, first + n, -1 - n) for shape in (thin, few) for n in range(1 + _SHAPE_ITERATIONS)]
    record.keep(SHAPES, [row for lap in laps for row in lap.rows(play(lap))[0]])
    session.call("Counting", session.crew.members, "count_at_master", False)


def sample_stacks(session: Session, work: Workload, record: Record, play: Play, slower: Sequence[str] = ()) -> None:
    name, failures, operations = session.variant.name, list[str](), list[Operation]()
    record.doing(f"sampling the stacks of {name} at {work.scale}")
    laps = (Lap(session, work, session.round, index, -1 - index) for index in count())
    play(next(laps))
    with session.insight.sampling(failures) as seen:
        began = time.monotonic()
        for done, lap in enumerate(laps):
            is_thin = any(sum(each.total_s for each in operations if each.kind == op) < _IN_FLIGHT_S for op in slower)
            limit_s = _LONGEST_SAMPLING_S if is_thin else _SAMPLING_S
            if not seen or (done >= _FEWEST_SAMPLED and time.monotonic() > began + limit_s):
                break
            operations += play(lap)
    if failures:  # with some processes missing, the others would be given their time
        record.warnings.append(f"The stacks could not be sampled, so no function is named. {failures[0]}")
        return
    writer, servers = session.writers[0].name, session.insight.servers()
    code: SourceCode = session.insight.ask({writer: SourceCode.loaded})[writer]
    place = {"variant": name, "scale": work.scale, "payload": work.payload}
    operations, calls = servers.joined(operations), Counter(each.kind for each in operations)
    if isinstance(work, ScriptedWork):
        operations, calls = [_in_step(each) for each in operations if each.kind != STEP], Counter({STEP: done})
    record.keep(SAMPLES, sample_rows(operations, calls, servers, seen, code, **place))
    if not any(row.variant == name for row in record.kept[FUNCTIONS.name]):
        record.keep(FUNCTIONS, [FunctionRow(**vars(each), variant=name) for each in code.functions])


def _in_step(call: Operation) -> Operation:
    """Calls in flight together mostly wait for each other, so only the whole step's time can be given to lines."""
    spans = [dataclasses.replace(span, stage=call.kind) for span in call.spans]
    return dataclasses.replace(call, kind=STEP, spans=spans)
