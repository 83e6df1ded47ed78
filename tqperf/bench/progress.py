"""Lets a caller follow a run, without the flow having to take an object as a parameter."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqperf.verdicts.assessment import Assessment


class Follower:
    """Ignores everything. Override what is of interest."""

    def doing(self, activity: str, done: int, total: int | None) -> None:
        """`done` of `total` iterations are over."""

    def output(self) -> str:
        """What the caller's process has printed, for the run's log."""
        return ""

    def finished(self, assessment: Assessment, timing_logs: dict[str, str]) -> None:
        """Also called for a run that failed."""


_follower: ContextVar[Follower | None] = ContextVar("tqperf_follower", default=None)


def follower() -> Follower:
    return _follower.get() or Follower()


@contextmanager
def followed_by(chosen: Follower) -> Iterator[None]:
    token = _follower.set(chosen)
    try:
        yield
    finally:
        _follower.reset(token)
