"""A verdict for each stage, from its own timings, so that noise in another stage cannot hide it."""

from collections.abc import Sequence
from dataclasses import dataclass

from tqperf.probe.stages import in_order
from tqperf.stats.ratio import Estimate, joint_confidence, judge, pooled
from tqperf.stats.summary import middle_mean
from tqperf.verdicts.turns import Match

# For all stages of all cells together. With that of the totals it makes 5%.
ERROR_RATE = 0.01
# This share of the total is added to a stage on both sides, so that one which doubles from nearly nothing is no change.
_PADDING = 0.2


@dataclass(frozen=True)
class StageVerdict:
    verdict: str
    a_s: float  # the mean of the stage's own middle half, so these need not add up to the total
    b_s: float
    interval_s: tuple[float, float] | None  # of B less A


def stage_verdicts(found: Sequence[Match], tolerance: float) -> list[dict[str, StageVerdict]]:
    """For each match, by stage. It is empty unless both sides have stages."""
    measured = [_stages(match) for match in found]
    estimates = pooled([estimate for stages in measured for estimate, *_ in stages.values()])
    confidence, remaining = joint_confidence(estimates, ERROR_RATE), iter(estimates)

    def verdict(estimate: Estimate, a_s: float, b_s: float, padding_s: float) -> StageVerdict:
        interval, base_s = estimate.interval(confidence), a_s + padding_s
        interval_s = interval and ((interval[0] - 1) * base_s, (interval[1] - 1) * base_s)
        return StageVerdict(judge(estimate, confidence, tolerance), a_s, b_s, interval_s)

    return [{name: verdict(next(remaining), *own[1:]) for name, own in stages.items()} for stages in measured]


def _stages(match: Match) -> dict[str, tuple[Estimate, float, float, float]]:
    sides = match.a, match.b
    if not all(row.stages_s for side in sides for row in side):
        return {}
    padding_s = _PADDING * min(middle_mean([row.total_s for row in side]) for side in sides)

    def of(name: str) -> tuple[Estimate, float, float, float]:
        a_s, b_s = (middle_mean([max(row.stages_s.get(name, 0.0), 0.0) for row in side]) for side in sides)
        return match.estimate(lambda row: max(row.stages_s.get(name, 0.0), 0.0) + padding_s), a_s, b_s, padding_s

    names = dict.fromkeys(name for side in sides for row in side for name in row.stages_s)
    return {name: of(name) for name in in_order(names)}
