"""Views: one row for each key (a time bucket, a thread, a file…), layer and sub-metric.

Laid out with all layers side by side, a view also gives the user's additional metrics.

- `time_range` (default): The bucket of `--time-granularity` seconds, from the earliest event.
- `proc_name` (always computed): The thread, as `app#HOST#PID#TID`.
- `file_name`: The file. Events without one are left out.
- `epoch`: The epoch, from 1 in each process. It makes `epoch` the boundary layer. Events outside epochs are left out.
- `host_name`, `proc_id`, `thread_id`: Parts of `proc_name`. `--logical-views` adds them.
- `file_dir`, `file_pattern`: The folder; the name with each run of digits as `[0-9]`. `--logical-views` adds them to a
  file view.

A call counts wholly in the bucket where it starts. `--time-sliced` cuts it at bucket edges, and shares its count and
size by duration. Counts, bytes and summed times are the same under any granularity, slicing or split into files.

Threads run side by side, so a row's `time` is that of its slowest thread. In `proc_name` and its logical views it is
the sum.

- `count_sum`, `time_sum`, `size_sum`: Over all threads.
- `ops`, `bw`, `intensity`: `count_sum / time`, `size_sum / time`, `count_sum / size_sum`.
- `<metric>_min`, `_max`, `_mean`, `_std`: Of `count`, `time`, `size`, `ops`, `bw` and `intensity`, across the row's
  threads. In `proc_name`, across the keys of the other views.
- `proc_count`, `file_count`: Distinct threads and files.
- `size_bin_4kib` … `size_bin_4gib`, `size_bin_over`: Calls by size. Each bin includes its upper edge.
- `time_frac_total`, `count_frac_total`, `size_frac_total`: The row's share of its column.
- `time_frac_boundary`, `time_frac_parent`: `time` over that of the boundary or parent layer at the same key.
- `ops_slope`, `ops_percentile`: Share of time over share of calls, and its rank. Above 1, the row's calls are slower
  than usual.
- `time_score`: How many of 0, 25, 50, 75 and 90% of the boundary's total the row's `time` exceeds. Without a boundary,
  of all layers' total.
- `ops_slope_score`: How many of the tangents of 15°, 30°, 45°, 60° and 75° the slope exceeds.
- `<metric>_q25_q75_mean`, `_std`, `_count`: With `--quantiles`: the threads' `count`, `time` and `size` within
  percentiles 1–99, 5–95, 10–90 and 25–75.

`--quantiles` also gives each layer `call_time_s`: the 50th, 90th and 99th percentile of single calls, by nearest rank.
The 90th needs 10 calls and the 99th 100, or it is null.

Times are seconds and sizes are bytes. An empty value means none, or not knowable from this trace.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tqperf.errors import InputError, suggest
from tqperf.traces import engine
from tqperf.traces.buckets import SIZE_BINS
from tqperf.traces.engine import NS, Connection, Expression, arrow, exposed, scalar
from tqperf.traces.layers import COMPUTE, Layering
from tqperf.traces.options import LOGICAL_VIEWS

MOST_ROWS = 3_000_000
_MOST_VALUES = 200_000_000
SHARE_THRESHOLDS = (0, 0.25, 0.5, 0.75, 0.9)
SLOPE_THRESHOLDS = tuple(round(math.tan(math.radians(degrees)), 12) for degrees in (15, 30, 45, 60, 75))
QUANTILE_RANGES = ((1, 99), (5, 95), (10, 90), (25, 75))
_TOTALS = ("count", "time", "size")
_RATES = {"ops": ("count", "time"), "bw": ("size", "time"), "intensity": ("count", "size")}
_STATS = {"min": "min", "max": "max", "mean": "avg", "std": "stddev_samp"}
_IDS = {"time_range": "bucket", "epoch": "epoch", "file_name": "file_id", "proc_name": "thread"}
_FILE_KEYS = {
    "file_name": "file_name",
    "file_dir": "coalesce(nullif(regexp_extract(file_name, '(?s)^(.*)/', 1), ''), if(file_name[1] = '/', '/', '.'))",
    "file_pattern": r"regexp_replace(file_name, '\d+', '[0-9]', 'g')",
}


@dataclass(frozen=True)
class View:
    name: str
    width: int  # of a time bucket, in nanoseconds
    first_bucket: int = 0

    @property
    def base(self) -> str:
        return LOGICAL_VIEWS.get(self.name, self.name)

    @property
    def by_process(self) -> bool:
        return self.base == "proc_name"

    def keyed(self, table: str) -> str:
        """A subquery of `table` with this view's `key`, less the rows that have none."""
        if self.by_process:
            return f"(FROM {table} JOIN (SELECT thread, {self.name} AS key FROM threads) USING (thread))"
        if self.base == "file_name":
            names = f"(SELECT DISTINCT file_id, {_FILE_KEYS[self.name]} AS key FROM files)"
            return f"(FROM {table} JOIN {names} USING (file_id))"
        key = f"bucket + {self.first_bucket}" if self.name == "time_range" else "epoch"
        return f"(SELECT *, {key} AS key FROM {table} WHERE key IS NOT NULL)"

    @property
    def key_columns(self) -> str:
        start = f", (key - {self.first_bucket}) * {self.width} / {NS} AS start_s" if self.name == "time_range" else ""
        return f"key AS {self.name}{start}"


