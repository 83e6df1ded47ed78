"""Sampled stacks as a flame graph, alone or coloured by the difference from another side."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from tqperf.probe.stages import stage
from tqperf.report.comparison import signed_seconds
from tqperf.report.render.blocks import Frame
from tqperf.results.rows import Sample
from tqperf.units import format_seconds
from tqperf.verdicts.explaining.hotspots import Culprit

_GREY, _GROWN, _SHRUNK = "#BBBBBB", "#D55E00", "#0072B2"
_RAY_WRAPPER = "(ray/util/tracing/tracing_helper.py)"  # Ray puts one around every method of an actor
# Samples are too rough to colour a smaller change: of the box itself, and of the whole call.
_SMALLEST_CHANGE, _SMALLEST_SHARE = 0.15, 0.03


@dataclass
class _Box:
    seconds: float = 0
    before_s: float = 0
    below: dict[str, "_Box"] = field(default_factory=lambda: defaultdict(_Box))


def frames(
    title: str, samples: Sequence[Sample], before: Sequence[Sample] | None = None, culprit: Culprit | None = None
) -> Frame:
    """By stage, process and stack. Without `before`, a box has its stage's colour."""
    root = _Box()
    for sample in samples:
        for box in _path(root, sample):
            box.seconds += sample.seconds
    for sample in before or ():
        for box in _path(root, sample):
            box.before_s += sample.seconds

    def frame(name: str, box: _Box, colour: str | None) -> Frame:
        hint, shade = f"{name}: {format_seconds(box.seconds)}", _shade(colour or _GREY, 0.4)
        if before is not None:
            hint, shade = f"{hint} ({signed_seconds(box.seconds - box.before_s)})", _difference(box, root)
        below = sorted((item for item in box.below.items() if item[1].seconds), key=lambda item: -item[1].seconds)
        children = [frame(own, inner, colour or stage(own).colour) for own, inner in below]
        return Frame(name, box.seconds, hint, shade, culprit is not None and _is_of(name, culprit), children)

    return frame(title, root, None)


def frame_names(sample: Sample) -> tuple[str, ...]:
    return sample.stage, sample.process, *(name for name in sample.stack if not name.endswith(_RAY_WRAPPER))


def _path(root: _Box, sample: Sample) -> list[_Box]:
    path = [root]
    for name in frame_names(sample):
        path.append(path[-1].below[name])
    return path


def _is_of(frame: str, culprit: Culprit) -> bool:
    """A frame's name has the function's class, and a culprit's has not."""
    return f".{frame}".endswith(f".{culprit.function} ({culprit.file})")


def _difference(box: _Box, root: _Box) -> str:
    change = (box.seconds - box.before_s) / max(box.seconds, box.before_s)
    if abs(change) < _SMALLEST_CHANGE or abs(box.seconds - box.before_s) < _SMALLEST_SHARE * root.seconds:
        return _shade(_GREY, 0.3)
    return _shade(_GROWN if change > 0 else _SHRUNK, 0.25 + 0.45 * abs(change))


def _shade(colour: str, opacity: float) -> str:
    return f"{colour}{round(255 * opacity):02X}"
