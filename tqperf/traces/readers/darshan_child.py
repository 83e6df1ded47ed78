"""Run as `python -m … dxt|counters FOLDER LOG…`: writes N.arrow, N.stderr and lastly N.json for the Nth log."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from darshan.backend import cffi_backend as backend

from tqperf.traces.readers.events import CALL, EVENTS, METADATA, READ, WINDOW, WRITE

_SHARED_BY_ALL = -1
_BATCH_ROWS = 100_000
_OTHER_METADATA = ("FILENOS", "DUPS", "FSYNCS", "FDSYNCS", "FDOPENS", "FLUSHES")
Row = dict[str, Any]


def main(wanted: str, folder: str, *logs: str) -> None:
    for index, path in enumerate(logs):
        stem = Path(folder, str(index))
        with stem.with_suffix(".stderr").open("wb") as errors:
            os.dup2(errors.fileno(), sys.stderr.fileno())
        facts = _convert(path, wanted, stem.with_suffix(".arrow"))
        stem.with_suffix(".json").write_text(json.dumps(facts))


def _convert(path: str, wanted: str, target: Path) -> dict[str, Any]:
    log = backend.log_open(path)
    if not log["handle"]:
        sys.exit(1)
    job, modules = backend.log_get_job(log), backend.log_get_modules(log)
    names = backend.log_get_name_records(log)
    dxt = wanted == "dxt" and "DXT_POSIX" in modules
    used = ["DXT_POSIX"] if dxt else [module for module in ("POSIX", "STDIO") if module in modules]
    rows = _segments(log, names) if dxt else _counters(log, names, used, job["nprocs"])
    # The log's name keeps rank 0 of one job apart from rank 0 of another.
    app, count = {"app": Path(path).stem}, 0
    with pa.ipc.new_stream(str(target), EVENTS) as stream:
        while batch := list(islice(rows, _BATCH_ROWS)):
            stream.write(pa.RecordBatch.from_pylist([row | app for row in batch], EVENTS))
            count += len(batch)
    backend.log_close(log)
    partial = [module for module in used if modules[module]["partial_flag"]]
    return {"seconds": job["end_time_sec"] - job["start_time_sec"], "dxt": dxt, "partial": partial, "rows": count}


def _segments(log: Any, names: Mapping[int, str]) -> Iterator[Row]:
    while record := backend.log_get_dxt_record(log, "DXT_POSIX"):
        shared = {"cat": "posix", "host": record["hostname"], "pid": str(record["rank"]), "tid": "0", "count": 1}
        shared |= {"file_name": names.get(record["id"]), "form": CALL}
        for name, io_cat in (("read", READ), ("write", WRITE)):
            for segment in record[f"{name}_segments"]:
                start = round(segment["start_time"] * 1e9)
                end = max(start, round(segment["end_time"] * 1e9))
                times = {"start_ns": start, "end_ns": end, "time_ns": end - start}
                yield shared | times | {"func_name": name, "io_cat": io_cat, "size": segment["length"] or None}


def _counters(log: Any, names: Mapping[int, str], modules: list[str], processes: int) -> Iterator[Row]:
    for module in modules:
        while record := backend.log_get_record(log, module, dtype="dict"):
            name = names.get(record["id"])
            if name and name.startswith("<") and name.endswith(">"):
                continue
            shared = {"cat": module.lower(), "host": "localhost", "tid": "0", "file_name": name, "form": WINDOW}
            # A shared file's record is the sum over all ranks, so each rank gets an equal part of it.
            ranks = range(processes) if record["rank"] == _SHARED_BY_ALL else [record["rank"]]
            for call, totals in _calls(module, record):
                for index, rank in enumerate(ranks):
                    parts = {key: _part(total, index, len(ranks)) for key, total in totals.items()}
                    yield shared | call | parts | {"pid": str(rank), "start_ns": 0, "end_ns": 0}


def _calls(module: str, record: Mapping[str, Any]) -> Iterator[tuple[Row, dict[str, int]]]:
    # Darshan writes -1 for a counter that it does not keep.
    counters = record["counters"] | record["fcounters"]
    values = {key.removeprefix(f"{module}_"): max(value.item(), 0) for key, value in counters.items()}
    for name, io_cat, counts, seconds, size in (
        ("read", READ, ["READS"], "F_READ_TIME", "BYTES_READ"),
        ("write", WRITE, ["WRITES"], "F_WRITE_TIME", "BYTES_WRITTEN"),
        ("metadata", METADATA, _OTHER_METADATA, "F_META_TIME", ""),
        ("open", METADATA, ["OPENS"], "", ""),
        ("seek", METADATA, ["SEEKS"], "", ""),
        ("stat", METADATA, ["STATS"], "", ""),
    ):
        totals = {"count": sum(values.get(key, 0) for key in counts)}
        if seconds:
            totals["time_ns"] = round(values[seconds] * 1e9)
        if values.get(size):
            totals["size"] = values[size]
        # Every record yields a row, so that a file which was never used still counts as a file.
        if any(totals.values()) or name == "metadata":
            yield {"func_name": name, "io_cat": io_cat}, totals


def _part(total: int, index: int, parts: int) -> int:
    return total * (index + 1) // parts - total * index // parts


if __name__ == "__main__":
    main(*sys.argv[1:])
