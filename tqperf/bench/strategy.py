"""What to measure next, from the results so far. Nothing here knows Ray or the store, so timings can be simulated."""

import math
import time
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from tqperf.bench.plan import Group, Plan
from tqperf.results.rows import Iteration
from tqperf.suites.workload import Workload

FEWEST_ROUNDS = 2  # one round says nothing about the variation between starts

Work = tuple[str, str, str]  # variant, scale and payload


@dataclass
class Trial:
    """One round of these variants, which are started in this order. Whoever measures it adds the rows and errors."""

    variants: Sequence[str]
    only: Collection[Work] | None = None
    spare_s: float = 0  # the most that may go into turns beyond the suite's iterations, or into a soak or sampling
    keep: Collection[str] = ()  # these stay alive for the next trial
    reuse: bool = False  # take those that the last trial kept; otherwise all start afresh
    purpose: Literal["timing", "counting", "soaking", "sampling"] = "timing"
    slower: Collection[tuple[str, str, str]] = ()  # scale, payload and operation, of which many samples are wanted
    round: int = 0
    workloads: Sequence[Workload] | None = None  # in place of the suite's
    most_s: float = math.inf  # after this long it takes no further turn
    first_look: float = math.inf  # from this step on, a soak ends once nothing new seems to grow
    parts: int = 1  # the rounds that it takes, where not all variants and clients fit together
    rows: list[Iteration] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)  # by variant
    further_s: float = 0  # that went into turns beyond the suite's iterations

    def wants(self, variant: str, scale: str, payload: str) -> bool:
        return self.only is None or (variant, scale, payload) in self.only

    def divided(self, plan: Plan) -> Iterator[tuple[list[str], Group, list[Workload]]]:
        """Into the variants that are alive together, their clients, and the workloads of those clients."""
        teams = [[name for name in self.variants if name in team] for team in plan.teams]
        for team in sorted(filter(None, teams), key=lambda team: self.variants.index(team[0])):
            for group in plan.groups:
                clients = group.workloads[0].writers, group.workloads[0].readers
                works = group.workloads if self.workloads is None else self.workloads
                works = [work for work in works if (work.writers, work.readers) == clients]
                works = [work for work in works if any(self.wants(name, work.scale, work.payload) for name in team)]
                if names := [name for name in team if any(self.wants(name, w.scale, w.payload) for w in works)]:
                    yield names, group, works


class Strategy(Protocol):
    def trials(self) -> Iterator[Trial]:
        """Each must be measured before the next is asked for."""


@dataclass
class SoFar:
    rounds: int = 0
    rows: list[Iteration] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)  # by variant
    last_s: float = 0  # how long the last round took, without its further turns


def in_rounds(
    next_trial: Callable[[SoFar], Trial | None], clock: Callable[[], float] = time.monotonic, first: int = 0
) -> Generator[Trial, None, SoFar]:
    """Every other round starts the variants backwards, so that order favours none. One that has failed is left out."""
    so_far, began = SoFar(), clock()
    while trial := next_trial(so_far):
        trial.round = first + so_far.rounds
        working = [name for name in trial.variants if name not in so_far.errors]
        trial.variants = working[::-1] if trial.round % 2 else working
        yield trial
        so_far.rounds += 1
        so_far.rows += trial.rows
        so_far.errors |= trial.errors
        so_far.last_s, began = clock() - began - trial.further_s, clock()
    return so_far


@dataclass(frozen=True)
class SuiteRounds:
    """With a budget, further rounds measure what is `unsettled`. None but the fewest begins unless it is likely to fit.

    `kept_back_s` is what must be left of the budget afterwards, given the results so far.
    """

    variants: Sequence[str]
    rounds: int
    budget_s: float = 0
    unsettled: Callable[[Sequence[Iteration], Collection[str]], set[Work]] = lambda rows, working: set()
    clock: Callable[[], float] = time.monotonic
    kept_back_s: Callable[[Sequence[Iteration]], float] = lambda rows: 0

    def trials(self) -> Iterator[Trial]:
        end = self.clock() + self.budget_s

        def next_trial(so_far: SoFar) -> Trial | None:
            due = self.rounds - so_far.rounds
            if not self.budget_s:
                return Trial(self.variants) if due > 0 else None
            if due > 0 and so_far.rounds < FEWEST_ROUNDS:
                return Trial(self.variants, spare_s=max(0.0, end - self.clock()) / (2 * due))
            working = [name for name in self.variants if name not in so_far.errors]
            only = None if due > 0 else self.unsettled(so_far.rows, working)
            left_s = end - self.kept_back_s(so_far.rows) - self.clock()
            if only == set() or so_far.last_s > left_s:
                return None
            wanted = [name for name in working if only is None or any(work[0] == name for work in only)]
            return Trial(wanted, only, left_s / max(due, 1) - so_far.last_s, most_s=left_s)

        return in_rounds(next_trial, self.clock)
