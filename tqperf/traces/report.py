"""A trace analysis as a report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from tqperf.profiling import growth_report
from tqperf.profiling import report as profile
from tqperf.report import words
from tqperf.report.render.blocks import Block, Bullets, Chart, Document, Phrase, Section, Table
from tqperf.traces.request import Request
from tqperf.traces.result import Analysis, Totals
from tqperf.traces.totals import OPERATION
from tqperf.units import format_bytes, format_seconds

_MOST_ROWS = 15
_OVERLAPPING = (
    "Time adds up calls that overlap. On the slowest thread, they share each moment equally.",
    "A stage that awaits a server's reply also holds the time until a busy event loop picks that reply up.",
)


def analysis_report(analysis: Analysis, request: Request, written: Sequence[Path] = ()) -> Document:
    tables = [_dropped(analysis, request.verbose), _layers(analysis, request.verbose), _operations(analysis)]
    for view in analysis.views:
        if view in request.views_to_show(analysis):
            tables += [_view(analysis, view), _metrics(analysis.tables.get(f"{view}_metrics"), view)]
    tables.append(_stack(analysis.tables.get("stack")))
    kept = ", from a checkpoint" if analysis.from_checkpoint else ""
    source = f"Reader {' and '.join(analysis.readers)}, preset {analysis.preset}, trace files: {analysis.trace_files:,}"
    evidence: list[Block] = [source + kept, *analysis.assumptions, Chart("layers", "Layers over time")]
    evidence += filter(None, tables)
    found = [(Phrase(f"[{each.severity}]", "strong"), f" {each.text}") for each in analysis.bottlenecks]
    answer: list[Block] = [Section("Bottlenecks", [Bullets(found, numbered=True)])]
    if analysis.in_flight:
        headline = profile.headline(analysis.in_flight, analysis.calls, analysis.job_time_s)
        starved = profile.starved_lines(analysis.callers, analysis.calls, analysis.job_time_s)
        # What costs the job most comes first.
        starves_most = any(each.kind == "starved" for each in analysis.bottlenecks[:1])
        leading = [*starved, headline] if starves_most else [headline, *starved]
        growth = growth_report.growth_answer(analysis.drifts, analysis.uncleared_partitions or [], analysis.live)
        answer[:0] = [*leading, *profile.queue_lines(analysis.calls), *growth]
        evidence += [
            growth_report.growth_section(analysis.drifts, analysis.live, request.verbose),
            profile.callers_table(analysis.callers, request.verbose),
            profile.inside_table(analysis.calls, request.verbose),
            profile.calls_table(analysis.calls, request.verbose),
        ]
    if analysis.open_calls:
        answer[:0] = [profile.open_table(analysis.open_calls, request.verbose), profile.open_line(analysis.open_calls)]
    for folder, files in groupby(written, lambda file: file.parent):
        answer.append(f"Wrote to {folder}: {', '.join(file.name for file in files)}")
    return Document(f"{request.name}: {job_line(analysis)}", answer, evidence, warnings=analysis.warnings)


def job_line(analysis: Analysis) -> str:
    counts = {"event": analysis.events, "process": analysis.processes, "thread": analysis.threads}
    counts |= {"host": analysis.hosts, "file": analysis.files or 0}
    spelled = [words.count(n, noun, "processes" if noun == "process" else "") for noun, n in counts.items() if n]
    return f"{format_seconds(analysis.job_time_s)}, {', '.join(spelled)}"


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    return Table.of(title, [dict(zip(header, row, strict=True)) for row in rows])


def _dropped(analysis: Analysis, verbose: bool) -> Table:
    shown = analysis.dropped if verbose else analysis.dropped[:3]
    title = f"Left out by the ignore lists: {sum(each.events for each in analysis.dropped):,} events"
    if len(shown) < len(analysis.dropped):
        title += f" (the largest {len(shown)} of {len(analysis.dropped)} rules)"
    rows = [[each.rule, f"{each.events:,}", _seconds(each.time_sum_s)] for each in shown]
    return _table(title, ["Rule", "Events", "Time"], rows)


def _layers(analysis: Analysis, verbose: bool) -> Table:
    header = ["Layer", "Calls", "Time", "Slowest thread", "Overhead", "Not overlapped", "Overlap", "Bytes"]
    header += ["Mean transfer", "p50", "p99"]
    rows = []
    for name, depth in _tree(analysis, None, 0):
        layer = analysis.layers[name]
        rows.append(_layer_row(f"{'  ' * depth}{name}", layer))
        if verbose or len(analysis.layers) == 1:
            rows += [_layer_row(f"{'  ' * depth}  · {sub}", totals) for sub, totals in layer.sub_metrics.items()]
    table = _table("Layers, summed over all threads", header, rows)
    return replace(table, notes=_OVERLAPPING) if any(each.most_in_flight > 1 for each in analysis.callers) else table


def _tree(analysis: Analysis, parent: str | None, depth: int) -> Iterator[tuple[str, int]]:
    for name, layer in analysis.layers.items():
        if (layer.parent if layer.parent in analysis.layers else None) == parent:
            yield name, depth
            yield from _tree(analysis, name, depth + 1)


def _layer_row(label: str, totals: Totals) -> list[str]:
    times = [totals.time_sum_s or None, totals.time_by_proc_s or None, totals.overhead_s, totals.unoverlapped_s]
    overlap = "" if totals.overlap is None else f"{totals.overlap:.0%}"
    sizes = [_moved(totals), _bytes(totals.mean_transfer_bytes)]
    percentiles = (_seconds(totals.call_time_s.get(name)) for name in ("p50", "p99"))
    return [label, f"{totals.count:,}", *map(_seconds, times), overlap, *sizes, *percentiles]


def _moved(totals: Totals) -> str:
    if not totals.unsized_calls:
        return _bytes(totals.bytes)
    return f"at least {_bytes(totals.bytes)}" if totals.bytes else "unknown"


def _operations(analysis: Analysis) -> Table | None:
    """For a profile: each stage's time in each kind of operation."""
    if "tqperf" not in analysis.readers or OPERATION not in analysis.layers:
        return None
    operations = analysis.layers[OPERATION].sub_metrics
    rows = [["calls", *(f"{each.count:,}" for each in operations.values())]]
    rows.append(["bytes", *map(_moved, operations.values())])
    for name, layer in analysis.layers.items():
        if OPERATION in (name, layer.parent):
            times = [layer.sub_metrics[op].time_sum_s if op in layer.sub_metrics else None for op in operations]
            rows.append(["time" if name == OPERATION else f"  {name}", *map(_seconds, times)])
    return _table("Stages by operation, summed over the calls", ["Layer", *map(words.operation, operations)], rows)


