"""A series and its changes as SVG, because fifty raster charts take longer than the check itself."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
from markupsafe import Markup

from tqperf.report import words
from tqperf.report.render.html import tag
from tqperf.verdicts.changes import STATES, Change, Trend

# Heights are in pixels. Places across are in percent of the width, so that a phone and paper show the whole.
_TOP, _BOTTOM, _HEIGHT = 26, 156, 180
_WIDE = 1100  # pixels, at most
_ROOM = 1.3  # how far beyond the levels the axis follows outliers
_LABEL_WIDTH, _NARROW_LABEL_WIDTH = 14, 42  # percent, on a wide and on a narrow screen
_LEFT_END = 16  # percent
_DATES = 6
_SPARSE = 200  # points, up to which one can aim at a single dot and it gets a hint

Link = Callable[[str], str | None]  # from a run's id to the address of its report

_link_to = lru_cache(maxsize=2**14)(Markup('<a href="{}">').format)  # every series links to the same runs


def trend_svg(trend: Trend, describe: Callable[[Change], str], link: Link) -> Markup:
    points = trend.series.points
    values = np.array([point.reading.value for point in points])
    low, high = _axis(trend, values)
    pitch = 100 / (points[-1].index + 1)
    xs = [pitch * (point.index + 0.5) for point in points]

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (min(max(value, low), high) - low) / (high - low), 1)

    heights = _BOTTOM - (_BOTTOM - _TOP) * (values.clip(low, high) - low) / (high - low)
    sparse = len(points) < _SPARSE
    radius = 3 if sparse else 1.5
    dots = []
    for point, x, height in zip(points, xs, heights.tolist(), strict=True):
        # Written out, since `tag` would take most of the check's time on years of dots. Only numbers go in as they are.
        value = point.reading.value
        dot = f'<circle cx="{x:.2f}%" cy="{height:.1f}" r="{radius}"/>'
        if not low <= value <= high:
            dot = f'<svg x="{x:.2f}%"><path d="M0 {height:.1f}l4 {6 if value > high else -6}h-8z"/></svg>'
        if point.run and (address := link(point.run.run_id)):
            hint = tag("title", f"{point.run.run_id}: {words.spelled(value, trend.series.unit)}") if sparse else ""
            dot = f"{_link_to(address)}{hint}{dot}</a>"
        dots.append(dot)
    axis = [
        part
        for tick in _ticks(low, high)
        for part in (
            _across(0, 100, y(tick), "grid"),
            tag("text", words.spelled(tick, trend.series.unit), x="100%", dx=8, y=y(tick) + 4),
        )
    ]
    dated = {round(part * (len(points) - 1) / _DATES): part for part in (1, 2, 4, 5, 3, 0, _DATES)}
    axis += [
        _label(points[at].day or str(points[at].index), xs[at], _BOTTOM + 18, part % 3 > 0)
        for at, part in dated.items()
    ]
    levels = (
        _across(xs[start] - pitch / 2, xs[end - 1] + pitch / 2, y(level), "level")
        for start, end, level in trend.shape.levels
    )
    return tag(
        "svg",
        tag("g", *axis, class_="axis"),
        tag(
            "g",
            Markup("".join(dots)),
            class_="dots",
            stroke_width=f"{min(max(pitch * _WIDE / 100 - 2 * radius, 0), 14):.1f}",
        ),
        *levels,
        *_marks(trend, pitch, describe, link),
        class_="trend",
        height=_HEIGHT,
        role="group",
        aria_label=f"Trend of {trend.series.name}",
    )


def _across(left: float, right: float, y: float, kind: str) -> Markup:
    return tag("line", class_=kind, x1=f"{left:.2f}%", x2=f"{right:.2f}%", y1=y, y2=y)


def _label(text: str, x: float, y: float, is_minor: bool) -> Markup:
    """At the left end it starts at its place, to stay on the page. A narrow screen leaves out the minor ones."""
    anchor = "start" if x < _LEFT_END else "middle"
    return tag("text", text, x=f"{x:.2f}%", y=y, text_anchor=anchor, class_="minor" if is_minor else None)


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
        x = pitch * change.first.index
        parts = [tag("title", describe(change)), tag("line", x1=f"{x:.2f}%", x2=f"{x:.2f}%", y1=_TOP - 6, y2=_BOTTOM)]
        room = min((abs(other - x) for other in labelled), default=100)
        if room >= _LABEL_WIDTH:
            label = f"{change.ratio - 1:+.0%} {change.state}".replace("-", "−")
            parts.append(_label(label, x, _TOP - 11, room < _NARROW_LABEL_WIDTH))
            labelled.append(x)
        address = change.first.run and link(change.first.run.run_id)
        yield tag("a" if address else "g", *parts, class_=f"change {change.state}", href=address)
