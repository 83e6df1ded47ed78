"""Recorder traces that were converted to a folder of Parquet files."""

import json
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tqperf.traces.engine import NS, Connection, arrow, exposed, scalar
from tqperf.traces.options import Options
from tqperf.traces.readers.events import CALL, READ, WRITE, EventBatch, Notes, batch_of

_COLUMNS = ["cat", "io_cat", "func_id", "tstart", "tend", "duration", "tmid", "size", "file_name", "proc_name"]
_TICK_NS = 100
_KEPT = "rows.cat = 0 AND rows.io_cat BETWEEN 1 AND 7"
_TIMED = "tmid IS NOT NULL AND duration BETWEEN 0 AND 1e9"
# tmid is an exact integer, whereas tstart as float32 is 60 µs coarse after ten minutes.
_EVENTS = f"""
    SELECT 'posix' AS cat, func_id AS func_name, io_cat, part[1] AS app, part[2] AS host, part[3] AS pid,
           part[4] AS tid, nullif(file_name, '') AS file_name, CAST(duration::DOUBLE * {NS} AS BIGINT) AS time_ns,
           tmid * {_TICK_NS} - time_ns // 2 AS start_ns, start_ns + time_ns AS end_ns, 1 AS count,
           if(io_cat IN ({READ}, {WRITE}) AND size > 0, size, NULL) AS size, {CALL} AS form,
           if(io_cat IN ({READ}, {WRITE}), timed.size IS NOT NULL, NULL) AS sized
    FROM (SELECT *, string_split(proc_name, '#') AS part FROM rows WHERE {_KEPT} AND {_TIMED}) timed"""


def is_recorder(head: bytes) -> bool:
    return head.startswith(b"PAR1")


def scan(db: Connection, path: Path, options: Options) -> Iterator[EventBatch | Notes]:
    warnings: list[str] = []
    edges: list[float] = []
    untimed = 0
    try:
        with pq.ParquetFile(path) as file:
            if missing := [name for name in _COLUMNS if name not in file.schema_arrow.names]:
                yield Notes(warnings=(f"it is not a Recorder table: it lacks {', '.join(missing)}; all of it is lost",))
                return
            for rows in file.iter_batches(columns=_COLUMNS):
                with exposed(db, "rows", pa.table(rows)):
                    events = arrow(db, _EVENTS)
                    edges += scalar(db, f"SELECT [min(tstart), max(tend)] FROM rows WHERE {_KEPT}")
                    untimed += scalar(db, f"SELECT count(*) FROM rows WHERE {_KEPT}") - len(events)
                yield batch_of(db, events)
    except (pa.ArrowException, OSError) as error:
        warnings.append(f"it is damaged, and the rows from the damage on are lost ({error})")
    if untimed:
        warnings.append(f"{untimed:,} rows have no valid time and were skipped")
    edges = [edge for edge in edges if edge is not None]
    origin = None
    if (summary := path.with_name("global.json")).exists():
        try:
            origin = int(json.loads(summary.read_bytes())["tmid"][0]) * _TICK_NS
        except (OSError, ValueError, LookupError, TypeError):
            warnings.append("global.json beside it has no readable 'tmid', so time counts from the earliest call")
    yield Notes(warnings=tuple(warnings), span_s=(min(edges), max(edges)) if edges else None, origin_ns=origin)
