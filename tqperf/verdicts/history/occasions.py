"""Repeats within one sweep share its server and its hour, so together they are one piece of evidence."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from tqperf.stats.steps import SHORTEST, Shape, find_steps
from tqperf.verdicts.history.edits import edited_nights, with_code_steps
from tqperf.verdicts.history.series import SeriesPoint

_LONGEST_PAUSE_S = 12 * 3600


def shape_of(points: Sequence[SeriesPoint], min_change: float) -> tuple[Shape, bool]:
    """The steps between the occasions' medians, at the positions of points; and whether they can be confirmed."""
    values, edges = [point.reading.value for point in points], [*_starts(points), len(points)]
    occasions = len(edges) - 1
    if occasions == len(points):
        readings = [point.reading for point in points]
        return with_code_steps(find_steps(values, min_change, edited_nights(readings)), readings, min_change), True
    if occasions <= SHORTEST:  # too few to show their own noise, but the repeats can raise a suspicion
        return find_steps(values, min_change), False
    shape = find_steps([statistics.median(values[start:end]) for start, end in pairwise(edges)], min_change)
    steps = [
        replace(
            step,
            index=edges[step.index],
            earliest=edges[step.earliest],
            latest=edges[step.latest],
            old=range(edges[step.old.start], edges[step.old.stop]),
            end=edges[step.end],
        )
        for step in shape.steps
    ]
    levels = [(edges[start], edges[end], level) for start, end, level in shape.levels]
    return replace(shape, steps=steps, levels=levels, strays=len(points) - edges[occasions - shape.strays]), True


def count_occasions(points: Sequence[SeriesPoint]) -> int:
    return len(_starts(points))


def _starts(points: Sequence[SeriesPoint]) -> list[int]:
    starts = []
    sweep, time, members = None, 0.0, set[str]()
    for position, point in enumerate(points):
        own, member = point.reading.result.occasion if point.reading.result else (None, "")
        # A member that comes again has been written over by the next sweep.
        goes_on = own and own == sweep and member not in members and point.order - time < _LONGEST_PAUSE_S
        is_simultaneous = position and point.reading.result and point.order == time
        if not (goes_on or is_simultaneous):
            starts.append(position)
            members.clear()
        sweep, time = own, point.order
        members.add(member)
    return starts
