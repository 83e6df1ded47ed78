"""The open-loop load generator. It knows nothing of Ray: a pool is anything that runs a leg and gives a future."""

import gc
import heapq
import queue
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from tqperf.errors import MeasurementError
from tqperf.replay.rows import COMPLETED, FAILED, SHED, RequestRow
from tqperf.replay.schedule import Schedule

WRITE, READ = "write", "read"
MOST_FAILURES_IN_A_ROW = 20
_LONGEST_WAIT_S = 0.2


@dataclass(frozen=True)
class Leg:
    """What a client did for one request in one call: PUT, or GET and clear."""

    ops_s: dict[str, float] = field(default_factory=dict)
    stages_s: dict[str, dict[str, float]] = field(default_factory=dict)  # by operation
    check_s: float = 0.0
    error: str | None = None


class Pool(Protocol):
    def __len__(self) -> int: ...

    def submit(self, client: int, leg: str, request: int, size: int) -> "Future[Leg]":
        """Start a leg without waiting for it. The future fails if the client dies or misses its deadline."""


@dataclass(slots=True)
class _Flight:
    request: int
    lateness_s: float
    since_s: float  # when it began to wait, or was sent
    queue_s: float = 0.0
    away_s: float = 0.0  # from each call to its answer
    clients: list[int] = field(default_factory=list)
    legs: list[Leg] = field(default_factory=list)


def play(schedule: Schedule, pool: Pool, record: Callable[[RequestRow], None], backlog: int) -> None:
    """Send every request when it is due, and `record` each as it ends.

    A request that finds `backlog` others waiting for their PUT is shed. A lost client or a streak of
    failures ends the replay with a MeasurementError.
    """
    # A full collection of a process that holds torch and Prefect would stop the generator for tenths of a second.
    gc.collect()
    gc.freeze()
    generator = _Generator(schedule, pool, record, backlog)
    try:
        generator.run()
    finally:
        gc.unfreeze()
        generator.abandon()


class _Generator:
    """One thread and one clock. A client is free during an injected delay, so that a delay adds no queueing."""

    def __init__(self, schedule: Schedule, pool: Pool, record: Callable[[RequestRow], None], backlog: int) -> None:
        self._schedule, self._pool, self._record = schedule, pool, record
        self._backlog = backlog
        self._idle = deque(range(len(pool)))
        self._busy: dict[int, _Flight] = {}
        self._to_write: deque[_Flight] = deque()
        self._to_read: list[tuple[float, int, _Flight]] = []  # a heap, by the end of the injected delay
        self._answers: queue.SimpleQueue[tuple[int, Future[Leg], float]] = queue.SimpleQueue()
        self._failures_in_a_row = 0
        self._start = time.perf_counter()

    def run(self) -> None:
        due, coming = self._schedule.due_s, 0
        while coming < len(due) or self._busy or self._to_write or self._to_read:
            wake_s = float(due[coming]) if coming < len(due) else float("inf")
            if self._idle and self._to_read:
                wake_s = min(wake_s, self._to_read[0][0])
            self._take_answers(min(wake_s - self._now(), _LONGEST_WAIT_S))
            self._dispatch()
            now = self._now()
            while coming < len(due) and due[coming] <= now:
                self._admit(coming)
                coming += 1

    def abandon(self) -> None:
        """Account for the requests that an early end leaves unfinished."""
        for flight in (*self._busy.values(), *self._to_write, *(entry[2] for entry in self._to_read)):
            self._record(self._row(flight, FAILED, "The replay stopped before this request ended."))

    def _now(self) -> float:
        return time.perf_counter() - self._start

    def _admit(self, request: int) -> None:
        now = self._now()
        self._to_write.append(_Flight(request, now - float(self._schedule.due_s[request]), now))
        self._dispatch()
        if len(self._to_write) > self._backlog:
            self._record(self._row(self._to_write.pop(), SHED))

    def _dispatch(self) -> None:
        """Reads go first, which keeps the store from filling up under overload."""
        while self._idle:
            now = self._now()
            if self._to_read and self._to_read[0][0] <= now:
                leg, flight = READ, heapq.heappop(self._to_read)[2]
            elif self._to_write:
                leg, flight = WRITE, self._to_write.popleft()
            else:
                return
            client = self._idle.popleft()
            flight.queue_s += now - flight.since_s
            flight.since_s = now
            flight.clients.append(client)
            self._busy[client] = flight
            self._send(client, leg, flight.request)

    def _send(self, client: int, leg: str, request: int) -> None:
        future = self._pool.submit(client, leg, request, int(self._schedule.bytes[request]))
        future.add_done_callback(lambda done: self._answers.put((client, done, self._now())))

    def _take_answers(self, wait_s: float) -> None:
        with suppress(queue.Empty):
            self._answered(*self._answers.get(timeout=max(wait_s, 0.0)))
            while True:
                self._answered(*self._answers.get_nowait())

    def _answered(self, client: int, future: "Future[Leg]", at_s: float) -> None:
        if (lost := future.exception()) is not None:
            raise MeasurementError(f"The replay stopped after {at_s:.1f} s. {lost}") from lost
        flight, leg = self._busy.pop(client), future.result()
        self._idle.append(client)
        flight.away_s += at_s - flight.since_s
        flight.legs.append(leg)
        if leg.error:
            self._record(self._row(flight, FAILED, leg.error, at_s))
            self._failures_in_a_row += 1
            if self._failures_in_a_row == MOST_FAILURES_IN_A_ROW:
                raise MeasurementError(f"The replay stopped after {MOST_FAILURES_IN_A_ROW} failures in a row.")
        elif len(flight.legs) == 1:
            flight.since_s = at_s + float(self._schedule.injection_s[flight.request])
            heapq.heappush(self._to_read, (flight.since_s, flight.request, flight))
        else:
            self._record(self._row(flight, COMPLETED, None, at_s))
            self._failures_in_a_row = 0

    def _row(self, flight: _Flight, status: str, error: str | None = None, ended_s: float | None = None) -> RequestRow:
        due_s = float(self._schedule.due_s[flight.request])
        ops = {op: seconds for leg in flight.legs for op, seconds in leg.ops_s.items()}
        stages = {op: own for leg in flight.legs for op, own in leg.stages_s.items()}
        check_s = sum(leg.check_s for leg in flight.legs)
        whole = status == COMPLETED
        writer, reader = [*flight.clients, None, None][:2]
        return RequestRow(
            request=flight.request,
            line=int(self._schedule.line[flight.request]) or None,
            due_s=due_s,
            bytes=int(self._schedule.bytes[flight.request]),
            status=status,
            error=error,
            latency_s=ended_s - due_s - check_s if whole and ended_s is not None else None,
            lateness_s=flight.lateness_s,
            queue_s=flight.queue_s if whole else None,
            handoff_s=flight.away_s - check_s - sum(ops.values()) if whole else None,
            put_s=ops.get("put"),
            injected_s=float(self._schedule.injection_s[flight.request]) if whole else None,
            get_s=ops.get("get"),
            clear_s=ops.get("clear"),
            check_s=check_s if flight.legs else None,
            ended_s=ended_s,
            writer=writer,
            reader=reader,
            put_stages_s=stages.get("put", {}),
            get_stages_s=stages.get("get", {}),
            clear_stages_s=stages.get("clear", {}),
        )
