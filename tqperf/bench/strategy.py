"""What to measure next, from the results so far. Nothing here knows Ray or the store, so timings can be simulated."""

import time
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from tqperf.results.rows import Iteration

Work = tuple[str, str, str]  # variant, scale and payload


@dataclass
class Trial:
    """One round of these variants, which are started in this order. Whoever measures it adds the rows and errors."""

    variants: Sequence[str]
    only: Collection[Work] | None = None
    spare_s: float = 0  # the most that may go into turns beyond the suite's iterations
    keep: Collection[str] = ()  # these stay alive for the next trial
    reuse: bool = False  # take those that the last trial kept; otherwise all start afresh
    purpose: Literal["timing", "counting", "sampling"] = "timing"
    slower: Collection[tuple[str, str, str]] = ()  # scale, payload and operation, of which many samples are wanted
    round: int = 0
    rows: list[Iteration] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)  # by variant

    def wants(self, variant: str, scale: str, payload: str) -> bool:
        return self.only is None or (variant, scale, payload) in self.only


class Strategy(Protocol):
    def trials(self) -> Iterator[Trial]:
        """Each must be measured before the next is asked for."""


@dataclass
class SoFar:
    rounds: int = 0
    rows: list[Iteration] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)  # by variant
    last_s: float = 0  # how long the last round took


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
        so_far.last_s, began = clock() - began, clock()
    return so_far


@dataclass(frozen=True)
class SuiteRounds:
    """With a budget, `rounds` is the fewest. Further ones measure what is `unsettled`, while they are likely to fit."""

    variants: Sequence[str]
    rounds: int
    budget_s: float = 0
    unsettled: Callable[[Sequence[Iteration], Collection[str]], set[Work]] = lambda rows, working: set()
    clock: Callable[[], float] = time.monotonic

    def trials(self) -> Iterator[Trial]:
        end = self.clock() + self.budget_s

        def next_trial(so_far: SoFar) -> Trial | None:
            left_s = max(0.0, end - self.clock())
            if so_far.rounds < self.rounds:
                return Trial(self.variants, spare_s=left_s / (2 * (self.rounds - so_far.rounds)))
            working = [name for name in self.variants if name not in so_far.errors]
            if not left_s or so_far.last_s > left_s or not (only := self.unsettled(so_far.rows, working)):
                return None
            return Trial([name for name in working if any(work[0] == name for work in only)], only, left_s / 2)

        return in_rounds(next_trial, self.clock)
