"""The history's HTML page. Its trends are SVG, because fifty raster charts take longer than the check itself."""

import math
from dataclasses import dataclass

import numpy as np

from tqperf.report import history
from tqperf.report.page import render_page
from tqperf.results.store import Store
from tqperf.verdicts.changes import STATES, Check, Trend
from tqperf.verdicts.environment import surroundings
from tqperf.verdicts.series import Point

PAGE = "history/report.html"
_LEFT, _RIGHT, _TOP, _BOTTOM = 90, 1130, 26, 156  # the plotting area, in pixels
_ROOM = 1.3  # how far beyond the levels the axis follows outliers
_LABEL_WIDTH = 125
_DATES = 6


@dataclass(frozen=True)
class Mark:
    x: float
    state: str
    label: str  # empty where it would collide with a more pressing one
    sentence: str


@dataclass(frozen=True)
class Drawing:
    trend: Trend
    dots: str  # SVG paths
    off_axis: str
    levels: str
    marks: list[Mark]
    values: list[tuple[float, str]]  # ticks
    dates: list[tuple[float, str]]


def publish_history(check: Check, store: Store) -> str:
    """Write the page to the store, over the last one, and return its address."""
    store.location.write(PAGE, history_page(check))
    return store.location.address(PAGE)


def history_page(check: Check) -> bytes:
    runs = [run for trend in check.trends if (run := trend.series.points[-1].run) and run.environment]
    latest = max(runs, key=lambda run: run.started_at, default=None)
    return render_page(
        "history.html.j2",
        "tqperf: history",
        check=check,
        headline=history.headline(check),
        findings=[(change.state, history.sentence(change)) for change in history.open_changes(check)],
        changes=history.change_grid(check.changes),
        series=history.series_grid(check),
        drawings=[_drawing(trend) for trend in sorted(check.trends, key=_urgency)],
        area=(_LEFT, _RIGHT, _TOP, _BOTTOM),
        latest=latest,
        environment=list(surroundings(latest.environment).items()) if latest else [],
    )


def _urgency(trend: Trend) -> int:
    return min((STATES.index(change.state) for change in trend.changes), default=len(STATES))


def _drawing(trend: Trend) -> Drawing:
    points = trend.series.points
    values = np.array([point.reading.value for point in points])
    low, high = _axis(trend, values)
    pitch = (_RIGHT - _LEFT) / (points[-1].index + 1)
    xs = [_LEFT + pitch * (point.index + 0.5) for point in points]

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (min(max(value, low), high) - low) / (high - low), 1)

    heights = _BOTTOM - (_BOTTOM - _TOP) * (values.clip(low, high) - low) / (high - low)
    places = [f"M{x:.1f} {height:.1f}" for x, height in zip(xs, heights.tolist(), strict=True)]
    above, below = np.flatnonzero(values > high), np.flatnonzero(values < low)
    return Drawing(
        trend=trend,
        dots="".join(f"{places[at]}h0" for at in np.flatnonzero((values >= low) & (values <= high)).tolist()),
        off_axis="".join([*(f"{places[at]}l4 6h-8z" for at in above), *(f"{places[at]}l4 -6h-8z" for at in below)]),
        levels="".join(
            f"M{xs[start] - pitch / 2:.1f} {y(level)}H{xs[end - 1] + pitch / 2:.1f}"
            for start, end, level in trend.shape.levels
        ),
        marks=_marks(trend, pitch),
        values=[(y(tick), history.spelled(tick, trend.series.unit)) for tick in _ticks(low, high)],
        dates=[
            (round(xs[at], 1), _date(points[at]))
            for at in sorted({round(part * (len(points) - 1) / _DATES) for part in range(_DATES + 1)})
        ],
    )


def _axis(trend: Trend, values: "np.ndarray") -> tuple[float, float]:
    """Wide enough for every level and its noise, but not flattened by a single stall."""
    levels = [*(level for _, _, level in trend.shape.levels), *(change.after for change in trend.changes)]
    room = math.inf if trend.shape.noise is None else _ROOM * math.exp(min(4 * trend.shape.noise, 50))
    low, high = max(values.min(), min(levels) / room), min(values.max(), max(levels) * room)
    margin = max(0.06 * (high - low), 0.03 * high - (high - low) / 2)
    return max(float(low - margin), 0.0), float(high + margin)


def _ticks(low: float, high: float) -> list[float]:
    decade = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(factor * decade for factor in (1, 2, 5, 10) if (high - low) / (factor * decade) <= 5.001)
    return [number * step for number in range(max(math.ceil(low / step), 1), math.floor(high / step) + 1)]


def _marks(trend: Trend, pitch: float) -> list[Mark]:
    marks: list[Mark] = []
    for change in sorted(trend.changes, key=lambda change: (STATES.index(change.state), -abs(math.log(change.ratio)))):
        x = round(_LEFT + pitch * change.first.index, 1)
        crowded = any(mark.label and abs(mark.x - x) < _LABEL_WIDTH for mark in marks)
        label = "" if crowded else f"{change.ratio - 1:+.0%} {change.state}".replace("-", "−")
        marks.append(Mark(x, change.state, label, history.sentence(change)))
    return marks


def _date(point: Point) -> str:
    return point.day or str(point.index)
