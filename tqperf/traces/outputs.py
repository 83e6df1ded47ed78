"""A trace analysis as files: JSON, CSV, SQLite, Parquet and the chart.

`--output` takes `csv`, `json`, `sqlite` and `parquet`. The files go to `--output-dir` (default `tqperf-analysis`) and
replace those of the same name. `analysis.json` lists what the latest analysis wrote.

- `job`, `layers`, `bottlenecks`: The whole job.
- `time_range`, `proc_name` and other views: A row for each key, layer and sub-metric. `--layout wide` gives a row for
  each key, with columns `<layer>[_<sub>]_<metric>`.
- `<view>_metrics`: The preset's additional metrics.
- `stack`, `stack_<view>`: Call paths, with `--preset stack`.
- `calls`, `callers`, `open_calls`, `uncleared_partitions`, `drifts`, `growth`, `growth.png`: A profile's.
- `gauges`: DFTracer's CPU, memory and other counter samples, averaged for each host and bucket.
- `timeline`, `layers.png`: Each layer's calls in progress, in 240 equal buckets over the job.

`--format json` prints `job_time_s`, `events`, `processes`, `threads`, `hosts`, `files`, `bad_lines`, `dropped[]`,
`layers{}`, `views{}`, `bottlenecks[]`, `warnings[]`, `assumptions[]` and `outputs[]`, and with the `stack` preset also
`stack[]`. The job's figures are from before the ignore lists apply. `events` counts records, or calls for Darshan
counters, `processes` counts pairs of host and pid, and `hosts` counts the hosts that the trace names.

`--checkpoint-dir FOLDER` reuses a result while the files' content, the preset, every option and tqperf's version match.
The folder can be deleted.
"""

import csv
import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, get_origin

import pyarrow as pa
import pyarrow.parquet as pq

from tqperf.errors import InputError
from tqperf.profiling.growth import JobDrift
from tqperf.profiling.live import UnclearedPartition
from tqperf.profiling.summary import Caller, CallTotals, OpenCall
from tqperf.report.render.escape import inert
from tqperf.results.files import replacing, write_file
from tqperf.traces.engine import identifier
from tqperf.traces.request import Request
from tqperf.traces.result import Analysis
from tqperf.traces.views import is_view, side_by_side

DEFAULT_FOLDER = Path("tqperf-analysis")
_SQLITE_COLUMNS = 2000
_PROFILE_TABLES = {
    "calls": CallTotals,
    "callers": Caller,
    "open_calls": OpenCall,
    "uncleared_partitions": UnclearedPartition,
    "drifts": JobDrift,
}


def analysis_json(analysis: Analysis, outputs: list[Path]) -> dict[str, Any]:
    paths = {"stack": analysis.tables["stack"].to_pylist()} if "stack" in analysis.tables else {}
    return {"status": "ok", **analysis.to_json(), **paths, "outputs": [str(path) for path in outputs]}


def write_outputs(analysis: Analysis, request: Request) -> list[Path]:
    """Write what the request asks for and return the paths. A folder alone means CSV."""
    kinds = [kind for kind in request.outputs if kind != "console"] + ["sqlite"] * (request.sqlite_path is not None)
    if not kinds and request.output_dir is None:
        return []
    from tqperf.traces.chart import analysis_charts

    folder = (request.output_dir or DEFAULT_FOLDER).expanduser().absolute()
    tables = {name: side_by_side(t) if request.wide and is_view(t) else t for name, t in analysis.tables.items()}
    tables = {name: table for name, table in (_summaries(analysis) | tables).items() if table.num_columns}
    written = []
    for kind in dict.fromkeys(kinds or ([] if request.outputs else ["csv"])):
        if kind == "sqlite":
            written.append((request.sqlite_path or folder / "analysis.sqlite").expanduser().absolute())
            _write_sqlite(tables, written[-1])
            continue
        for name, table in tables.items():
            written.append(folder / f"{name}.{kind}")
            with replacing(written[-1]) as draft:
                _WRITERS[kind](table, draft)
    for name, image in analysis_charts(analysis, request.name).items():
        written.append(folder / name)
        write_file(written[-1], image)
    written.append(folder / "analysis.json")
    write_file(written[-1], json.dumps(analysis_json(analysis, written), indent=2).encode())
    return written


