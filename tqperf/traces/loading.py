"""Scans the files into DuckDB, here or as Ray tasks, resolves hashed names, and applies ignore lists and suffixes.

Events are stored as numbers (`raw`) that point at their texts (`calls`, `files`, `procs`), so that each text is
resolved and filtered once, however many events carry it. The view `kept` holds the events that remain.

With `--ray-address` or `RAY_ADDRESS`, `tqperf analyze` unpacks and parses each file as a Ray task. The nodes need
tqperf, and must see the files under the same paths. Layers and views are computed by the command itself, so Ray
shortens only the scan. The results are identical to those without Ray. `--ray-address local` uses none.
"""

import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from tqperf.errors import InputError, PreflightError
from tqperf.profiling.summary import ProfileSummary, summarise
from tqperf.traces.caveats import Caveats, check_assumed_unit, check_names, check_transfers, noted, place_aggregates
from tqperf.traces.engine import NS, Connection, connect, exposed, literal, records, scalar
from tqperf.traces.options import Options
from tqperf.traces.presets import Preset
from tqperf.traces.readers import READERS, TraceFile
from tqperf.traces.readers.events import FUNCTIONS, METADATA, NUMBERS, OTHER, TEXTS, EventBatch, Notes
from tqperf.traces.result import Dropped

_TABLES = """
    CREATE TABLE raw (call UBIGINT, file UBIGINT, proc UBIGINT, start_ns BIGINT, end_ns BIGINT, time_ns BIGINT,
                      count BIGINT, size BIGINT, form TINYINT);
    CREATE TABLE raw_calls (call UBIGINT, filtered BOOLEAN, cat TEXT, func_name TEXT, io_cat TINYINT, sized BOOLEAN);
    CREATE TABLE raw_files (file UBIGINT, source INT, filtered BOOLEAN, file_name TEXT, file_hash TEXT);
    CREATE TABLE raw_procs (proc UBIGINT, source INT, app TEXT, host TEXT, host_hash TEXT, pid TEXT, tid TEXT);
    CREATE TABLE hashes (source INT, number BIGINT, kind TEXT, hash TEXT, text TEXT);
    CREATE TABLE forks (source INT, host TEXT, host_hash TEXT, parent_pid TEXT, child_pid TEXT);
    CREATE TABLE marks (source INT, pid TEXT, name TEXT, at_ns BIGINT, window_ns BIGINT);
    CREATE TABLE gauges (source INT, host TEXT, host_hash TEXT, start_ns BIGINT, gauge TEXT, metric TEXT, value DOUBLE)
"""
BATCH_DEADLINE_S = 1200
# How far a task may read ahead of the driver, which bounds the object store's use.
_BATCHES_AHEAD = 8
_SCAN_MEMORY_MIB = 512

Scanned = Generator[tuple[int, EventBatch | Notes], None, None]


@dataclass(frozen=True, kw_only=True)
class LoadedTrace:
    """The job's figures, from before any event was dropped, and how to place its events in time."""

    job_time_s: float
    counts: dict[str, Any]  # by their names in Analysis
    dropped: list[Dropped]
    caveats: Caveats
    origin_ns: int
    timeless: bool
    by_midpoint: bool  # a call's middle, not its start, picks its time bucket, as in Recorder's own tools
    profile: ProfileSummary | None


class MixedDetailError(Exception):
    """Some Darshan logs have single calls and others only counters."""


def scan_here(sources: Sequence[TraceFile], options: Options) -> Scanned:
    index = 0
    with connect(_SCAN_MEMORY_MIB) as db:
        for reader, group in groupby(sources, lambda source: source.reader):
            try:
                for item in READERS[reader].scan(db, [source.path for source in group], options):
                    yield index, item
                    index += isinstance(item, Notes)
            except OSError as error:
                raise InputError(f"{sources[index].path} cannot be read: {error.strerror or error}.") from error


def scan_on_ray(sources: Sequence[TraceFile], options: Options) -> Scanned:
    """The same batches in the same order, from a Ray whose nodes have tqperf and see the files under these paths."""
    import ray

    remote: Any = ray.remote
    task = remote(num_cpus=1, max_retries=0, _generator_backpressure_num_objects=_BATCHES_AHEAD)(_scan_one)
    # More tasks than free CPUs could leave the next file queued behind tasks that wait for the driver.
    width = max(1, int(ray.available_resources().get("CPU", 1)))
    running: deque[Any] = deque()
    try:
        for index, source in enumerate(sources):
            ahead = sources[index + len(running) : index + width]
            running.extend(task.remote(each, each.path.stat().st_size, options) for each in ahead)
            for item in _results(running[0], source):
                yield index, item
            running.popleft()
    finally:
        for stream in running:
            ray.cancel(stream)


def _scan_one(source: TraceFile, size: int, options: Options) -> Iterator[EventBatch | Notes]:
    if not source.path.is_file() or source.path.stat().st_size < size:
        raise InputError("a Ray node does not see this file as this host does; it must be on a shared file system")
    for _, item in scan_here([source], options):
        yield item


