"""A long job in small: many iterations in one session, with readings of its processes on the way.

A soak plays thousands of small iterations in one session of each variant, with fresh keys in each. It does so first in
one partition, and then with a fresh partition in each step, where list asks for all partitions as verl's trainer does.
On the way it reads the memory, descriptors and threads of every process, Mooncake's master included, and the time of
each call.

`soak_s` turns this on for any suite, and is shared among the workloads. It soaks the smallest scale of the cycle, or
the suite's other scenarios if it has no cycle. Unless `soak_s` is given on the command line, the soak of a `run` takes
at most a fifth of `budget_s`. Readings are stored every five seconds, so `tqperf report` opens a soak that was killed.
It ends early if its processes gain a quarter of the free memory, or one gains 2,000 descriptors or threads.

`ab` soaks both sides in turns, at the fewest workloads that run all the changed code. It stops after 48 steps, or 120
if the counted lines rise from step to step, unless a process or a call's stage seems to grow faster on the new side. It
then goes on for `soak_s`, or for what the budget has beyond two rounds. Every soak has at least 24 steps.
"""

import statistics
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection
from itertools import pairwise
from typing import Any

from tqperf.bench.counting import source_code
from tqperf.bench.iteration import LiveIteration
from tqperf.bench.live_run import LiveRun
from tqperf.bench.plan import Plan
from tqperf.bench.scenarios.choose import play
from tqperf.bench.scenarios.script import ScriptedWork
from tqperf.bench.session import Session
from tqperf.probe import footprint
from tqperf.results.cells import summarise
from tqperf.results.rows import KEPT_MEMORY, SOAK, Iteration, KeptMemory, SoakReading
from tqperf.suites.workload import Workload, with_fresh_partitions
from tqperf.verdicts.comparing.work import Counted

# Readings thin out as the job goes on, and only a few iterations are held, so that a soak of hours takes no more room.
_FEWEST_BETWEEN, _SPACING, _HELD = 2, 0.02, 32
_FIRST_READINGS = 16  # one after each iteration: enough to judge a leak so fast that the soak must end
_STORING_S = 5.0
_MOST_FURTHER_HANDLES = 2000  # descriptors or threads of one process
_MOST_OF_FREE_MEMORY = 0.25
_TRACED_STRETCHES, _TRACED_ITERATIONS = 3, 6


def long_job(plan: Plan) -> list[Workload]:
    """The smallest cycle, in one partition and then in fresh ones. A suite without the cycle soaks what it has."""
    works = plan.workloads
    if not (cycles := [work for work in works if not isinstance(work, ScriptedWork)]):
        return works
    smallest = min(cycles, key=lambda work: work.writers * work.samples * work.fields * work.length)
    return [smallest, with_fresh_partitions(smallest)]


def changed_job(plan: Plan, counted: Counted) -> list[Workload]:
    """The few workloads that together run all the changed code."""
    usual = long_job(plan)
    if not counted:
        return usual
    edited = defaultdict[tuple[str, ...], set[str]](set)
    for key, work in counted.items():
        edited[key[1:3]] |= {edit.label for edit in work.edits}
    # Among what runs outside the counted calls is the making of a partition.
    chosen = usual if any(work.doubt for work in counted.values()) else []
    for each in (usual[0], *plan.workloads):
        if edited[each.scale, each.payload].difference(*(edited[one.scale, one.payload] for one in chosen)):
            chosen.append(each)
    return chosen


