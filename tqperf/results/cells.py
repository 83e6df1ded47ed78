"""Iterations to cells.

Medians of stages do not add up. A cell's `total_s` and `stages_s` are therefore means over the same iterations: the
middle half when ranked by total, over all rounds. `median_s` is the plain median.

Every percentile that tqperf computes is of single calls, by nearest rank, so it is a time that was measured. The cell
`step` has those of whole steps. A p90 needs 10 values and a p99 needs 100; with fewer it is null, and not shown.
"""

import dataclasses
import statistics
from collections.abc import Iterable, Sequence

from tqperf.probe.inside import apportioned
from tqperf.probe.stages import code_part, in_order, is_client, moves_payload
from tqperf.probe.statements import AT_IMPORT, digest_of
from tqperf.results.rows import Cell, Iteration, RequestCount, Subject, WorkRow
from tqperf.stats.summary import grouped, mean_parts, middle_half, middle_mean, percentiles, variation
from tqperf.units import gbit_per_s


def summarise(iterations: Iterable[Iteration]) -> list[Cell]:
    """One cell per variant, scale, payload and operation, in order of first appearance. Warm-up is left out."""
    measured = [row for row in iterations if row.counts]
    return [_cell(rows) for rows in grouped(measured, lambda row: row.key).values()]


def with_counts(cells: Iterable[Cell], work: Iterable[WorkRow], requests: Iterable[RequestCount]) -> list[Cell]:
    ran, asked = grouped(work, lambda row: row.key), grouped(requests, lambda row: row.key)

    def counted(cell: Cell) -> Cell:
        own, at_import = (
            ran[cell.key],
            (row for row in ran.get((cell.variant, "", "", ""), ()) if row.function == AT_IMPORT),
        )
        parts = grouped(own, lambda row: code_part(row.stage, is_client(row.process)))
        return dataclasses.replace(
            cell,
            lines=sum(row.lines for row in own),
            requests=sum(row.requests for row in asked.get(cell.key, ())),
            code_digest=_digest([*own, *at_import]),
            code_parts={part: _digest(rows) for part, rows in parts.items()},
        )

    return [counted(cell) if cell.key in ran else cell for cell in cells]


def _digest(rows: Iterable[WorkRow]) -> str:
    return digest_of(*sorted({digest for row in rows for digest in row.digests}))


def _cell(rows: Sequence[Iteration]) -> Cell:
    first = rows[0]
    totals = [row.total_s for row in rows]
    middle = [rows[index] for index in middle_half(totals)]
    total_s = middle_mean(totals)
    has_rate = moves_payload(first.op)
    clients = grouped(rows, lambda row: row.client)
    windows = [row.window_s for row in clients[first.client] if row.window_s]
    several = len(clients) > 1
    batches = [row.batches for row in rows if row.batches is not None]
    link_bytes = [row.link_bytes for row in rows if row.link_bytes is not None]
    round_bytes = sum(own[0].bytes for own in clients.values())
    stages_s = _ordered(mean_parts([row.stages_s for row in middle]))
    collecting = mean_parts([row.gc_by_process_s for row in rows])
    sizes = [row.rss_by_process_bytes for row in rows]
    latency_s = percentiles([seconds for row in rows for seconds in row.latencies_s or [row.total_s]])
    rounds = grouped(rows, lambda row: row.round).values()
    return Cell(
        **{column.name: getattr(first, column.name) for column in dataclasses.fields(Subject)},
        n=len(rows),
        total_s=total_s,
        median_s=statistics.median(totals),
        gbit_per_s=gbit_per_s(first.bytes, total_s) if has_rate else None,
        aggregate_gbit_per_s=gbit_per_s(round_bytes, middle_mean(windows)) if has_rate and windows else None,
        client_s=[middle_mean([row.total_s for row in clients[index]]) for index in sorted(clients)] if several else [],
        stages_s=stages_s,
        busy_s=_ordered(mean_parts([row.busy_s for row in middle])),
        totals_s=[[row.total_s for row in own] for own in rounds],
        first_turns=[own[0].turn for own in rounds if own[0].turn is not None],
        variation=variation(totals),
        batches=statistics.median_low(batches) if batches else None,
        retried=sum(bool(row.retries) for row in rows),
        cpu_s=_mean(row.cpu_s for row in middle),
        page_faults=_mean(row.minor_faults + (row.major_faults or 0) for row in middle if row.minor_faults is not None),
        peak_rss_bytes=max((row.peak_rss_bytes for row in rows if row.peak_rss_bytes is not None), default=None),
        link_bytes=statistics.median_low(link_bytes) if link_bytes else None,
        inside_s=apportioned(stages_s, (row.inside_s for row in middle)),
        split_as_group=any(row.split_as_group for row in middle),
        path_shares=mean_parts([row.path_shares for row in middle if row.path_shares]),
        cpu_by_process_s=mean_parts([row.cpu_by_process_s for row in middle]),
        rss_by_process_bytes={name: max(each.get(name, 0) for each in sizes) for name in sizes[0]},
        p99_s=latency_s["p99"],
        gc_s=sum(collecting.values()) if collecting else None,
        gc_by_process_s=collecting,
        behind_s=mean_parts([row.behind_s for row in rows]),
        latency_s={name: seconds for name, seconds in latency_s.items() if seconds is not None},
        calls_per_s=_mean(row.calls_per_s for row in middle),
    )


def _ordered(stages: dict[str, float]) -> dict[str, float]:
    return {name: stages[name] for name in in_order(stages)}


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None
