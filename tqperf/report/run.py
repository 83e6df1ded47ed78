"""A measuring run as a report.

Titles and table notes are built from what the actors observed: backend, transport, Mooncake's metadata mode, GDR or
host path, device, number of nodes and TransferQueue version. What was not recorded is left out. With
`allow_fallback=true`, a variant that did not get what it asked for is named `gdr (fallback)` in every row, and the line
beneath says how it differed.

Each scale has a summary. `--verbose` adds its stage tree, in which `3.5× parallel` is a stage's time summed over
threads and tasks, divided by its share of wall time. A comparison that is not settled says which way it leans, and what
would settle it.

- Time: Mean over the middle half of the iterations, ranked by total. The stages add up to it.
- p50, p90, p99: Percentiles of all calls, which show the spikes that Time leaves out.
- Calls, Calls/s: The calls in one step, and their rate while any is in flight.
- Spread: Sample deviation of all totals over their mean. Above 25%, a warning calls the cell unstable.
- n: Measured calls, over all rounds and clients. Warm-up is left out.
- Rate: One client's payload over Time, in 10⁹ bits a second.
- All clients: All payloads over the time from the clients' common start to the last one's end.
- Batches: Calls to the storage layer in one operation.
- Retried: Iterations in which TransferQueue retried without saying so.

A dash, or a missing column, means "not measured" and never zero. "GET less PUT" is a rough guess at the lookup in
Mooncake's master, and is shown only where `transfer` is not split.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tqperf.probe.stages import in_order, stage
from tqperf.redaction import redact
from tqperf.report import words
from tqperf.report.capacity import capacity_answer, capacity_section
from tqperf.report.code import culprit_section, hotspot_section, work_section
from tqperf.report.comparison import comparison_tables, hidden_stages, stage_section, verdict_lines
from tqperf.report.drifts import drift_answer, drift_section
from tqperf.report.headline import headline
from tqperf.report.render.blocks import Block, Bullets, Chart, Code, Document, Phrase, Section, Table, Tree
from tqperf.report.review import of_versions, review_answer
from tqperf.report.transfers import transfer_table
from tqperf.results.kinds import kind_named
from tqperf.results.rows import Cell, Iteration
from tqperf.stats.summary import PERCENTILES
from tqperf.units import format_bytes, format_seconds
from tqperf.verdicts.assessment import Assessment
from tqperf.verdicts.comparing.evidence import WORK
from tqperf.verdicts.comparing.turns import references
from tqperf.verdicts.explaining.causes import BOTH, VALUES
from tqperf.verdicts.explaining.growth import TOTAL
from tqperf.verdicts.explaining.shares import CEILING_NAMES

_BAR_WIDTH = 20
_WORTH_TELLING = 0.02
_WORTH_CALLING_PARALLEL = 1.5
_STEADY = "Full garbage collections were held back until each iteration had ended (steady), so times leave them out."
_TRIMMED = "Free memory was given back before each iteration (trim_heap), so times include faulting it in again."
_METHOD = (
    "Times are means over the middle half of the iterations, ranked by total, so stages add up to the total. "
    "Spread is the deviation of all totals over their mean."
)
_OF_STEPS = "A step's time is that with any call in flight. A call's is its mean, waiting for the others included."


def run_report(assessment: Assessment, every_iteration: bool = False) -> Document:
    run, scales = assessment.run, words.by_scale(assessment)
    trees = [_stage_tree(cells) for cells in scales if any(cell.stages_s for cell in cells)]
    iterations = [_iteration_tree(cells, run.iterations) for cells in scales if every_iteration]
    breakdown: list[Block] = [
        Chart("breakdown", "The stages of each operation", _METHOD),
        Chart("inside", "Each operation by where it was, in the client or in a server"),
        Section("Every iteration", iterations, "detail"),
        Section("Stages", trees, "detail"),
        *map(_summary_table, scales),
        *map(transfer_table, scales),
        Section("Resources of the calling process", [_resources_table(cells) for cells in scales], "detail"),
        Section("Cost by process", [_processes_table(cells) for cells in scales], "detail"),
    ]
    is_review = kind_named(run.manifest.kind).of_versions
    touched = [found for found in assessment.comparisons if found.basis != WORK]
    untouched = [found for found in assessment.comparisons if found.basis == WORK]
    comparisons: list[Block] = [
        *hidden_stages(of_versions(assessment)),
        *comparison_tables(touched),
        Section(words.count(len(untouched), "untouched cell"), comparison_tables(untouched), "folded"),
        Chart("comparison", "The stages of both sides"),
        Chart("stage-deltas", "The change in each stage"),
        stage_section(assessment.comparisons, "detail"),
    ]
    limits: list[Block] = [
        _clients_table(assessment),
        Chart("clients", "The rate of all clients, and the time of each"),
        _shares_table(assessment),
        Chart("ceilings", "Each moving stage as a share of its ceiling"),
        _growth_table(assessment),
        Chart("growth", "Each stage along the sweep"),
    ]
    if run.manifest.suite.get("trim_heap"):
        breakdown.append(_TRIMMED)
    if run.manifest.suite.get("steady"):
        breakdown.append(_STEADY)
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
        work_section(assessment),
    ]
    changes = [culprit_section(assessment), Section("Comparisons", comparisons)]
    capacity, growth = capacity_section(assessment), drift_section(assessment.drifts)
    if _is_soak(assessment):
        chief = [growth, capacity, *times, *changes]
    else:
        # A brief page opens only its first section, which should bear out the headline.
        changes.insert(1 if any(each.new for each in assessment.drifts) else 2, growth)
        chief = [*changes, capacity, *times] if is_review else [capacity, *times, *changes]
    evidence = [
        *chief,
        Section("Load and limits", limits),
        Section("Environment", environment, "detail"),
        Section(
            "The resolved suite", [Code(json.dumps(redact(run.manifest.suite), indent=2, ensure_ascii=False))], "detail"
        ),
    ]
    document = Document.of_run(run, run.manifest.name, _answer(assessment), evidence, assessment.warnings)
    return replace(document, headline=headline(assessment), brief=_is_brief(assessment))


def _is_brief(assessment: Assessment) -> bool:
    """A review, a night, a soak or a sweep of the load is read for its verdict, and has too many cells for a screen."""
    suite = assessment.run.manifest.suite
    return bool(references(suite) or suite.get("check") or suite.get("soak_s") or assessment.load)


def _is_soak(assessment: Assessment) -> bool:
    """Whether the soak is what the run is for, and its few timed rounds only go with it."""
    suite = assessment.run.manifest.suite
    return bool(assessment.drifts and not (references(suite) or suite.get("check") or suite.get("budget_s")))


def _answer(assessment: Assessment) -> list[Block]:
    """Two versions would each have the same times and findings, and a reference would repeat its variant's."""
    run, versions = assessment.run, of_versions(assessment)
    answer = review_answer(run, versions)
    is_review = kind_named(run.manifest.kind).of_versions
    growth = drift_answer(run, assessment.drifts, is_review)
    if versions and is_review:
        return [*growth, *answer] if any(each.new for each in assessment.drifts) else [*answer, *growth]
    answer += [*capacity_answer(assessment), *growth]
    if assessment.load or _is_soak(assessment):
        return answer
    twins = [twin for twin, own in references(run.manifest.suite).items() if own in run.variants]
    variants = [found for found in assessment.comparisons if found.a.variant not in twins]
    answer += verdict_lines(variants, most=1) if _is_brief(assessment) else verdict_lines(variants)
    return [*answer, *words.where_time_went(assessment, twins), *_chief_findings(assessment, twins)]


