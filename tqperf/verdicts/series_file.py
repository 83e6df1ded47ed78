"""Any table as series."""

import os
from collections import Counter, defaultdict
from pathlib import Path

from tqperf.errors import InputError
from tqperf.tables import Row, any_of, name_key, open_table
from tqperf.verdicts.history import History
from tqperf.verdicts.series import Point, Reading, Series, digest

MAX_ROWS = 200_000
MAX_SERIES = 5_000


def file_history(
    path: str | os.PathLike[str], value: str, by: str | None = None, higher_is_better: bool = False
) -> History:
    """The column `value` in the order of the rows, oldest first, as one series for each name in the column `by`."""
    points: dict[str, list[Point]] = defaultdict(list)
    rows: Counter[str] = Counter()
    blank = []
    with open_table(path, any_of(value), f"a column '{value}'", MAX_ROWS) as table:
        values, names, commits = table.require(value), table.require(by) if by else None, table.find("commit")
        for row in table.rows():
            name = row.required(names, Row.text) if names else value
            number, index = row.number(values), rows[name]
            rows[name] += 1
            if len(rows) > MAX_SERIES:
                raise row.error(names, f"this makes more than {MAX_SERIES:,} series, which is the limit.")
            if number is None:
                blank.append(row.line)
                continue
            if not 1e-100 < number < 1e100:
                raise row.error(values, "changes are ratios, so values must be above zero. Blank a failed measurement.")
            reading = Reading(
                name=name, value=number, unit="", higher_is_better=higher_is_better, commit=row.text(commits)
            )
            points[name].append(Point(reading, index, index))
    if not points:
        raise InputError(f"{path} has no values in its column '{value}'.")
    skipped = (
        [f"{path}: {len(blank)} row(s) have no value, from line {blank[0]}. They keep their index."] if blank else []
    )
    series = [Series(digest(Path(path).name, name_key(value), by and name), name, own) for name, own in points.items()]
    return History(os.fspath(path), series, table.warnings + skipped)
