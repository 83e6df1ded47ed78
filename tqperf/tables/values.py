"""Numbers, dates and names as people and spreadsheets spell them. A ValueError's text says what is wrong with one.

`1234.5`, `1.2345e3`, `1,234.5`, `1.234,5`, `1 234,5` and `1'234.5` are the same number. A whole number may be written
`12.0`. A blank cell, `-`, `NA`, `n/a`, `#N/A`, `NaN`, `null` and `None` are missing, never zero. Infinity, spreadsheet
errors and numbers with a unit are refused.

`1.234` and `1,234` can each mean two things. Any other number that shows the decimal mark, such as `0,5`, settles it.
If there is none, the separator does:

- Comma. `1.234`: 1.234. `1,234`: 1234.
- Tab, bar, or a single column. `1.234`: 1.234. `1,234`: Refused.
- Semicolon. `1.234`: Refused. `1,234`: Refused.

- Year first: `2024-01-31T18:00:00.5+01:00`, `2024/1/31 18:00`, `20240131`, `20240131180000`.
- Year last: `31.01.2024`, `31/01/2024`, `1/31/24 6:00 PM`.
- English month: `31 Jan 2024`, `January 31, 2024`, `Wed Jan 31 18:00:00 2024 +0100`.
- A number: Spreadsheet days (`45322.75`); Unix time in s, ms, µs or ns.

A time without a zone is UTC. A zone is `UTC`, `GMT`, `Z` or an offset; a name such as `CST` is refused, since it has
several meanings. Microseconds are kept. `01/02/2024` is read only if another date in its column has a day above 12; a
date with dots has the day first. A series needs only the order of its dates, so it asks less.
"""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from dateutil import parser

from tqperf.redaction import COLOURS

MISSING = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"})

_SPACED = re.compile(r"[+-]?\d{1,3}(?:[ '’]\d{3})+(?:[.,]\d*)?")  # noqa: RUF001
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SPELLINGS = {
    mark: re.compile(rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?")
    for mark, group in (".,", ",.")
}

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)

# Of the bare numbers only 20240131 is an ISO date. Python would take 1701011212000.0 for one of the year 1701.
_NO_ISO_DATE = re.compile(r"(?!\d{8}$)[\d.,]+")
_CLOCK = re.compile(r"(?:T|,? +)(\d{1,2}:\d\d[\d:.,]*[A-Z ]*(?:[+-][\d:]+)?)$")
# dateutil refuses 18:00 PM, and follows POSIX in putting GMT+1 west of Greenwich.
_REDUNDANT = re.compile(r"^((?:1[3-9]|2\d):[\d:.,]+) ?PM|(?:UTC|GMT|Z) ?(?=[+-])")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d\d)(?!\d)")
_MONTH = re.compile(r"\b(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)[A-Z]*")
# As `date` and `git log` print it, with the year after the clock.
_CTIME = re.compile(r"^[A-Z]{3} ([A-Z]{3} +\d{1,2}) (\d\d:[\d:]+(?: [A-Z]+)?) (\d{4})")
_WEEKDAY = re.compile(r"^[A-Z]+, ")
_ADVICE = "Write it like 2024-01-31 18:15:46"


def is_missing(text: str) -> bool:
    return text.strip().casefold() in MISSING


def parse_number(text: str, decimal_marks: str) -> float:
    """A finite number. `decimal_marks` holds each of `.` and `,` that may be this file's decimal mark."""
    plain = _plain(text)
    marks = _possible_marks(plain)
    if not marks:
        finite = "finite " if plain.lstrip("+-") in ("inf", "infinity", "∞") else ""
        raise ValueError(f"is not a {finite}number")
    if _EITHER.fullmatch(plain):
        if len(decimal_marks) != 1:
            whole, decimal = re.sub("[.,]", "", plain), plain.replace(",", ".")
            raise ValueError(
                f"could be {whole} or {decimal}, and no other cell says which. Write {whole} or {decimal}0"
            )
        marks = decimal_marks
    value = float(plain.replace("," if marks[0] == "." else ".", "").replace(",", "."))
    if not math.isfinite(value):
        raise ValueError("is not a finite number")
    return value


def parse_whole(text: str, decimal_marks: str) -> int:
    """A whole number, which may be written 12.0 or 1.2e3."""
    value = parse_number(text, decimal_marks)
    if not value.is_integer():
        raise ValueError("is not a whole number")
    if abs(value) >= 2**53:
        raise ValueError("is too large")
    return int(value)


