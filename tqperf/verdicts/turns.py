"""The timings of two sides, cell by cell, and turn by turn where they were measured together."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tqperf.results.rows import Iteration
from tqperf.stats.ratio import Estimate, estimate_ratio


@dataclass(frozen=True)
class Match:
    """One cell on both sides. If `paired`, the rows at each position are of one turn."""

    a: Sequence[Iteration]
    b: Sequence[Iteration]
    paired: bool

    def estimate(self, seconds: Callable[[Iteration], float] = lambda row: row.total_s) -> Estimate:
        return estimate_ratio(_by_round(self.a, seconds), _by_round(self.b, seconds), self.paired)


def matches(a: Iterable[Iteration], b: Iterable[Iteration], one_run: bool = True) -> list[Match]:
    """The cells that agree in scale, payload, operation and size, in A's order. Turns count only within `one_run`."""
    theirs, found = _by_cell(b), []
    for key, left in _by_cell(a).items():
        right = theirs.get(key)
        if right and left[0].bytes == right[0].bytes:
            turns = {(row.turn, row.client): row for row in right} if one_run else {}
            common = [row for row in left if row.turn is not None and (row.turn, row.client) in turns]
            partners = [turns[row.turn, row.client] for row in common]
            found.append(Match(common, partners, paired=True) if common else Match(left, right, paired=False))
    return found


def _by_cell(rows: Iterable[Iteration]) -> dict[tuple[str, ...], list[Iteration]]:
    cells: dict[tuple[str, ...], list[Iteration]] = defaultdict(list)
    for row in rows:
        if row.counts:
            cells[row.key[1:]].append(row)
    return cells


def _by_round(rows: Sequence[Iteration], seconds: Callable[[Iteration], float]) -> list[list[float]]:
    rounds = defaultdict(list)
    for row in rows:
        rounds[row.round].append(seconds(row))
    return list(rounds.values())
