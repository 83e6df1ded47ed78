"""Splits a series into stretches of constant level.

Optimal partitioning under a capped squared loss (Fearnhead and Rigaill, "Changepoint Detection in the Presence of
Outliers", 2019). Levels lie on a grid, which makes the work linear in the length. All values are in units of the noise.
"""

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

SHORTEST = 3  # points in a stretch
CAP = 3.0  # a point further than this from its level is an outlier, and costs no more
_GRID = 0.5


def loss(values: Values, level: float | Values) -> Values:
    return np.minimum(np.square(values - level), CAP**2)


def level_of(values: Values) -> float:
    """The mean of the points near the median: as precise as a mean, and blind to outliers."""
    middle = (len(values) - 1) // 2
    centre = float(np.partition(values, middle)[middle])
    for _ in range(2):
        centre = float(values[np.abs(values - centre) <= CAP].mean())
    return centre


def partition(values: Values, penalty: float) -> list[int]:
    """The first position of each stretch after the first, where every new stretch costs `penalty`."""
    levels = np.unique(np.round(values / _GRID)) * _GRID
    # Per level: the loss of all points so far, and, less that, the best cost of a split that ends at the level.
    sums = [np.zeros(len(levels))] * SHORTEST
    entry = np.full(len(levels), np.inf)
    entered_at = np.zeros(len(levels), dtype=int)
    best = [-penalty] + [np.inf] * len(values)
    starts = [0] * (len(values) + 1)
    for end, value in enumerate(values, 1):
        earlier = sums[end % SHORTEST]
        total = sums[end % SHORTEST] = sums[(end - 1) % SHORTEST] + loss(levels, value)
        if end >= SHORTEST:
            fresh = best[end - SHORTEST] + penalty - earlier
            entered_at[fresh < entry] = end - SHORTEST
            np.minimum(entry, fresh, out=entry)
            costs = entry + total
            cheapest = costs.argmin()
            best[end], starts[end] = costs[cheapest], int(entered_at[cheapest])
    found, end = [], len(values)
    while end := starts[end]:
        found.append(end)
    return found[::-1]
