"""Each layer over the whole job and as each view sees it, and in plain words the few places where most time is lost.

Bottlenecks are ranked by the time that the worst thread lost to a layer: its time, its unoverlapped time if it is
asynchronous, or its overhead. The score applies the thresholds of `time_score` to that time's share of the job, from 1
(trivial) to 5 (critical). A child that holds most of its parent's time is named in the parent's entry.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tqperf.profiling.summary import Caller, most_starved
from tqperf.stats.summary import PERCENTILES, has_percentile
from tqperf.traces.engine import NS, Connection, exposed, records
from tqperf.traces.layers import Layering, kinds_of
from tqperf.traces.loading import LoadedTrace
from tqperf.traces.readers.events import CALL
from tqperf.traces.result import Bottleneck, Totals, ViewTotals
from tqperf.traces.views import SHARE_THRESHOLDS, View
from tqperf.units import format_bytes, format_seconds

# Where no read or write has its size, nothing says that any other layer moved no bytes.
_SIZELESS = "(SELECT NOT bool_or(sized) FROM kinds)"
_TOTALS = f"""
    WITH fanned AS MATERIALIZED (
        SELECT series, thread, bucket, sum(count) AS count, sum(time_ns) AS time_ns, sum(size) AS size,
               sum(transfers) AS transfers, sum(count) FILTER (NOT sized) AS unsized, count(sized) AS moving,
               sum(own_ns) AS own_ns
        FROM (SELECT kind, thread, bucket, sum(count) AS count, sum(time_ns) AS time_ns, sum(size) AS size,
                     sum(if(bin IS NULL, 0, count)) AS transfers, sum(own_ns) AS own_ns FROM cells GROUP BY ALL)
        JOIN members USING (kind) JOIN (SELECT kind, sized FROM kinds) USING (kind) GROUP BY ALL
    ), overall AS (
        SELECT series, round(sum(count))::BIGINT AS count, round(coalesce(sum(unsized), 0))::BIGINT AS unsized_calls,
               coalesce(sum(size), if(sum(unsized) > 0 OR {_SIZELESS}, NULL, 0)) AS bytes, sum(moving) > 0 AS moves,
               coalesce(sum(time_ns), 0) / {NS} AS time_sum_s, count(DISTINCT thread) AS threads,
               sum(size) / nullif(sum(transfers), 0) AS mean_transfer_bytes FROM fanned GROUP BY ALL
    ), by_proc AS (
        SELECT series, coalesce(max(ns), 0) / {NS} AS time_by_proc_s
        FROM (SELECT series, sum(own_ns) AS ns FROM fanned GROUP BY series, thread) GROUP BY ALL
    ), by_time AS (
        SELECT series, coalesce(sum(ns), 0) / {NS} AS time_by_time_range_s
        FROM (SELECT series, max(own_ns) AS ns FROM fanned GROUP BY series, bucket) GROUP BY ALL
    ), file_totals AS (
        SELECT series, count(DISTINCT file_id) AS files
        FROM (SELECT DISTINCT kind, file_id FROM cells) JOIN members USING (kind) GROUP BY ALL
    ), measured AS (
        SELECT series, sum(busy) / {NS} AS busy_s, sum(overhead) / {NS} AS overhead_s,
               max(overhead) / {NS} AS overhead_by_proc_s, sum(unoverlapped) / {NS} AS unoverlapped_s,
               max(unoverlapped) / {NS} AS unoverlapped_by_proc_s, 1 - sum(unoverlapped) / sum(busy) AS overlap
        FROM (SELECT series, sum(busy_ns) AS busy, sum(overhead_ns) AS overhead, sum(unoverlapped_ns) AS unoverlapped
              FROM measures GROUP BY series, thread) GROUP BY ALL
    )
    FROM overall JOIN by_proc USING (series) JOIN by_time USING (series) JOIN file_totals USING (series)
    LEFT JOIN measured USING (series) ORDER BY series"""

OPERATION = "operation"  # the layer of a profile's calls, and the parent of their stages
MOST_LISTED = 5
SEVERITIES = ("none", "trivial", "low", "medium", "high", "critical")
_SMALL_TRANSFER = 64 * 2**10
_UNEVEN = 2.0
_NEARLY_ALL = 0.9
_NEGLIGIBLE = 0.01


def layer_totals(db: Connection, layering: Layering, trace: LoadedTrace, quantiles: bool) -> dict[str, Totals]:
    """The layers that have events, in the preset's order."""
    layers: dict[str, Totals] = {}
    for row in records(db, _TOTALS):
        series = layering.series[row.pop("series")]
        if row.pop("moves") or trace.counts["files"] is None:
            row["files"] = row["files"] or None
        totals = Totals(**row, call_time_s=_call_times(db, series.id) if quantiles else {})
        totals = replace(totals, time_by_time_range_s=None) if trace.timeless else totals
        if series.sub is None:
            layers[series.name] = replace(totals, parent=series.layer.parent, asynchronous=series.layer.asynchronous)
        else:
            layers[series.layer.name].sub_metrics[series.sub] = totals
    return layers


