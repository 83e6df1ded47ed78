"""What a loaded trace leaves open: its time unit, the windows of its aggregate records, and sizes and names.

Without `DFTRACER_INC_METADATA=1`, DFTracer records no sizes or file names: `bytes`, `files` and the rates are null,
with a warning. Where only some reads and writes lack a size, the sums cover the rest, `unsized_calls` counts those left
out, and the tables say "at least". Aggregate records may name no file. Those of `fread` and `fwrite` give bytes only if
the item size or the number of items was the same in every call. Function names are matched exactly, and one that
differs from a known one only in spelling, such as `READ`, gets a warning.

A Darshan log gets these warnings. `--reader darshan-counters` reads what the first three leave out.

- DXT was cut short: Darshan flagged it, or it holds fewer reads and writes than the POSIX counters.
- The job used STDIO on files, which DXT does not trace. The warning gives the calls, bytes and time.
- Metadata calls, which DXT does not trace either, took longer than the reads and writes.
- The log has a module whose I/O tqperf does not read, such as DAOS or DFS. MPI-IO, HDF5 and PnetCDF are named only if
  no bytes went through POSIX, where their I/O is normally counted.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tqperf.errors import some_of
from tqperf.report.words import count
from tqperf.tables.values import label_key, quoted
from tqperf.traces.engine import NS, Connection, arrow, scalar
from tqperf.traces.options import Options
from tqperf.traces.readers import TraceFile
from tqperf.traces.readers.dftracer import TICKS_PER_SECOND, unit_of_date
from tqperf.traces.readers.events import FUNCTIONS, OTHER, WINDOW, Notes
from tqperf.traces.readers.profile import FINISHED
from tqperf.units import format_seconds

_MOST_FILE_WARNINGS = 50
_PLAUSIBLE_JOB_S = (0.1, 7 * 86400)
_UNIT_NAMES = {"MS": "milliseconds", "SEC": "seconds"}


@dataclass
class Caveats:
    warnings: list[str]
    assumptions: list[str]


def noted(sources: Sequence[TraceFile], notes: Mapping[int, Notes]) -> Caveats:
    """What the readers said of their files."""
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


def _procs_of(sources: Iterable[int]) -> str:
    listed = ", ".join(map(str, sources))
    return f"(SELECT DISTINCT proc, source, pid FROM raw_procs WHERE source IN (-1, {listed}))"


def check_assumed_unit(db: Connection, sources: Collection[int], caveats: Caveats) -> None:
    """`sources` state no unit, and were read as microseconds."""
    edges = f"SELECT min(start_ns), max(end_ns) FROM raw JOIN {_procs_of(sources)} USING (proc) GROUP BY source"
    spans = db.execute(edges).fetchall() if sources else []
    if not spans:
        return
    caveats.assumptions.append(
        f"Times are taken as microseconds in {count(len(spans), 'file')} without a stated unit; "
        "--time-resolution sets another."
    )
    dated = {unit_of_date(first / 1000) for first, _ in spans}
    seconds = (max(last for _, last in spans) - min(first for first, _ in spans)) / NS
    # Stamps that are dates in microseconds bear the unit out, however short the job. A clock that counts
    # microseconds from the job's start passes through the dates in seconds, so those alone prove nothing.
    if "MS" in dated or (dated != {"US"} and not _PLAUSIBLE_JOB_S[0] <= seconds <= _PLAUSIBLE_JOB_S[1]):
        advice = "if they are in another unit, give its ticks in a second as --time-resolution"
        if unit := next((each for each in _UNIT_NAMES if each in dated), None):
            advice = f"they look like {_UNIT_NAMES[unit]}, which --time-resolution {TICKS_PER_SECOND[unit]:g} reads"
        caveats.warnings.append(
            f"no time unit is stated, and as microseconds the times span {format_seconds(seconds)}; {advice}"
        )


def place_aggregates(db: Connection, sources: Collection[int], options: Options, caveats: Caveats) -> None:
    """Gives the aggregate records of `sources` their windows, which only each process's `end` record states."""
    if not sources:
        return
    db.execute(f"""
        CREATE TABLE windows AS
        SELECT proc, source, min(at_ns) FILTER (name = 'start') AS first_ns,
               max(at_ns) FILTER (name = 'end') AS last_ns, max(window_ns) AS stated_ns
        FROM {_procs_of(sources)} LEFT JOIN marks USING (source, pid)
        WHERE proc IN (SELECT proc FROM raw WHERE form = {WINDOW}) GROUP BY ALL""")
    stated = {ns for (ns,) in db.execute("SELECT DISTINCT window_ns FROM marks WHERE window_ns > 0").fetchall()}
    fallback = round(options.aggregate_window * NS)
    if options.is_set("aggregate_window"):
        width = f"{fallback}::BIGINT"
        if others := sorted(stated - {fallback}):
            caveats.warnings.append(
                f"--aggregate-window {options.aggregate_window:g} overrides the interval of {others[0] / NS:g} s "
                "that the trace states"
            )
    else:
        # A process that was killed wrote no `end`, but had the same settings as the rest of its job.
        fallback = stated.pop() if len(stated) == 1 else fallback
        width = f"coalesce(stated_ns, {fallback})"
        _check_assumed_window(db, fallback, caveats)
    # Windows lie on a grid of the clock, so the first and the last reach beyond the process's life.
    db.execute(f"""
        UPDATE raw SET start_ns = if(first_ns - start_ns BETWEEN 1 AND {width} - 1, first_ns, start_ns),
                       end_ns = if(last_ns - start_ns BETWEEN 1 AND {width}, greatest(last_ns, first_ns),
                                   start_ns + {width})
        FROM windows WHERE raw.proc = windows.proc AND form = {WINDOW}""")


