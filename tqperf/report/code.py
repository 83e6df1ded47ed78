"""The code behind a time or a slowdown, as parts of a report: culprits, hotspots and flame graphs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from markupsafe import Markup

from tqperf.errors import some_of
from tqperf.probe.stages import is_chief, stage
from tqperf.report import words
from tqperf.report.comparison import pair_title, signed_seconds, subject
from tqperf.report.render.blocks import Block, Drawing, Phrase, Section, Table, Tree
from tqperf.report.render.html import tag
from tqperf.report.review import by_cause, further_causes, of_versions
from tqperf.results.rows import Cell, Sample
from tqperf.stats.summary import grouped
from tqperf.units import format_bytes, format_seconds
from tqperf.verdicts.assessment import Assessment
from tqperf.verdicts.compare import Comparison
from tqperf.verdicts.explaining.hotspots import Hotspot, fitted

_LARGE_STAGE, _LARGE_LINE = 0.08, 0.03  # of the operation, and of the stage
_MOST_LINES = 6
_SCALED = "Stacks are sampled in iterations of their own, and each stage's samples are scaled to its timed seconds."
_COUNTED = (
    "Lines of TransferQueue's Python in all processes, and requests to its controller and storage units with their "
    "replies. They are counted in iterations of their own, and are no measure of time."
)
_CHANGED = {True: "yes", False: "no", None: None}
_WIDTH, _ROW, _LETTER = 1150, 19, 6.6  # pixels
_NARROWEST = 2


def culprit_table(comparison: Comparison) -> Table:
    rows = [
        {
            "Function": each.function,
            "Process": each.process,
            "Line": words.source_line(each.file, each.line),
            "Code": each.code,
            "In the diff": _CHANGED[each.changed],
            "A": words.seconds(each.a_s),
            "B": words.seconds(each.b_s),
            "B less A": signed_seconds(each.delta_s),
        }
        for each in comparison.culprits
    ]
    return Table.of(f"{subject(comparison)}, {pair_title([comparison])}", rows, 5)


def culprit_section(assessment: Assessment) -> Section:
    """For each cause, the flame graph of the cell that it changed most. The answer has told the rest."""
    run, versions = assessment.run, of_versions(assessment)
    blocks = further_causes(run, versions)
    for cells in by_cause(assessment.comparisons):
        sampled = (found for found in cells if fitted(run, found.a) and fitted(run, found.b))
        if found := next(sampled, None):
            caption = f"Widths are {found.b.variant}'s. Orange has grown and blue has shrunk. {_SCALED}"
            flame = _flame_svg(subject(found), fitted(run, found.b), fitted(run, found.a))
            blocks.append(Drawing(flame, caption=caption))
    tables = [culprit_table(found) for found in assessment.comparisons]
    return Section(
        "Culprits", [*blocks, Section("The culprits of each cell", tables, "folded" if versions else "open")]
    )


def work_section(assessment: Assessment) -> Section:
    run = assessment.run
    lines, requests = grouped(run.work, attrgetter("key")), grouped(run.request_counts, attrgetter("key"))
    compared = {found.b.key: found.work for found in assessment.comparisons}
    rows = [
        {
            "Scale": words.scale_name(cell),
            "Op": words.operation(cell.op),
            "Variant": words.variant_name(cell),
            "Changed functions": some_of(sorted({edit.function for edit in work.edits}) or ["none"], 3)
            if work
            else None,
            "Time": format_seconds(cell.total_s),
            "Lines": words.amount(sum(row.lines for row in lines[cell.key])),
            "Requests": words.amount(sum(row.requests for row in requests.get(cell.key, ()))),
            "Their bytes": format_bytes(round(sum(row.bytes for row in requests.get(cell.key, ())))),
        }
        for cells in words.by_scale(assessment)
        for own in grouped(cells, attrgetter("op")).values()
        for cell in own
        for work in [compared.get(cell.key)]
        if cell.key in lines
    ]
    return Section("Counted work", [Table.of("For each call", rows, 4, [_COUNTED] if rows else [])], "detail")


def hotspot_section(assessment: Assessment) -> Section:
    blocks: list[Block] = []
    for cell in (cell for cells in words.by_scale(assessment) for cell in cells):
        if own := [each for each in assessment.hotspots if each.key == cell.key]:
            title = f"{words.variant_name(cell)}, {words.operation(cell.op)} at {words.scale_name(cell)}"
            flame = Drawing(_flame_svg(title, fitted(assessment.run, cell)), caption=_SCALED)
            if is_chief(cell.op):
                blocks += [_hotspot_tree(title, cell, own), flame]
            else:
                blocks += [Section(title, [_hotspot_tree(title, cell, own), flame], "detail")]
    return Section("Hotspots", blocks, "open" if assessment.run.manifest.suite.get("hotspots") else "detail")


def _hotspot_tree(title: str, cell: Cell, hotspots: Sequence[Hotspot]) -> Tree:
    stages = []
    for name, stage_s in sorted(cell.stages_s.items(), key=lambda item: -item[1]):
        own = [each for each in hotspots if each.stage == name and each.seconds >= _LARGE_LINE * stage_s]
        if own and stage_s >= _LARGE_STAGE * cell.total_s:
            lines = [_hotspot_line(each, stage_s) for each in own[:_MOST_LINES]]
            stages.append(Tree((Phrase(name, "strong"), f" {format_seconds(stage_s)}"), lines))
    return Tree((Phrase(title, "strong"), f" {format_seconds(cell.total_s)}"), stages)


def _hotspot_line(hotspot: Hotspot, stage_s: float) -> Tree:
    place = f"{hotspot.function} in the {hotspot.process} ({words.source_line(hotspot.file, hotspot.line)})"
    code = [Tree(Phrase(hotspot.code, "muted"))] if hotspot.code else []
    return Tree(f"{words.percent(hotspot.seconds / stage_s)} {place}", code)


@dataclass
class _Box:
    seconds: float = 0
    before_s: float = 0
    below: dict[str, "_Box"] = field(default_factory=lambda: defaultdict(_Box))


def _flame_svg(title: str, samples: Sequence[Sample], before: Sequence[Sample] | None = None) -> Markup:
    """Callers are above their callees, and a box is as wide as its time. With `before`, colour shows what is new."""
    root = _Box()
    for side, name in ((samples, "seconds"), (before or (), "before_s")):
        for sample in side:
            box = root
            for frame in (None, sample.stage, sample.process, *sample.stack):
                box = box if frame is None else box.below[frame]
                setattr(box, name, getattr(box, name) + sample.seconds)
    boxes = list(_placed(title, root, 0, 0, _WIDTH / root.seconds, "#BBBBBB"))
    shapes = [_drawn(*box, _WIDTH / root.seconds, before is not None) for box in boxes]
    height = _ROW * (1 + max(depth for _, _, _, depth, _ in boxes))
    return tag("svg", *shapes, class_="flame", viewBox=f"0 0 {_WIDTH} {height}", role="img", aria_label=title)


def _placed(
    name: str, box: _Box, left: float, depth: int, scale: float, colour: str
) -> Iterator[tuple[str, _Box, float, int, str]]:
    yield name, box, left, depth, colour
    for frame, inner in sorted(box.below.items(), key=lambda item: -item[1].seconds):
        if inner.seconds * scale >= _NARROWEST:
            yield from _placed(frame, inner, left, depth + 1, scale, colour if depth else stage(frame).colour)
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