def _call_times(db: Connection, series: int) -> dict[str, float | None]:
    """By nearest rank. None for those that the count cannot support."""
    shares = [rank / 100 for rank in PERCENTILES.values()]
    ranked = f"if(max(form) = {CALL}, quantile_disc(time_ns, {shares}), [])"
    calls, times = db.execute(f"SELECT count(*), {ranked} FROM events WHERE {kinds_of(series)}").fetchall()[0]
    found = zip(PERCENTILES.items(), times, strict=False)
    return {name: ns / NS if has_percentile(calls, rank) else None for (name, rank), ns in found}


def view_totals(db: Connection, view: View, table: Any) -> dict[str, ViewTotals]:
    """Threads run side by side, so a process view's layer time is its largest row's; other views add their rows."""
    query = f"""
        SELECT layer, {"max" if view.by_process else "sum"}(round(time * {NS})::BIGINT) / {NS} AS time_s,
               nullif(sum(count_sum), 0) / time_s AS ops_per_s, sum(size_sum) / time_s AS bytes_per_s,
               first({view.name} ORDER BY time DESC, {view.name}) AS heaviest, max(time) AS heaviest_time_s
        FROM view_rows WHERE sub IS NULL GROUP BY layer HAVING max(time) > 0
        ORDER BY (SELECT min(series) FROM series WHERE series.layer = view_rows.layer)"""
    with exposed(db, "view_rows", table):
        return {row.pop("layer"): ViewTotals(**row) for row in records(db, query)}


def rank(
    layers: Mapping[str, Totals],
    layering: Layering,
    within: Collection[tuple[str, str]],
    job_time_s: float,
    callers: Sequence[Caller],
) -> list[Bottleneck]:
    """Ranked by the time that one thread lost, since only that can be compared with the job's time.

    `within` holds each pair (a, b) for which all of layer a's events are also layer b's. `callers` are a profile's.
    """
    trails = {name: _trail(name, layers, layering) for name in layers if layering.scored(layering.series_of(name))}
    # A layer that explains another's time is named in that one's finding, and so is one that only repeats it.
    below = {name for trail in trails.values() for name in trail[1:]}
    told = set(below)
    for name in reversed(trails):
        repeats = (other for other in trails if other != name and (other, name) in within and other not in told - below)
        if any(layers[other].time_sum_s >= _NEARLY_ALL * layers[name].time_sum_s for other in repeats):
            told.add(name)
    found = []
    if starved := most_starved(callers):
        seconds = starved.starved_s or 0
        loss = f"{starved.name} waits for its producer for {format_seconds(seconds)}"
        found.append(_rated("producer", "starved", seconds, loss, [], job_time_s))
    for name, totals in layers.items():
        if name in trails and name not in told:
            found.append(_time_lost(trails[name], layers, job_time_s))
        # An asynchronous layer's overhead may be hidden, and with no child in the trace all time would be overhead.
        traced = any(child.name in layers for child in layering.preset.children(name))
        if totals.overhead_by_proc_s and traced and not totals.asynchronous:
            clause = "spends {} outside the layers below it"
            found.append(_finding(name, totals, "overhead", totals.overhead_by_proc_s, clause, [], job_time_s))
    found.sort(key=lambda each: -each.seconds)
    return [each for each in found[:MOST_LISTED] if each.seconds > _NEGLIGIBLE * found[0].seconds]