def decimal_marks_of(cells: Iterable[str], separator: str) -> str:
    """The decimal marks that a file may be using, from its unambiguous numbers or else from its separator."""
    marked = [_plain(cell) for cell in cells if "." in cell or "," in cell]
    proven = {marks for marks in map(_possible_marks, marked) if len(marks) == 1}
    if proven:
        return "".join(sorted(proven))
    # Spreadsheets separate with semicolons where the comma is the decimal mark, but so do some programs elsewhere.
    doubtful = separator == ";" or (separator != "," and any("," in cell for cell in filter(_EITHER.fullmatch, marked)))
    return ",." if doubtful else "."


def _plain(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-")
    return re.sub(r"[^\d.,+-]", "", plain) if _SPACED.fullmatch(plain) else plain


def _possible_marks(plain: str) -> str:
    if plain.isdecimal():
        return ".,"
    return "".join(mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(plain))


def parse_time(text: str, day_first: bool | None, decimal_marks: str = ".") -> datetime:
    """An aware time; one without a zone is UTC. `day_first` is None where the file does not settle 01/02/2024."""
    plain = unicodedata.normalize("NFKC", text).strip()
    if len(plain) == 14 and plain.isdecimal():  # 20240131180000
        plain = f"{plain[:8]}T{plain[8:]}"
    with suppress(ValueError):
        if not _NO_ISO_DATE.fullmatch(plain):
            return _aware(datetime.fromisoformat(plain))
    with suppress(ValueError):
        return _from_number(parse_number(plain, decimal_marks))
    day, clock, *_ = *_CLOCK.split(_CTIME.sub(r"\1 \3 \2", plain.upper())), ""
    spelled = " ".join([_day(day, day_first), _REDUNDANT.sub(r"\1", clock)]).strip()
    with suppress(ValueError):  # many times quicker than dateutil
        return _aware(datetime.fromisoformat(spelled))
    try:
        return _aware(parser.parse(spelled, tzinfos=_zone))
    except (ValueError, OverflowError) as error:
        raise ValueError(f"is not a date ({error}). {_ADVICE}") from error


def day_first_in(cells: Iterable[str]) -> bool | None:
    """Whether a column's dates put the day before the month, if any of them shows it."""
    found = [match for cell in cells if (match := _YEAR_LAST.match(cell.strip()))]
    day_first, month_first = (any(int(match[group]) > 12 for match in found) for group in (1, 3))
    return day_first if day_first != month_first else None


@lru_cache(1024)
def _day(text: str, day_first: bool | None) -> str:
    """The day as YYYY-MM-DD. dateutil would guess the order of bare numbers, so it is given only named months."""
    if match := _YEAR_FIRST.fullmatch(text):
        return f"{match[1]}-{match[2]:0>2}-{match[3]:0>2}"
    if match := _YEAR_LAST.fullmatch(text):
        day, month = (match[3], match[1]) if day_first is False else (match[1], match[3])
        if day_first is None and match[2] != "." and int(day) != int(month):
            raise ValueError(
                "could have the day or the month first, and its column does not settle it. Write YYYY-MM-DD"
            )
        return f"{('20' + match[4])[-4:]}-{month:0>2}-{day:0>2}"
    numbers = re.findall(r"\d+", text)
    # dateutil would take the 45 in `45 Jan 24` for a year.
    if _MONTH.search(text) and len(numbers) == 2 and (len(numbers[0]) == 4 or int(numbers[0]) <= 31):
        named = _MONTH.sub(r"\1", _WEEKDAY.sub("", text))
        with suppress(ValueError, OverflowError):
            # dateutil fills in what is missing from its default, so a whole date is one that no default changes.
            if (found := parser.parse(named, default=EPOCH)) == parser.parse(named, default=EPOCH + timedelta(400)):
                return found.date().isoformat()
    raise ValueError(f"is not a date. {_ADVICE}")


def _zone(name: str | None, offset: int | None) -> int | None:
    if name not in (None, "UTC", "GMT"):
        raise ValueError(f"{name} may name several time zones; give an offset such as +01:00")
    return offset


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


def visible(cell: str) -> str:
    """A cell as it looks, so that a terminal's colours, padding or macOS's way with accents make no second name."""
    if not cell.isprintable():
        cell = COLOURS.sub("", cell).replace("\0", "")
    return unicodedata.normalize("NFC", cell).strip()


def label_key(text: str) -> str:
    """What all spellings of a name have in common."""
    return unicodedata.normalize("NFKC", text).strip().casefold().rstrip(".")


class Labels:
    """Gives each name as it was first spelled, so that `PUT` in one row does not split from `put` in the others."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._first: dict[str, str] = {}
        for name in known:
            self(name)

    def __call__(self, text: str) -> str:
        return self._first.setdefault(label_key(text), text)


def name_key(name: str) -> str:
    """What two spellings of a column name share: its letters and digits, in lower case."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def quoted(text: str) -> str:
    """Users' text for a message: short, and with control characters spelled out."""
    return repr(text if len(text) <= 80 else text[:80] + "…")