def _results(stream: Any, source: TraceFile) -> Iterator[EventBatch | Notes]:
    import ray

    item = None
    while not isinstance(item, Notes):
        deadline = time.monotonic() + BATCH_DEADLINE_S
        # Short waits, so that a signal is noticed.
        while not ray.wait([stream], timeout=1)[0]:
            if time.monotonic() > deadline:
                raise PreflightError(f"Ray gave nothing of {source.path} for {BATCH_DEADLINE_S} s. Is a CPU free?")
        try:
            item = ray.get(next(stream))
        except ray.exceptions.RayError as error:
            cause = str(getattr(error, "cause", error)).strip().splitlines()[-1]
            raise PreflightError(f"Scanning {source.path} on Ray failed: {cause}") from error
        yield item


def load(
    db: Connection, sources: Sequence[TraceFile], scanned: Scanned, preset: Preset, options: Options
) -> LoadedTrace:
    db.execute(_TABLES)
    notes: dict[int, Notes] = {}
    for index, item in scanned:
        if isinstance(item, Notes):
            notes[index] = item
        else:
            _insert(db, index, READERS[sources[index].reader].filtered, item)
    if len({note.timeless for note in notes.values() if note.span_s}) > 1:
        raise MixedDetailError
    caveats = noted(sources, notes)
    if not scalar(db, "SELECT count(*) FROM raw"):
        where = sources[0].path if len(sources) == 1 else f"any of {len(sources)} files"
        unsplit = any(note.bad_lines and not note.common_warnings for note in notes.values())
        hint = ["A trace has one JSON record on each line, in UTF-8, with LF or CRLF between them"] if unsplit else []
        raise InputError(". ".join([f"There are no events in {where}", *caveats.warnings[:5], *hint]) + ".")
    place_aggregates(db, [index for index, note in notes.items() if note.aggregated], options, caveats)
    check_assumed_unit(db, [index for index, note in notes.items() if note.unit_assumed], caveats)
    _resolve(db, preset)
    check_names(db, caveats)
    trace = _describe(db, sources, list(notes.values()), caveats)
    if scalar(db, "SELECT count(*) FROM raw") == sum(each.events for each in trace.dropped):
        rules = ", ".join(f"'{each.rule}'" for each in trace.dropped[:3])
        raise InputError(f"No events remain: the ignore lists dropped all of them ({rules}). Try --no-ignore.")
    db.execute(f"""
        CREATE VIEW kept AS
        SELECT call, file, proc, suffix, file_id, thread, start_ns - {trace.origin_ns} AS start_ns,
               end_ns - {trace.origin_ns} AS end_ns, time_ns, count, size, form
        FROM raw JOIN calls USING (call) JOIN files USING (file) JOIN procs USING (proc)
        WHERE calls.rule IS NULL AND files.rule IS NULL""")
    by_name = preset.goes_by_file_names or any(view.startswith("file_") for view in options.all_views)
    check_transfers(db, any(source.reader == "dftracer" for source in sources), by_name, caveats)
    return trace


def _insert(db: Connection, source: int, filtered: bool, batch: EventBatch) -> None:
    # The same hash may name another file or host in another trace file.
    call, file, proc = f"hash(call, {filtered})", f"hash(file, {source})", f"hash(proc, {source})"
    with exposed(db, "numbers", batch.numbers), exposed(db, "texts", batch.texts):
        db.execute(f"""
            INSERT INTO raw SELECT {call}, {file}, {proc}, {NUMBERS} FROM numbers;
            INSERT INTO raw_calls SELECT DISTINCT {call}, {filtered}, {TEXTS["call"]} FROM texts;
            INSERT INTO raw_files SELECT DISTINCT {file}, {source}, {filtered}, {TEXTS["file"]} FROM texts;
            INSERT INTO raw_procs SELECT DISTINCT {proc}, {source}, {TEXTS["proc"]} FROM texts""")
    for name, table in batch.side.items():
        with exposed(db, "batch", table):
            db.execute(f"INSERT INTO {name} BY NAME SELECT {source} AS source, * FROM batch")


def named(table: str, kind: str) -> str:
    """A subquery of `table` with `resolved`: its file's (FH) or host's (HH) name, from its own trace file first."""
    inline, hashed = ("file_name", "file_hash") if kind == "FH" else ("host", "host_hash")
    # Without metadata, DFTracer's events name no host, but their file defines only that one.
    sole = """(SELECT source, min(text) AS text FROM own_hashes WHERE kind = 'HH' GROUP BY ALL HAVING count(*) = 1)"""
    return f"""(
        SELECT t.*, coalesce(t.{inline}, own.text, pool.text, '<hash ' || t.{hashed} || '>', sole.text) AS resolved,
               t.{hashed} IS NOT NULL AND coalesce(t.{inline}, own.text, pool.text) IS NULL AS unresolved
        FROM {table} t LEFT JOIN {sole} sole ON {kind == "HH"} AND sole.source = t.source
        LEFT JOIN own_hashes own ON own.kind = '{kind}' AND own.source = t.source AND own.hash = t.{hashed}
        LEFT JOIN pooled_hashes pool ON pool.kind = '{kind}' AND pool.hash = t.{hashed})"""


