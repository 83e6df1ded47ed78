"""The scenario of a replay: a PUT, a GET and a clear for each request of a load trace."""

import contextlib
import contextvars
import dataclasses
import math
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from tqperf.bench.backends.base import Demand
from tqperf.bench.job import Job
from tqperf.bench.lineup import Lineup
from tqperf.bench.record import Record
from tqperf.bench.scenario import JobStep, Perform, Scenario
from tqperf.bench.session import Session
from tqperf.bench.strategy import Trial
from tqperf.errors import InputError, MeasurementError, suggest
from tqperf.probe.inside import split
from tqperf.replay.generator import READ, WRITE, play
from tqperf.replay.pool import ActorPool
from tqperf.replay.rows import INSIDE, STEPS, InsideRow, RequestRow
from tqperf.replay.schedule import Schedule
from tqperf.replay.shaping import check_range, check_request_count
from tqperf.replay.stored import KIND, load_summary, recording
from tqperf.replay.summary import ReplaySummary
from tqperf.results.run import Run
from tqperf.results.store import Store
from tqperf.suites.load import load_suite
from tqperf.suites.schema import Suite

MAX_SENT_REQUESTS = 2_000_000
MAX_CLIENTS = 256
SPLIT_REQUESTS = 10_000  # about so many, the last, have their stages split into parts


def replay_suite(
    suite: str = "quick", variant: str | None = None, overrides: Sequence[str] = (), clients: int = 4
) -> Suite:
    """The suite with one variant, by default its first, and with the clients placed as its writers and readers are."""
    check_range("--clients", clients, 1, MAX_CLIENTS)
    loaded = load_suite(suite, overrides)
    name = variant or next(iter(loaded.variants))
    if name not in loaded.variants:
        raise InputError(f"The suite '{loaded.name}' has no variant '{name}'. {suggest(name, loaded.variants)}")
    chosen = {name: dataclasses.replace(loaded.variants[name], optional=False, reference_of=None)}
    once = dataclasses.replace(loaded, variants=chosen, sweep=None, rounds=1, budget_s=None, reference=None)
    return dataclasses.replace(once, writers=math.ceil(clients / 2), readers=clients // 2)


@dataclass(frozen=True)
class Replayed:
    run: Run
    summary: ReplaySummary
    files: dict[str, bytes]  # the charts and the page, by name


class Replay(Scenario[Replayed]):
    """`read` is called once, since a trace may come through a pipe."""

    client_class = "tqperf.replay.client:ReplayClient"

    def __init__(self, read: Callable[[], Schedule], clients: int, backlog: int = 2000) -> None:
        check_range("--backlog", backlog, 0, MAX_SENT_REQUESTS)
        self._read, self._clients, self._backlog = read, clients, backlog

    @cached_property
    def schedule(self) -> Schedule:
        schedule = self._read()
        check_request_count(len(schedule), MAX_SENT_REQUESTS)
        return schedule

    def loading(self) -> Sequence[JobStep]:
        return [JobStep("read trace", lambda: len(self.schedule))]

    def demand(self) -> Demand:
        """Reads go before writes, so the store holds two requests a client and those in their injected delay."""
        delay_s = float(self.schedule.injection_s.max())
        delayed = self._backlog + self.schedule.description.peak_per_s * math.ceil(delay_s) if delay_s else 0
        largest = np.sort(self.schedule.bytes)[-(2 * self._clients + delayed) :]
        return Demand(int(largest.sum()), len(largest), self._clients)

    def begin(self, record: Record, first_session: Callable[[], Session]) -> None:
        session, schedule = first_session(), self.schedule
        observed = {"backend": session.variant.requested.backend, "device": session.variant.device}
        settings = dataclasses.asdict(record.plan.suite) | {
            "variant": session.variant.name,
            "clients": self._clients,
            "backlog": self._backlog,
            "shaping": vars(schedule.shaping),
            "schedule": vars(schedule.description),
            "observed": observed | vars(session.observed),
        }
        record.begin(KIND, Path(schedule.description.trace.removesuffix(".gz")).stem, settings, len(schedule))
        record.warnings += schedule.warnings
        record.writer.append(STEPS, schedule.observed)

    def play(self, lineup: Lineup, trial: Trial, record: Record, perform: Perform) -> None:
        for name, session in list(lineup.sessions.items()):
            with lineup.guarding(name, record):
                record.doing("warming up")
                perform(JobStep("warm-up", partial(self._warm_up, session)))
                perform(JobStep("replay", partial(self._replay, session, record)))

    def report(self, record: Record) -> Replayed:
        from tqperf.replay.report import replay_files

        summary = load_summary(Store(record.writer.location.uri), record.writer.manifest)
        record.errors += summary.errors
        record.warnings += summary.warnings
        files = replay_files(record.run(summary.completed > 0), summary)
        for name, data in files.items():
            record.writer.write(name, data)
        record.store_logs()
        return Replayed(record.close(summary.completed > 0), summary, files)

    def _warm_up(self, session: Session) -> None:
        """Each client sends requests of the median size, which are verified and not reported."""
        members, suite = session.crew.members, session.plan.suite
        largest, size = self.schedule.description.largest_request_bytes, int(np.median(self.schedule.bytes))
        session.call(
            "Preparing the data", members, "load_noise", largest, suite.seed, 2 * SPLIT_REQUESTS // len(members)
        )
        for number, member in enumerate(members * suite.warmup, 2):
            for leg in (WRITE, READ):
                if error := session.call("A request", [member], leg, -number, size)[0].error:
                    raise MeasurementError(error)

    def _replay(self, session: Session, record: Record) -> None:
        with recording(record.writer) as store, _showing_progress(record), ActorPool(session) as pool:

            def ended(row: RequestRow) -> None:
                store(row)
                record.done += 1

            play(self.schedule, pool, ended, self._backlog)
        record.doing("joining the servers' logs")
        record.writer.append(INSIDE, _inside_rows(session))
        if left := session.call("Verifying the clears", session.writers[:1], "count_leftovers", -1)[0]:
            record.errors.append(f"TransferQueue still holds {left:,} values after the last clear.")


def _inside_rows(session: Session) -> Iterator[InsideRow]:
    servers = session.insight.servers()
    for member in session.crew.members:
        for request, pickled in session.call("Collecting the spans", [member], "kept")[0]:
            operations = [dataclasses.replace(each, process=member.name) for each in pickle.loads(pickled)]
            for operation in servers.joined(operations):
                if operation.waits:
                    yield InsideRow(request=request, op=operation.kind, **vars(split(operation)))


@contextlib.contextmanager
def _showing_progress(record: Record) -> Iterator[None]:
    """A follower may wait for the Prefect server, so it is told from a thread that is not the generator's."""
    over = threading.Event()

    def tell() -> None:
        while not over.wait(1):
            record.doing("replaying")

    record.doing("replaying")
    teller = threading.Thread(target=contextvars.copy_context().run, args=(tell,), daemon=True)
    teller.start()
    try:
        yield
    finally:
        over.set()
        teller.join()


def run_replay(
    schedule: Schedule,
    suite: Suite | None = None,
    backlog: int = 2000,
    results: str | None = None,
    ray_address: str | None = None,
) -> Replayed:
    """Replay and store, without Prefect. Once the run has begun, a failure shows in `run.outcome` and is not raised."""
    suite = suite or replay_suite()
    with Job(suite, Replay(lambda: schedule, suite.writers + suite.readers, backlog), results, ray_address) as job:
        return job.run()
