"""Slow iterations that are not the host's doing: they coincide with a garbage collection, or recur at one place."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tqperf.results.rows import Iteration

_SPIKE = 1.3  # times the median of its round
_CHANCE = 0.005  # of a recurrence by chance, in one cell
_LOWEST_RATE = 0.05


@dataclass(frozen=True)
class Spikes:
    collecting: list[Iteration]  # a collection took at least half of their excess
    recurring: list[Iteration]  # at a place in the round that is slow in most rounds
    median_s: float

    @property
    def all(self) -> list[Iteration]:
        return self.collecting + [row for row in self.recurring if row not in self.collecting]


def find_spikes(rows: Sequence[Iteration]) -> Spikes:
    """`rows` are the measured iterations of one cell."""
    rounds = defaultdict(list)
    for row in rows:
        rounds[row.round].append(row.total_s)
    medians = {number: statistics.median(totals) for number, totals in rounds.items()}
    slow = [row for row in rows if row.total_s > _SPIKE * medians[row.round]]
    collecting = [row for row in slow if 2 * sum(row.gc_by_process_s.values()) >= row.total_s - medians[row.round]]
    tried, hit, collected = (_rounds_by_place(each) for each in (rows, slow, collecting))

    def recurs(place: int) -> bool:
        if hit[place] < 2 or 2 * hit[place] <= tried[place]:
            return False
        rate = max(_LOWEST_RATE, (hit.total() - hit[place]) / max(1, tried.total() - tried[place]))
        return collected[place] == hit[place] or _tail(hit[place], tried[place], rate) * len(tried) < _CHANCE

    recurring = [row for row in slow if recurs(row.iteration)]
    return Spikes(collecting, recurring, statistics.median(row.total_s for row in rows))


def _rounds_by_place(rows: Sequence[Iteration]) -> Counter[int]:
    return Counter(place for place, _ in {(row.iteration, row.round) for row in rows})


def _tail(hits: int, tries: int, rate: float) -> float:
    return sum(math.comb(tries, n) * rate**n * (1 - rate) ** (tries - n) for n in range(hits, tries + 1))
