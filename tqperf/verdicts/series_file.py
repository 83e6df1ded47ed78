"""Any table as series."""

import os
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from tqperf.errors import InputError
from tqperf.tables import Column, Row, any_of, name_key, open_table
from tqperf.tables.labels import Labels
from tqperf.verdicts.history import History
from tqperf.verdicts.series import Point, Reading, Series, digest

MAX_ROWS = 200_000
MAX_SERIES = 5_000
_EXTREME = 1e100


def file_history(
    path: str | os.PathLike[str], value: str, by: str | None = None, higher_is_better: bool = False
) -> History:
    """The column `value` in the order of the rows, oldest first, as one series for each name in the column `by`."""
    rows: dict[str, list[tuple[Reading | None, datetime | None]]] = defaultdict(list)
    blank, labels = [], Labels()
    with open_table(path, any_of(value), f"a column '{value}'", MAX_ROWS) as table:
        values, names = table.require(value), table.require(by) if by else None
        commits, dates = table.find("commit"), table.find("date", "timestamp")
        for row in table.rows():
            name, number = labels(row.required(names, Row.text)) if names else value, row.number(values)
            if number is None:
                blank.append(row.line)
            elif not 1 / _EXTREME < number < _EXTREME:
                raise row.error(values, "changes are ratios, so values must be above zero. Blank a failed measurement.")
            reading = number and Reading(
                name=name, value=number, unit="", higher_is_better=higher_is_better, commit=row.text(commits)
            )
            rows[name].append((reading or None, _date(row, dates)))
            if len(rows) > MAX_SERIES:
                raise row.error(names, f"this makes more than {MAX_SERIES:,} series, which is the limit.")
    series, warnings = [], list(table.warnings)
    if blank:
        warnings.append(f"{path}: {len(blank)} row(s) have no value, from line {blank[0]}. They keep their index.")
    for name, own in rows.items():
        if _newest_first([date for _, date in own if date]):
            own.reverse()
            warnings.append(f"{path} has its newest rows first, so they are read and counted from the bottom.")
        if points := [Point(reading, index, index) for index, (reading, _) in enumerate(own) if reading]:
            series.append(Series(digest(Path(path).name, name_key(value), by and name), name, points))
    if not series:
        raise InputError(f"{path} has no values in its column '{value}'.")
    return History(os.fspath(path), series, list(dict.fromkeys(warnings)))


def _date(row: Row, column: Column | None) -> datetime | None:
    """Dates only tell which way the rows run, so one that cannot be read is no reason to stop."""
    try:
        return row.time(column)
    except InputError:
        return None


def _newest_first(dates: Sequence[datetime]) -> bool:
    return len(set(dates)) > 1 and all(earlier >= later for earlier, later in pairwise(dates))
