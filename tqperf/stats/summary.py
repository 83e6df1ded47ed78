"""Summaries of one cell's iterations."""

import statistics
from collections.abc import Mapping, Sequence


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


def variation(values: Sequence[float]) -> float | None:
    """Sample deviation over mean, or None for a single value."""
    return statistics.stdev(values) / statistics.fmean(values) if len(values) > 1 else None
