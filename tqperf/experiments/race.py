"""Ranks variants by the time of a whole scenario: sure losers leave early, and the rest meet again on fresh starts.

`tune` starts from a suite with one variant, by default `rl-step`. `--try` takes a key of the backend's config, or one
of the variant's such as `env.NAME` or `settings.controller.polling_mode`. Repeat it to try up to 32 combinations.

The variants take turns, and are ranked by the time of the whole scenario. The heats have at least two rounds and up to
40% of `--budget` (9 minutes), and drop those that are surely slower than the leader. The rest, and always the best two,
meet in a final on fresh starts, of three rounds or more, or two if the budget ends. Only the final counts for them,
because the leader of the heats was also chosen for its luck.
"""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from tqperf.bench.strategy import FEWEST_ROUNDS, SoFar, Trial, in_rounds
from tqperf.probe.stages import STEP
from tqperf.results.rows import Iteration
from tqperf.stats.summary import middle_mean
from tqperf.verdicts.compare import compare_matches
from tqperf.verdicts.comparing.settling import rows_of, running_verdicts

_FEWEST_HEATS, _FEWEST_FINALS = 2, 3
_HEATS_SHARE = 0.4  # of the budget


@dataclass(frozen=True, kw_only=True)
class Place:
    variant: str
    total_s: float
    verdict: str  # best, or against the best: same, slower or inconclusive
    ratio: float  # to the best, in the turns that both took
    interval: tuple[float, float] | None
    rounds: int
    confirmed: bool  # its figures are of the final
    limit: str | None = None  # the server that saturates first
    saturates_at_workers: float | None = None
    headroom: float | None = None  # how many times `job.workers` that is


class Race:
    """The leader of the heats was chosen for its luck too, so only the final counts for those who reach it."""

    def __init__(
        self, variants: Sequence[str], budget_s: float, tolerance: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.first_final: int | None = None  # round
        self._alive, self._budget_s, self._tolerance, self._clock = list(variants), budget_s, tolerance, clock

    def trials(self) -> Iterator[Trial]:
        began = self._clock()
        heat = partial(self._next, fewest=_FEWEST_HEATS, end=began + _HEATS_SHARE * self._budget_s, dropping=True)
        heats = yield from in_rounds(heat, self._clock)
        self._alive = list(dict.fromkeys([*self._alive, *_ranked(_of_working(heats))[:2]]))
        if len(self._alive) > 1:
            self.first_final = heats.rounds
            final = partial(self._next, fewest=_FEWEST_FINALS, end=began + self._budget_s, dropping=False)
            yield from in_rounds(final, self._clock, first=heats.rounds)

    def _next(self, so_far: SoFar, fewest: int, end: float, dropping: bool) -> Trial | None:
        if so_far.rounds:
            rows = _of_working(so_far)
            self._alive = [name for name in _ranked(rows) if name in self._alive]
            if len(self._alive) < 2:
                return None
            if so_far.rounds >= FEWEST_ROUNDS and self._clock() + so_far.last_s > end and not dropping:
                return None
            if so_far.rounds >= fewest:
                found = rows_of([(self._alive[0], name) for name in self._alive[1:]], rows)
                running = zip(self._alive[1:], running_verdicts(found, self._tolerance), strict=True)
                verdicts = {name: verdict for name, (verdict, _) in running}
                if dropping:
                    self._alive = [name for name in self._alive if verdicts.get(name) != "slower"]
                if "inconclusive" not in verdicts.values() or self._clock() + so_far.last_s > end:
                    return None
        return Trial(self._alive)


def _of_working(so_far: SoFar) -> list[Iteration]:
    return [row for row in wholes(so_far.rows) if row.variant not in so_far.errors]


def wholes(rows: Sequence[Iteration]) -> list[Iteration]:
    """One row for each iteration of all the suite's workloads together."""
    iterations: dict[tuple[str, int, int], list[Iteration]] = defaultdict(list)
    for row in rows:
        if row.counts and not row.client and (row.op == STEP or not row.calls):
            iterations[row.variant, row.round, row.iteration].append(row)
    most = max(map(len, iterations.values()), default=0)
    return [
        dataclasses.replace(own[0], total_s=sum(row.window_s or row.total_s for row in own), stages_s={}, inside_s={})
        for own in iterations.values()
        if len(own) == most
    ]


def ranking(
    rows: Sequence[Iteration], first_final: int | None, tolerance: float, chosen: str | None = None
) -> list[Place]:
    """Of a run's iterations, the best first: the fastest, unless another is `chosen`."""
    every = wholes(rows)
    final = [row for row in every if first_final is not None and row.round >= first_final]
    # All had the same turns, so they are ranked by the times that the report shows.
    finalists = sorted(_ranked(final), key=lambda name: middle_mean([r.total_s for r in final if r.variant == name]))
    if not (names := list(dict.fromkeys([*finalists, *_ranked(every)]))):
        return []
    names.sort(key=lambda name: name != chosen)
    best, own = names[0], [row for row in final or every if row.variant == names[0]]
    best_s = middle_mean([row.total_s for row in own])
    found = [match for name in names[1:] for match in rows_of([(best, name)], final if name in finalists else every)]
    others = [
        Place(
            variant=each.b.variant,
            total_s=best_s * each.ratio,
            verdict=each.verdict,
            ratio=each.ratio,
            interval=each.interval,
            rounds=each.rounds[1],
            confirmed=each.b.variant in finalists,
        )
        for each in compare_matches(found, tolerance, looked=True)
    ]
    rounds = len({row.round for row in own})
    first = Place(
        variant=best, total_s=best_s, verdict="best", ratio=1, interval=None, rounds=rounds, confirmed=bool(final)
    )
    return [first, *sorted(others, key=lambda place: place.ratio)]


def _ranked(rows: Sequence[Iteration]) -> list[str]:
    """By their times relative to the others in the same iteration, since the host drifts."""
    iterations: dict[tuple[int, int], list[Iteration]] = defaultdict(list)
    for row in rows:
        iterations[row.round, row.iteration].append(row)
    relative = defaultdict(list)
    for own in iterations.values():
        for row in own:
            relative[row.variant].append(row.total_s / min(each.total_s for each in own))
    return sorted(relative, key=lambda name: middle_mean(relative[name]))
