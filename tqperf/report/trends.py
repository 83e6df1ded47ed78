"""A series and its changes as SVG, because fifty raster charts take longer than the check itself."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
from markupsafe import Markup

from tqperf.report import words
from tqperf.report.render.html import tag
from tqperf.verdicts.changes import STATES, Change, Trend

_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 1110, 26, 156  # the plotting area, in pixels
_ROOM = 1.3  # how far beyond the levels the axis follows outliers
_LABEL_WIDTH = 125
_DATES = 6
_SPARSE = 200  # points, up to which one can aim at a single dot and it gets a hint

Link = Callable[[str], str | None]  # from a run's id to the address of its report

_link_to = lru_cache(maxsize=2**14)(Markup('<a href="{}">').format)  # every series links to the same runs


def trend_svg(trend: Trend, describe: Callable[[Change], str], link: Link) -> Markup:
    points = trend.series.points
    values = np.array([point.reading.value for point in points])
    low, high = _axis(trend, values)
    pitch = (_RIGHT - _LEFT) / (points[-1].index + 1)
    xs = [_LEFT + pitch * (point.index + 0.5) for point in points]

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (min(max(value, low), high) - low) / (high - low), 1)

    heights = _BOTTOM - (_BOTTOM - _TOP) * (values.clip(low, high) - low) / (high - low)
    sparse = len(points) < _SPARSE
    radius = 3 if sparse else 1.5
    dots = []
    for point, x, height in zip(points, xs, heights.tolist(), strict=True):
        # Written out, since `tag` would take most of the check's time on years of dots. Only numbers go in as they are.
        value = point.reading.value
        dot = f'<circle cx="{x:.1f}" cy="{height:.1f}" r="{radius}"/>'
        if not low <= value <= high:
            dot = f'<path d="M{x:.1f} {height:.1f}l4 {6 if value > high else -6}h-8z"/>'
        if point.run and (address := link(point.run.run_id)):
            hint = tag("title", f"{point.run.run_id}: {words.spelled(value, trend.series.unit)}") if sparse else ""
            dot = f"{_link_to(address)}{hint}{dot}</a>"
        dots.append(dot)
    axis = [
        part
        for tick in _ticks(low, high)
        for part in (
            tag("path", class_="grid", d=f"M{_LEFT} {y(tick)}H{_RIGHT}"),
            # At the newest end, which is all that a phone shows at first.
            tag("text", words.spelled(tick, trend.series.unit), x=_RIGHT + 8, y=y(tick) + 4),
        )
    ]
    axis += [
        tag("text", points[at].day or str(points[at].index), x=round(xs[at], 1), y=_BOTTOM + 18, text_anchor="middle")
        for at in sorted({round(part * (len(points) - 1) / _DATES) for part in range(_DATES + 1)})
    ]
    levels = (
        f"M{xs[start] - pitch / 2:.1f} {y(level)}H{xs[end - 1] + pitch / 2:.1f}"
        for start, end, level in trend.shape.levels
    )
    return tag(
        "svg",
        tag("g", *axis, class_="axis"),
        tag("g", Markup("".join(dots)), class_="dots", stroke_width=f"{min(max(pitch - 2 * radius, 0), 14):.1f}"),
        tag("path", class_="level", d="".join(levels)),
        *_marks(trend, pitch, describe, link),
        viewBox="0 0 1200 180",
        role="group",
        aria_label=f"Trend of {trend.series.name}",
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
    gap = next(factor * decade for factor in (1, 2, 5, 10) if (high - low) / (factor * decade) <= 5.001)
    return [number * gap for number in range(max(math.ceil(low / gap), 1), math.floor(high / gap) + 1)]


def _marks(trend: Trend, pitch: float, describe: Callable[[Change], str], link: Link) -> Iterator[Markup]:
    """A change has no label where that would collide with a more pressing one's."""
    labelled: list[float] = []
    for change in sorted(trend.changes, key=lambda change: (STATES.index(change.state), -abs(math.log(change.ratio)))):
        x = round(_LEFT + pitch * change.first.index, 1)
        parts = [tag("title", describe(change)), tag("line", x1=x, x2=x, y1=_TOP - 6, y2=_BOTTOM)]
        if all(abs(other - x) >= _LABEL_WIDTH for other in labelled):
            label = f"{change.ratio - 1:+.0%} {change.state}".replace("-", "−")
            parts.append(tag("text", label, x=x, y=_TOP - 11, text_anchor="middle"))
            labelled.append(x)
        address = change.first.run and link(change.first.run.run_id)
        yield tag("a" if address else "g", *parts, class_=f"change {change.state}", href=address)
