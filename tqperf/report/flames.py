"""Flame graphs as SVG. Callers are above their callees, and a box is as wide as its time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from tqperf.probe.stages import stage
from tqperf.report.comparison import signed_seconds
from tqperf.report.render.html import tag
from tqperf.results.rows import Sample
from tqperf.units import format_seconds

_WIDTH, _ROW, _LETTER = 1150, 19, 6.6  # pixels
_NARROWEST = 2


@dataclass
class _Box:
    seconds: float = 0
    before_s: float = 0
    below: dict[str, "_Box"] = field(default_factory=lambda: defaultdict(_Box))


def flame_svg(title: str, samples: Sequence[Sample], before: Sequence[Sample] | None = None) -> Markup:
    """With `before`, a box's colour shows how much of its time is new."""
    root = _Box()
    for side, name in ((samples, "seconds"), (before or (), "before_s")):
        for sample in side:
            box = root
            for step in (None, sample.stage, sample.process, *sample.stack):
                box = box if step is None else box.below[step]
                setattr(box, name, getattr(box, name) + sample.seconds)
    boxes = list(_placed(title, root, 0, 0, _WIDTH / root.seconds, "#BBBBBB"))
    shapes = [_drawn(*box, _WIDTH / root.seconds, before is not None) for box in boxes]
    height = _ROW * (1 + max(depth for _, _, _, depth, _ in boxes))
    return tag("svg", *shapes, class_="flame", viewBox=f"0 0 {_WIDTH} {height}", role="img", aria_label=title)


def _placed(
    name: str, box: _Box, left: float, depth: int, scale: float, colour: str
) -> Iterator[tuple[str, _Box, float, int, str]]:
    yield name, box, left, depth, colour
    for step, inner in sorted(box.below.items(), key=lambda item: -item[1].seconds):
        if inner.seconds * scale >= _NARROWEST:
            yield from _placed(step, inner, left, depth + 1, scale, colour if depth else stage(step).colour)
        left += inner.seconds * scale


def _drawn(name: str, box: _Box, left: float, depth: int, colour: str, scale: float, compared: bool) -> Markup:
    width, hint, opacity = box.seconds * scale, f"{name}: {format_seconds(box.seconds)}", 0.4
    if compared:
        change = (box.seconds - box.before_s) / max(box.seconds, box.before_s)
        colour = "#BBBBBB" if abs(change) < 0.15 else "#D55E00" if change > 0 else "#0072B2"
        hint, opacity = f"{hint} ({signed_seconds(box.seconds - box.before_s)})", 0.2 + 0.5 * abs(change)
    room = int((width - 6) / _LETTER)
    text = name if len(name) <= room else name.partition(" (")[0]
    text = text if len(text) <= room else f"{text[: room - 1]}…" if room > 3 else ""
    place = {"x": f"{left:.1f}", "y": depth * _ROW, "width": f"{width - 1:.1f}", "height": _ROW - 1}
    shape = tag("rect", **place, fill=colour, fill_opacity=f"{opacity:.2f}")
    return tag("g", tag("title", hint), shape, tag("text", text, x=f"{left + 3:.1f}", y=depth * _ROW + 13))