def describe_series(db: Connection, layering: Layering) -> None:
    """Creates `series`: each one's names, relatives and scoring."""
    preset = layering.preset
    boundaries = {}
    for name, seconds in preset.metric_boundaries.items():
        bare = name.removesuffix("_sum").removesuffix("_max").removesuffix("_time")
        known = [each.name for each in layering.series]
        if name not in known and bare not in known:
            raise InputError(f"metric_boundaries names no layer '{name}'. {suggest(name, known)}")
        if not 0 < seconds < math.inf:
            raise InputError(f"The metric boundary of '{name}' must be a positive number of seconds.")
        boundaries[name if name in known else bare] = float(seconds)
    rows = [
        {
            "series": each.id,
            "layer": each.layer.name,
            "sub": each.sub,
            "parent": layering.id_of(each.layer.parent if each.sub is None else each.layer.name),
            "nests": each.sub is None and bool(preset.children(each.layer.name)),
            "asynchronous": each.layer.asynchronous and layering.id_of(COMPUTE) is not None,
            "time_scored": layering.scored(each),
            "slope_scored": layering.scored(each, "ops_slope"),
            "boundary_s": boundaries.get(each.name),
        }
        for each in layering.series
    ]
    db.execute("""
        CREATE TABLE series (series INT, layer TEXT, sub TEXT, parent INT, nests BOOLEAN, asynchronous BOOLEAN,
                             time_scored BOOLEAN, slope_scored BOOLEAN, boundary_s DOUBLE)""")
    with exposed(db, "listed", pa.Table.from_pylist(rows)):
        db.execute("INSERT INTO series BY NAME FROM listed")


def build(db: Connection, view: View, layering: Layering, requested: tuple[str, ...], quantiles: bool) -> Any:
    """The view as an Arrow table."""
    # Statistics run across threads, but in the thread view across that thread's cells.
    unit = dict.fromkeys(["thread", *(_IDS[LOGICAL_VIEWS.get(each, each)] for each in requested)])
    units = ", ".join(unit) if view.name == "proc_name" else "thread"
    cells = view.keyed("cells")
    rows = f"SELECT DISTINCT series, key FROM (SELECT DISTINCT kind, key FROM {cells}) JOIN members USING (kind)"
    most = scalar(db, f"SELECT count(*) FROM ({rows})")
    if most > MOST_ROWS:
        raise InputError(
            f"View {view.name} would have {most:,} rows; the limit is {MOST_ROWS:,}. "
            "Raise --time-granularity, or ask for a coarser view such as file_dir or file_pattern."
        )
    bins = ", ".join(f"sum(count) FILTER (bin = {index}) AS size_bin_{name}" for index, name in enumerate(SIZE_BINS))
    row_time = "sum" if view.by_process else "max"
    db.execute(f"""
        CREATE OR REPLACE TABLE units AS
            SELECT series, key, {units}, nullif(sum(count), 0) AS count, nullif(sum(time_ns), 0)::BIGINT AS time_ns,
                   nullif(sum(size), 0)::BIGINT AS size, nullif(sum(own_ns), 0)::BIGINT AS own_ns
            FROM (SELECT kind, key, {units}, sum(count) AS count, sum(time_ns) AS time_ns, sum(size) AS size,
                         sum(own_ns) AS own_ns FROM {cells} GROUP BY ALL)
            JOIN members USING (kind) GROUP BY ALL ORDER BY series, key, {units};
        CREATE OR REPLACE TABLE file_counts AS
            SELECT series, key, count(*) AS file_count FROM (
                SELECT DISTINCT series, key, file_id
                FROM (SELECT DISTINCT kind, key, file_id FROM {cells} WHERE file_id IS NOT NULL)
                    JOIN members USING (kind))
            GROUP BY ALL;
        CREATE OR REPLACE TABLE size_bins AS
            SELECT series, key, {bins}
            FROM (SELECT kind, key, bin, sum(count) AS count FROM {cells} WHERE bin >= 0 GROUP BY ALL)
            JOIN members USING (kind) GROUP BY ALL;
        CREATE OR REPLACE TABLE interval_times AS
            SELECT series, key, {row_time}(busy) / {NS} AS busy_time, {row_time}(overhead) / {NS} AS overhead_time,
                   {row_time}(unoverlapped) / {NS} AS unoverlapped_time
            FROM (SELECT series, key, thread, sum(busy_ns) AS busy, sum(overhead_ns) AS overhead,
                         sum(unoverlapped_ns) AS unoverlapped FROM {view.keyed("measures")} GROUP BY ALL)
            GROUP BY ALL""")
    with engine.repeatable(db):
        db.execute(f"CREATE OR REPLACE TABLE stats AS {_statistics(row_time, quantiles)}")
        return arrow(db, _derived(view, layering, quantiles))


