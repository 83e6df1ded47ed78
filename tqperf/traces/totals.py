"""Each layer over the whole job, and as each view sees it."""

from dataclasses import replace
from typing import Any

from tqperf.traces.engine import NS, Connection, exposed, records, scalar
from tqperf.traces.layers import Layering, kinds_of
from tqperf.traces.readers.events import CALL
from tqperf.traces.result import Totals, ViewTotals
from tqperf.traces.views import View

_PERCENTILES = (50, 90, 99)
_TOTALS = f"""
    WITH fanned AS MATERIALIZED (
        SELECT series, thread, bucket, sum(count) AS count, sum(time_ns) AS time_ns, sum(size) AS size,
               sum(transfers) AS transfers
        FROM (SELECT kind, thread, bucket, sum(count) AS count, sum(time_ns) AS time_ns, sum(size) AS size,
                     sum(if(bin IS NULL, 0, count)) AS transfers FROM cells GROUP BY ALL)
        JOIN members USING (kind) GROUP BY ALL
    ), overall AS (
        SELECT series, round(sum(count))::BIGINT AS count, coalesce(sum(size), 0) AS bytes,
               coalesce(sum(time_ns), 0) / {NS} AS time_sum_s, count(DISTINCT thread) AS threads,
               sum(size) / nullif(sum(transfers), 0) AS mean_transfer_bytes FROM fanned GROUP BY ALL
    ), by_proc AS (
        SELECT series, coalesce(max(ns), 0) / {NS} AS time_by_proc_s
        FROM (SELECT series, sum(time_ns) AS ns FROM fanned GROUP BY series, thread) GROUP BY ALL
    ), by_time AS (
        SELECT series, coalesce(sum(ns), 0) / {NS} AS time_by_time_range_s
        FROM (SELECT series, max(time_ns) AS ns FROM fanned GROUP BY series, bucket) GROUP BY ALL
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


def layer_totals(db: Connection, layering: Layering, timeless: bool, quantiles: bool) -> dict[str, Totals]:
    """The layers that have events, in the preset's order."""
    layers: dict[str, Totals] = {}
    for row in records(db, _TOTALS):
        series = layering.series[row.pop("series")]
        totals = Totals(**row, call_time_s=_call_times(db, series.id) if quantiles else {})
        totals = replace(totals, time_by_time_range_s=None) if timeless else totals
        if series.sub is None:
            layers[series.name] = replace(totals, parent=series.layer.parent, asynchronous=series.layer.asynchronous)
        else:
            layers[series.layer.name].sub_metrics[series.sub] = totals
    return layers


def _call_times(db: Connection, series: int) -> dict[str, float]:
    shares = [percent / 100 for percent in _PERCENTILES]
    query = (
        f"SELECT if(max(form) = {CALL}, quantile_cont(time_ns, {shares}), NULL) FROM events WHERE {kinds_of(series)}"
    )
    return {f"p{percent}": ns / NS for percent, ns in zip(_PERCENTILES, scalar(db, query) or (), strict=False)}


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