def _chief_findings(assessment: Assessment, without: Collection[str]) -> list[str]:
    """Each variant's largest cost that can be avoided, and the largest finding of each other kind."""
    least_s = _WORTH_TELLING * max((cell.total_s for cell in assessment.run.cells), default=0)
    chosen: dict[tuple[str, str], str] = {}
    for each in sorted(assessment.findings, key=lambda each: each.evidence.get("goes_with") not in (VALUES, BOTH)):
        if each.seconds >= least_s and each.kind != "master" and each.variant not in without:
            chosen.setdefault((each.kind, each.variant if each.kind in ("cost", "starved") else ""), each.text)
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


def _summary_table(cells: Sequence[Cell]) -> Table:
    """The cells of one scale."""
    rows = [
        {
            "Variant": words.variant_name(cell),
            "Op": words.operation(cell.op),
            "Time": format_seconds(cell.total_s),
            **{name: words.seconds(cell.latency_s.get(name)) for name in PERCENTILES},
            "Spread": None if cell.variation is None else f"±{cell.variation:.0%}",
            "n": str(cell.n),
            "Calls": words.known("{:,}".format, cell.calls),
            "Calls/s": words.known("{:,.0f}".format, cell.calls_per_s),
            "Rate": words.rate(cell.gbit_per_s),
            "All clients": words.rate(cell.aggregate_gbit_per_s),
            "Batches": words.known(str, cell.batches),
            "Retried": f"{cell.retried} of {cell.n}" if cell.retried else None,
            "Largest stage": _largest_stage(cell),
        }
        for cell in cells
    ]
    notes = [*words.what_ran_notes(cells), *_get_less_put(cells), *([_OF_STEPS] if cells[0].calls else [])]
    return Table.of(words.scale_title(cells), rows, 2, notes)


