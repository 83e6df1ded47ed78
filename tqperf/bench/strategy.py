"""What to measure next, from the results so far."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Protocol, TypeVar

from tqperf.results.rows import Iteration

Conclusion_co = TypeVar("Conclusion_co", covariant=True)

Work = tuple[str, str, str]  # variant, scale and payload


@dataclass(frozen=True)
class Trial:
    """One round of these variants, which are started in this order."""

    round: int
    variants: Sequence[str]
    only: Collection[Work] | None = None
    spare_s: float = 0  # the most that may go into turns beyond the suite's iterations
    keep: Collection[str] = ()  # these stay alive for the next trial
    reuse: bool = False  # take those that the last trial kept; otherwise all start afresh
    sampled: bool = False  # its stacks are sampled, and it is not timed
    slower: Collection[tuple[str, str, str]] = ()  # scale, payload and operation, of which many samples are wanted

    def wants(self, variant: str, scale: str, payload: str) -> bool:
        return self.only is None or (variant, scale, payload) in self.only


@dataclass(frozen=True)
class TrialResult:
    iterations: list[Iteration] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)  # by variant


Measure = Callable[[Trial], TrialResult]


class Strategy(Protocol[Conclusion_co]):
    """Knows nothing of Ray or the store, so a simulation can stand in for `measure`."""

    def run(self, measure: Measure) -> Conclusion_co: ...


@dataclass(frozen=True)
class Rounds:
    """Every other round starts the variants backwards, so that order favours none. One that has failed is left out.

    With a budget, `rounds` is the fewest. Further ones measure what is `unsettled`, while they are likely to fit.
    """

    variants: Sequence[str]
    rounds: int
    budget_s: float = 0
    unsettled: Callable[[Sequence[Iteration], Collection[str]], set[Work]] = lambda rows, working: set()
    clock: Callable[[], float] = time.monotonic

    def run(self, measure: Measure) -> None:
        working, rows = list(self.variants), list[Iteration]()
        end, last_s = self.clock() + self.budget_s, 0.0
        for number in count():
            began, only, names = self.clock(), None, working
            if number >= self.rounds:
                if not self.budget_s or began + last_s > end or not (only := self.unsettled(rows, working)):
                    return
                names = [name for name in working if any(work[0] == name for work in only)]
            spare_s = max(0.0, end - began) / (2 * max(1, self.rounds - number))
            result = measure(Trial(number, names[::-1] if number % 2 else names, only, spare_s))
            rows += result.iterations
            working = [name for name in working if name not in result.errors]
            last_s = self.clock() - began
