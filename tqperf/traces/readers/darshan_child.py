"""Run as `python -m … dxt|counters FOLDER LOG…`: writes N.arrow, N.stderr and lastly N.json for the Nth log."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from darshan.backend import cffi_backend as backend

from tqperf.traces.readers.darshan import LogSummary, Tally
from tqperf.traces.readers.events import CALL, EVENTS, METADATA, READ, WINDOW, WRITE

_SHARED_BY_ALL = -1
_FIRST_WITH_NANOSECONDS = (3, 41)
_BATCH_ROWS = 100_000
_OTHER_METADATA = ("FILENOS", "DUPS", "FSYNCS", "FDSYNCS", "FDOPENS", "FLUSHES")
Row = dict[str, Any]


def main(wanted: str, folder: str, *logs: str) -> None:
    for index, path in enumerate(logs):
        stem = Path(folder, str(index))
        with stem.with_suffix(".stderr").open("wb") as errors:
            os.dup2(errors.fileno(), sys.stderr.fileno())
        summary = _convert(path, wanted, stem.with_suffix(".arrow"))
        stem.with_suffix(".json").write_text(json.dumps(asdict(summary)))


def _convert(path: str, wanted: str, target: Path) -> LogSummary:
    log = backend.log_open(path)
    if not log["handle"]:
        sys.exit(1)
    job, modules = backend.log_get_job(log), _modules(log)
    names = backend.log_get_name_records(log)
    dxt = wanted == "dxt" and "DXT_POSIX" in modules
    counted: list[str] = [module for module in ("POSIX", "STDIO") if module in modules]
    rows = _segments(log, names) if dxt else _counters(log, names, counted, job["nprocs"])
    # The log's name keeps rank 0 of one job apart from rank 0 of another.
    app = {"app": Path(path).stem}
    read, beside = Tally(), {module: Tally() for module in counted if dxt}
    with pa.ipc.new_stream(str(target), EVENTS) as stream:
        while batch := list(islice(rows, _BATCH_ROWS)):
            stream.write(pa.RecordBatch.from_pylist([row | app for row in batch], EVENTS))
            read.add(batch)
    # The counters show what DXT lacks.
    for module, tally in beside.items():
        tally.add(_counters(log, names, [module], 1))
    backend.log_close(log)
    return LogSummary(
        run_time_s=job["run_time"],
        whole_seconds=tuple(map(int, job["log_ver"].split("."))) < _FIRST_WITH_NANOSECONDS,
        dxt=dxt,
        modules={name: module["partial_flag"] for name, module in modules.items()},
        read=read,
        beside=beside,
    )


def _modules(log: Any) -> dict[str, dict[str, Any]]:
    """pydarshan's own list fails on a module that is newer than its library, which then has no name."""
    found, count = backend.ffi.new("struct darshan_mod_info **"), backend.ffi.new("int *")
    backend.libdutil.darshan_log_get_modules(log["handle"], found, count)
    # pydarshan takes the list from here when it reads records.
    modules = log["modules"] = {}
    for each in found[0][0 : count[0]]:
        name = backend.ffi.string(each.name).decode() if each.name else f"number {each.idx}"
        modules[name] = {"idx": each.idx, "ver": each.ver, "partial_flag": bool(each.name and each.partial_flag)}
    backend.libdutil.darshan_free(found[0])
    return modules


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