class Soak:
    """Of one workload, in the variants that take turns at it."""

    def __init__(self, live: LiveRun) -> None:
        self.readings: list[SoakReading] = []
        self.is_out_of_room = False
        self._live, self._stored, self._stored_at = live, 0, time.monotonic()
        self._recent: dict[str, deque[tuple[list[Iteration], float]]] = defaultdict(lambda: deque(maxlen=_HELD))
        self._due: dict[str, int] = defaultdict(int)

    def play(self, iteration: LiveIteration) -> None:
        session, name, done = iteration.session, iteration.variant, iteration.index + 1
        if not iteration.index:
            session.ask_all(footprint.spare_old_objects)
        play(iteration)
        iteration.parse(with_spans=False)
        began = time.perf_counter()
        session.ask(dict.fromkeys((client.name for client in session.clients), _yardstick))
        self._recent[name].append((iteration.rows, time.perf_counter() - began))
        if not iteration.warmup and (done >= self._due[name] or iteration.number <= _FIRST_READINGS):
            self._due[name] = done + max(_FEWEST_BETWEEN, int(_SPACING * done))
            self._read(iteration)
        if time.monotonic() > self._stored_at + _STORING_S:
            self.store()

    def store(self) -> None:
        new, self._stored, self._stored_at = self.readings[self._stored :], len(self.readings), time.monotonic()
        self._live.keep(SOAK, new)
        self._live.has_results |= bool(new)

    def _read(self, iteration: LiveIteration) -> None:
        session, work, recent = iteration.session, iteration.work, self._recent.pop(iteration.variant)
        session.ask_all(footprint.shed_garbage)
        seen: dict[str, footprint.Footprint] = session.ask_nodes(footprint.footprints)
        cells = summarise(row for rows, _ in recent for row in rows)
        reading = SoakReading(
            variant=iteration.variant,
            scale=work.scale,
            payload=work.payload,
            iterations=iteration.index + 1,
            memory_bytes={name: own.memory_bytes for name, own in seen.items()},
            descriptors={name: own.descriptors for name, own in seen.items()},
            threads={name: own.threads for name, own in seen.items()},
            total_s={cell.op: cell.total_s for cell in cells},
            stages_s={cell.op: cell.stages_s for cell in cells},
            yardstick_s=statistics.median(seconds for _, seconds in recent),
        )
        self.readings.append(reading)
        first = next(one for one in self.readings if one.key == reading.key)
        if iteration.number >= _FIRST_READINGS and _is_out_of_room(first, reading, session.plan):
            self.is_out_of_room = True
            self._live.warnings.append(
                f"The soak at {work.scale} ended after {reading.iterations:,} iterations, before the growth of "
                f"'{iteration.variant}' could harm the host."
            )


def trace_kept_memory(session: Session, work: Workload, processes: Collection[str], live: LiveRun) -> None:
    """Finds the lines whose allocations stay in these processes. Tracing slows them, so it follows the soak."""

    def ask(question: Callable[[object], object]) -> dict[str, Any]:
        return session.ask(dict.fromkeys(traced, question))

    def held_after(iterations: int) -> dict[str, Any]:
        for index in range(iterations):
            play(iteration := LiveIteration(session, work, 0, index, -1 - index))
            iteration.parse(with_spans=False)  # which takes tqperf's own records out of the processes
        return ask(footprint.held_by_line)

    name = session.variant.name
    if not (traced := [each for each in processes if session.processes[each].package_file]):
        return
    live.doing(f"tracing the allocations of {name} at {work.scale}")
    ask(footprint.trace_allocations)
    # What an iteration holds until the next is in them all.
    held = [held_after(2), *(held_after(_TRACED_ITERATIONS) for _ in range(_TRACED_STRETCHES))]
    ask(footprint.stop_tracing)
    code, rows = source_code(session, live), []
    for process in traced:
        gains = [after[process] - before[process] for before, after in pairwise(held)]
        for file, line in {each for gain in gains for each in gain}:
            # An old list that is resized counts whole, but only in one stretch.
            size = statistics.median(gain[file, line] for gain in gains)
            for statement in code.statements.at(file, line)[:1] if size else ():
                place: dict[str, Any] = {"variant": name, "scale": work.scale, "payload": work.payload}
                where: dict[str, Any] = {"file": file, "function": statement.function, "line": line}
                each_time = size / _TRACED_ITERATIONS
                rows.append(KeptMemory(**place, **where, process=process, code=code.line(file, line), bytes=each_time))
    live.keep(KEPT_MEMORY, rows)


def _yardstick(_: object) -> int:
    return len({str(number): number for number in range(4000)})


def _is_out_of_room(first: SoakReading, last: SoakReading, plan: Plan) -> bool:
    free_bytes = min(node.facts["available_bytes"] for node in plan.nodes)
    if sum(last.memory_bytes.values()) - sum(first.memory_bytes.values()) > _MOST_OF_FREE_MEMORY * free_bytes:
        return True
    pairs = ((first.descriptors, last.descriptors), (first.threads, last.threads))
    return any(
        count - old.get(name, count) > _MOST_FURTHER_HANDLES for old, new in pairs for name, count in new.items()
    )
