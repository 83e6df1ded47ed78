"""Whether a quantity keeps rising over a long job, and how fast.

A leak rises in every stretch of the job. Warm-up rises in the first, an allocator's step in one, and a cache until it
is full. So the later readings are cut into stretches, and the slopes between their medians are the sample. The rate is
their mean without the largest and the smallest, with Yuen's interval (1974).

Times scatter about their level instead of wandering from it, so a straight line through those medians is more exact.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

GROWING, FLAT, INCONCLUSIVE = "growing", "flat", "inconclusive"
_STRETCHES = 8
_WARM_UP = 1 / 3  # of the job
_LEVELLED = 1 / 3  # of the rate, below which the last slopes have levelled off
_OF_SLOPES, _OF_A_LINE = 2.776, 2.447  # Student's quantiles for 95%, with four and six degrees of freedom

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Trend:
    verdict: str
    rate: float | None = None  # None if the readings are too few
    interval: tuple[float, float] | None = None
    negligible: float = 0  # the rate that `flat` rules out

    @property
    def leans_up(self) -> bool:
        """Whether it may well turn out to be growing."""
        if self.rate is None or self.interval is None:
            return False
        reach = self.rate - self.interval[0]
        return self.rate > max(self.negligible, reach) or self.rate > max(3 * self.negligible, reach / 2)


def find_trend(
    at: Sequence[float], values: Sequence[float], least_rise: float, least_rate: float = 0, wanders: bool = True
) -> Trend:
    """`at` is ascending. What rises by less than `least_rise` in all, or more slowly than `least_rate`, is flat."""
    moments, levels = np.asarray(at, float), np.asarray(values, float)

    def after(share: float) -> Trend:
        later = moments >= moments[0] + share * (moments[-1] - moments[0])
        return _judged(moments[later], levels[later], least_rise, least_rate, wanders)

    if len(moments) < _STRETCHES:
        return Trend(INCONCLUSIVE)
    found = after(_WARM_UP)
    if found.verdict == INCONCLUSIVE and (last := after(1 - _WARM_UP / 2)).verdict == FLAT:
        # A rise too slow to show in so short a time has not levelled off.
        has_levelled = last.interval and found.rate and last.interval[1] < _LEVELLED * found.rate
        return last if has_levelled else found
    return found


def _judged(at: Values, values: Values, least_rise: float, least_rate: float, wanders: bool) -> Trend:
    if len(at) < _STRETCHES:
        return Trend(INCONCLUSIVE)
    moments, levels = (np.array([np.median(own) for own in np.array_split(each, _STRETCHES)]) for each in (at, values))
    if not np.diff(moments).all():
        return Trend(INCONCLUSIVE)
    rate, reach, last = (_by_slopes if wanders else _by_line)(moments, levels)
    negligible = max(least_rise / float(moments[-1] - moments[0]), least_rate)
    verdict = INCONCLUSIVE
    if rate - reach > 0 and rate > negligible and last > _LEVELLED * rate:
        verdict = GROWING
    elif rate + reach <= negligible:
        verdict = FLAT
    return Trend(verdict, rate, (rate - reach, rate + reach), negligible)


def _by_slopes(moments: Values, levels: Values) -> tuple[float, float, float]:
    """The rate, how far its interval reaches, and the rate towards the end."""
    slopes = np.diff(levels) / np.diff(moments)
    inner = np.sort(slopes)[1:-1]
    variance = len(slopes) * slopes.clip(inner[0], inner[-1]).var() / (len(inner) * (len(inner) - 1))
    return float(inner.mean()), _OF_SLOPES * math.sqrt(variance), float(slopes[-2:].mean())


def _by_line(moments: Values, levels: Values) -> tuple[float, float, float]:
    """Likewise. One step lifts only one half, so the slower half stands for the end."""
    (rate, _), covariance = np.polyfit(moments, levels, 1, cov=True)
    halves = (np.polyfit(*half, 1)[0] for half in zip(np.split(moments, 2), np.split(levels, 2), strict=True))
    return float(rate), _OF_A_LINE * math.sqrt(covariance[0, 0]), float(min(halves))
