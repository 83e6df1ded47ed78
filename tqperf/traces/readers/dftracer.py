"""DFTracer traces of every generation, and DataCrumbs traces, which share their container."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tqperf.errors import InputError
from tqperf.traces.engine import NS, Connection, arrow, exposed, literal
from tqperf.traces.options import Options
from tqperf.traces.readers.events import CALL, FUNCTIONS, IDS, NUMBERS, READ, TEXTS, WINDOW, WRITE, EventBatch, Notes
from tqperf.traces.readers.lines import LineFile
from tqperf.units import format_seconds

TICKS_PER_SECOND = {"NS": 1e9, "US": 1e6, "MS": 1e3, "SEC": 1.0}
_UNIT_KEY = '"time_metric"'
# From 2001 to 2096. No two units give the same stamp a date in this range.
_DATES_S = (1e9, 4e9)
_STAMP = re.compile(rb'"ts":\s*"?(\d{1,20})')

_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')
# The first event is spread over lines, or shares its line with the next.
_NOT_BY_LINE = re.compile(rb'\s*(?:\[\s*)?\{[ \t\r]*\n|\s*\[\s*\{[^\n]*?\}[ \t]*,[ \t]*\{[ \t]*"')
_PROBE_GROUP = re.compile(rb'"cat":\s*"(?:sys|c|vfs|ext4|bio|os_cache|app)"')
_EVENT, _BAD, _COMMA, _HASH, _FORK, _GAUGE, _END, _CUSTOM, _IGNORED = range(9)
_EVENT_ROLES = (_EVENT, _FORK, _END)
# A record's `ph`: a letter, or in the newest generation a number, which a table library may have saved as a float.
_COMPLETE, _SAMPLE, _METADATA = ("X", "1", "1.0"), ("2", "2.0"), ("M", "4", "4.0")
_SUMMED = ("C", "A", "3", "3.0", *_SAMPLE)
# Beyond this, sums and differences of two times would overflow 64 bits.
_LATEST_NS = 4e18
_TRANSFERS = ", ".join(map(literal, FUNCTIONS[READ] + FUNCTIONS[WRITE]))
# Some writers leave a comma at the end of `args`. That is not JSON, though DuckDB's parser would accept it.
_STRAY_COMMA = "ends_with(line, ',}}')"


def is_dftracer(head: bytes) -> bool:
    return b'"ph"' in head and b'"name"' in head


def is_chrome_document(head: bytes) -> bool:
    """Whether it has the same events as one JSON document, and not one a line."""
    start = head.removeprefix(codecs.BOM_UTF8)[: 2**18]
    return bool(_EVENTS_KEY.search(start) or (is_dftracer(start) and _NOT_BY_LINE.match(start)))


def is_datacrumbs(head: bytes) -> bool:
    # DFTracer numbers its records, and its host gauges share the category "sys".
    calls = [line for line in head.splitlines() if b'"ts"' in line and (b'"X"' in line or b'"freq"' in line)]
    unnumbered = [line for line in calls if b'"id"' not in line]
    return is_dftracer(head) and 2 * sum(map(bool, map(_PROBE_GROUP.search, unnumbered))) > len(calls)


def unit_of_date(stamp: float) -> str | None:
    """The unit in which `stamp` would be the time of a recent day."""
    return next((unit for unit, ticks in TICKS_PER_SECOND.items() if _DATES_S[0] <= stamp / ticks < _DATES_S[1]), None)


class TimeUnit:
    """Settled before the file is parsed, and then held against every statement in it.

    DFTracer states it in a `CM` record among the first lines, and again in the `end` record of a trace with metadata.
    """

    def __init__(self, path: Path, options: Options, search: bool) -> None:
        self._path = path
        self._given = options.is_set("time_resolution")
        self._first_stamp: int | None = None
        self._stated = self._look_ahead() if search else None
        self.ticks_per_second = options.time_resolution
        if self._stated and not self._given:
            if self._stated not in TICKS_PER_SECOND:
                raise InputError(
                    f"{path} states the time unit {self._stated!r:.20}, which is none of "
                    f"{', '.join(TICKS_PER_SECOND)}. Give its ticks in a second as --time-resolution."
                )
            self.ticks_per_second = TICKS_PER_SECOND[self._stated]

    @property
    def assumed(self) -> bool:
        return not (self._stated or self._given)

    def _look_ahead(self) -> str | None:
        for chunk in LineFile(self._path, 2**16).chunks():
            key_at = chunk.find(_UNIT_KEY.encode())
            if self._first_stamp is None and (found := _STAMP.search(chunk)):
                self._first_stamp = int(found[1])
                # Most files that state nothing are like this, and need not be inflated twice.
                if unit_of_date(self._first_stamp) == "US" and not 0 <= key_at < found.start():
                    break
            if key_at >= 0 and (units := _stated_units(chunk.decode("utf-8-sig", "replace").split("\n"))):
                return units[0]
        return None

    def confirm(self, lines: Iterable[str]) -> None:
        for unit in _stated_units(lines):
            self._stated = self._stated or ("US" if self.assumed else unit)
            if unit != self._stated:
                raise InputError(
                    f"{self._path} holds times in both {self._stated:.20} and {unit:.20}. "
                    "Analyse the files that it was joined from: each may have its own unit."
                )

    def assumptions(self) -> list[str]:
        if self.ticks_per_second > TICKS_PER_SECOND["MS"]:
            return []
        tick = format_seconds(1 / self.ticks_per_second)
        return [f"The clock ticks every {tick}, so shorter calls count as one tick or as none."]

    def warnings(self) -> list[str]:
        if self._stated and TICKS_PER_SECOND.get(self._stated, self.ticks_per_second) != self.ticks_per_second:
            return [f"--time-resolution {self.ticks_per_second:g} overrides the unit {self._stated} stated there"]
        dated = unit_of_date(self._first_stamp or 0)
        if self._stated and dated and dated != self._stated and not self._given:
            mend = f"give --time-resolution {TICKS_PER_SECOND[dated]:g}"
            return [f"the stated unit is {self._stated}, but the times look like dates in {dated}; if they are, {mend}"]
        if self.assumed and dated == "NS":
            return [
                "no time unit is stated, and the times are too large for microseconds; they look like nanoseconds, "
                "which --time-resolution 1e9 reads"
            ]
        return []


def _stated_units(lines: Iterable[str]) -> list[str]:
    return [str(unit).strip().upper() for line in lines if _UNIT_KEY in line and (unit := _statement(line))]


def _statement(line: str) -> object:
    try:
        record = json.loads(line.strip(" \t\r,[]"))
        if record["name"] == "CM" and record["args"]["name"] == "time_metric":
            return record["args"]["value"]
        if record["name"] == "end" and record["cat"] == "dftracer":
            return record["args"]["cfg"]["time_metric"]
    except (ValueError, LookupError, TypeError, RecursionError):
        pass  # the scan counts the line if it is damaged
    return None


def scan(db: Connection, path: Path, options: Options, crumbs: bool = False) -> Iterator[EventBatch | Notes]:
    file, unit = LineFile(path), TimeUnit(path, options, search=not crumbs)
    tick = NS / unit.ticks_per_second
    query, mendable, aggregated = _query(tick, options.repair, crumbs), False, False
    for lines in file.tables():
        batch, bad = _parse(db, lines, query, unit)
        aggregated |= pc.max(batch.numbers["form"]).as_py() == WINDOW
        yield batch
        if len(bad) and len(joined := _rejoined(bad)):
            mended, still_bad = _parse(db, joined, query, unit)
            whole = joined.filter(pc.invert(pc.is_in(joined["number"], still_bad["number"])))["number"]
            mendable |= len(whole) > 0
            if options.repair:
                halves = pc.or_(pc.is_in(bad["number"], whole), pc.is_in(bad["number"], pc.add(whole, 1)))
                bad = bad.filter(pc.invert(halves))
                aggregated |= pc.max(mended.numbers["form"]).as_py() == WINDOW
                yield mended
        mendable |= len(_having(bad, _COMMA)) > 0
        file.lost(bad["number"])
    warnings = file.warnings()
    if mendable and not options.repair:
        warnings.append("--repair would read the records that only have a stray comma, or a line break in a name")
    yield Notes(
        warnings=tuple(warnings),
        common_warnings=tuple(unit.warnings()),
        assumptions=tuple(unit.assumptions()),
        unit_assumed=unit.assumed,
        aggregated=aggregated and not crumbs,
        bad_lines=file.bad_lines,
    )


def _having(rows: Any, *roles: int) -> Any:
    return rows.filter(pc.is_in(rows["role"], pa.array(roles, rows["role"].type)))


def _rejoined(bad: Any) -> Any:
    """Each bad line joined to the next, where that is bad too: a name with a raw line break splits a record so."""
    ordered = bad.sort_by("number")
    first, second = ordered[:-1], ordered[1:]
    pairs = pa.table(
        {"number": first["number"], "line": pc.binary_join_element_wise(first["line"], second["line"], "\\n")}
    )
    return pairs.filter(pc.equal(pc.add(first["number"], 1), second["number"]))


def _parse(db: Connection, lines: Any, query: str, unit: TimeUnit) -> tuple[EventBatch, Any]:
    """The batch and the bad lines. Texts are taken from one example of each id, in a second and much smaller pass."""
    with exposed(db, "lines", lines):
        rows = arrow(db, f"SELECT number, role, {IDS}, {NUMBERS} FROM ({query})")
    events = _having(rows, *_EVENT_ROLES)
    wanted = [events["number"].take(pc.index_in(pc.unique(events[key]), events[key])) for key in TEXTS]
    wanted.append(_having(rows, _BAD, _COMMA, _HASH, _FORK, _GAUGE, _END, _CUSTOM)["number"])
    chosen = np.isin(lines["number"].to_numpy(), np.concatenate([each.to_numpy() for each in wanted]))
    with exposed(db, "lines", lines.filter(chosen)):
        others = arrow(db, f"SELECT {IDS}, * FROM ({query})")
    with exposed(db, "others", others):
        roles = pc.unique(others["role"]).to_pylist()
        side = {name: arrow(db, sql) for name, (role, sql) in _SIDE_QUERIES.items() if role in roles}
        if _FORK in roles or _END in roles:
            side["marks"] = arrow(db, _marks(NS / unit.ticks_per_second))
    unit.confirm(_having(others, _END, _CUSTOM)["line"].to_pylist())
    texts = _having(others, *_EVENT_ROLES).drop_columns("line")
    return EventBatch(events.drop_columns(["number", "role"]), texts, side), _having(others, _BAD, _COMMA)


_SIDE_QUERIES = {
    # Hashes are compared as text: they reach 128 bits, and a float would merge neighbours.
    "hashes": (
        _HASH,
        f"""SELECT number, func_name AS kind, line ->> '$.args.value' AS hash, line ->> '$.args.name' AS text
            FROM others WHERE role = {_HASH}""",
    ),
    "forks": (
        _FORK,
        f"""SELECT host, host_hash,
                   if(func_name = 'start', line ->> '$.args.ppid', pid::TEXT) AS parent_pid,
                   if(func_name = 'start', pid::TEXT, line ->> '$.args.ret') AS child_pid
            FROM others WHERE role = {_FORK}""",
    ),
    "gauges": (
        _GAUGE,
        f"""SELECT host, host_hash, start_ns, func_name AS gauge, metric,
                   TRY_CAST(json_extract_string(line -> '$.args', metric) AS DOUBLE) AS value
            FROM (SELECT *, unnest(json_keys(line, '$.args')) AS metric FROM others WHERE role = {_GAUGE})
            WHERE regexp_full_match(metric, '\\w+') AND metric NOT IN ('hhash', 'hostname')""",
    ),
}


def _marks(tick: float) -> str:
    """Each process's `start` and `end`. DFTracer cuts the interval that `end` states to whole ticks, one at least."""
    return f"""
        SELECT pid::TEXT AS pid, func_name AS name, start_ns AS at_ns,
               if(ms BETWEEN 0 AND 1e9, greatest(floor(ms * 1e6 / {tick!r}), 1) * {tick!r}, NULL)::BIGINT AS window_ns
        FROM (SELECT *, TRY_CAST(line ->> '$.args.cfg.trace_interval_ms' AS DOUBLE) AS ms
              FROM others WHERE role IN ({_FORK}, {_END}) AND cat = 'dftracer')"""


