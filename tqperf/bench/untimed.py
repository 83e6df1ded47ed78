"""What explains a run's times and is never among them: the ceilings, other shapes, and sampled stacks."""

import dataclasses
import time
from collections import Counter
from collections.abc import Sequence
from itertools import count

from tqperf.bench.counting import source_code
from tqperf.bench.iteration import LiveIteration
from tqperf.bench.live_run import LiveRun
from tqperf.bench.scenarios.choose import play
from tqperf.bench.scenarios.script import ScriptedWork
from tqperf.bench.session import Session
from tqperf.bench.stacks import sample_rows
from tqperf.errors import MeasurementError
from tqperf.probe import sampler
from tqperf.probe.inside import Servers
from tqperf.probe.operation import Operation
from tqperf.probe.server_log import Log
from tqperf.probe.stages import STEP
from tqperf.results.rows import SAMPLES, SHAPES
from tqperf.suites.workload import Workload

_THINNER, _FEWER = 128, 16
_SHAPE_ITERATIONS = 3
SAMPLING_S, _LONGEST_SAMPLING_S, _AFTER_SAMPLING_S = 10, 30, 1.5
_IN_FLIGHT_S = 1.5  # for which a slower operation is sampled, if that is reached in time
_FEWEST_SAMPLED = 3


def measure_ceilings(session: Session, live: LiveRun) -> None:
    """Once for each kind of device. A failure costs only the ceilings."""
    if session.variant.device in live.ceiling_devices:
        return
    live.ceiling_devices.add(session.variant.device)
    live.doing("measuring the ceilings")
    what, writer, reader = "Measuring the ceilings", session.writers[:1], session.readers[:1]
    try:
        (copies,) = session.call(what, writer, "copy_ceilings")
        (port,) = session.call(what, reader, "listen_for_stream")
        (stream,) = session.call(what, writer, "send_stream", session.processes[reader[0].name].address, port)
    except MeasurementError as error:
        live.warnings.append(str(error))
        return
    for ceiling in (*copies, stream):
        live.ceilings.setdefault(ceiling.kind, ceiling)


def measure_shapes(session: Session, works: Sequence[Workload], live: LiveRun) -> None:
    """For the largest of each payload of the cycle: the same values with far fewer bytes, then far fewer of those."""
    plain = (work for work in works if not isinstance(work, ScriptedWork))
    ordered = sorted(plain, key=lambda work: work.samples * work.fields * work.length)
    for work in {work.payload: work for work in ordered}.values():
        thin = dataclasses.replace(work, length=max(1, work.length // _THINNER))
        few = dataclasses.replace(thin, samples=max(1, work.samples // _FEWER))
        live.doing(f"measuring {session.variant.name} at other shapes than {work.scale}")
        first, rows = session.plan.suite.warmup - 1, []  # one warm-up
        session.call("Counting", session.clients, "count_at_master", True)
        for shape in (thin, few):
            for number in range(1 + _SHAPE_ITERATIONS):
                play(iteration := LiveIteration(session, shape, 0, first + number, -1 - number))
                iteration.parse()
                rows += iteration.rows
        live.keep(SHAPES, rows)
        session.call("Counting", session.clients, "count_at_master", False)


def sample_stacks(session: Session, work: Workload, live: LiveRun, slower: Sequence[str], most_s: float) -> None:
    end = time.monotonic() + most_s - _AFTER_SAMPLING_S
    name, operations, logs = session.variant.name, list[Operation](), dict[str, Log]()
    live.doing(f"sampling the stacks of {name} at {work.scale}")
    iterations = (LiveIteration(session, work, session.round, index, -1 - index) for index in count())
    play(next(iterations))
    failures = session.ask_all(sampler.start_sampler)
    began = time.monotonic()
    for done, iteration in enumerate(iterations):
        is_thin = any(sum(each.total_s for each in operations if each.kind == op) < _IN_FLIGHT_S for op in slower)
        limit_s = _LONGEST_SAMPLING_S if is_thin else SAMPLING_S
        if any(failures.values()) or (done >= _FEWEST_SAMPLED and time.monotonic() > min(began + limit_s, end)):
            break
        play(iteration)
        operations += iteration.operations
        for server, log in iteration.logs.items():
            logs.setdefault(server, Log()).extend(log)
    sampled = session.ask({process: sampler.finish_sampler for process, failure in failures.items() if not failure})
    # With some processes missing, the others would be given their time.
    if failure := next(filter(None, [*failures.values(), *(each.failure for each in sampled.values())]), None):
        live.warnings.append(f"The stacks could not be sampled, so no function is named. {failure}")
        return
    servers, code = Servers(logs), source_code(session, live)
    place = {"variant": name, "scale": work.scale, "payload": work.payload}
    operations, calls = servers.joined(operations), Counter(each.kind for each in operations)
    if isinstance(work, ScriptedWork):
        operations, calls = [_in_step(each) for each in operations if each.kind != STEP], Counter({STEP: done})
    seen = {process: each.seen for process, each in sampled.items()}
    live.keep(SAMPLES, sample_rows(operations, calls, servers, seen, code, **place))


def _in_step(call: Operation) -> Operation:
    """Calls in flight together mostly wait for each other, so only the whole step's time can be given to lines."""
    spans = [dataclasses.replace(span, stage=call.kind) for span in call.spans]
    return dataclasses.replace(call, kind=STEP, spans=spans)