def _check_assumed_window(db: Connection, width: int, caveats: Caveats) -> None:
    if not (files := scalar(db, "SELECT count(DISTINCT source) FROM windows WHERE stated_ns IS NULL")):
        return
    caveats.assumptions.append(
        f"Aggregate records are taken to cover {width / NS:g} s in {count(files, 'file')} without a stated interval; "
        "--aggregate-window sets another."
    )
    starts = f"SELECT DISTINCT start_ns FROM raw JOIN windows USING (proc) WHERE form = {WINDOW} AND stated_ns IS NULL"
    grid = int(np.gcd.reduce(arrow(db, starts)["start_ns"].to_numpy()))
    if grid % width:
        caveats.warnings.append(
            f"the aggregate records start at multiples of {grid / NS:g} s, so they cannot cover the assumed "
            f"{width / NS:g} s; give the run's DFTRACER_TRACE_INTERVAL_MS, in seconds, as --aggregate-window"
        )


def check_transfers(db: Connection, dftracer: bool, by_name: bool, caveats: Caveats) -> None:
    """Warns of the kept reads and writes whose size or file the trace does not hold.

    `by_name` says whether a view or a layer goes by file names. Otherwise a null count of files says enough.
    """
    calls, unsized, unnamed, summed = db.execute(f"""
        SELECT sum(count), sum(count) FILTER (NOT sized), sum(count) FILTER (file_id IS NULL),
               bool_or(file_id IS NULL AND form = {WINDOW})
        FROM kept JOIN calls USING (call)
        WHERE sized IS NOT NULL AND cat IS DISTINCT FROM '{FINISHED}'""").fetchall()[0]

    def portion(part: int) -> str:
        return "the reads and writes" if part == calls else f"{part:,} of the {calls:,} reads and writes"

    if unsized:
        effect = "unknown" if unsized == calls else "too low, or unknown"
        advice = "; DFTracer records sizes and file names when run with DFTRACER_INC_METADATA=1" if dftracer else ""
        caveats.warnings.append(f"sizes are missing for {portion(unsized)}, so bytes and rates are {effect}{advice}")
    # Other tracers also see pipes and sockets, which have no name to lose.
    if dftracer and unnamed and (by_name or unnamed < calls):
        cause = "; DFTracer's aggregate records may name no file" if summed else ""
        caveats.warnings.append(
            f"file names are missing for {portion(unnamed)}, so counts of files, file views, ignore lists and "
            f"suffixes (and so layers such as reader_posix) pass them over{cause}"
        )


def check_names(db: Connection, caveats: Caveats) -> None:
    warnings = caveats.warnings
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
    # A function's name is a symbol, so `READ` is not `read`. A trace that somebody converted may still mean it.
    known = {name for names in FUNCTIONS.values() for name in names}
    others = f"SELECT DISTINCT func_name FROM calls WHERE cat IN ('posix', 'stdio') AND io_cat = {OTHER} ORDER BY 1"
    names = [name for (name,) in db.execute(others).fetchall() if name and name not in known]
    if near := [quoted(name) for name in names if label_key(name) in known]:
        warnings.append(
            f"{some_of(near)} differs from a known function only in its spelling, so its calls count as no read, "
            "write or metadata call, and as no bytes"
        )
