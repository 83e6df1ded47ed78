"""Loads the scanned files into DuckDB, resolves hashed names, and applies ignore lists and suffixes.

Events are stored as numbers (`raw`) that point at their texts (`calls`, `files`, `procs`), so that each text is
resolved and filtered once, however many events carry it. The view `kept` holds the events that remain.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tqperf.errors import InputError, some_of
from tqperf.profiling.summary import ProfileSummary, summarise
from tqperf.traces.caveats import Caveats, check_assumed_unit, check_function_names, check_transfers, place_aggregates
from tqperf.traces.engine import NS, Connection, exposed, literal, records, scalar
from tqperf.traces.options import Options
from tqperf.traces.presets import Preset
from tqperf.traces.readers import READERS, TraceFile
from tqperf.traces.readers.events import FUNCTIONS, METADATA, NUMBERS, OTHER, TEXTS, EventBatch, Notes
from tqperf.traces.result import Dropped
from tqperf.traces.scanning import Scanned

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
_MOST_FILE_WARNINGS = 50


@dataclass(frozen=True, kw_only=True)
class LoadedTrace:
    """The job's figures, from before any event was dropped, and how to place its events in time."""

    job_time_s: float
    events: int
    processes: int
    threads: int
    hosts: int
    files: int | None
    bad_lines: int
    dropped: list[Dropped]
    caveats: Caveats
    origin_ns: int
    timeless: bool
    by_midpoint: bool
    profile: ProfileSummary | None


class MixedDetailError(Exception):
    """Some Darshan logs have single calls and others only counters."""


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
    caveats = _noted(sources, notes)
    if not scalar(db, "SELECT count(*) FROM raw"):
        where = sources[0].path if len(sources) == 1 else f"any of {len(sources)} files"
        unsplit = any(note.bad_lines and not note.common_warnings for note in notes.values())
        hint = ["A trace has one JSON record on each line, with LF or CRLF between them"] * unsplit
        raise InputError(". ".join([f"There are no events in {where}", *caveats.warnings[:5], *hint]) + ".")
    place_aggregates(db, [index for index, note in notes.items() if note.aggregated], options, caveats)
    check_assumed_unit(db, [index for index, note in notes.items() if note.unit_assumed], caveats)
    _resolve(db, preset)
    caveats.warnings += _unresolved(db)
    check_function_names(db, caveats)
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


def _noted(sources: Sequence[TraceFile], notes: Mapping[int, Notes]) -> Caveats:
    alike = defaultdict(list)
    for index, note in notes.items():
        for text in note.common_warnings:
            alike[text].append(sources[index].path.name)
    warnings = [f"{some_of(names)}: {text}" for text, names in alike.items()]
    warnings += [f"{sources[index].path.name}: {text}" for index, note in notes.items() for text in note.warnings]
    if len(warnings) > _MOST_FILE_WARNINGS:
        rest = len(warnings) - _MOST_FILE_WARNINGS
        warnings[_MOST_FILE_WARNINGS:] = [f"{rest:,} more warnings about files are not shown"]
    return Caveats(warnings, [*dict.fromkeys(text for note in notes.values() for text in note.assumptions)])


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


def _unresolved(db: Connection) -> list[str]:
    warnings = []
    if files := scalar(db, "SELECT count(DISTINCT file_name) FROM files WHERE unresolved"):
        warnings.append(
            f"the names of {files:,} of the job's files are lost, as no FH record defines their hashes; their events "
            "are kept, but ignore lists and suffixes (and so layers such as reader_posix) cannot apply to them"
        )
    if hosts := scalar(db, "SELECT count(DISTINCT host) FROM procs WHERE unresolved"):
        warnings.append(f"the names of {hosts:,} of the job's hosts are lost, as no HH record defines their hashes")
    if clashes := scalar(
        db, "SELECT count(*) FROM (SELECT 1 FROM hashes GROUP BY source, kind, hash HAVING min(text) <> max(text))"
    ):
        warnings.append(f"{clashes:,} hashes stand for several names within one trace file; the first name is used")
    return warnings


def _describe(db: Connection, sources: Sequence[TraceFile], notes: list[Notes], caveats: Caveats) -> LoadedTrace:
    first, last, rows, calls = db.execute(
        "SELECT min(start_ns), max(end_ns), count(*), sum(count) FROM raw"
    ).fetchall()[0]
    spans = [note.span_s for note in notes if note.span_s]
    origins = [note.origin_ns for note in notes if note.origin_ns is not None]
    profiles = [note.calls for note in notes if note.calls is not None]
    timeless = any(note.timeless for note in notes)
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
        events=calls if timeless else rows,
        bad_lines=sum(note.bad_lines for note in notes),
        dropped=[Dropped(**row) for row in records(db, dropped)],
        caveats=caveats,
        origin_ns=min(origins, default=first),
        timeless=timeless,
        by_midpoint=READERS[sources[0].reader].by_midpoint,
        profile=summarise(profiles) if profiles else None,
        **records(db, counts)[0],
    )