def _statistics(row_time: str, quantiles: bool) -> str:
    rates = ", ".join(f"{top} / {bottom} AS {name}" for name, (top, bottom) in _RATES.items())
    units = f"(SELECT *, own_ns / {NS} AS time, {rates} FROM units)"
    columns = [f"{row_time}(own_ns)::BIGINT AS row_ns", "count(DISTINCT thread) AS proc_count"]
    columns += ["sum(count) AS count_sum", f"sum(time_ns) / {NS} AS time_sum", "sum(size)::BIGINT AS size_sum"]
    columns += [f"{sql}({metric}) AS {metric}_{stat}" for metric in (*_TOTALS, *_RATES) for stat, sql in _STATS.items()]
    if quantiles:
        shares = [percent / 100 for pair in QUANTILE_RANGES for percent in pair]
        edges = ", ".join(f"quantile_cont({metric}::DOUBLE, {shares}) AS {metric}_edges" for metric in _TOTALS)
        bounds = f"(SELECT series, key, {edges} FROM {units} GROUP BY ALL)"
        units = f"(FROM {units} JOIN {bounds} USING (series, key) ORDER BY ALL)"
        columns += [
            f"{sql}(if({metric} BETWEEN {metric}_edges[{2 * index + 1}] * (1 - 1e-12) "
            f"AND {metric}_edges[{2 * index + 2}] * (1 + 1e-12), {metric}, NULL)) AS {metric}_q{low}_q{high}_{stat}"
            for metric in _TOTALS
            for index, (low, high) in enumerate(QUANTILE_RANGES)
            for stat, sql in (("mean", "avg"), ("std", "stddev_pop"), ("count", "count"))
        ]
    return f"SELECT series, key, {', '.join(columns)} FROM {units} GROUP BY series, key"


def _derived(view: View, layering: Layering, quantiles: bool) -> str:
    """Shares, slopes and scores. `row_ns` is the slowest thread's time, or the sum in a process view."""

    def score(value: str, thresholds: tuple[float, ...]) -> str:
        return " + ".join(f"(round({value}, 12) > {threshold})::TINYINT" for threshold in thresholds)

    boundary, compute = (str(layering.id_of(name)).replace("None", "NULL") for name in (layering.boundary, COMPUTE))
    # Without a boundary layer, scores are relative to all layers together.
    whole = "sub IS NULL" if layering.boundary is None else f"series = {boundary}"
    spread = ", ".join(f"{metric}_{stat}" for metric in (*_TOTALS, *_RATES) for stat in _STATS)
    ties = "count(*) OVER (PARTITION BY series, ops_slope)"
    return f"""
        WITH shares AS (
            SELECT series, key, row_ns / {NS} AS time,
                   row_ns / sum(row_ns) OVER own AS time_frac_total, count_sum / sum(count_sum) OVER own
                       AS count_frac_total,
                   size_sum / sum(size_sum) OVER own AS size_frac_total, row_ns / boundary_ns AS time_frac_boundary,
                   row_ns / parent_ns AS time_frac_parent,
                   if(nests, greatest(row_ns - coalesce(children_ns, 0), 0) / {NS}, NULL) AS o_time,
                   if(asynchronous, greatest(row_ns - coalesce(compute_ns, 0), 0) / {NS}, NULL) AS u_time,
                   row_ns / coalesce(boundary_s * {NS}, (SELECT sum(row_ns) FROM stats JOIN series USING (series)
                       WHERE {whole})) AS weight
            FROM stats JOIN series USING (series)
            LEFT JOIN (SELECT key, row_ns AS boundary_ns FROM stats WHERE series = {boundary}) USING (key)
            LEFT JOIN (SELECT key, row_ns AS compute_ns FROM stats WHERE series = {compute}) USING (key)
            LEFT JOIN (SELECT key, series AS parent, row_ns AS parent_ns FROM stats) USING (key, parent)
            LEFT JOIN (SELECT key, parent AS series, sum(row_ns) AS children_ns FROM stats JOIN series USING (series)
                       WHERE sub IS NULL GROUP BY ALL) USING (key, series)
            WINDOW own AS (PARTITION BY series)
        ), sloped AS (
            SELECT *, round(time_frac_total / count_frac_total, 12) AS ops_slope FROM shares
        ), ranked AS (
            SELECT *, if(ops_slope IS NULL, NULL,
                         (rank() OVER (PARTITION BY series ORDER BY ops_slope) + ({ties} - 1) / 2)
                         / count(ops_slope) OVER (PARTITION BY series)) AS ops_percentile FROM sloped
        )
        SELECT {view.key_columns}, layer, sub, time, count_sum, time_sum, size_sum,
               count_sum / time AS ops, size_sum / time AS bw, count_sum / size_sum AS intensity,
               busy_time, overhead_time, unoverlapped_time, o_time, u_time, proc_count, file_count,
               time_frac_total, time_frac_boundary, time_frac_parent, count_frac_total, size_frac_total,
               ops_slope, ops_percentile, if(time_scored, {score("weight", SHARE_THRESHOLDS)}, NULL) AS time_score,
               if(slope_scored, {score("ops_slope", SLOPE_THRESHOLDS)}, NULL) AS ops_slope_score,
               {spread}, COLUMNS('^size_bin_') {", COLUMNS('_q[0-9]+_q')" if quantiles else ""}
        FROM stats JOIN ranked USING (series, key) FULL JOIN interval_times USING (series, key)
        LEFT JOIN file_counts USING (series, key) LEFT JOIN size_bins USING (series, key) JOIN series USING (series)
        ORDER BY key, series"""