def _summaries(analysis: Analysis) -> dict[str, Any]:
    layers = []
    for name, layer in analysis.layers.items():
        for sub, totals in [(None, layer), *layer.sub_metrics.items()]:
            figures = {key: value for key, value in asdict(totals).items() if not isinstance(value, dict)}
            percentiles = {f"call_time_{key}_s": totals.call_time_s.get(key) for key in ("p50", "p90", "p99")}
            layers.append({"layer": name, "sub": sub, **figures, **percentiles})
    job = {key: value for key, value in analysis.to_json().items() if not isinstance(value, dict | list | bool)}
    for name in ("in_flight", "live", "uncleared_partitions", "starved_s"):
        job.pop(name, None)
    rows = {"job": [job], "layers": layers, "bottlenecks": [asdict(each) for each in analysis.bottlenecks]}
    tables = {name: pa.Table.from_pylist(listed) for name, listed in rows.items()}
    if analysis.in_flight:
        # An empty one is written too, or that of an earlier analysis would go on showing a hang.
        for name, row in _PROFILE_TABLES.items():
            columns = [each.name for each in fields(row) if get_origin(each.type) not in (dict, list)]
            listed = getattr(analysis, name) or ()
            tables[name] = pa.table({key: [getattr(each, key) for each in listed] for key in columns})
        # No cell holds a pair.
        intervals = [each.interval or (None, None) for each in analysis.drifts]
        tables["drifts"] = tables["drifts"].drop_columns("interval")
        for side, name in enumerate(("interval_low", "interval_high")):
            tables["drifts"] = tables["drifts"].append_column(name, pa.array([each[side] for each in intervals], "f8"))
    return {name: _with_whole_counts(table) for name, table in tables.items()}


def _with_whole_counts(table: Any) -> Any:
    """A count that is unknown in every row keeps its type, so that the tables of two analyses can be joined."""
    columns = [each.with_type(pa.int64()) if each.name in ("bytes", "files") else each for each in table.schema]
    return table.cast(pa.schema(columns))


def _rows(table: Any) -> Iterator[tuple[Any, ...]]:
    for batch in table.to_batches(4096):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _write_csv(table: Any, path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(inert, table.column_names))
        writer.writerows(map(inert, row) for row in _rows(table))


def _write_json(table: Any, path: Path) -> None:
    names = table.column_names
    with path.open("w", encoding="utf-8") as file:
        file.write("[")
        for index, row in enumerate(_rows(table)):
            file.write(f"{',' if index else ''}\n{json.dumps(dict(zip(names, row, strict=True)))}")
        file.write("\n]\n")


def _write_sqlite(tables: Mapping[str, Any], path: Path) -> None:
    """Replaces these tables in one transaction, and leaves the database's other tables alone."""
    if any(table.num_columns > _SQLITE_COLUMNS for table in tables.values()):
        raise InputError(f"SQLite allows {_SQLITE_COLUMNS:,} columns, and a view has more. Use --layout long.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute("BEGIN")
            for name, table in tables.items():
                columns = ", ".join(f"{identifier(each.name)} {_sqlite_type(each.type)}" for each in table.schema)
                db.execute(f"DROP TABLE IF EXISTS {identifier(name)}")
                db.execute(f"CREATE TABLE {identifier(name)} ({columns})")
                db.executemany(
                    f"INSERT INTO {identifier(name)} VALUES ({','.join('?' * table.num_columns)})", _rows(table)
                )
            db.execute("COMMIT")
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"Cannot write {path}: {error}.") from error


def _sqlite_type(kind: Any) -> str:
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return "INTEGER"
    return "REAL" if pa.types.is_floating(kind) else "TEXT"


_WRITERS: dict[str, Callable[[Any, Path], None]] = {"csv": _write_csv, "json": _write_json, "parquet": pq.write_table}
