"""How much slower one set of timings is than another, and how sure that is.

The round, a start of fresh processes, is the unit of replication (Kalibera and Jones, "Rigorous Benchmarking in
Reasonable Time", 2013). Intervals are Welch's, on logarithms.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from tqperf.stats.summary import middle_mean

Rounds = Sequence[Sequence[float]]

# Below the usual 5%, since real timings have heavier tails than the interval assumes.
ERROR_RATE = 0.04
MOST_ROUNDS = 100
# The smallest sample of which the trimmed quarters leave enough to judge the spread by.
_FEWEST_TO_TRIM = 8


@dataclass(frozen=True)
class Estimate:
    ratio: float
    error: float | None  # standard error of the ratio's logarithm; None when a side has a single timing
    freedom: float
    rounds: tuple[int, int]

    @property
    def spans_rounds(self) -> bool:
        """Whether the error includes the variation from one start to the next."""
        return max(self.rounds) > 1

    @property
    def p_value(self) -> float:
        from scipy.special import stdtr

        if self.error is None or self.ratio == 1:
            return 1.0
        return float(2 * stdtr(self.freedom, -abs(math.log(self.ratio)) / self.error)) if self.error else 0.0

    def interval(self, confidence: float) -> tuple[float, float] | None:
        if self.error is None:
            return None
        reach = math.exp(min(_quantile(self.freedom, confidence) * self.error, 50.0))
        return self.ratio / reach, self.ratio * reach


def estimate_ratio(a: Rounds, b: Rounds) -> Estimate:
    """B's time over A's. Each side is its positive timings, one list a round."""
    ratio = middle_mean([time for times in b for time in times]) / middle_mean([time for times in a for time in times])
    rounds = len(a), len(b)
    repeated = [[math.log(middle_mean(times)) for times in side] for side in (a, b) if len(side) > 1]
    if len(repeated) == 2:
        return Estimate(ratio, *_welch([_spread(logs) for logs in repeated]), rounds)
    if repeated:
        # The side with one start is taken to vary between starts as the other does.
        [logs] = repeated
        return Estimate(ratio, statistics.stdev(logs) * math.sqrt(1 + 1 / len(logs)), len(logs) - 1, rounds)
    if min(len(a[0]), len(b[0])) < 2:
        return Estimate(ratio, None, 0, rounds)
    return Estimate(ratio, *_welch([_trimmed_spread([math.log(time) for time in side[0]]) for side in (a, b)]), rounds)


def joint_confidence(estimates: Sequence[Estimate]) -> float:
    """The confidence for each interval that allows for how many there are.

    An interval at this level leaves out 1 exactly when Benjamini and Hochberg's procedure (1995) selects it, so a
    variant compared with itself gets any verdict of change in at most ERROR_RATE of comparisons, however many
    cells it has.
    """
    ranked = sorted(estimate.p_value for estimate in estimates if estimate.error is not None)
    selected = [rank for rank, p_value in enumerate(ranked, 1) if p_value <= ERROR_RATE * rank / len(ranked)]
    return 1 - ERROR_RATE * max(selected, default=1) / max(len(ranked), 1)


def judge(estimate: Estimate, confidence: float, tolerance: float) -> str:
    """`slower` or `faster` needs a change that is both sure and larger than the tolerance."""
    interval = estimate.interval(confidence)
    if interval is None:
        return "inconclusive"
    (low, high), limit = interval, 1 + tolerance
    # Two starts of the same code differ, and one round cannot show by how much, so it must clear the tolerance whole.
    sure_beyond = 1.0 if estimate.spans_rounds else limit
    if low > sure_beyond and estimate.ratio > limit:
        return "slower"
    if high < 1 / sure_beyond and estimate.ratio < 1 / limit:
        return "faster"
    return "same" if low >= 1 / limit and high <= limit else "inconclusive"


def rounds_to_settle(estimate: Estimate, confidence: float, tolerance: float) -> int | None:
    """The rounds a side that would give a verdict if ratio and spread stayed; None if over MOST_ROUNDS or unknown."""
    if estimate.error is None:
        return None
    change, limit = abs(math.log(estimate.ratio)), math.log1p(tolerance)
    room = change if change > limit else limit - change
    deviation = estimate.error / math.sqrt(sum(1 / count for count in estimate.rounds))
    for count in range(max(3, min(estimate.rounds) + 1), MOST_ROUNDS + 1):
        if _quantile(2 * count - 2, confidence) * deviation * math.sqrt(2 / count) < room:
            return count
    return None


def _quantile(freedom: float, confidence: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + confidence) / 2))


def _spread(values: Sequence[float]) -> tuple[float, int]:
    """The variance of the mean, and its degrees of freedom."""
    return statistics.variance(values) / len(values), len(values) - 1


def _trimmed_spread(values: Sequence[float]) -> tuple[float, int]:
    """As `_spread`, for the mean of the middle half (Yuen, 1974), so that one stall does not hide a change."""
    if len(values) < _FEWEST_TO_TRIM:
        return _spread(values)
    ranked, cut = sorted(values), len(values) // 4
    kept = len(values) - 2 * cut
    clipped = [min(max(value, ranked[cut]), ranked[-cut - 1]) for value in values]
    return statistics.variance(clipped) * (len(values) - 1) / (kept * (kept - 1)), kept - 1


def _welch(sides: Sequence[tuple[float, int]]) -> tuple[float, float]:
    variance = sum(own for own, _ in sides)
    weight = sum(own**2 / freedom for own, freedom in sides)
    return math.sqrt(variance), variance**2 / weight if weight else sum(freedom for _, freedom in sides)
