"""What a caller and a replay hand each other."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from tqperf.replay.schedule import Schedule
from tqperf.replay.summary import Summary
from tqperf.results.run import Run


@dataclass(frozen=True)
class Replayed:
    run: Run
    summary: Summary
    files: dict[str, bytes]  # the charts and the page, by name


@dataclass
class Handover:
    """Passes objects around the flow, whose parameters are plain data: a trace in a pipe can be read only once."""

    schedule: Schedule | None = None
    replayed: Replayed | None = None


_handover: ContextVar[Handover | None] = ContextVar("tqperf_replay", default=None)


def handover() -> Handover:
    return _handover.get() or Handover()


@contextlib.contextmanager
def handing_over(schedule: Schedule) -> Iterator[Handover]:
    token = _handover.set(shared := Handover(schedule))
    try:
        yield shared
    finally:
        _handover.reset(token)
