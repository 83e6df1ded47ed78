"""Whether a quantity keeps rising over a long job, and how fast.

A leak rises in every stretch of the job. Warm-up rises in the first, an allocator's step in one, and a cache until it
is full. So the later readings are cut into stretches, and the slopes between their medians are the sample. The rate is
their mean without the largest and the smallest, with Yuen's interval (1974).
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
_QUANTILE = 2.776  # Student's, for 95% with the five slopes that are left


@dataclass(frozen=True)
class Trend:
    verdict: str
    rate: float | None = None  # None if the readings are too few
    interval: tuple[float, float] | None = None
    negligible: float = 0  # the rate that `flat` rules out

    @property
    def leans_up(self) -> bool:
        return self.verdict != FLAT and self.rate is not None and self.rate > self.negligible


def find_trend(at: Sequence[float], values: Sequence[float], least_rise: float, least_rate: float = 0) -> Trend:
    """`at` is ascending. What rises by less than `least_rise` in all, or more slowly than `least_rate`, is flat."""
    moments, levels = np.asarray(at, float), np.asarray(values, float)

    def after(share: float) -> Trend:
        later = moments >= moments[0] + share * (moments[-1] - moments[0])
        return _judged(moments[later], levels[later], least_rise, least_rate)

    if len(moments) < _STRETCHES:
        return Trend(INCONCLUSIVE)
    found = after(_WARM_UP)
    if found.verdict == INCONCLUSIVE and (last := after(1 - _WARM_UP / 2)).verdict == FLAT:
        # A rise too slow to show in so short a time has not levelled off.
        has_levelled = last.interval and found.rate and last.interval[1] < _LEVELLED * found.rate
        return last if has_levelled else found
    return found


def _judged(at: NDArray[np.float64], values: NDArray[np.float64], least_rise: float, least_rate: float) -> Trend:
    if len(at) < _STRETCHES:
        return Trend(INCONCLUSIVE)
    moments, levels = (np.array([np.median(own) for own in np.array_split(each, _STRETCHES)]) for each in (at, values))
    if not np.diff(moments).all():
        return Trend(INCONCLUSIVE)
    slopes = np.diff(levels) / np.diff(moments)
    inner = np.sort(slopes)[1:-1]
    rate, clipped = float(inner.mean()), slopes.clip(inner[0], inner[-1])
    reach = _QUANTILE * math.sqrt(len(slopes) * clipped.var() / (len(inner) * (len(inner) - 1)))
    negligible = max(least_rise / float(moments[-1] - moments[0]), least_rate)
    verdict = INCONCLUSIVE
    if rate - reach > 0 and rate > negligible and slopes[-2:].mean() > _LEVELLED * rate:
        verdict = GROWING
    elif rate + reach <= negligible:
        verdict = FLAT
    return Trend(verdict, rate, (rate - reach, rate + reach), negligible)
