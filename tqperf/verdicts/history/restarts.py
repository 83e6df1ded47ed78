"""A series that starts anew is blind for some nights, and no change can be found at its start. So it is shown apart.

If the new series begins at another level than the old one ended, by more than `--min-change` and three deviations, that
is a jump. It fails nothing, since the setting may explain it. A slower jump stands among the findings for twelve runs,
and every jump stays in a table with what changed.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tqperf.errors import some_of
from tqperf.stats.steps import CAP, FEWEST_POINTS, Shape
from tqperf.stats.summary import grouped
from tqperf.verdicts.compare import Difference
from tqperf.verdicts.comparing.environment import environment_differences, setting_differences
from tqperf.verdicts.history.series import REFERENCE, Series, SeriesPoint

_USUAL_NOISE = 0.05  # assumed while every series of a name is too short to tell


@dataclass(frozen=True, kw_only=True)
class Shift:
    """From one level to another: within a series, or where it starts anew."""

    series: Series
    first: SeriesPoint  # the first at the new level
    before: float
    after: float
    differences: list[Difference]  # between the runs on its two sides

    @property
    def ratio(self) -> float:
        """The new level over the old."""
        return self.after / self.before


@dataclass(frozen=True, kw_only=True)
class Restart(Shift):
    earlier: Series  # of the same name, under the conditions that held before
    last: SeriesPoint  # of that one, before this one's first
    changed: str  # such as "payload and hardware"
    is_jump: bool  # the levels are further apart than noise explains

    @property
    def is_worse(self) -> bool:
        return (self.after > self.before) != self.series.higher_is_better


def find_restarts(shaped: Sequence[tuple[Series, Shape]], min_change: float) -> list[Restart]:
    by_name = grouped(shaped, lambda pair: pair[0].points[0].reading.name)
    found = []
    for namesakes in (own for own in by_name.values() if len(own) > 1):
        noise = max((shape.noise for _, shape in namesakes if shape.noise), default=_USUAL_NOISE)
        points = sorted(((point, *one) for one in namesakes for point in one[0].points), key=lambda row: row[0].order)
        for series, shape in namesakes:
            if earlier := bisect_left(points, series.points[0].order, key=lambda row: row[0].order):
                found.append(_restart(series, shape, *points[earlier - 1], noise, min_change))
    return found


def restart_warnings(restarts: Sequence[Restart]) -> list[str]:
    """For the series that are still too short to confirm anything."""
    fresh = defaultdict(list)
    for restart in restarts:
        goes_on = restart.series.points[-1].order >= restart.earlier.points[-1].order
        if restart.first.run and goes_on and len(restart.series.points) < FEWEST_POINTS:
            fresh[restart.first.run.run_id, restart.changed].append(restart.series.name)
    return [
        f"{some_of(names)} started anew with run {run_id}, because its {changed} changed. It is checked from there."
        for (run_id, changed), names in fresh.items()
    ]


def _restart(
    series: Series,
    shape: Shape,
    last: SeriesPoint,
    earlier: Series,
    earlier_shape: Shape,
    noise: float,
    min_change: float,
) -> Restart:
    first = series.points[0]
    start, end, before = next(level for level in earlier_shape.levels if last.index < level[1])
    _, length, after = shape.levels[0]
    reach = max(math.log1p(min_change), CAP * noise * math.sqrt(1 / (end - start) + 1 / length))
    changed = [name for name, value in first.reading.conditions.items() if last.reading.conditions.get(name) != value]
    differences = []
    if last.run and first.run and first.reading.cell:
        variant = first.reading.cell[0]
        differences = setting_differences(last.run, variant, first.run, variant)
        differences += environment_differences(last.run, first.run)
    return Restart(
        series=series,
        first=first,
        earlier=earlier,
        last=last,
        changed=" and ".join(changed) or "conditions",
        differences=differences,
        before=before,
        after=after,
        is_jump=REFERENCE not in changed and abs(math.log(after / before)) > reach,
    )
