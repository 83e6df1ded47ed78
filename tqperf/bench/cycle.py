"""One iteration: prepare, PUT, list, GET and clear, each verified outside its timer."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from tqperf.bench.crew import Member
from tqperf.bench.messages import Timed
from tqperf.bench.session import Session
from tqperf.errors import MeasurementError
from tqperf.suites.workload import Workload

# Long enough for the order to start to reach every client.
_START_DELAY_S = 0.05
_START_DELAY_PER_CLIENT_S = 0.005


@dataclass(frozen=True)
class Call:
    """One client's part in an operation."""

    timed: Timed
    started_at: float  # by the driver's clock
    output: str


class Cycle:
    """Each writer sends a whole payload to a partition of its own. Reader r reads that of writer r modulo writers."""

    def __init__(self, session: Session, work: Workload, round_number: int, index: int) -> None:
        self.session, self.work, self.round, self.index = session, work, round_number, index
        self.warmup = index < session.plan.suite.warmup
        self.calls: dict[str, list[Call]] = {}
        self.bytes = 0

    @property
    def label(self) -> str:
        warmup = self.session.plan.suite.warmup
        step = f"warm-up {self.index + 1}" if self.warmup else f"iteration {self.index - warmup + 1}"
        return f"{self.session.variant.name} {self.work.scale} {self.work.payload}, round {self.round + 1}, {step}"

    def run(self) -> None:
        for step in (self.prepare, self.put, self.list, self.get, self.clear):
            step()

    def prepare(self) -> None:
        writers, readers = self.session.writers, self.session.readers
        self.bytes = self._assign("prepare", writers, range(len(writers)))
        self._assign("expect", readers, [index % len(writers) for index in range(len(readers))])

    def put(self) -> None:
        session = self.session
        self._measure("put", "PUT", session.writers)
        first_time = session.storage_is_visible is None
        counts = session.call("Looking into storage", session.writers, "verify_stored", first_time)
        if first_time:
            session.storage_is_visible = all(counts)
            if not session.storage_is_visible:
                session.warnings.append(
                    f"tqperf cannot see what the storage of '{session.variant.name}' holds, "
                    "so clear is verified against the controller alone."
                )

    def list(self) -> None:
        self._measure("list", "list", self.session.readers)
        self.session.call("Verifying the list", self.session.readers, "verify_list")

    def get(self) -> None:
        writers, readers = self.session.writers, self.session.readers
        self._measure("get", "GET", readers)
        self.session.call("Verifying the GET", readers, "verify_get")
        # With fewer readers than writers, the remaining payloads are read for their check alone.
        for unread in range(len(readers), len(writers)):
            self._assign("expect", readers[:1], [unread])
            self.session.call("GET", readers[:1], "get", None)
            self.session.call("Verifying the GET", readers[:1], "verify_get")

    def clear(self) -> None:
        self._measure("clear", "clear", self.session.writers)
        self.session.call("Verifying the clear", self.session.writers, "verify_clear")

    def _assign(self, method: str, members: Sequence[Member], writers: Sequence[int]) -> int:
        suite = self.session.plan.suite
        iteration = f"{self.work.scale}/{self.round}/{self.index}"
        calls = {
            member: member.actor.call.remote(method, self.work, suite.seed, writer, iteration)
            for member, writer in zip(members, writers, strict=True)
        }
        return int(self.session.crew.wait("Preparing the data", calls, suite.deadline_s)[0].value)

    def _measure(self, op: str, what: str, members: Sequence[Member]) -> None:
        offsets = self.session.clock_offsets
        start = time.time() + _START_DELAY_S + _START_DELAY_PER_CLIENT_S * len(members)
        calls = {
            member: member.actor.call.remote(op, start + offsets[member] if len(members) > 1 else None)
            for member in members
        }
        replies = self.session.crew.wait(what, calls, self.session.plan.suite.deadline_s)
        self.calls[op] = [
            Call(reply.value, reply.value.trace.started_at - offsets[member], reply.output)
            for member, reply in zip(members, replies, strict=True)
        ]
        for call in self.calls[op]:
            self._check_path(what, call.timed)

    def _check_path(self, what: str, timed: Timed) -> None:
        if timed.device is None or self.work.kind == "nontensor":
            return
        session = self.session
        if timed.device != session.variant.device:
            raise MeasurementError(
                f"The data of the {what} was on the {timed.device}, not the {session.variant.device}."
            )
        fully_probed = session.plan.suite.probes and not session.warnings
        if session.observed.gdr and fully_probed and not any(span.stage == "d2d" for span in timed.trace.spans):
            raise MeasurementError(f"GDR was set up, but the {what} never copied to its staging buffer.")
