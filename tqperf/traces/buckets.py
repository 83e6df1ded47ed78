"""Time buckets: placing events in them, cutting events at their edges, and the cells that every view is built from."""

from typing import Any

from tqperf.errors import InputError
from tqperf.traces.engine import NS, Connection, arrow, scalar
from tqperf.traces.loading import LoadedTrace, named
from tqperf.traces.readers.events import CALL, WINDOW
from tqperf.traces.readers.profile import FINISHED, OPEN

# Closed above: 4 KiB rising fourfold to 4 GiB, then the overflow.
SIZE_EDGES = [4096 * 4**power for power in range(11)]
SIZE_BINS = ["4kib", "16kib", "64kib", "256kib", "1mib", "4mib", "16mib", "64mib", "256mib", "1gib", "4gib", "over"]
MOST_PIECES = 100_000_000
TIMELINE_BUCKETS = 240
# A cut call's count is shared in multiples of 2^-24, which doubles add without rounding.
_COUNT_PARTS = 2**24


def cut(source: str, width: int, which: str = "true") -> str:
    """A subquery of `source` with `bucket`, `from_ns` and `to_ns`: one row for each bucket that a row touches.

    Rows that fail `which` stay whole, in the bucket where they start.
    """
    first, last = f"greatest(start_ns, 0) // {width}", f"(end_ns - 1) // {width}"
    crossing = f"({which}) AND {last} > {first}"
    return f"""(
        SELECT *, {first} AS bucket, start_ns AS from_ns, end_ns AS to_ns FROM {source} WHERE NOT ({crossing})
        UNION ALL
        SELECT *, if(bucket = {first}, start_ns, bucket * {width}), least(end_ns, (bucket + 1) * {width})
        FROM (SELECT *, unnest(range({first}, {last} + 1)) AS bucket FROM {source} WHERE {crossing}))"""


def _portion(total: str) -> str:
    """A piece's part of an integer total. Differences of running totals make the parts add up exactly."""
    length = "(end_ns - start_ns)"
    before, through = (f"({total})::HUGEINT * ({edge} - start_ns) // {length}" for edge in ("from_ns", "to_ns"))
    return f"if(to_ns - from_ns = {length}, {total}, ({through} - {before})::BIGINT)"


def refuse_tiny_buckets(db: Connection, width: int) -> None:
    if scalar(db, f"SELECT sum((end_ns - start_ns) // {width}) FROM events") > MOST_PIECES:
        raise InputError(
            f"A granularity of {width / NS:g} s would cut the events into more than {MOST_PIECES:,} pieces. "
            "Raise --time-granularity, or check --time-resolution."
        )


def _shared_threads() -> str:
    """A subquery of `events` with `own_ns`. The TransferQueue calls in flight on a thread share each moment equally."""
    calls = f"kind IN (SELECT kind FROM kinds WHERE cat IN ('{FINISHED}', '{OPEN}') OR cat LIKE '{FINISHED}.%')"
    return f"""(
        WITH edges AS (
            SELECT thread, moment, sum(change)::BIGINT AS change
            FROM (SELECT thread, unnest([start_ns, end_ns]) AS moment, unnest([1, -1]) AS change
                  FROM events WHERE form = {CALL} AND {calls}) GROUP BY ALL
        ), earnings AS (
            SELECT thread, moment,
                   (moment - lag(moment) OVER own) // nullif(sum(change) OVER own - change, 0) AS earned
            FROM edges WINDOW own AS (PARTITION BY thread ORDER BY moment)
        ), credits AS (
            SELECT thread, moment, sum(coalesce(earned, 0)) OVER (PARTITION BY thread ORDER BY moment) AS credit
            FROM earnings
        )
        SELECT e.*, if({calls}, time_ns * (b.credit - a.credit) // greatest(end_ns - start_ns, 1), time_ns)::BIGINT
                   AS own_ns
        FROM events e LEFT JOIN credits a ON a.thread = e.thread AND a.moment = e.start_ns
        LEFT JOIN credits b ON b.thread = e.thread AND b.moment = e.end_ns)"""


def make_cells(db: Connection, trace: LoadedTrace, width: int, sliced: bool) -> None:
    """Creates `cells`: count, time and size by kind, thread, bucket, file, epoch and size bin.

    `time_ns` adds up the calls, and `own_ns` is what they took of their thread's time.
    """
    events, own = (_shared_threads(), "own_ns") if trace.profile else ("events", "time_ns")
    bucket = "bucket"
    if trace.by_midpoint and not sliced:
        bucket = f"greatest(start_ns + time_ns // 2 - 1, 0) // {width}"
    bins = " ".join(f"WHEN size <= {edge} THEN {index}" for index, edge in enumerate(SIZE_EDGES))
    count = f"if(to_ns - from_ns = end_ns - start_ns, count, {_portion(f'count * {_COUNT_PARTS}')} / {_COUNT_PARTS})"
    # A record of many calls has a size but no bin.
    db.execute(f"""
        CREATE TABLE cells AS
        SELECT kind, thread, {bucket} AS bucket, file_id, epoch,
               CASE WHEN size IS NULL THEN NULL WHEN form = {WINDOW} THEN -1 {bins}
                   ELSE {len(SIZE_EDGES)} END::TINYINT AS bin,
               sum({count}) AS count, sum({_portion("time_ns")})::BIGINT AS time_ns, sum({_portion("size")})::BIGINT
                   AS size, sum({_portion(own)})::BIGINT AS own_ns
        FROM {cut(events, width, "true" if sliced else f"form = {WINDOW}")} GROUP BY 1, 2, 3, 4, 5, 6""")


def timeline(db: Connection) -> Any:
    """Each layer's mean number of calls in progress, in equal buckets over the job, whatever the granularity."""
    width = max(1, -(-scalar(db, "SELECT max(greatest(end_ns, start_ns + 1)) FROM events") // TIMELINE_BUCKETS))
    return arrow(
        db,
        f"""
        SELECT layer, bucket * {width} / {NS} AS start_s, (bucket + 1) * {width} / {NS} AS end_s,
               sum(time_ns) / {width} AS calls_in_progress
        FROM (SELECT kind, bucket, sum({_portion("time_ns")}) AS time_ns FROM {cut("events", width)} GROUP BY ALL)
        JOIN members USING (kind) JOIN series USING (series) WHERE sub IS NULL
        GROUP BY series, layer, bucket ORDER BY series, bucket""",
    )


def gauges(db: Connection, trace: LoadedTrace, width: int) -> Any:
    """Hosts' CPU and memory readings, averaged in each bucket."""
    return arrow(
        db,
        f"""
        SELECT floor((start_ns - {trace.origin_ns}) / {width})::BIGINT AS time_range,
               coalesce(resolved, 'unknown') AS host_name, gauge, metric, list_avg(list_sort(list(value))) AS mean
        FROM {named("gauges", "HH")} WHERE value IS NOT NULL GROUP BY ALL ORDER BY ALL""",
    )