def _resolve(db: Connection, preset: Preset) -> None:
    def first_match(tests: Iterable[tuple[str, str]]) -> str:
        cases = " ".join(f"WHEN {test} THEN {literal(rule)}" for test, rule in tests)
        return f"CASE WHEN NOT filtered THEN NULL::TEXT {cases} END"

    function_rule = first_match(
        [(f"func_name = {literal(name)}", name) for name in preset.ignore_functions]
        + [(f"contains(func_name, {literal(part)})", part) for part in preset.ignore_function_parts]
    )
    file_rule = first_match((f"contains(resolved, {literal(part)})", part) for part in preset.ignore_files)
    suffixes = [
        f"if(filtered AND contains(resolved, {literal(part)}), {literal(suffix.lower())}, '')"
        for part, suffix in preset.suffixes.items()
    ]
    by_name = " ".join(
        f"WHEN func_name IN ({', '.join(map(literal, names))}) THEN {io_cat}" for io_cat, names in FUNCTIONS.items()
    )
    db.execute(f"""
        CREATE TABLE own_hashes AS SELECT source, kind, hash, arg_min(text, number) AS text FROM hashes GROUP BY ALL;
        CREATE TABLE pooled_hashes AS SELECT kind, hash, arg_min(text, source) AS text FROM own_hashes GROUP BY ALL;
        CREATE TABLE calls AS
            SELECT call, cat, func_name, sized, {function_rule} AS rule,
                   coalesce(io_cat, CASE WHEN cat NOT IN ('posix', 'stdio') THEN {OTHER} {by_name} END, {OTHER})
                       AS io_cat
            FROM (SELECT DISTINCT * FROM raw_calls);
        CREATE TABLE files AS
            SELECT file, resolved AS file_name, unresolved, {file_rule} AS rule, concat('',
                {", ".join(suffixes) or "''"}) AS suffix,
                   if(resolved IS NULL, NULL, dense_rank() OVER (ORDER BY resolved))::INT AS file_id
            FROM {named("(SELECT DISTINCT * FROM raw_files)", "FH")};
        CREATE TABLE procs AS
            SELECT proc, app, resolved AS host, pid, tid, unresolved,
                   concat_ws('#', coalesce(app, 'app'), coalesce(resolved, 'unknown'), coalesce(pid, '0'),
                             coalesce(tid, '0')) AS proc_name,
                   dense_rank() OVER (ORDER BY app, resolved, pid)::INT AS process,
                   dense_rank() OVER (ORDER BY app, resolved, pid, tid)::INT AS thread
            FROM {named("(SELECT DISTINCT * FROM raw_procs)", "HH")}""")


def _describe(db: Connection, sources: Sequence[TraceFile], notes: list[Notes], caveats: Caveats) -> LoadedTrace:
    first, last, rows, calls = db.execute(
        "SELECT min(start_ns), max(end_ns), count(*), sum(count) FROM raw"
    ).fetchall()[0]
    spans = [note.span_s for note in notes if note.span_s]
    origins = [note.origin_ns for note in notes if note.origin_ns is not None]
    profiles = [note.calls for note in notes if note.calls is not None]
    timeless = any(note.timeless for note in notes)
    bad_lines = sum(note.bad_lines for note in notes)
    dropped = f"""
        SELECT coalesce(files.rule, calls.rule) AS rule, count(*) AS events,
               coalesce(sum(time_ns), 0) / {NS} AS time_sum_s
        FROM raw JOIN calls USING (call) JOIN files USING (file)
        WHERE coalesce(files.rule, calls.rule) IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1"""
    on_files = f"EXISTS (FROM calls WHERE sized IS NOT NULL OR io_cat = {METADATA})"
    counts = f"""
        SELECT count(DISTINCT process) AS processes, count(DISTINCT thread) AS threads, count(DISTINCT host) AS hosts,
               (SELECT if(count(file_id) = 0 AND {on_files}, NULL, count(DISTINCT file_id)) FROM files) AS files
        FROM procs"""
    return LoadedTrace(
        job_time_s=float(max(end for _, end in spans) - min(at for at, _ in spans)) if spans else (last - first) / NS,
        counts=records(db, counts)[0] | {"events": calls if timeless else rows, "bad_lines": bad_lines},
        dropped=[Dropped(**row) for row in records(db, dropped)],
        caveats=caveats,
        origin_ns=min(origins, default=first),
        timeless=timeless,
        by_midpoint=sources[0].reader == "recorder",
        profile=summarise(profiles) if profiles else None,
    )
