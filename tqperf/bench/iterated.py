"""Scenarios that repeat: how their variants take turns, and how their operations become a stored run."""

import dataclasses
import math
import random
import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from tqperf.bench import untimed
from tqperf.bench.lap import TIMING_MARK, Lap
from tqperf.bench.lineup import Lineup
from tqperf.bench.plan import Plan
from tqperf.bench.record import Record
from tqperf.bench.scenario import JobStep, Perform, Scenario
from tqperf.bench.session import Session
from tqperf.bench.strategy import Rounds, Trial
from tqperf.errors import MeasurementError
from tqperf.probe.operation import Operation
from tqperf.redaction import redact_text
from tqperf.report.render.blocks import Document
from tqperf.results.kinds import kind_named
from tqperf.results.rows import CEILINGS, CELLS, Iteration
from tqperf.results.run import Run
from tqperf.suites.workload import Workload
from tqperf.verdicts.assessment import Assessment, assess
from tqperf.verdicts.comparing.settling import compared_pairs, references, unsettled

_SHORTEST_FILL_S = 2.0


@dataclass(frozen=True)
class Checked:
    """How the check of the history after a run came out."""

    document: Document
    json: dict[str, Any]
    exit_status: int  # as `tqperf check` would give it


@dataclass(frozen=True)
class Measured:
    assessment: Assessment
    files: dict[str, bytes]  # the charts and the page, by name
    timing_logs: dict[str, str]  # by variant: the lines that a private build printed, in the old script's layout
    checked: Checked | None = None  # the flow adds it, if the suite asks for a check of the history

    @property
    def run(self) -> Run:
        return self.assessment.run


