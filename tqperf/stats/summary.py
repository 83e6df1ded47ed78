"""Summaries of repeated timings: of one cell's iterations, and of how they grow with the size that causes them."""

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

Item = TypeVar("Item")
Key = TypeVar("Key")

PERCENTILES = {"p50": 50, "p90": 90, "p99": 99}
# All iterations of one point run back to back, so they share a drift that their own spread does not show.
_DRIFT = 0.10
_SURE_DEVIATIONS = 3.0
_CLEAR_EXPONENT = 1.2


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """In order of first appearance."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def total_parts(parts: Iterable[Mapping[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for name, value in (item for part in parts for item in part.items()):
        totals[name] = totals.get(name, 0) + value
    return totals


def middle_half(totals: Sequence[float]) -> list[int]:
    """Positions of the values that are left when the fastest and the slowest quarter are dropped."""
    ranked = sorted(range(len(totals)), key=totals.__getitem__)
    cut = len(totals) // 4
    return ranked[cut : len(totals) - cut]


def middle_mean(totals: Sequence[float]) -> float:
    return statistics.fmean(totals[index] for index in middle_half(totals))


def mean_parts(parts: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """The mean of each named part. An iteration that never entered a part spent no time there, so means add up."""
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: statistics.fmean(part.get(name, 0.0) for part in parts) for name in names}


def has_percentile(count: int, rank: int) -> bool:
    """A tail needs a value beyond it, or it would only be the largest."""
    return count > 0 if rank <= 50 else count * (100 - rank) >= 100


def percentiles(values: ArrayLike) -> dict[str, float | None]:
    """By nearest rank, so each is a value that was measured. None for those that the count cannot support."""
    ordered = np.sort(values)
    return {
        name: float(ordered[math.ceil(rank * len(ordered) / 100) - 1]) if has_percentile(len(ordered), rank) else None
        for name, rank in PERCENTILES.items()
    }


def variation(values: Sequence[float]) -> float | None:
    """Sample deviation over mean, or None for a single value."""
    return statistics.stdev(values) / statistics.fmean(values) if len(values) > 1 else None


@dataclass(frozen=True)
class GrowthFit:
    exponent: float  # time grows as size to this power: over all points, or over the steep part if superlinear
    excess: float  # the largest point's time over what linear growth from the cheapest smaller point gives
    superlinear: bool


def fit_growth(sizes: Sequence[float], timings: Sequence[Sequence[float]]) -> GrowthFit | None:
    """`timings` holds the repeats at each of the ascending `sizes`. None if fewer than two sizes took any time.

    A fixed cost plus a linear one never costs more per unit at a larger size, whereas one power law through all
    points lets the fixed cost hide a square. So the test is whether the cost per unit rises towards the largest size.
    """
    points = [(size, times) for size, times in zip(sizes, timings, strict=True) if middle_mean(times) > 0]
    if len(points) < 2 or points[-1][0] != sizes[-1]:
        return None
    log_sizes = [math.log(size) for size, _ in points]
    log_times = [math.log(middle_mean(times)) for _, times in points]
    errors = [_log_error(times) for _, times in points]
    spans = [log_sizes[-1] - log_size for log_size in log_sizes[:-1]]
    rises = [log_times[-1] - log_time - span for log_time, span in zip(log_times, spans, strict=False)]
    steep = [
        1 + rise / span
        for rise, span, error in zip(rises, spans, errors, strict=False)
        if rise > _SURE_DEVIATIONS * math.hypot(error, errors[-1]) and 1 + rise / span >= _CLEAR_EXPONENT
    ]
    # A cost per unit that rose once and then stayed is a cache being outgrown, not a worse order of growth.
    superlinear = bool(steep) and rises[-1] / spans[-1] >= _CLEAR_EXPONENT - 1
    exponent = max(steep) if superlinear else statistics.linear_regression(log_sizes, log_times).slope
    return GrowthFit(exponent, math.exp(max(rises)), superlinear)


def _log_error(times: Sequence[float]) -> float:
    logs = [math.log(time) for time in times if time > 0]
    return math.hypot(_DRIFT, statistics.stdev(logs) / math.sqrt(len(logs)) if len(logs) > 1 else 2 * _DRIFT)
