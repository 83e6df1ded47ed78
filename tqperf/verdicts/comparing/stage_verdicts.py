"""A verdict for each stage, from its own timings, so that noise in another stage hardly hides it."""

from collections.abc import Sequence
from dataclasses import dataclass

from tqperf.probe.stages import in_order
from tqperf.results.rows import Cell
from tqperf.stats.ratio import Estimate, joint_confidence, judge, pooled
from tqperf.verdicts.comparing.turns import Match

# For all stages of all cells together. With that of the totals it makes 5%.
ERROR_RATE = 0.01
# This share of the total is added to a stage on both sides, so that one which doubles from nearly nothing is no change.
_PADDING = 0.2


@dataclass(frozen=True)
class StageVerdict:
    verdict: str
    a_s: float  # as in the side's cell
    b_s: float
    interval_s: tuple[float, float] | None  # of B less A; None if it says nothing


def stage_verdicts(
    found: Sequence[Match], cells: Sequence[tuple[Cell, Cell]], tolerance: float
) -> list[dict[str, StageVerdict]]:
    """For each match and its two cells, by stage. It is empty unless both sides have stages."""
    measured = [_estimates(match, *pair) for match, pair in zip(found, cells, strict=True)]
    estimates = pooled([estimate for stages in measured for estimate in stages.values()])
    confidence, remaining = joint_confidence(estimates, ERROR_RATE), iter(estimates)

    def verdict(estimate: Estimate, name: str, a: Cell, b: Cell) -> StageVerdict:
        a_s, b_s, interval_s = a.stages_s.get(name, 0.0), b.stages_s.get(name, 0.0), None
        if estimate.spans_rounds and (interval := estimate.interval(confidence)):
            low_s, high_s = (b_s - a_s + (end - estimate.ratio) * (a_s + _padding_s(a, b)) for end in interval)
            # A stage cannot lose more than it had, or take longer than any whole call did.
            least_s, most_s = min(b_s, 0.0) - a_s, max(b_s, *map(max, b.totals_s)) - a_s
            if low_s > 0 or high_s < most_s:
                interval_s = max(low_s, least_s), min(high_s, most_s)
        return StageVerdict(judge(estimate, confidence, tolerance), a_s, b_s, interval_s)

    return [
        {name: verdict(next(remaining), name, *pair) for name in stages}
        for stages, pair in zip(measured, cells, strict=True)
    ]


def _padding_s(a: Cell, b: Cell) -> float:
    return _PADDING * min(a.total_s, b.total_s)


def _estimates(match: Match, a: Cell, b: Cell) -> dict[str, Estimate]:
    if not all(row.stages_s for row in (*match.a, *match.b)):
        return {}
    padding_s = _padding_s(a, b)

    def of(name: str) -> Estimate:
        return match.estimate(lambda row: max(row.stages_s.get(name, 0.0), 0.0) + padding_s)

    return {name: of(name) for name in in_order([*a.stages_s, *b.stages_s])}
