"""When a result was measured. The time of reading is never taken for it.

- `result`: The tool's own time, or a `date`, `timestamp` or `start_time` that was added. One without a zone is taken as
  UTC.
- `job`: The job's name or metadata.
- `name`: A date such as `20260104` or `2026-01-04` in the file's name, or else in the four folders above it.
- `option`: `--date`.

SGLang writes no time, and its own file names (`sglang_1228_…`) lack the year. That comes from the files' times if all
in the folder were last written on the day of their name; else from a date in a folder's name, from `--date`, which is
then that of the latest file, or from a folder named for the year.

A result without a date is ranked and stored, but left out of the history with a warning until it is read again with
one. The first date that it gets stands. Undated jobs need none, since Slurm numbers them in order.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path

from tqperf.errors import InputError
from tqperf.serving.records import Record, dig
from tqperf.stats.summary import grouped
from tqperf.tables.values import day_first_in, parse_time

# Both separators are the same, or lengths such as 2024_1024 would be a date.
_DATE = re.compile(
    r"(?<!\d)(20[2-9]\d)([-_./]?)([01]\d)\2([0-3]\d)(?:[T_ /-]?([01]\d|2[0-3])[-_:]?([0-5]\d)[-_:]?([0-5]\d))?(?!\d)"
)
_YEAR = re.compile(r"20[2-9]\d")
# SGLang's own name for a file: backend, month and day, number of prompts, workload.
_MONTH_AND_DAY = re.compile(r"(?:sglang|vllm|lmdeploy|trt|gserver|truss)[a-z-]*_([01]\d)([0-3]\d)_\d+_")
_LEVELS_UP = 4
_DAY = timedelta(days=1)


def stated_date(record: Record) -> datetime | None:
    """Under the keys that people add, in any spelling. Raises ValueError for one that is ambiguous or no date."""
    value = dig(record, "date", "timestamp", "start_time")
    try:
        return parse_time(str(value), day_first_in([str(value)])).astimezone(UTC) if value else None
    except (ValueError, OverflowError) as error:
        # These keys also hold the readings of a stopwatch, and words for nothing.
        if not isinstance(value, str) or len(value) < len("1/2/26"):
            return None
        raise ValueError(f"{value!r:.40} {error}") from error


class Dates:
    """For the files whose results have no time of their own."""

    def __init__(self, paths: Iterable[str], option: str | None) -> None:
        self._now = datetime.now(UTC)
        self._option = self._now if option in ("now", "today") else _given(option) if option else None
        yearless = (path for path in paths if _MONTH_AND_DAY.match(os.path.basename(path)))
        # A copy has the time of copying, which may be the day of one file by chance but not that of all.
        folders = grouped(yearless, os.path.dirname).values()
        self._untouched = {path for own in folders if all(map(_written_on_its_day, own)) for path in own}

    def of(self, path: str) -> tuple[datetime | None, str | None]:
        """The date, and where it comes from."""
        file = Path(os.path.abspath(path))
        above = file.parent.parts[-_LEVELS_UP:]
        if _MONTH_AND_DAY.match(file.name):
            date = self._with_year(path, above)
        elif not (date := self._dated(file.name) or self._dated("/".join(above))) and self._option:
            return self._option, "option"
        return date, "name" if date else None

    def _with_year(self, path: str, above: tuple[str, ...]) -> datetime | None:
        if path in self._untouched:
            return _written_on_its_day(path)
        if near := self._dated("/".join(above)):
            return min(_days(path, near.year), key=lambda day: abs(day - near), default=None)
        if latest := self._option:
            return max((day for day in _days(path, latest.year) if day <= latest + _DAY), default=None)
        years = [int(folder) for folder in above if _YEAR.fullmatch(folder) and int(folder) <= self._now.year]
        return next((day for year in years[-1:] for day in _days(path, year) if day.year == year), None)

    def _dated(self, text: str) -> datetime | None:
        """The last date in it that is not in the future, as a build's number might be."""
        return next((date for date in reversed(_dates_in(text)) if date <= self._now + 2 * _DAY), None)


def _given(option: str) -> datetime:
    try:
        return parse_time(option, day_first_in([option])).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise InputError(f"--date takes a date such as 2026-01-04, or now. {option!r} {error}") from error


def has_date(path: str) -> bool:
    return bool(_dates_in(path))


@lru_cache(1024)
def _dates_in(text: str) -> list[datetime]:
    found = []
    for year, _, month, day, hour, minute, second in _DATE.findall(text):
        with suppress(ValueError):
            clock = timedelta(hours=int(hour or 0), minutes=int(minute or 0), seconds=int(second or 0))
            found.append(datetime(int(year), int(month), int(day), tzinfo=UTC) + clock)
    return found


def _days(path: str, year: int) -> list[datetime]:
    """The month and day of its name, in that year and the two beside it."""
    found = []
    if named := _MONTH_AND_DAY.match(os.path.basename(path)):
        for candidate in (year - 1, year, year + 1):
            with suppress(ValueError):
                found.append(datetime(candidate, int(named[1]), int(named[2]), tzinfo=UTC))
    return found


def _written_on_its_day(path: str) -> datetime | None:
    """The day of its name, if the file was last written on that day in some time zone."""
    written = datetime.fromtimestamp(os.path.getmtime(path), UTC)
    return next((day for day in _days(path, written.year) if abs(written - day - _DAY / 2) <= _DAY), None)
