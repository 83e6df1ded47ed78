"""What the clients of a session do, as named steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from tqperf.bench.backends.base import Demand
from tqperf.bench.lineup import Lineup
from tqperf.bench.plan import Plan
from tqperf.bench.record import Record
from tqperf.bench.session import Session
from tqperf.bench.strategy import Rounds, Trial

Result = TypeVar("Result")


@dataclass(frozen=True)
class JobStep:
    """A flow shows each step as a task of this name, and this run of the task under its title."""

    name: str
    action: Callable[[], Any]
    title: str | None = None


Perform = Callable[[JobStep], Any]


def directly(step: JobStep) -> Any:
    return step.action()


class Scenario(ABC, Generic[Result]):
    """Lives in the driver, and calls the methods of its client class, which verify the data."""

    client_class: str  # as module:name, since the driver must not import torch

    def loading(self) -> Sequence[JobStep]:
        """What comes before preflight."""
        return ()

    def demand(self) -> Demand | None:
        """The most that a session must hold, where the suite's scales do not tell it."""
        return None

    def strategy(self, plan: Plan) -> Rounds:
        return Rounds([variant.name for variant in plan.variants], plan.suite.rounds)

    def afterwards(self, record: Record) -> Trial | None:
        """What would explain the rounds' results."""
        return None

    @abstractmethod
    def begin(self, record: Record, first_session: Callable[[], Session]) -> None:
        """Begin the record. If its manifest must say what really started, `first_session` starts that early."""

    @abstractmethod
    def play(self, lineup: Lineup, trial: Trial, record: Record, perform: Perform) -> None:
        """Use the sessions that are alive, one at a time, each under the lineup's guard."""

    @abstractmethod
    def report(self, record: Record) -> Result:
        """Store the charts and the page, and close the record. Also called for a run that stopped early."""