def _resources_table(cells: Sequence[Cell]) -> Table:
    rows = [
        {
            "Variant": words.variant_name(cell),
            "Op": words.operation(cell.op),
            "Median": format_seconds(cell.median_s),
            "CPU time": words.seconds(cell.cpu_s),
            "Page faults": words.known("{:,.0f}".format, cell.page_faults),
            "Peak memory": words.known(format_bytes, cell.peak_rss_bytes),
            "On the link": words.known(format_bytes, cell.link_bytes),
        }
        for cell in cells
    ]
    return Table.of(words.scale_title(cells), rows, 2)


def _processes_table(cells: Sequence[Cell]) -> Table:
    rows = [
        {
            "Variant": words.variant_name(cell),
            "Op": words.operation(cell.op),
            "Process": process,
            "CPU time": words.seconds(cpu_s),
            "Collecting garbage": words.seconds(cell.gc_by_process_s.get(process)),
            "Memory": words.known(format_bytes, cell.rss_by_process_bytes.get(process)),
        }
        for cell in cells
        for process, cpu_s in cell.cpu_by_process_s.items()
    ]
    return Table.of(words.scale_title(cells), rows, 3)


def _clients_table(assessment: Assessment) -> Table:
    cells = [cell for group in words.by_scale(assessment) for cell in group if cell.client_s]
    rows = [
        {
            "Scale": words.scale_name(cell),
            "Variant": words.variant_name(cell),
            "Op": words.operation(cell.op),
            "Each client's time": ", ".join(map(format_seconds, cell.client_s)),
            "All clients": words.rate(cell.aggregate_gbit_per_s),
        }
        for cell in cells
    ]
    return Table.of("Clients that ran at once", rows, 4, words.what_ran_notes(cells))


def _shares_table(assessment: Assessment) -> Table:
    cells = {cell.key: cell for cell in assessment.run.cells}
    shares = [(share, cells[share.key]) for share in assessment.shares]
    rows = [
        {
            "Scale": words.scale_name(cell),
            "Variant": words.variant_name(cell),
            "Stage": f"{words.operation(share.op)} {share.stage}",
            "Ceiling": f"{CEILING_NAMES.get(share.ceiling, share.ceiling)}, {words.rate(share.ceiling_gbit_per_s)}",
            "Stage's rate": words.rate(share.gbit_per_s),
            "Share": words.percent(share.share),
            "Cost goes with": share.goes_with,
        }
        for share, cell in shares
    ]
    notes = words.what_ran_notes(cell for _, cell in shares)
    notes += [f"{s.variant} {words.operation(s.op)} at {s.scale}: {s.note}" for s, _ in shares if s.note]
    if rows:
        notes.append("A share explains a stage only where its cost goes with the bytes.")
    if any(share.share > 1 for share, _ in shares):
        notes.append("Above 100%, the stage used several streams or part of the payload stayed in its process or node.")
    return Table.of("Share of the hardware's ceiling", rows, 4, list(dict.fromkeys(notes)))


def _growth_table(assessment: Assessment) -> Table:
    fell_back = {cell.variant: words.variant_name(cell) for cell in assessment.run.cells if cell.fallback}
    rows = [
        {
            "Variant": fell_back.get(line.variant, line.variant),
            "Payload": line.payload,
            "Op": words.operation(line.op),
            line.over.capitalize(): f"{line.values[0]} to {line.values[-1]}",
            "Faster than linear": ", ".join(
                f"{'the total' if stage.stage == TOTAL else stage.stage} (power {stage.exponent:.1f})"
                for stage in line.superlinear
            )
            or "none found",
            "First": words.seconds(line.total.seconds[0]),
            "Last": words.seconds(line.total.seconds[-1]),
            "Power": words.known("{:.2f}".format, line.total.exponent),
        }
        for line in assessment.growth
    ]
    notes = [*words.what_ran_notes(assessment.run.cells), "A power of 1 is linear growth, and 2 is quadratic."]
    return Table.of("Growth along the sweep", rows, 5, notes)


def _largest_stage(cell: Cell) -> str | None:
    name = words.largest_stage(cell)
    return name and f"{name} {cell.stages_s[name] / cell.total_s:4.0%}"


def _get_less_put(cells: Sequence[Cell]) -> list[str]:
    """The old script's rough guess at the cost of the master's lookup, where Mooncake's client has not timed it."""
    unsplit = (cell for cell in cells if cell.backend == "MooncakeStore" and "transfer" not in cell.inside_s)
    totals = {(cell.variant, cell.op): cell.total_s for cell in unsplit}
    return [
        f"{variant}: GET less PUT is {format_seconds(total - totals[variant, 'put'])}"
        for (variant, op), total in totals.items()
        if op == "get" and (variant, "put") in totals
    ]