def _trail(name: str, layers: Mapping[str, Totals], layering: Layering) -> list[str]:
    """The layer, and then each next child that holds most of its parent's time."""
    children = [child.name for child in layering.preset.children(name) if child.name in layers]
    heaviest = max(children, key=lambda child: _cost(layers[child]), default=None)
    if heaviest is None or _cost(layers[heaviest]) <= _cost(layers[name]) / 2:
        return [name]
    return [name, *_trail(heaviest, layers, layering)]


def _cost(totals: Totals) -> float:
    return totals.time_sum_s if totals.unoverlapped_s is None else totals.unoverlapped_s


def _time_lost(trail: list[str], layers: Mapping[str, Totals], job_time_s: float) -> Bottleneck:
    totals = layers[trail[0]]
    notes = [f"Most of it lies in {' > '.join(trail[1:])}."] if trail[1:] else []
    notes += _causes(trail[-1], layers[trail[-1]])
    if totals.unoverlapped_by_proc_s is None:
        return _finding(trail[0], totals, "time", totals.time_by_proc_s, "takes {}", notes, job_time_s)
    clause = "is not hidden by compute for {}"
    return _finding(trail[0], totals, "unoverlapped", totals.unoverlapped_by_proc_s, clause, notes, job_time_s)


def _finding(
    name: str, totals: Totals, kind: str, seconds: float, clause: str, notes: list[str], job_time_s: float
) -> Bottleneck:
    who = " on the slowest thread" if totals.threads > 1 else ""
    return _rated(name, kind, seconds, f"{name} {clause.format(format_seconds(seconds))}{who}", notes, job_time_s)


def _rated(name: str, kind: str, seconds: float, loss: str, notes: list[str], job_time_s: float) -> Bottleneck:
    share = seconds / job_time_s if job_time_s else 0
    score = sum(share > threshold for threshold in SHARE_THRESHOLDS)
    # Nested or concurrent calls can add up to more than the job's time.
    portion = f"{_percent(share)} of the job" if share <= 1 else "more than the job's time, as its calls overlap"
    text = " ".join([f"{loss}, {portion}.", *notes])
    return Bottleneck(
        layer=name, kind=kind, seconds=seconds, share=share, score=score, severity=SEVERITIES[score], text=text
    )


def _causes(layer: str, totals: Totals) -> Iterator[str]:
    # Among sub-metrics that hold most of the time, the smallest is the most telling: "open", not "metadata".
    leading = [
        (sub.time_sum_s, name) for name, sub in totals.sub_metrics.items() if sub.time_sum_s > totals.time_sum_s / 2
    ]
    if leading:
        seconds, name = min(leading, key=lambda pair: pair[0])
        yield f"{_percent(seconds / totals.time_sum_s)} of {layer}'s time is in {name} calls."
    moving = totals.sub_metrics.get("data")
    if moving and moving.time_sum_s > totals.time_sum_s / 2 and 0 < (moving.mean_transfer_bytes or 0) < _SMALL_TRANSFER:
        yield f"Transfers are small: {format_bytes(moving.mean_transfer_bytes or 0)} on average."
    mean = totals.time_sum_s / totals.threads
    # The threads that call TransferQueue have different roles, and are not meant to do equal work.
    if mean and totals.parent != OPERATION and (ratio := totals.time_by_proc_s / mean) >= _UNEVEN:
        yield f"The work is uneven: the busiest of {totals.threads:,} threads has {ratio:.1f} times the mean."


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else f"{share:.0%}"
