"""Dates as people and spreadsheets spell them. A ValueError's text says what is wrong with one."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from tqperf.tables.numbers import parse_number

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_CLOCK = re.compile(
    r"(?:t|,? +)(?P<hour>\d{1,2}):(?P<rest>\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[ap]m)? ?"
    r"(?:z|utc|gmt)? ?(?P<zone>[+-]\d\d(?::?\d\d)?)?$"
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d\d)(?!\d)")
_NAMED = (
    re.compile(r"(?:[a-z]+, )?(?P<day>\d{1,2})[-. ]+(?P<month>[a-z]{3,9})[-., ]+(?P<year>\d{4}|\d\d)"),
    re.compile(r"(?:[a-z]+, )?(?P<month>[a-z]{3,9})\.? (?P<day>\d{1,2}),? (?P<year>\d{4})"),
)


def parse_time(text: str, day_first: bool | None, decimal_marks: str = ".") -> datetime:
    """An aware time; one without a zone is UTC. `day_first` is None where the file does not settle 01/02/2024."""
    plain = unicodedata.normalize("NFKC", text).strip()
    with suppress(ValueError):
        if not plain.isdecimal() or len(plain) == 8:  # of the bare numbers only 20240131 is an ISO date
            return _aware(datetime.fromisoformat(plain))
    with suppress(ValueError):
        return _from_number(parse_number(plain, decimal_marks))
    plain = plain.lower()
    clock = _CLOCK.search(plain)
    year, month, day = _day(plain[: clock.start()] if clock else plain, day_first)
    spelled = f"{year + 2000 if year < 100 else year:04}-{month:02}-{day:02}"
    if clock:
        hour = int(clock["hour"])
        if clock["half"]:
            hour = hour % 12 + (12 if clock["half"] == "pm" else 0)
        spelled += f"T{hour:02}:{clock['rest']}{clock['zone'] or ''}"
    try:
        return _aware(datetime.fromisoformat(spelled))
    except ValueError as error:
        raise ValueError(f"is not a date ({error})") from error


def day_first_in(cells: Iterable[str]) -> bool | None:
    """Whether a column's dates put the day before the month, if any of them shows it."""
    found = [match for cell in cells if (match := _YEAR_LAST.match(cell.strip()))]
    day_first, month_first = (any(int(match[group]) > 12 for match in found) for group in (1, 3))
    return day_first if day_first != month_first else None


def _day(text: str, day_first: bool | None) -> tuple[int, int, int]:
    if match := _YEAR_FIRST.fullmatch(text):
        return int(match[1]), int(match[2]), int(match[3])
    if match := _YEAR_LAST.fullmatch(text):
        first, second, year = int(match[1]), int(match[3]), int(match[4])
        if day_first is None and match[2] != "." and first != second:
            raise ValueError(
                "could have the day or the month first, and its column does not settle it. Write YYYY-MM-DD"
            )
        return (year, first, second) if day_first is False else (year, second, first)
    for spelling in _NAMED:
        if (match := spelling.fullmatch(text)) and match["month"][:3] in _MONTHS:
            return int(match["year"]), _MONTHS.index(match["month"][:3]) + 1, int(match["day"])
    raise ValueError("is not a date. Write it like 2024-01-31 18:15:46")


def _from_number(value: float) -> datetime:
    """The ranges of spreadsheet days and of Unix times in each unit lie far apart for any date in living memory."""
    if 20_000 <= value < 80_000:
        return _SPREADSHEET_EPOCH + timedelta(days=value)
    for per_second in (1, 1e3, 1e6, 1e9):
        if 1e8 <= value / per_second < 1e10:
            return EPOCH + timedelta(seconds=value / per_second)
    raise ValueError("is not a date")


def _aware(time: datetime) -> datetime:
    return time if time.tzinfo else time.replace(tzinfo=UTC)
