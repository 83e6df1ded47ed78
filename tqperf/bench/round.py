"""One round of the variants that are alive together. Whatever goes wrong in one costs only that variant."""

import contextlib
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import cached_property, partial

from tqperf.bench import counting, soaking, untimed
from tqperf.bench.budget import FEWEST_SOAKED, iterations_due
from tqperf.bench.iteration import LiveIteration
from tqperf.bench.live_run import LiveRun
from tqperf.bench.scenarios.choose import play
from tqperf.bench.session import Session
from tqperf.bench.sessions import Sessions, together
from tqperf.bench.strategy import Trial
from tqperf.errors import MeasurementError, PreflightError
from tqperf.stats.summary import grouped
from tqperf.suites.workload import Workload
from tqperf.verdicts.comparing.turns import references
from tqperf.verdicts.drifts import MEMORY
from tqperf.verdicts.explaining.leaks import may_have_new_growth, soak_drifts

_SHORTEST_START_S = 2.0
# In time. An interval needs several starts soon. After those, further turns buy more in most cells.
_TURNS_TO_A_START, _MORE_EACH_ROUND, _MOST_TURNS_TO_A_START = 3, 0.5, 8
_LOOK_EVERY = 24  # iterations of a review's soak


class Round:
    """`sessions` are the job's own, to which `open_sessions` adds."""

    def __init__(
        self,
        live: LiveRun,
        trial: Trial,
        variants: Sequence[str],
        workloads: Sequence[Workload],
        sessions: Sessions,
        open_sessions: Callable[["Round"], dict[str, "Future[Session]"]],
    ) -> None:
        self.live, self.number = live, trial.round
        self.label = f"round {trial.round + 1}" if trial.purpose == "timing" else f"for {trial.purpose}"
        self.is_counted = trial.purpose == "counting"
        self.to_start = [name for name in variants if name not in sessions.alive]
        self._trial, self._workloads, self._sessions, self._open = trial, workloads, sessions, open_sessions
        self._suite = suite = live.plan.suite
        self._due = suite.warmup + suite.iterations  # at the workload in hand
        self._one_by_one = 0 if suite.budget_s and trial.round else self._due
        self._until, self._end = 0.0, time.monotonic() + trial.most_s
        self._starts: dict[str, Future[Session]] = {}
        self._counts: dict[str, Future[counting.Count]] = {}

    def measure(self) -> None:
        """The whole round, for a caller without Prefect. The flow `tq-breakdown` does the same in tasks."""
        self._start_all()
        for workload in self.workloads():
            for iteration in self.iterations(workload):
                with self.guarding(iteration.variant):
                    play(iteration)
                    iteration.parse()
                    self.live.add(iteration)
            if self.has_more_turns:
                self.take_turns(workload)
        self.measure_ceilings_and_shapes()

    def count(self) -> None:
        """As `measure`, for a round that counts."""
        self._start_all()
        for variant in self.alive:
            with self.guarding(variant):
                self.count_work(variant)

    def soak(self) -> None:
        """As `measure`, for a round that soaks."""
        self._start_all()
        for workload in self.workloads():
            self.soak_at(workload)

    def sample(self) -> None:
        """As `measure`, for a round that samples."""
        self._start_all()
        for variant, workload in self.to_sample():
            with self.guarding(variant):
                self.sample_stacks(variant, workload)

    @contextlib.contextmanager
    def guarding(self, variant: str) -> Iterator[None]:
        """A failure inside is recorded, and ends that variant's session."""
        try:
            yield
        except (MeasurementError, PreflightError) as error:
            activity = self.live.activity
            self._trial.errors[variant] = message = f"{activity[0].upper()}{activity[1:]}: {error}"
            if self.is_counted:  # a variant that is really broken fails again when it is timed
                self.live.warnings.append(f"The work of '{variant}' is not counted, so time alone judges it. {message}")
            else:
                self.live.errors.append(message)
                self.live.failed.add(variant)
            self._sessions.stop([variant], politely=False)
            self._sessions.wait()

    def start(self, variant: str) -> Session:
        """All of `to_start` start together, at the first call."""
        self.live.doing(f"starting {variant}, {self.label}")
        if not self._starts:
            try:
                self._starts = self._open(self)
            except MeasurementError as error:  # of what all variants share, so that another try would fail alike
                self._starts = dict.fromkeys(self.to_start, failed := Future[Session]())
                failed.set_exception(error)
        return self._starts[variant].result()

    @property
    def alive(self) -> list[str]:
        return list(self._sessions.alive)

    def workloads(self) -> Iterator[Workload]:
        """Each gets its share of the time for further turns as it comes up."""
        wanted = list(filter(self._variants_at, self._workloads))
        start_s = max([_SHORTEST_START_S, *(session.start_s for session in self._sessions.alive.values())])
        turns_s = start_s * min(_TURNS_TO_A_START + _MORE_EACH_ROUND * self.number, _MOST_TURNS_TO_A_START)
        for work in wanted:
            spare_s = self._share_s(len(wanted))
            self._due = iterations_due(self._suite, work, self.live.multiplies_iterations)
            self._until = time.monotonic() + min(turns_s / math.sqrt(len(wanted)), spare_s)
            yield work

    def iterations(self, work: Workload) -> Iterator[LiveIteration]:
        """Those that are stored one by one, with their spans. With a budget, only the first round has any."""
        return self._turns(work, 0, self._one_by_one, until=0)

    @property
    def has_more_turns(self) -> bool:
        return self._one_by_one < self._due or time.monotonic() < self._until

    def take_turns(self, work: Workload) -> None:
        """The rest of a workload's iterations at one go. Their spans are not kept."""
        done = []
        try:
            for iteration in self._turns(work, self._one_by_one, self._due, self._until):
                with self.guarding(iteration.variant):
                    play(iteration)
                    iteration.parse(with_spans=False)
                    done.append(iteration)
        finally:
            self.live.add(*done)

    def measure_ceilings_and_shapes(self) -> None:
        suite = self._suite
        for session in self._sessions.alive.values() if suite.ceilings else ():
            untimed.measure_ceilings(session, self.live)
        if suite.probes and (suite.ceilings or suite.hotspots) and not self.number:
            for name, session in list(self._sessions.alive.items()):
                if not session.variant.requested.reference_of:
                    with self.guarding(name):
                        untimed.measure_shapes(session, list(filter(self._variants_at, self._workloads)), self.live)

    def count_work(self, variant: str) -> None:
        """All that are alive count together, at the first call."""
        self.live.doing(f"counting the work of {variant}")
        count = partial(counting.count_work, works=self._workloads)
        self._counts = self._counts or together(list(self._sessions.alive.values()), count)
        self._counts[variant].result().store(variant, self.live)

    def soak_at(self, work: Workload) -> None:
        """A review soaks on only while the new side seems to grow faster than the base."""
        soak, twins = soaking.Soak(self.live), references(self.live.writer.manifest.suite)
        # What one workload leaves goes to the later ones.
        waiting = len(self._workloads) - self._workloads.index(work)
        until = time.monotonic() + (self._soak_end - time.monotonic()) / waiting
        looked_at = None
        try:
            for iteration in self._turns(work, 0, FEWEST_SOAKED, until):
                is_look = iteration.index >= self._trial.first_look and not iteration.index % _LOOK_EVERY
                is_look &= iteration.turn != looked_at
                looked_at = iteration.turn
                if soak.is_out_of_room or (is_look and not may_have_new_growth(soak.readings, twins)):
                    break
                with self.guarding(iteration.variant):
                    soak.play(iteration)
        finally:
            soak.store()
        for (variant, *_), readings in grouped(soak.readings, lambda reading: reading.key).items():
            leaking = [str(each.process) for each in soak_drifts(readings) if each.metric == MEMORY and each.is_growing]
            if variant in self._sessions.alive and variant not in twins and not soak.is_out_of_room:
                with self.guarding(variant):
                    soaking.trace_kept_memory(self._sessions.alive[variant], work, leaking, self.live)

    def to_sample(self) -> Iterator[tuple[str, Workload]]:
        return ((variant, work) for work in self._workloads for variant in self._variants_at(work))

    def sample_stacks(self, variant: str, work: Workload) -> None:
        slower = [op for *place, op in self._trial.slower if place == [work.scale, work.payload]]
        untimed.sample_stacks(self._sessions.alive[variant], work, self.live, slower, self._sampling_s)

    @cached_property
    def _soak_end(self) -> float:
        return time.monotonic() + self._share_s(1)

    @cached_property
    def _sampling_s(self) -> float:
        """For each variant and workload."""
        start_s = max(session.start_s for session in self._sessions.alive.values())
        return (self._share_s(1) - start_s) / len(list(self.to_sample()))

    def _share_s(self, workloads: int) -> float:
        """One workload's share of the trial's spare time, which has several such rounds if its variants do not meet."""
        return self._trial.spare_s / (workloads * self._trial.parts)

    def _start_all(self) -> None:
        for variant in self.to_start:
            with self.guarding(variant):
                self.start(variant)

    def _variants_at(self, work: Workload) -> list[str]:
        """Those that are alive, and wanted there."""
        return [name for name in self._sessions.alive if self._trial.wants(name, work.scale, work.payload)]

    def _turns(self, work: Workload, first: int, stop: int, until: float) -> Iterator[LiveIteration]:
        """In a turn every variant has one iteration, in a new order. Turns go on beyond `stop` while there is time."""
        index = first
        while (index < stop or time.monotonic() < until) and time.monotonic() < self._end:
            if not (names := sorted(self._variants_at(work))):
                return
            began = time.monotonic()
            turn, self.live.turns = self.live.turns, self.live.turns + 1
            random.Random(f"{self._suite.seed}/{turn}").shuffle(names)
            for name in names:
                iteration = LiveIteration(self._sessions.alive[name], work, self.number, index, turn)
                self.live.doing(f"measuring {iteration.label}")
                yield iteration
            if index >= stop:
                self._trial.further_s += time.monotonic() - began
            index += 1
