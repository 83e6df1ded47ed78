"""The code behind a time or a slowdown, as parts of a report: culprits, hotspots and flame graphs."""

from collections.abc import Sequence
from operator import attrgetter

from tqperf.errors import some_of
from tqperf.probe.stages import is_chief
from tqperf.report import words
from tqperf.report.comparison import pair_title, signed_seconds, subject
from tqperf.report.flames import frames
from tqperf.report.render.blocks import Block, Flame, Phrase, Section, Table, Tree
from tqperf.report.review import by_cause, further_causes, of_versions
from tqperf.results.rows import Cell
from tqperf.stats.summary import grouped
from tqperf.units import format_bytes, format_seconds
from tqperf.verdicts.assessment import Assessment
from tqperf.verdicts.compare import Comparison
from tqperf.verdicts.explaining.hotspots import Hotspot, fitted

_LARGE_STAGE, _LARGE_LINE = 0.08, 0.03  # of the operation, and of the stage
_MOST_LINES = 6
_COLOURS = "Orange has grown and blue has shrunk, and a culprit has a dark edge."
_SCALED = (
    "Click a box to zoom. Stacks are sampled in iterations of their own, and each stage's samples are scaled to its "
    "timed seconds."
)
_COUNTED = (
    "Lines of TransferQueue's Python in all processes, and requests to its controller and storage units with their "
    "replies. They are counted in iterations of their own, and are no measure of time."
)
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


def culprit_section(assessment: Assessment) -> Section:
    """For each cause, the flame graph of the cell that it changed most. The answer has told the rest."""
    run, versions = assessment.run, of_versions(assessment)
    blocks = further_causes(run, versions)
    for cells in by_cause(assessment.comparisons):
        sampled = (found for found in cells if fitted(run, found.a) and fitted(run, found.b))
        if found := next(sampled, None):
            culprit = found.culprits[0] if found.culprits else None
            root = frames(subject(found), fitted(run, found.b), fitted(run, found.a), culprit)
            blocks.append(Flame(root, f"Widths are {found.b.variant}'s. {_COLOURS} {_SCALED}"))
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
            flame = Flame(frames(title, fitted(assessment.run, cell)), _SCALED)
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
