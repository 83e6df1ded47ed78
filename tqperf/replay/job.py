"""The job of a replay: a PUT, a GET and a clear for each request of a load trace.

The exit status is 3 if a request failed or the replay stopped early. Shed requests are a result and give a warning.

`--suite` (default `quick`) and `--variant` (default: the suite's first) choose the backend, its config, the device and
the TransferQueue version. The suite's `key=value` overrides follow the trace. Of its other keys, `warmup`, `seed`,
`probes`, `fork`, `allow_fallback`, the deadlines and the node lists apply. An override of any other is refused.

`--clients` (default 4) processes serve the requests, placed as writers and readers are. Any free client does a PUT, and
any free client then does its GET and clear. No client is held during `latency_injection`, which lies between the two.
Once `--backlog` (default 2,000) requests wait for a client, further ones are shed.

Every GET is compared byte for byte with what was sent, and after the last clear nothing may be left. A wrong byte or an
exception fails its request. A dead process, a call past `deadline_s`, 20 failures in a row or an interrupt ends the
replay, and what had finished is reported.
"""

import contextlib
import contextvars
import dataclasses
import math
import pickle
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from tqperf.bench.backends.base import Demand
from tqperf.bench.job import Job
from tqperf.bench.live_run import LiveRun
from tqperf.bench.session import Session
from tqperf.errors import InputError, MeasurementError, suggest
from tqperf.probe.inside import Servers, split
from tqperf.probe.transfers import Readings, with_transfers
from tqperf.replay.generator import READ, WRITE, play
from tqperf.replay.pool import ActorPool
from tqperf.replay.rows import INSIDE, STEPS, InsideRow, RequestRow
from tqperf.replay.schedule import Schedule
from tqperf.replay.shaping import check_range, check_request_count
from tqperf.replay.stored import KIND, load_summary, recording
from tqperf.replay.summary import ReplaySummary
from tqperf.results.run import Run
from tqperf.results.store import Store
from tqperf.suites.effects import check_replay
from tqperf.suites.load import load_suite

MAX_SENT_REQUESTS = 2_000_000
MAX_CLIENTS = 256
SPLIT_REQUESTS = 10_000  # about so many, the last, have their stages split into parts
_SPLIT_AS_GROUP = (
    "The parts of Mooncake's `transfer` are the shares of all of a client's requests together, so they do not show "
    "what set the slowest apart. Reading its counters for each request would lower the rate."
)


