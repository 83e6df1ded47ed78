"""The one lifecycle of everything that measures: the host's lock, preflight, Ray, sessions, and the stored run."""

import contextlib
import dataclasses
import importlib
import signal
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, Self

from tqperf.bench import preflight
from tqperf.bench.agenda import Agenda
from tqperf.bench.backends.base import Demand
from tqperf.bench.budget import Budget
from tqperf.bench.follow import FOLLOWS_NOTHING, followed
from tqperf.bench.launch import Launcher
from tqperf.bench.live_run import LiveRun
from tqperf.bench.plan import Group, Plan
from tqperf.bench.progress import follower
from tqperf.bench.round import Round
from tqperf.bench.session import Session
from tqperf.bench.sessions import Sessions
from tqperf.bench.strategy import FEWEST_ROUNDS, Strategy, Trial, Work
from tqperf.cluster.connection import connected, resolve_address, starting_ahead
from tqperf.cluster.forks import fork_servers
from tqperf.cluster.lock import holding_lock
from tqperf.errors import MeasurementError, StoreError
from tqperf.folders import home
from tqperf.report.render.blocks import Document
from tqperf.results.run import Run
from tqperf.results.store import Store
from tqperf.suites.schema import Suite
from tqperf.verdicts.assessment import Assessment, assess
from tqperf.verdicts.comparing.work import compare_work


@dataclasses.dataclass(frozen=True)
class Checked:
    """How the check of the history after a run came out."""

    document: Document
    json: dict[str, Any]
    exit_status: int  # as `tqperf check` would give it