class Iterated(Scenario[Measured]):
    """A scenario that repeats for each workload of a suite. Each kind of operation that it yields becomes a cell."""

    def __init__(self, kind: str = "breakdown") -> None:
        self._kind = kind

    @abstractmethod
    def steps(self, lap: Lap) -> Iterator[JobStep]:
        """One iteration. Each step's action returns the operations that it timed, if any."""

    def begin(self, record: Record, first_session: Callable[[], Session]) -> None:
        suite = record.plan.suite
        record.begin(self._kind, suite.name, dataclasses.asdict(suite), record.plan.iteration_count)
        self._timing_logs: dict[str, str] = defaultdict(str)
        self._ceiling_devices: set[str] = set()

    def strategy(self, plan: Plan) -> Rounds:
        rounds, suite = super().strategy(plan), dataclasses.asdict(plan.suite)
        if not plan.suite.budget_s or not compared_pairs(suite, self._kind, rounds.variants):
            return rounds
        return dataclasses.replace(
            rounds, budget_s=plan.suite.budget_s, unsettled=partial(unsettled, suite, self._kind)
        )

    def afterwards(self, record: Record) -> Trial | None:
        """Sample everything if the suite says so, and otherwise what is slower than its reference."""
        run, suite = record.run(True), record.plan.suite
        twins = references(run.manifest.suite)
        compared = assess(run).comparisons if twins else []
        slower = [found for found in compared if found.verdict == "slower" and found.a.variant in twins]
        cells = run.cells if suite.hotspots else [cell for found in slower for cell in (found.a, found.b)]
        able = {each.name for each in record.plan.variants if each.backend.uses_transferqueue} - record.failed
        only = {cell.key[:3] for cell in cells if cell.variant in able and suite.probes}
        rounds = 1 + max((row.round for row in run.iterations), default=0)
        names, slow = sorted({work[0] for work in only}), {found.a.key[1:] for found in slower}
        return Trial(rounds, names, only, sampled=True, slower=slow) if only else None

    def play(self, lineup: Lineup, trial: Trial, record: Record, perform: Perform) -> None:
        sessions, suite = list(lineup.sessions.values()), record.plan.suite
        wanted = [
            work
            for work in (sessions[0].group.workloads if sessions else ())
            if any(trial.wants(name, work.scale, work.payload) for name in lineup.sessions)
        ]
        if trial.sampled:
            for work in wanted:
                for name in [name for name in lineup.sessions if trial.wants(name, work.scale, work.payload)]:
                    ops = [op for *place, op in trial.slower if place == [work.scale, work.payload]]
                    sample = partial(untimed.sample_stacks, lineup.sessions[name], work, record, self._operations, ops)
                    with lineup.guarding(name, record):
                        perform(JobStep("sample stacks", sample, f"sample {name} {work.scale} {work.payload}"))
            return
        # Starts and turns both narrow an interval, and about as much time for each comes near the best split.
        starts_s = max(sum(session.start_s for session in sessions), _SHORTEST_FILL_S)
        # Later iterations can be faster than the first, so a time that the history follows gets no further turns.
        spare_s = trial.spare_s if kind_named(self._kind).of_versions else 0
        for work in wanted:
            share = len(wanted) * len(record.plan.groups) * len(record.plan.teams)
            until = time.monotonic() + min(starts_s / math.sqrt(len(wanted)), spare_s / share)
            turns = partial(_turns, lineup, trial, record, work)
            # A task and a file for each step of thousands of turns would take longer than the turns.
            stepwise = 0 if suite.budget_s and trial.round else suite.warmup + suite.iterations
            for lap in turns(0, stepwise):
                with lineup.guarding(lap.session.variant.name, record):
                    self._stepwise(lap, record, perform)
            if not stepwise or time.monotonic() < until:
                laps = turns(stepwise, suite.warmup + suite.iterations, until)
                title = f"take turns at {work.scale} {work.payload}, round {trial.round + 1}"
                perform(JobStep("take turns", partial(self._at_one_go, laps, lineup, record), title))
        for session in lineup.sessions.values():
            self._measure_ceilings(session, record)
        if suite.probes and (suite.ceilings or suite.hotspots) and not trial.round:
            for name, session in list(lineup.sessions.items()):
                with lineup.guarding(name, record):
                    for work in () if session.variant.requested.reference_of else untimed.largest(wanted):
                        untimed.measure_shapes(session, work, record, self._operations)

    def _operations(self, lap: Lap) -> list[Operation]:
        return [each for step in self.steps(lap) for each in step.action() or ()]

    def _stepwise(self, lap: Lap, record: Record, perform: Perform) -> None:
        operations = [each for step in self.steps(lap) for each in perform(step) or ()]
        rows = perform(JobStep("parse", partial(lap.rows, operations), f"parse {lap.label}"))
        perform(JobStep("store", partial(record.add, *rows), f"store {lap.label}"))
        self._timing_logs[lap.session.variant.name] += lap.timing_log(operations)

    def _at_one_go(self, laps: Iterator[Lap], lineup: Lineup, record: Record) -> None:
        """Spans are not kept."""
        rows: list[Iteration] = []
        try:
            for lap in laps:
                with lineup.guarding(lap.session.variant.name, record):
                    operations = self._operations(lap)
                    rows += lap.rows(operations)[0]
                    self._timing_logs[lap.session.variant.name] += lap.timing_log(operations)
        finally:
            record.add(rows)

    def _measure_ceilings(self, session: Session, record: Record) -> None:
        if record.plan.suite.ceilings and session.variant.device not in self._ceiling_devices:
            self._ceiling_devices.add(session.variant.device)
            record.doing("measuring the ceilings")
            try:
                for ceiling in session.measure_ceilings():
                    record.ceilings.setdefault(ceiling.kind, ceiling)
            except MeasurementError as error:
                record.warnings.append(str(error))

    def publish(self, assessment: Assessment, record: Record) -> dict[str, bytes]:
        from tqperf.report.publish import publish

        return publish(assessment, record.writer)

    def report(self, record: Record) -> Measured:
        measured = any(not row.warmup for row in record.iterations)
        record.store_spans()
        record.writer.append(CEILINGS, record.ceilings.values())
        record.writer.append(CELLS, record.run(measured).cells)
        for number, log in enumerate(self._timing_logs.values(), 1):
            if TIMING_MARK in log:
                record.writer.write(f"tq-timing-{number}.log", redact_text(log).encode())
        record.store_logs()
        files = self.publish(assess(record.run(measured)), record)
        return Measured(assess(record.close(measured)), files, self._timing_logs)


def _turns(
    lineup: Lineup, trial: Trial, record: Record, work: Workload, first: int, stop: int, until: float = 0
) -> Iterator[Lap]:
    """In each turn every variant has one lap, in a new order. Turns go on beyond `stop` while there is time."""
    index = first
    while index < stop or time.monotonic() < until:
        names = sorted(name for name in lineup.sessions if trial.wants(name, work.scale, work.payload))
        if not names:
            return
        turn, record.turns = record.turns, record.turns + 1
        random.Random(f"{record.plan.suite.seed}/{turn}").shuffle(names)
        for name in names:
            lap = Lap(lineup.sessions[name], work, trial.round, index, turn)
            record.doing(f"measuring {lap.label}")
            yield lap
        index += 1