def _view(analysis: Analysis, view: str) -> Table:
    if view == "time_range":
        rule = f"the slowest thread in each {analysis.time_granularity_s:g} s, summed"
    elif view.startswith(("proc", "host", "thread")):
        rule = "the slowest row"
    else:
        rule = "each row's slowest thread, summed"
    rows = []
    for name, each in analysis.views[view].items():
        calls = "" if each.ops_per_s is None else f"{each.ops_per_s:,.{0 if each.ops_per_s >= 100 else 2}f}"
        bound = "at least " if analysis.layers[name].unsized_calls else ""
        rate = f"{bound}{_bytes(each.bytes_per_s)}/s" if each.bytes_per_s else ""
        rows.append([name, _seconds(each.time_s), calls, rate, str(each.heaviest), _seconds(each.heaviest_time_s)])
    return _table(f"View {view}: {rule}", ["Layer", "Time", "Calls/s", "Rate", "Heaviest", "Its time"], rows)


def _metrics(table: Any, view: str) -> Table | None:
    if table is None:
        return None
    rows = [
        ["" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value) for value in row.values()]
        for row in table[:_MOST_ROWS].to_pylist()
    ]
    cut = f", the first {_MOST_ROWS} of {len(table):,} rows" if len(table) > _MOST_ROWS else ""
    return _table(f"Additional metrics by {view}{cut}", table.column_names, rows)


def _stack(table: Any) -> Table | None:
    if table is None:
        return None
    rows = [
        [row["path"], f"{row['count']:,}", *(_seconds(row[key]) for key in ("time", "self_time", "child_time"))]
        for row in table.sort_by([("self_time", "descending")])[:_MOST_ROWS].to_pylist()
    ]
    title = f"Call paths with the most self time ({len(rows)} of {len(table):,})"
    return _table(title, ["Call path", "Calls", "Time", "Self", "Children"], rows)


def _seconds(value: float | None) -> str:
    return words.seconds(value) or ""


def _bytes(value: float | None) -> str:
    return format_bytes(value) if value else ""
