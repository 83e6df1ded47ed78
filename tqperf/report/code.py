"""The code behind a time or a slowdown, as parts of a report."""

from collections.abc import Sequence

from tqperf.report import words
from tqperf.report.comparison import pair_title, signed_seconds, subject
from tqperf.report.flames import flame_svg
from tqperf.report.render.blocks import Block, Drawing, Phrase, Section, Table, Tree
from tqperf.results.rows import Cell
from tqperf.results.run import Run
from tqperf.units import format_seconds
from tqperf.verdicts.assessment import Assessment
from tqperf.verdicts.compare import Comparison
from tqperf.verdicts.explaining.hotspots import Hotspot, fitted

_LARGE_STAGE, _LARGE_LINE = 0.08, 0.03  # of the operation, and of the stage
_MOST_LINES = 6
_SCALED = "Stacks are sampled in iterations of their own, and each stage's samples are scaled to its timed seconds."
_CHANGED = {True: "yes", False: "no", None: None}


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


def culprit_section(run: Run, comparisons: Sequence[Comparison]) -> Section:
    blocks: list[Block] = []
    for found in comparisons:
        before, after = fitted(run, found.a), fitted(run, found.b)
        if found.verdict == "slower" and before and after:
            caption = f"Widths are {found.b.variant}'s. Orange has grown and blue has shrunk. {_SCALED}"
            unnamed = f"In {subject(found)}, no single function has surely grown."
            blocks += [culprit_table(found) if found.culprits else unnamed]
            blocks += [Drawing(flame_svg(subject(found), after, before), caption=caption)]
    return Section("Culprits", blocks)


def hotspot_section(assessment: Assessment) -> Section:
    blocks: list[Block] = []
    for cell in (cell for cells in words.by_scale(assessment) for cell in cells):
        if own := [each for each in assessment.hotspots if _key(each) == cell.key]:
            title = f"{words.variant_name(cell)}, {words.operation(cell.op)} at {words.scale_name(cell)}"
            flame = Drawing(flame_svg(title, fitted(assessment.run, cell)), caption=_SCALED)
            if words.is_chief(cell.op):
                blocks += [_hotspot_tree(title, cell, own), flame]
            else:
                blocks += [Section(title, [_hotspot_tree(title, cell, own), flame], "detail")]
    return Section("Hotspots", blocks, "open" if assessment.run.manifest.suite.get("hotspots") else "detail")


def _hotspot_tree(title: str, cell: Cell, hotspots: Sequence[Hotspot]) -> Tree:
    stages = []
    for stage, stage_s in sorted(cell.stages_s.items(), key=lambda item: -item[1]):
        own = [each for each in hotspots if each.stage == stage and each.seconds >= _LARGE_LINE * stage_s]
        if own and stage_s >= _LARGE_STAGE * cell.total_s:
            lines = [_hotspot_line(each, stage_s) for each in own[:_MOST_LINES]]
            stages.append(Tree((Phrase(stage, "strong"), f" {format_seconds(stage_s)}"), lines))
    return Tree((Phrase(title, "strong"), f" {format_seconds(cell.total_s)}"), stages)


def _hotspot_line(hotspot: Hotspot, stage_s: float) -> Tree:
    place = f"{hotspot.function} in the {hotspot.process} ({words.source_line(hotspot.file, hotspot.line)})"
    code = [Tree(Phrase(hotspot.code, "muted"))] if hotspot.code else []
    return Tree(f"{words.percent(hotspot.seconds / stage_s)} {place}", code)


def _key(hotspot: Hotspot) -> tuple[str, ...]:
    return hotspot.variant, hotspot.scale, hotspot.payload, hotspot.op
