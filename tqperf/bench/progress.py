"""Lets a caller follow a run, without the flow having to take an object as a parameter."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from tqperf.results.run import Manifest

Trigger = Literal["schedule", "script", "hand"]


class Follower:
    """Ignores everything. Override what is of interest."""

    def doing(self, activity: str, done: int = 0, total: int | None = None, unit: str = "iterations") -> None:
        """`done` of `total` are over: iterations, requests, or seconds of the budget."""

    def begun(self, manifest: "Manifest") -> None:
        """The run has its id in the store."""

    def say(self, line: str) -> None:
        """Something that should stay in sight, such as what the run is waiting for."""

    def output(self) -> str:
        """What the caller's process has printed, for the run's log."""
        return ""

    def trigger(self) -> Trigger:
        """What started the run."""
        return "hand" if os.isatty(0) else "script"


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
