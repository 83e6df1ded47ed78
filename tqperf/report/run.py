"""A measuring run as a report."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tqperf.probe.stages import in_order, stage
from tqperf.redaction import redact
from tqperf.report import run_tables, words
from tqperf.report.code import culprit_section, hotspot_section
from tqperf.report.comparison import comparison_tables, stage_section, verdict_lines
from tqperf.report.render.blocks import Block, Bullets, Chart, Code, Document, Line, Phrase, Section, Table, Tree
from tqperf.results.kinds import kind_named
from tqperf.results.rows import Cell, Iteration
from tqperf.units import format_seconds
from tqperf.verdicts.assessment import Assessment
from tqperf.verdicts.comparing.settling import references
from tqperf.verdicts.explaining.causes import BOTH, VALUES

_BAR_WIDTH = 20
_WORTH_TELLING = 0.02
_WORTH_CALLING_PARALLEL = 1.5
_TRIMMED = "Free memory was given back before each iteration (trim_heap), so times include faulting it in again."
_METHOD = (
    "Times are means over the middle half of the iterations, ranked by total, so stages add up to the total. "
    "Spread is the deviation of all totals over their mean."
)


def run_report(assessment: Assessment, every_iteration: bool = False) -> Document:
    run, scales = assessment.run, words.by_scale(assessment)
    trees = [_stage_tree(cells) for cells in scales if any(cell.stages_s for cell in cells)]
    iterations = [_iteration_tree(cells, run.iterations) for cells in scales if every_iteration]
    breakdown: list[Block] = [
        Chart("breakdown", "The stages of each operation", _METHOD),
        Chart("inside", "Each operation by where it was, in the client or in a server"),
        Section("Every iteration", iterations, "detail"),
        Section("Stages", trees, "detail"),
        *map(run_tables.summary, scales),
        Section("Resources of the calling process", [run_tables.resources(cells) for cells in scales], "detail"),
        Section("Cost by process", [run_tables.processes(cells) for cells in scales], "detail"),
    ]
    comparisons: list[Block] = [
        *comparison_tables(assessment.comparisons),
        Chart("comparison", "The stages of both sides"),
        Chart("stage-deltas", "The change in each stage"),
        stage_section(assessment.comparisons, "detail"),
    ]
    limits: list[Block] = [
        run_tables.clients(assessment),
        Chart("clients", "The rate of all clients, and the time of each"),
        run_tables.shares(assessment),
        Chart("ceilings", "Each moving stage as a share of its ceiling"),
        run_tables.growth(assessment),
        Chart("growth", "Each stage along the sweep"),
    ]
    breakdown += [_TRIMMED] * bool(run.manifest.suite.get("trim_heap"))
    nodes = list(dict.fromkeys((cell.variant, *node) for cell in run.cells for node in cell.nodes.items()))
    facts = list(_flattened(redact(run.manifest.environment)))
    environment: list[Block] = [
        Table("", ["Variant", "Process", "Node"], nodes, 3),
        Table("", ["Name", "Value"], facts, 2) if facts else "Not recorded.",
    ]
    times = [
        Section("Breakdown", breakdown),
        Section("Every finding", [Bullets([each.text for each in assessment.findings])], "detail"),
        hotspot_section(assessment),
    ]
    changes = [culprit_section(run, assessment.comparisons), Section("Comparisons", comparisons)]
    evidence = [
        *([*changes, *times] if kind_named(run.manifest.kind).of_versions else [*times, *changes]),
        Section("Load and limits", limits),
        Section("Environment", environment, "detail"),
        Section(
            "The resolved suite", [Code(json.dumps(redact(run.manifest.suite), indent=2, ensure_ascii=False))], "detail"
        ),
    ]
    return Document.of_run(run, run.manifest.name, _answer(assessment), evidence, assessment.warnings)


def _answer(assessment: Assessment) -> list[Line]:
    """Two versions would each have the same findings, and a reference would repeat its variant's."""
    run, verdicts = assessment.run, verdict_lines(assessment.comparisons)
    if kind_named(run.manifest.kind).of_versions:
        return [*verdicts, *words.headline(assessment)]
    twins = [twin for twin, own in references(run.manifest.suite).items() if own in run.variants]
    return [*verdicts, *words.headline(assessment, twins), *_chief_findings(assessment, twins)]