def is_view(table: Any) -> bool:
    return "time_score" in table.column_names and "sub" in table.column_names


def _metrics(view: Any) -> list[str]:
    return list(view.column_names[view.column_names.index("sub") + 1 :])


def side_by_side(view: Any, only: Collection[str] | None = None) -> Any:
    """One row a key, with columns named `<layer>[_<sub>]_<metric>`. Columns without any value are left out."""
    keys = pc.unique(view.column(0))
    position = pc.index_in(view.column(0), keys).to_numpy()
    first_rows = np.unique(position, return_index=True)[1]
    columns = {name: view[name].take(first_rows) for name in view.column_names[: view.column_names.index("layer")]}
    prefixes = pc.binary_join_element_wise(view["layer"], view["sub"], "_", null_handling="skip")
    for prefix in pc.unique(prefixes).to_pylist():
        own = np.flatnonzero(pc.equal(prefixes, prefix).to_numpy())
        rows = np.full(len(keys), -1)
        rows[position[own]] = own
        for metric in _metrics(view):
            name = f"{prefix}_{metric}"
            if only is None or name.lower() in only:
                column = view[metric].take(pa.array(rows, mask=rows < 0))
                if column.null_count < len(column):
                    columns[name] = column
        if len(columns) * len(keys) > _MOST_VALUES:
            raise InputError(f"View {view.column_names[0]} is too large to lay out side by side. Use --layout long.")
    return pa.table(columns)


def additional_metrics(
    db: Connection, view: Any, layering: Layering, metrics: Mapping[str, Expression], constants: Mapping[str, float]
) -> Any:
    """The view's key and one column a metric. A metric may use those before it."""
    table = side_by_side(view, {name for each in metrics.values() for name in each.columns})
    keys = view.column_names[: view.column_names.index("layer")]
    possible = {f"{series.name}_{metric}".lower() for series in layering.series for metric in _metrics(view)}
    for name, constant in constants.items():
        table = table.append_column(name, pa.repeat(pa.scalar(constant), len(table)))
    for name, metric in metrics.items():
        owner, present = f"Additional metric '{name}'", {column.lower() for column in table.column_names}
        if name.lower() in possible | present:
            raise InputError(f"{owner} has the name of another column. Choose a new one.")
        engine.require_columns(metric.columns, possible | present, owner)
        for absent in metric.columns - present:
            table = table.append_column(absent, pa.nulls(len(table), pa.float64()))
        value, column = f"CAST({metric.sql} AS DOUBLE)", engine.identifier(name)
        with exposed(db, "side_by_side", table), engine.blamed_on(owner):
            table = arrow(db, f"SELECT *, if(isfinite({value}), {value}, NULL) AS {column} FROM side_by_side")
    return table.select([*keys, *metrics])
