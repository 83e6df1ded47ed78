"""The one lifecycle of everything that measures: the turn, preflight, Ray, sessions, and the stored run."""

import contextlib
import importlib
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Generic, Self

from tqperf.bench import preflight
from tqperf.bench.cycle import Cycle
from tqperf.bench.follow import FOLLOWS_NOTHING, followed
from tqperf.bench.lineup import Lineup
from tqperf.bench.plan import Group, Plan, VariantPlan
from tqperf.bench.progress import follower
from tqperf.bench.record import Record
from tqperf.bench.scenario import JobStep, Perform, Result, Scenario, directly
from tqperf.bench.session import Session
from tqperf.bench.strategy import Trial, TrialResult
from tqperf.cluster.connection import connected, resolve_address, starting_ahead
from tqperf.cluster.forks import fork_servers
from tqperf.cluster.turn import taking_turn
from tqperf.errors import MeasurementError, StoreError
from tqperf.folders import home
from tqperf.results.store import Store
from tqperf.suites.schema import Suite
from tqperf.verdicts.assessment import Assessment


class Job(Generic[Result]):
    """Entering takes the host's turn. Leaving ends what was started, and reports a run that had stopped early.

    `take_turn` and `prepare` each happen once, when first needed. So a command can call them before Prefect has
    started, and a refusal takes seconds.
    """

    record: Record  # of the latest run, once one has begun

    def __init__(
        self, suite: Suite, scenario: Scenario[Result], results: str | None = None, ray_address: str | None = None
    ) -> None:
        self.suite, self.scenario = suite, scenario
        self.store = Store(results)
        self.ray_address = resolve_address(ray_address)
        self.result: Result | None = None  # once the run is reported, however it ended
        self._held = contextlib.ExitStack()  # the turn, then Ray
        self._has_turn = self._is_connected = False
        self._lineup = Lineup()
        self._launcher: str | None = None

    def __enter__(self) -> Self:
        self.take_turn()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        with _signals_held(), contextlib.closing(self):
            self._lineup.keep(politely=error is None)
            if error is None or not self.has_begun or self.record.state == "closed":
                return
            record = self.record
            if isinstance(error, StoreError):
                raise MeasurementError(f"{error} What finished before {record.activity} is stored.") from error
            record.cancelled = not isinstance(error, Exception)
            cause = "it was interrupted" if record.cancelled else f"{type(error).__name__}: {error}"
            record.errors.append(f"The run stopped during {record.activity}: {cause}.")
            with contextlib.suppress(StoreError):
                if record.state == "begun":
                    self.report()
                else:  # the report itself failed, and a second try would store its tables twice
                    record.close(measured=record.done > 0)

    @property
    def is_checked(self) -> bool:
        """Whether its flow ends with the check of the history."""
        return self.suite.check and isinstance(self.scenario, Cycle)

    @property
    def has_begun(self) -> bool:
        """Whether the store has its run."""
        return hasattr(self, "record") and self.record.state != "new"

    def close(self) -> None:
        """Leave Ray and give up the turn."""
        self._held.close()

    def run(self, perform: Perform = directly) -> Result:
        """The suite's rounds, from set-up to report. A flow's `perform` makes a task of each step."""
        for step in self.scenario.loading():
            perform(step)
        perform(JobStep("cluster setup", self.begin))
        self.scenario.strategy(self.plan).run(partial(self.measure, perform=perform))
        if trial := self.scenario.afterwards(self.record):
            self.measure(trial, perform)
        result: Result = perform(JobStep("report", self.report))
        return result

    def take_turn(self) -> None:
        if not self._has_turn:
            self.store.check_writable()
            holder = "another measuring run on this host"
            self._held.enter_context(taking_turn(home("measuring.lock"), holder, follower().say))
            self._has_turn = True

    def prepare(self) -> Plan:
        return self.plan

    @cached_property
    def plan(self) -> Plan:
        """Preflight. An embedded Ray begins to start only once this host has passed."""
        self.take_turn()
        follower().doing("Checking the cluster")
        if self.ray_address:
            self._connect(self.ray_address)
        site = preflight.survey([self.suite], joined=bool(self.ray_address))
        plan = preflight.plan(self.suite, site, self.scenario.demand())
        if not self.ray_address:
            self._held.enter_context(starting_ahead(plan.ray_cpus, self.suite.startup_deadline_s))
        return plan

    def begin(self, suite: Suite | None = None) -> None:
        """Begin a stored run. A job may make several, each of a `suite` that differs from its own in the variants."""
        plan = self.plan if suite is None else preflight.plan(suite, self.plan.site, self.scenario.demand())
        if not self._is_connected:
            follower().doing("Starting Ray")
            self._connect(None, self.plan.ray_cpus)
        self.record, self.result = Record(self.store, plan), None
        if self.is_checked and not followed(self.suite):
            self.record.warnings.append(FOLLOWS_NOTHING)
        self.scenario.begin(self.record, partial(self._open, plan.variants[0], plan.groups[0], 0, "round 1"))

    def measure(self, trial: Trial, perform: Perform = directly) -> TrialResult:
        """A variant's failure is recorded and returned, so that the others still run."""
        record, lineup = self.record, self._lineup
        before, lineup.errors = len(record.iterations), {}
        if not trial.reuse:
            lineup.keep()
        teams = [[name for name in trial.variants if name in team] for team in record.plan.teams]
        for team in sorted(filter(None, teams), key=lambda team: trial.variants.index(team[0])):
            for group in record.plan.groups:
                wanted = [name for name in team if any(trial.wants(name, w.scale, w.payload) for w in group.workloads)]
                if wanted:
                    self._line_up([name for name in wanted if name not in lineup.errors], group, trial, perform)
                    self.scenario.play(lineup, trial, record, perform)
                    lineup.keep(trial.keep, group)
            record.store_spans()
        return TrialResult(record.iterations[before:], lineup.errors)

    def report(self) -> Result:
        """Draw the charts and the page, and mark the run as ended."""
        record = self.record
        with _signals_held():
            record.state = "reporting"
            record.doing("drawing the report")
            self.result = self.scenario.report(record)
        return self.result

    def _connect(self, address: str | None, cpus: int = 0) -> None:
        self._held.enter_context(connected(address, cpus, self.suite.startup_deadline_s))
        self._is_connected = True

    def _line_up(self, names: Sequence[str], group: Group, trial: Trial, perform: Perform) -> None:
        variants = {variant.name: variant for variant in self.record.plan.variants}
        self._lineup.keep(names, group)
        when = "for sampling" if trial.sampled else f"round {trial.round + 1}"
        for name in names:
            with self._lineup.guarding(name, self.record):
                if name not in self._lineup.sessions:
                    start = partial(self._open, variants[name], group, trial.round, when)
                    perform(JobStep("start variant", start, f"start {name}, {when}"))
                self.record.add_start(self._lineup.sessions[name])

    def _open(self, variant: VariantPlan, group: Group, round_number: int, when: str) -> Session:
        plan, label = self.record.plan, f"{variant.name}, {when}"
        self.record.doing(f"starting {label}")

        def log(process: str, text: str) -> None:
            self.record.log(f"{label}, {process}", text)

        # The driver is idle while the actors start, so it loads matplotlib then, and never during a measurement.
        with ThreadPoolExecutor() as meanwhile:
            meanwhile.submit(importlib.import_module, "tqperf.report.publish")
            if plan.forks and not self._launcher:
                self._launcher = self._held.enter_context(fork_servers(plan.nodes, plan.suite.startup_deadline_s))
            session = Session(plan, variant, group, self.scenario.client_class, round_number, log, self._launcher)
            self._lineup.sessions[variant.name] = session.__enter__()
        self.record.add_start(session)
        return session


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """An interrupt waits for the end of the block, so that no run is left half reported."""
    held: list[int] = []
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                stack.callback(signal.signal, number, signal.signal(number, lambda sent, _: held.append(sent)))
        yield
    if held:
        signal.raise_signal(held[0])


def measure(
    suite: Suite, results: str | None = None, ray_address: str | None = None, kind: str = "breakdown"
) -> Assessment:
    """Run a suite and store it, without Prefect. A failed variant shows in `run.outcome`, and raises nothing."""
    with Job(suite, Cycle(kind), results, ray_address) as job:
        return job.run().assessment