def _chief_findings(assessment: Assessment, without: Collection[str]) -> list[str]:
    """Each variant's largest cost that can be avoided, and the largest finding of each other kind."""
    least_s = _WORTH_TELLING * max((cell.total_s for cell in assessment.run.cells), default=0)
    chosen: dict[tuple[str, str], str] = {}
    for each in sorted(assessment.findings, key=lambda each: each.evidence.get("goes_with") not in (VALUES, BOTH)):
        if each.seconds >= least_s and each.kind != "master" and each.variant not in without:
            chosen.setdefault((each.kind, each.variant if each.kind == "cost" else ""), each.text)
    return list(chosen.values())


def _stage_tree(cells: Sequence[Cell]) -> Tree:
    variants = [
        Tree(
            (Phrase(own[0].variant, "strong"), f": {words.what_ran(own[0])}"),
            [_operation_tree(cell, words.rate(cell.gbit_per_s)) for cell in own],
        )
        for own in words.by_variant(cells)
    ]
    return Tree(Phrase(words.scale_title(cells), "strong"), variants)


def _iteration_tree(cells: Sequence[Cell], iterations: Iterable[Iteration]) -> Tree:
    branches: dict[str, list[Tree]] = {}
    for row in iterations:
        if (row.scale, row.payload) == (cells[0].scale, cells[0].payload):
            title = f"{words.variant_name(row)}, round {row.round}, iteration {row.iteration}"
            tree = _operation_tree(
                row,
                f"client {row.client}" if max(row.writers, row.readers) > 1 else None,
                words.count(row.retries, "hidden retry", "hidden retries") if row.retries else None,
                "FAILED VERIFICATION" if row.verified is False else None,
            )
            branches.setdefault(title + " (warm-up)" * row.warmup, []).append(tree)
    children = [Tree(Phrase(title, "strong"), trees) for title, trees in branches.items()]
    return Tree(Phrase(f"{words.scale_title(cells)}, every iteration", "strong"), children)


def _operation_tree(timed: Cell | Iteration, *details: str | None) -> Tree:
    leaves, width = [], max([18, *(len(name) + 1 for name in timed.stages_s)])
    for name in in_order(timed.stages_s):
        seconds, busy_s = timed.stages_s[name], timed.busy_s.get(name, 0.0)
        parallel = busy_s / seconds if seconds > 0 else 0.0
        note = Phrase(f" {parallel:.1f}× parallel" * (parallel >= _WORTH_CALLING_PARALLEL), "muted")
        inside = timed.inside_s.get(name, {}) if seconds >= _WORTH_TELLING * timed.total_s else {}
        parts = [Tree(_bar(part, width - 4, own, timed.total_s)) for part, own in inside.items()]
        leaves.append(Tree((*_bar(name, width, seconds, timed.total_s), note), parts))
    batches = words.count(timed.batches, "batch", "batches") if timed.batches else None
    figures = ", ".join(filter(None, (format_seconds(timed.total_s), *details, batches)))
    return Tree((Phrase(words.operation(timed.op), "strong"), f" {figures}"), leaves)


def _bar(name: str, width: int, seconds: float, total_s: float) -> tuple[Phrase | str, ...]:
    return (
        Phrase(f"{name:<{width}}", hint=stage(name).label),
        f"{format_seconds(seconds):>9}{words.percent(seconds / total_s):>5} ",
        Phrase("█" * round(_BAR_WIDTH * seconds / total_s), colour=stage(name).colour),
    )


def _flattened(value: Any, path: str = "") -> Iterator[tuple[str, str | None]]:
    if isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flattened(item, f"{path}.{key}" if path else str(key))
    elif isinstance(value, list):
        yield path, ", ".join(map(str, value)) or "none"
    else:
        yield words.fact(path, value)
