"""Steps in a series of positive values, such as nightly timings.

A generous partition proposes steps, and those with too little evidence are merged away. Whether a step is sure and
whether it is large enough to matter are separate questions, asked in that order.

The partition is optimal under a capped squared loss (Fearnhead and Rigaill, "Changepoint Detection in the Presence of
Outliers", 2019). Levels lie on a grid, which makes the work linear in the length. `Values` are in units of the noise.

The loss is that of the logarithms, and is capped at three deviations so that an outlier moves nothing. A step stays if
it saves enough loss, which is more beside a short stretch and in a long series. Where single outliers are frequent, a
level needs more than three runs. Totals decide, and stages only explain.

Where the counted work shows on which nights a cell began to run other statements, a step is held to be 50 times as
likely on those, and needs a little less evidence there if they are few.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Marks = NDArray[np.bool_]

SHORTEST = 3  # points in a stretch
CAP = 3.0  # a point further than this from its level is an outlier, and costs no more
_GRID = 0.5
MIN_CHANGE = 0.03
FEWEST_POINTS = 2 * SHORTEST
_QUIETEST = 0.002  # counters and rounded values can have no noise at all
_PROPOSAL_PENALTY = 9.0
_SURE_LONG, _SURE_SHORT = 14.0, 22.0  # loss that a step must save between long stretches, and beside the shortest
_FAR = 4.0
_NEARBY = 15
_LONG = 100
_BURST_RISK = 0.02
_LIKELY_ODDS, _MOST_SPARED = 50.0, 4.0  # of a step at a likely position, and the loss that it need not save
_SETTLED = 10  # points after a step, for the smallest change that a series could show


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


@dataclass(frozen=True)
class LevelStep:
    index: int  # the first point at the new level
    earliest: int  # the range that holds the true `index` with about 95% probability
    latest: int
    old: range  # the points at the old level
    end: int  # one past the new level's last point
    before: float
    after: float
    undone: bool  # a later level is back at `before`, or past it
    stage: str | None = None  # whose changed code shows it, where the values themselves are too noisy


@dataclass(frozen=True)
class Shape:
    steps: list[LevelStep]
    levels: list[tuple[int, int, float]]  # first point, one past the last, level; steps too small to matter included
    strays: int  # how many of the last points lie far to one side of the last level, too few to be a level yet
    noise: float | None  # deviation of the logarithms; None for a series too short to tell
    smallest_change: float | None  # the share by which a step must move the level to be found within ten points


def find_steps(values: Sequence[float], min_change: float = MIN_CHANGE, likely: Sequence[int] = ()) -> Shape:
    """A step is sought above all at the `likely` positions, where something is known to have changed."""
    logs = np.log(np.asarray(values, dtype=float))
    if len(logs) <= SHORTEST:
        return Shape([], [(0, len(logs), float(np.median(values)))] if len(logs) else [], 0, None, None)
    noise = _noise(logs)
    scaled, floor = logs / noise, math.log1p(min_change) / noise
    is_likely = np.isin(np.arange(len(logs)), likely)
    edges = _prune(scaled, is_likely, _propose(scaled))
    ranges = {}
    for position in range(1, len(edges) - 1):
        earliest, edges[position], latest = _place(scaled, is_likely, *edges[position - 1 : position + 2])
        ranges[edges[position]] = earliest, latest
    stretches = [(start, end, level_of(scaled[start:end])) for start, end in pairwise(edges)]
    steps = []
    for old, new in _large_enough(stretches, floor):
        (start, stop, before), (index, end, after) = stretches[old], stretches[new]
        undone = any(_is_back(stretches[old], after, later, floor) for later in stretches[new + 1 :])
        levels = math.exp(before * noise), math.exp(after * noise)
        # Small steps that added up began where the old level ended.
        steps.append(LevelStep(index, ranges[stop][0], ranges[index][1], range(start, stop), end, *levels, undone))
    start, end, level = stretches[-1]
    reach = (math.sqrt(_needed(_SETTLED, len(logs))) + 1.5) * math.sqrt(1 / _SETTLED + 1 / (end - start))
    return Shape(
        steps=steps,
        levels=[(start, end, math.exp(level * noise)) for start, end, level in stretches],
        strays=_strays(scaled[start:] - level, max(CAP, floor)),
        noise=noise,
        smallest_change=max(min_change, math.expm1(reach * noise)),
    )


def _noise(logs: Values) -> float:
    """The deviation about the levels, outliers aside. It errs upwards while the series is short."""
    rough = max(_rough_noise(logs), _QUIETEST)
    if len(logs) >= _LONG:
        # So many jumps are precise enough, and they save a second partition.
        jumps = np.abs(np.diff(logs)) / math.sqrt(2)
        return max(math.sqrt(np.mean(np.square(jumps[jumps <= _FAR * rough]))), _QUIETEST)
    scaled = logs / rough
    edges = [0, *partition(scaled, _SURE_LONG), len(logs)]
    rest = np.concatenate([scaled[start:end] - level_of(scaled[start:end]) for start, end in pairwise(edges)])
    rest = rest[np.abs(rest) <= _FAR]
    freedom = max(len(rest) - len(edges) + 1, 1)
    return max(rough * math.sqrt(np.sum(rest**2) / freedom) * (1 + 2.5 / freedom), _QUIETEST)


def _rough_noise(logs: Values) -> float:
    """The deviation from the jumps between neighbours, which a step hardly changes."""
    # The median jump misses a series that flips between two modes; a long series can afford a higher quantile.
    share = 0.5 + 0.25 * min(len(logs) / _LONG, 1)
    jumps = np.sort(np.abs(np.diff(logs)))
    return float(jumps[int(share * len(jumps))]) / math.sqrt(2) / NormalDist().inv_cdf((1 + share) / 2)


def _propose(values: Values) -> list[int]:
    """The edges of stretches. Points that stay far off to one side are a stretch even if they share no level."""
    edges = [0]
    for start, end in pairwise([0, *partition(values, _PROPOSAL_PENALTY), len(values)]):
        position = start
        for side, run in groupby(_sides(values[start:end] - level_of(values[start:end]), _FAR)):
            first, position = position, position + len(list(run))
            if side and position - first >= SHORTEST:
                edges += [edge for edge in (first, position) if edges[-1] + SHORTEST <= edge <= end - SHORTEST]
        edges.append(end)
    return edges


def _prune(values: Values, is_likely: Marks, edges: list[int]) -> list[int]:
    """Merge away the least sure step until all are sure."""
    burst = _longest_burst(values)
    sureness = [
        _sureness(values, is_likely, burst, *edges[position : position + 3]) for position in range(len(edges) - 2)
    ]
    while sureness and (least := min(sureness)) < 1:
        weakest = sureness.index(least)
        del sureness[weakest], edges[weakest + 1]
        for position in range(max(weakest - 1, 0), min(weakest + 1, len(sureness))):
            edges[position + 1] = _place(values, is_likely, *edges[position : position + 3])[1]
        for position in range(max(weakest - 2, 0), min(weakest + 2, len(sureness))):
            sureness[position] = _sureness(values, is_likely, burst, *edges[position : position + 3])
    return edges


def _longest_burst(values: Values) -> float:
    """How many outliers in a row chance would give a series that has this many single ones."""
    jumps = np.diff(values)
    spikes = np.count_nonzero((jumps[:-1] * jumps[1:] < 0) & (np.minimum(abs(jumps[:-1]), abs(jumps[1:])) > 2 * CAP))
    return math.log(_BURST_RISK / len(values)) / math.log(spikes / len(values)) if spikes else 0.0


def _sureness(values: Values, is_likely: Marks, burst: float, start: int, index: int, end: int) -> float:
    """The evidence for a step over what is needed."""
    old, new, both = values[start:index], values[index:end], values[start:end]
    if min(len(old), len(new)) < burst:
        return 0.0
    before, after = level_of(old), level_of(new)
    # Where the series is plainly noisier than on the whole, the noise there is the measure.
    nearby = values[max(index - _NEARBY, 0) : index + _NEARBY]
    unrest = max(1.0, _rough_noise(nearby) / 1.5) if len(values) > 2 * _NEARBY else 1.0
    if min(_margin(new[:SHORTEST] - before), _margin(old[-SHORTEST:] - after)) > _FAR * unrest:
        return math.inf
    merged = min(loss(both, level).sum() for level in (level_of(both), before, after))
    saved = merged - loss(old, before).sum() - loss(new, after).sum()
    needed = _needed(min(len(old), len(new)), len(values))
    if is_likely[index]:  # chance has fewer tries among those
        needed -= min(_MOST_SPARED, -2 * math.log(is_likely.mean()))
    return float(saved) / unrest**2 / needed


def _needed(shorter: int, points: int) -> float:
    """Short stretches and long series need more, because they give chance more tries."""
    return (
        _SURE_LONG + (_SURE_SHORT - _SURE_LONG) * math.sqrt(SHORTEST / shorter) + 3 * math.log(max(points / _LONG, 1))
    )


def _margin(offsets: Values) -> float:
    """How far all offsets are on one side of zero; negative if they are on both."""
    return float(max(offsets.min(), -offsets.max()))


def _place(values: Values, is_likely: Marks, start: int, index: int, end: int) -> tuple[int, int, int]:
    """The 2.5%, 50% and 97.5% points of the likelihood of a step's position."""
    both = values[start:end]
    # The second term gives a point that is an outlier at both levels to the nearer one.
    as_old, as_new = (
        loss(both, level) + np.log1p(np.abs(both - level)) / 2
        for level in (level_of(values[start:index]), level_of(values[index:end]))
    )
    costs = np.cumsum(as_old - as_new)
    allowed = costs[SHORTEST - 1 : len(both) - SHORTEST]
    allowed = allowed - 2 * math.log(_LIKELY_ODDS) * is_likely[start + SHORTEST : end - SHORTEST + 1]
    mass = np.cumsum(np.exp((allowed.min() - allowed) / 2))
    earliest, likeliest, latest = np.searchsorted(mass / mass[-1], (0.025, 0.5, 0.975)) + start + SHORTEST
    return int(earliest), int(likeliest), int(latest)


def _large_enough(stretches: Sequence[tuple[int, int, float]], floor: float) -> list[tuple[int, int]]:
    """Pairs of an old and a new stretch. Steps below the floor count once they add up to it."""
    pairs, anchor = [], 0
    for new in range(1, len(stretches)):
        level = stretches[new][2]
        old = next((old for old in (new - 1, anchor) if abs(level - stretches[old][2]) >= floor), None)
        if old is not None:
            pairs.append((old, new))
            anchor = new
    return pairs


def _is_back(old: tuple[int, int, float], after: float, later: tuple[int, int, float], floor: float) -> bool:
    step = after - old[2]
    left = (later[2] - old[2]) * math.copysign(1, step)
    error = math.sqrt(1 / (old[1] - old[0]) + 1 / (later[1] - later[0]))
    return left < min(max(floor, CAP * error), abs(step) / 2)


def _strays(offsets: Values, reach: float) -> int:
    side, run = next(groupby(_sides(offsets, reach)[::-1]))
    return len(list(run)) if side else 0


def _sides(offsets: Values, reach: float) -> list[float]:
    return list((np.sign(offsets) * (np.abs(offsets) > reach)).tolist())