def _query(tick: float, repair: bool, crumbs: bool) -> str:
    """From `lines` to one row a record. `tick` is in nanoseconds."""
    # A double holds microseconds since 1970 exactly, but not nanoseconds.
    stamp = "BIGINT" if tick < 1000 else "DOUBLE"
    texts = dict.fromkeys(("fname", "fhash", "hostname", "hhash"), "VARCHAR")
    numbers = dict.fromkeys(("ret", "size", "size_sum"), "BIGINT")
    shape: dict[str, Any] = dict.fromkeys(("ph", "name", "cat"), "VARCHAR")
    shape |= {"pid": "BIGINT", "tid": "BIGINT", "ts": stamp, "dur": "DOUBLE", "args": texts | numbers}
    start = f"CAST(r.ts * {tick!r}::DOUBLE AS BIGINT)"
    if tick.is_integer():
        start = f"r.ts::BIGINT * {int(tick)} + CAST((r.ts - r.ts::BIGINT) * {int(tick)} AS BIGINT)"

    def total(key: str) -> str:
        return f"TRY_CAST(line ->> '$.args.{key}' AS DOUBLE)"

    summed_time = f"coalesce({total('time')} * {NS}, coalesce({total('dur_sum')}, {total('dur')}, r.dur, 0) * {tick!r})"
    returned = f"if(summed, coalesce(TRY_CAST({total('ret_sum')} AS BIGINT), r.args.ret), r.args.ret)"
    # fread and fwrite return items, and `size` is an item's. A sum of products is known only if one factor is fixed.
    streamed = f"""CASE WHEN r.args.size_sum IS NULL OR NOT summed THEN try({returned} * coalesce(r.args.size, 1))
        WHEN {total("size_min")} = {total("size_max")} THEN try({returned} * {total("size_min")}::BIGINT)
        WHEN {total("ret_min")} = {total("ret_max")} THEN try({total("ret_min")}::BIGINT * r.args.size_sum) END"""
    size = f"""CASE WHEN NOT transfer THEN r.args.size_sum
        WHEN r.name IN ('fread', 'fwrite') AND {returned} IS NOT NULL THEN {streamed}
        ELSE coalesce(r.args.size_sum, {returned}) END"""
    if crumbs:
        # A profile writes null for reads that moved nothing.
        nothing = """if(transfer AND summed AND contains(line, '"size_sum"'), 0, NULL)"""
        size = f"coalesce(r.args.size_sum, r.args.size, {size}, {nothing})"
    moving = "'posix', 'stdio'" + ", 'sys'" * crumbs
    return f"""
        WITH parsed AS (
            SELECT number, line, try(from_json(line, {literal(json.dumps(shape))})) AS r FROM lines WHERE line <> ''
        ), typed AS (
            SELECT *, lower(coalesce(r.cat, '')) AS cat, coalesce(r.ph IN {_SUMMED}, false) AS summed,
                   r.name IN ({_TRANSFERS}) AND lower(coalesce(r.cat, '')) IN ({moving}) AS transfer FROM parsed
        ), measured AS (
            SELECT *, if(summed, {summed_time}, coalesce(r.dur, 0) * {tick!r}) AS ns,
                   if(summed, coalesce({total("dft_cnt")}, {total("freq")}, 1), 1) AS calls,
                   {size} AS bytes
            FROM typed
        ), sorted AS (
            SELECT *, CASE
                WHEN r.name IS NULL THEN {_BAD}
                WHEN {"false" if repair else _STRAY_COMMA} THEN {_COMMA}
                WHEN r.ph IN {_METADATA} THEN
                    if(r.name IN ('FH', 'HH'), {_HASH}, if(r.name = 'CM', {_CUSTOM}, {_IGNORED}))
                WHEN NOT coalesce((summed OR r.ph IN {_COMPLETE}) AND abs(r.ts * {tick!r}::DOUBLE) < {_LATEST_NS}
                    AND ns BETWEEN 0 AND {_LATEST_NS} AND calls BETWEEN 0 AND 1e15, false) THEN {_BAD}
                WHEN r.dur IS NULL AND NOT summed AND contains(line, '"dur"')
                    AND try(line ->> '$.dur') IS NOT NULL THEN {_BAD}
                WHEN r.ph IN {_SAMPLE} OR (summed AND cat = 'sys' AND regexp_full_match(r.name, 'cpu(-?\\d+)?|memory'))
                    THEN {_GAUGE}
                WHEN (r.name = 'fork' AND r.args.ret > 0) OR (r.name = 'start' AND cat = 'dftracer') THEN {_FORK}
                WHEN r.name = 'end' AND cat = 'dftracer' THEN {_END}
                ELSE {_EVENT} END::TINYINT AS role
            FROM measured
        )
        SELECT number, role, line, cat, r.name AS func_name, NULL::TINYINT AS io_cat, NULL::TEXT AS app,
               if(transfer, bytes IS NOT NULL, NULL) AS sized,
               r.args.hostname AS host, r.args.hhash AS host_hash, r.pid AS pid, r.tid AS tid,
               r.args.fname AS file_name, r.args.fhash AS file_hash,
               if(role IN {(*_EVENT_ROLES, _GAUGE)}, {start}, NULL) AS start_ns,
               TRY_CAST(ns AS BIGINT) AS time_ns, start_ns + if(summed, 0, time_ns) AS end_ns,
               TRY_CAST(calls AS BIGINT) AS count, if(bytes > 0, bytes, NULL) AS size,
               if(summed, {WINDOW}, {CALL})::TINYINT AS form
        FROM sorted"""