class ReplayJob(Job):
    """Drives one variant of a suite, by default its first. `read` is called once, as a trace may come from a pipe."""

    client_class = "tqperf.replay.client:ReplayClient"
    summary: ReplaySummary  # once the run is reported

    def __init__(
        self,
        read: Callable[[], Schedule],
        suite: str = "quick",
        variant: str | None = None,
        overrides: Sequence[str] = (),
        clients: int = 4,
        backlog: int = 2000,
        results: str | None = None,
        ray_address: str | None = None,
    ) -> None:
        check_range("--clients", clients, 1, MAX_CLIENTS)
        check_range("--backlog", backlog, 0, MAX_SENT_REQUESTS)
        loaded = load_suite(suite, overrides)
        self.variant = name = variant or next(iter(loaded.variants))
        if name not in loaded.variants:
            raise InputError(f"The suite '{loaded.name}' has no variant '{name}'. {suggest(name, loaded.variants)}")
        check_replay(loaded, name, clients)
        chosen = {name: dataclasses.replace(loaded.variants[name], optional=False, reference_of=None)}
        once = dataclasses.replace(loaded, variants=chosen, sweep=None, rounds=1, budget_s=None, reference=None)
        placed = dataclasses.replace(once, writers=math.ceil(clients / 2), readers=clients // 2, steady=False)
        super().__init__(placed, results, ray_address, KIND)
        self._read, self._clients, self._backlog = read, clients, backlog

    @cached_property
    def schedule(self) -> Schedule:
        schedule = self._read()
        check_request_count(len(schedule), MAX_SENT_REQUESTS)
        return schedule

    def run(self) -> Run:
        self.set_up()
        for round in self.rounds():
            self.begin_with(session := round.start(self.variant))
            with round.guarding(self.variant):
                self.warm_up(session)
                self.send_requests(session)
        return self.report()

    def demand(self) -> Demand:
        """Reads go before writes, so the store holds two requests a client and those in their injected delay."""
        delay_s = float(self.schedule.injection_s.max())
        delayed = self._backlog + self.schedule.description.peak_per_s * math.ceil(delay_s) if delay_s else 0
        largest = np.sort(self.schedule.bytes)[-(2 * self._clients + delayed) :]
        return Demand(int(largest.sum()), len(largest), self._clients)

    def begin_with(self, session: Session) -> None:
        """Begin the stored run, whose manifest says what has really started."""
        live, schedule = self.live, self.schedule
        observed = {"backend": session.variant.requested.backend, "device": session.variant.device}
        settings = dataclasses.asdict(live.plan.suite) | {
            "variant": session.variant.name,
            "clients": self._clients,
            "backlog": self._backlog,
            "shaping": vars(schedule.shaping),
            "schedule": vars(schedule.description),
            "observed": observed | vars(session.observed),
        }
        live.unit = "requests"
        live.begin(KIND, Path(schedule.description.trace.removesuffix(".gz")).stem, settings, len(schedule))
        live.warnings += schedule.warnings
        live.writer.append(STEPS, schedule.observed)

    def warm_up(self, session: Session) -> None:
        self.live.doing("warming up")
        clients, suite = session.clients, session.plan.suite
        largest, size = self.schedule.description.largest_request_bytes, int(np.median(self.schedule.bytes))
        session.call(
            "Preparing the data", clients, "load_noise", largest, suite.seed, 2 * SPLIT_REQUESTS // len(clients)
        )
        for number, client in enumerate(clients * suite.warmup, 2):
            for leg in (WRITE, READ):
                if error := session.call("A request", [client], leg, -number, size)[0].error:
                    raise MeasurementError(error)
        session.transfer_readings()  # so that the warm-up is not counted with the requests

    def send_requests(self, session: Session) -> None:
        live = self.live
        with recording(live.writer) as store, _showing_progress(live), ActorPool(session) as pool:

            def ended(row: RequestRow) -> None:
                store(row)
                live.done, live.has_results = live.done + 1, True

            play(self.schedule, pool, ended, self._backlog)
        live.doing("joining the servers' logs")
        readings = session.transfer_readings()
        live.writer.append(INSIDE, _inside_rows(session, readings))
        if any(reading.shares for client in readings.values() for reading in client.readings):
            live.warnings.append(_SPLIT_AS_GROUP)
        if left := session.call("Verifying the clears", session.writers[:1], "count_leftovers", -1)[0]:
            live.errors.append(f"TransferQueue still holds {left:,} values after the last clear.")

    def _begin(self) -> None:
        """That waits for `begin_with`."""

    def _draw(self) -> dict[str, bytes]:
        from tqperf.replay.report import replay_files

        live = self.live
        self.summary = load_summary(Store(live.writer.location.uri), live.writer.manifest)
        live.errors += self.summary.errors
        live.warnings += self.summary.warnings
        live.has_results = self.summary.completed > 0
        return replay_files(live.run(), self.summary)


def _inside_rows(session: Session, readings: Mapping[str, Readings]) -> Iterator[InsideRow]:
    servers = Servers(session.server_logs())
    for client in session.clients:
        for request, pickled in session.call("Collecting the spans", [client], "kept")[0]:
            operations = [dataclasses.replace(each, process=client.name) for each in pickle.loads(pickled)]
            for operation in with_transfers(servers.joined(operations), readings):
                if operation.waits or operation.part_shares:
                    yield InsideRow(request=request, op=operation.kind, **vars(split(operation)))


@contextlib.contextmanager
def _showing_progress(live: LiveRun) -> Iterator[None]:
    """A follower may wait for the Prefect server, so it is told from a thread that is not the generator's."""
    over = threading.Event()

    def tell() -> None:
        while not over.wait(1):
            live.doing("replaying")

    live.doing("replaying")
    teller = threading.Thread(target=contextvars.copy_context().run, args=(tell,), daemon=True)
    teller.start()
    try:
        yield
    finally:
        over.set()
        teller.join()
