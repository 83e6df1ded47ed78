"""Any table of measurements as a history.

A column of dates sorts the rows, whatever its name, and `index` counts in that order. Without one, the first row is the
oldest. `--time COLUMN` names the column, which may also hold numbers such as those of builds, and `--time none` keeps
the rows as they lie.

- Several columns of dates that disagree on the order: Asks for `--time`. If one is called `date` or `timestamp`, it
  uses that one and warns.
- Unix times or spreadsheet days, which could be sizes or durations: Sorts by them under a name such as `date`,
  `timestamp` or `created_at`. Under a name such as `time`, four steps in five must also go one way. Otherwise it leaves
  the rows, and warns if that name or falling numbers suggest dates.
- `01/02/2024`, with no day above 12: Takes the reading under which the rows are in order. If neither is, both must give
  the same order.
- Rows of one date: Keeps their order, or reverses it if the series mostly runs from new to old.
- A row without a readable date: Keeps its place if the others are in order, and otherwise leaves it out with a warning.
- A blank value: Skips it. The row keeps its index.
- A value that is not a number above zero: Leaves that series out, with a warning. The exit status is 2 if it is the
  only one, or the only one that a name asks for.

A `commit` column gives the commit range. `accept` takes the same options, and remembers a file's series by the file's
name. The limits are 200,000 rows and 5,000 series.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

from tqperf.errors import InputError
from tqperf.tables import Column, Row, any_of, name_key, open_table, quoted
from tqperf.tables.order import TimeOrder
from tqperf.tables.values import Labels
from tqperf.verdicts.changes import named
from tqperf.verdicts.history.runs import History
from tqperf.verdicts.history.series import Reading, Series, SeriesPoint, digest

MAX_ROWS = 200_000
MAX_SERIES = 5_000
_EXTREME = 1e100
_FIRST_ROWS = 50  # they show which columns may hold dates
_MOST_NAMED = 10  # of the series that are left out


def file_history(
    path: str | os.PathLike[str],
    value: str,
    by: str | None = None,
    higher_is_better: bool = False,
    time: str | None = None,
    patterns: Sequence[str] = (),
) -> History:
    """The column `value` in order of time, as one series for each name in the column `by`.

    A series with a bad value is left out with a warning. That is an error if no other is left, or if one of
    `patterns` asks for nothing else.
    """
    rows: dict[str, list[int]] = defaultdict(list)
    readings: dict[int, Reading] = {}
    faults: dict[str, str] = {}
    blank, nameless, labels = [], [], Labels()
    with open_table(path, any_of(value), f"a column '{value}'", MAX_ROWS) as table:
        values, names, commits = table.require(value), table.require(by) if by else None, table.find("commit")
        stream = table.rows()
        first = list(islice(stream, _FIRST_ROWS))
        order = TimeOrder(table, time, first, {values, names})
        for row in chain(first, stream):
            name = labels(row.text(names) or "") if names else value
            if not name:
                nameless.append(row.line)
                continue
            rows[name].append(position := order.add(row))
            if len(rows) > MAX_SERIES:
                raise row.error(names, f"this makes more than {MAX_SERIES:,} series, which is the limit.")
            try:
                number = _value(row, values)
            except InputError as error:
                faults.setdefault(name, str(error))
                continue
            if number is None:
                blank.append(row.line)
            else:
                readings[position] = Reading(
                    name=name, value=number, unit="", higher_is_better=higher_is_better, commit=row.text(commits)
                )
    sound = {name: own for name, own in rows.items() if name not in faults}
    points = {
        name: [SeriesPoint(readings[row], index, index) for index, row in enumerate(own) if row in readings]
        for name, own in zip(sound, order.sort(sound.values()), strict=True)
    }
    every = [Series(digest(Path(path).name, name_key(value), by and name), name, points.get(name, [])) for name in rows]
    no_values = f"{path} has no values in its column '{value}'{' for it' * bool(by)}."
    left_out = {one.name: faults.get(one.name, no_values) for one in every if not one.points}
    if not every:
        raise InputError(f"{path} has no names in its column '{by}'.")
    asked = [named(every, pattern) for pattern in patterns] or [every]
    for wanted in asked:
        if not any(one.points for one in wanted):
            name = wanted[0].name
            raise InputError(f"The series {quoted(name)} cannot be checked. {left_out[name]}")
    missed = {one.name: left_out.pop(one.name) for one in chain(*asked) if one.name in left_out}
    warnings = [*table.warnings, *order.warnings, *_not_checked(left_out)]
    if blank:
        warnings.append(f"{path}: {len(blank)} row(s) have no value, from line {blank[0]}. They keep their index.")
    if nameless:
        warnings.append(f"{path}: {len(nameless)} row(s) name no series and are left out, from line {nameless[0]}.")
    return History(os.fspath(path), [one for one in every if one.points], warnings, unchecked=_not_checked(missed))


def _value(row: Row, column: Column) -> float | None:
    number = row.number(column)
    if number is not None and not 1 / _EXTREME < number < _EXTREME:
        raise row.error(column, "changes are ratios, so values must be above zero. Blank a failed measurement.")
    return number


def _not_checked(causes: dict[str, str]) -> list[str]:
    told = [f"The series {quoted(name)} is not checked. {cause}" for name, cause in islice(causes.items(), _MOST_NAMED)]
    if more := len(causes) - len(told):
        told.append(f"{more:,} more series are not checked, for a bad value or for having none.")
    return told