class Job:
    """Entering locks the host. Leaving ends what was started, and reports a run that had stopped early.

    `lock_host` and `prepare` each happen once, when first needed. So a command can call them before Prefect has
    started, and a refusal takes seconds.
    """

    client_class = "tqperf.bench.scenarios.cycle_client:SuiteClient"
    live: LiveRun  # the latest run, once the cluster is set up
    agenda: Agenda  # of that run
    budget: Budget  # once the host is locked

    def __init__(
        self, suite: Suite, results: str | None = None, ray_address: str | None = None, kind: str = "breakdown"
    ) -> None:
        self.suite, self.kind = suite, kind
        self.store = Store(results)
        self.ray_address = resolve_address(ray_address)
        self.result: Run | None = None  # once the run is reported, however it ended
        self.files: dict[str, bytes] = {}  # its charts and its page, by name
        self.checked: Checked | None = None  # the flow sets it, if the suite asks for a check
        self._held = contextlib.ExitStack()  # the lock, then Ray
        self._has_lock = self._is_connected = False
        self._sessions = Sessions()
        self._launcher = Launcher()
        self._drawn: Assessment | None = None

    def __enter__(self) -> Self:
        self.lock_host()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        with _signals_held(), contextlib.closing(self):
            self._sessions.stop(self._sessions.alive, politely=error is None)
            self._sessions.wait()
            if error is None or not self.has_begun or self.live.state == "closed":
                return
            live = self.live
            if isinstance(error, StoreError):
                raise MeasurementError(f"{error} What finished before {live.activity} is stored.") from error
            live.cancelled = not isinstance(error, Exception)
            cause = "it was interrupted" if live.cancelled else f"{type(error).__name__}: {error}"
            live.errors.append(f"The run stopped during {live.activity}: {cause}.")
            with contextlib.suppress(StoreError):
                if live.state == "begun":
                    self.report()
                else:  # the report itself failed, and a second try would store its tables twice
                    live.close()

    def run(self) -> Run:
        """From set-up to report, for a caller without Prefect."""
        self.set_up()
        for round in self.rounds_to_count():
            round.count()
        for round in self.rounds_to_soak():
            round.soak()
        for round in self.rounds():
            round.measure()
        for round in self.rounds_to_sample():
            round.sample()
        return self.report()

    @property
    def is_checked(self) -> bool:
        """Whether its flow ends with the check of the history."""
        return self.suite.check and self.kind == "breakdown"

    @property
    def has_begun(self) -> bool:
        """Whether the store has its run."""
        return hasattr(self, "live") and self.live.state != "new"

    @cached_property
    def assessment(self) -> Assessment:
        assert self.result is not None, "the run is not reported yet"
        if self._drawn is None:
            return assess(self.result)
        warnings = list(dict.fromkeys([*self.result.outcome.warnings, *self._drawn.warnings]))
        return dataclasses.replace(self._drawn, run=self.result, warnings=warnings)

    def lock_host(self) -> None:
        if not self._has_lock:
            self.store.check_writable()
            holder = "another measuring run on this host"
            self._held.enter_context(holding_lock(home("measuring.lock"), holder, follower().say))
            self._has_lock, self.budget = True, Budget(self.suite.budget_s)

    def prepare(self) -> Plan:
        return self.plan

    @cached_property
    def plan(self) -> Plan:
        """Preflight. An embedded Ray begins to start only once this host has passed."""
        self.lock_host()
        follower().doing("Checking the cluster")
        if self.ray_address:
            self._connect(self.ray_address)
        site = preflight.survey([self.suite], joined=bool(self.ray_address))
        plan = preflight.plan(self.suite, site, self.demand())
        Agenda(plan, self.kind, self.budget).check_budget(self._fewest_rounds())
        if not self.ray_address:
            self._held.enter_context(starting_ahead(plan.ray_cpus, self.suite.startup_deadline_s))
        return plan

    def demand(self) -> Demand | None:
        """The most that a session must hold, where the suite's scales do not tell it."""
        return None

    def set_up(self, suite: Suite | None = None) -> None:
        """Begin a stored run. A job may make several, each of a `suite` that differs from its own in the variants."""
        plan = self.plan if suite is None else preflight.plan(suite, self.plan.site, self.demand())
        self._sessions.wait()
        if not self._is_connected:
            follower().doing("Starting Ray")
            self._connect(None, self.plan.ray_cpus)
        self.live, self.result = LiveRun(self.store, plan), None
        self.agenda = Agenda(plan, self.kind, self.budget)
        self._begin()

    def strategy(self) -> Strategy:
        return self.agenda.timing()

    def rounds_to_count(self, only: Collection[Work] | None = None) -> Iterator[Round]:
        yield from self.rounds_of(self.agenda.counting(only))
        self.agenda.counted = compare_work(self.live.run())

    def rounds_to_soak(self) -> Iterator[Round]:
        return self.rounds_of(self.agenda.soaking())

    def rounds(self) -> Iterator[Round]:
        """Each must be measured before the next is asked for, since the strategy goes by their results."""
        for trial in self.strategy().trials():
            if not self.agenda.takes_further_turns:
                trial.spare_s = 0
            yield from self.rounds_of(trial)

    def rounds_to_sample(self) -> Iterator[Round]:
        return self.rounds_of(self.agenda.sampling(self.live.iterations, self.live.failed))

    def rounds_of(self, trial: Trial) -> Iterator[Round]:
        """One for each team of variants that fit together, and each number of clients. The trial gets the results."""
        live, before = self.live, len(self.live.iterations)
        if not trial.reuse:
            self._sessions.stop(self._sessions.alive)
        parts = list(trial.divided(live.plan))
        trial.parts = len(parts)
        for team, group, works in parts:
            if names := [name for name in team if name not in trial.errors]:
                self._keep_only(names, group)
                if self._sessions.alive.keys() >= set(names):  # otherwise those that start wait for it
                    self._sessions.wait()
                for session in self._sessions.alive.values():
                    live.add_start(session)
                yield Round(live, trial, names, works, self._sessions, partial(self._open, group))
                self._keep_only(trial.keep, group)
                live.store_spans()
        trial.rows = live.iterations[before:]

    def report(self) -> Run:
        """Draw the charts and the page, and mark the run as ended."""
        with _signals_held():
            self.live.state = "reporting"
            self.live.doing("drawing the report")
            self._sessions.wait()
            self.live.store_logs()
            self.files = self._draw()
            for name, data in self.files.items():
                self.live.writer.write(name, data)
            self.result = self.live.close()
        return self.result

    def close(self) -> None:
        """Leave Ray and unlock the host."""
        with self._held:
            self._sessions.wait()

    def _fewest_rounds(self) -> int:
        return min(FEWEST_ROUNDS, self.suite.rounds)

    def _begin(self) -> None:
        suite = self.live.plan.suite
        if self.is_checked and not followed(self.suite):
            self.live.warnings.append(FOLLOWS_NOTHING)
        self.live.begin(self.kind, suite.name, dataclasses.asdict(suite), self.live.plan.iteration_count)

    def _draw(self) -> dict[str, bytes]:
        from tqperf.report.publish import render_files

        self.live.store_cells()
        self._drawn = assess(self.live.run())
        return render_files(self._drawn)

    def _connect(self, address: str | None, cpus: int = 0) -> None:
        self._held.enter_context(connected(address, cpus, self.suite.startup_deadline_s))
        self._is_connected = True

    def _keep_only(self, names: Collection[str], group: Group) -> None:
        alive = self._sessions.alive
        self._sessions.stop([name for name in alive if name not in names or alive[name].group != group])

    def _open(self, group: Group, round: Round) -> dict[str, "Future[Session]"]:
        plan = self.live.plan

        def session(name: str) -> Session:
            variant = next(variant for variant in plan.variants if variant.name == name)

            def log(process: str, text: str) -> None:
                self.live.log.add(f"{name}, {round.label}, {process}", text)

            return Session(plan, variant, group, self.client_class, round.number, log, self._launcher, round.is_counted)

        # The driver is idle while the actors start, so it loads matplotlib then, and never during a measurement.
        with ThreadPoolExecutor() as meanwhile:
            meanwhile.submit(importlib.import_module, "tqperf.report.publish")
            if plan.forks and not self._launcher.executable:
                forking = fork_servers(plan.nodes, plan.suite.startup_deadline_s)
                self._launcher.executable = self._held.enter_context(forking)
            starts = self._sessions.start([session(name) for name in round.to_start])
            for start in starts.values():
                if not start.exception():
                    self.live.add_start(start.result())
            self._sessions.wait()
        return starts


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
    with Job(suite, results, ray_address, kind) as job:
        job.run()
    return job.assessment
