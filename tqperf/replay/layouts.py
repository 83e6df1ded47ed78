"""Which columns or keys of an arrival trace hold its times and tokens, and what those times count.

Times are dates or numbers. The report says in which unit it read numbers, and why. The first of these that applies
decides:

- `option`: That of `--time-unit`.
- `format`: Seconds for Qwen-Bailian, BurstGPT and Vidur.
- `name`: With `--columns`, the one in a name such as `arrival_ms` or `Time (s)`.
- `assumed`: Milliseconds for Mooncake's keys, which other producers also use with seconds. With `--columns`, the unit
  in which the first time is a Unix time, or else seconds; a first time that could be a spreadsheet's date (39,500 to
  55,500) needs `--time-unit`.

Under `format` or `assumed`, an implausible result gives a warning that names `--time-unit`: a whole trace in under a
second, more than 500 requests a second over at least 100 requests, a mean gap above 100 s (one hour under `format`), or
a first time that is a Unix time in another unit. This is judged on all rows that were read, before any speed-up.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from tqperf.durations import SECONDS_PER
from tqperf.errors import InputError
from tqperf.tables.table import IsHeader, any_of
from tqperf.tables.values import name_key, quoted
from tqperf.units import format_seconds

UNIT_NAMES = {"ns": "nanoseconds", "us": "microseconds", "ms": "milliseconds", "s": "seconds", "d": "days"}
LOOKS_LIKE_A_DATE = re.compile(r"\d[-/:]\w|\d\.\d\d?\.\d|\b(?i:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)")

_UNIT_WORDS = {
    "ns": ("ns", "nsec", "nano", "nanos", "nanoseconds"),
    "us": ("us", "μs", "usec", "micros", "microseconds"),
    "ms": ("ms", "msec", "millis", "milliseconds"),
    "s": ("s", "sec", "secs", "seconds"),
}
_UNIX_S = (1.2e9, 2.6e9)  # the years 2008 to 2052
_SPREADSHEET_DAYS = (39_500, 55_500)  # about the same years

# Public traces have from one request a minute to several a second, and a wrong unit is off by a factor of 1,000.
_SHORTEST_TRACE_S = 1.0
_HIGHEST_RATE = 500
_FEWEST_FOR_A_RATE = 100
_LONGEST_MEAN_GAP_S = {"assumed": 100, "format": 3600}


@dataclass(frozen=True)
class Layout:
    name: str
    time: str
    input: str
    output: str | None
    time_unit: str | None = None  # None: dates, or not known
    unit_is_sure: bool = True
    marks: tuple[str, ...] = ()  # further names, which tell it from a format with the same three


# Other producers copy Mooncake's keys and count seconds, so its keys do not vouch for its unit.
MOONCAKE = Layout("mooncake", "timestamp", "input_length", "output_length", "ms", unit_is_sure=False)
LAYOUTS = (
    Layout("azure", "TIMESTAMP", "ContextTokens", "GeneratedTokens"),
    Layout("burstgpt", "Timestamp", "Request tokens", "Response tokens", "s"),
    Layout("vidur", "arrived_at", "num_prefill_tokens", "num_decode_tokens", "s"),
    Layout("bailian", "timestamp", "input_length", "output_length", "s", marks=("chat_id", "parent_chat_id")),
    MOONCAKE,
)
_ROLES = ("time", "input", "output")
_EXPECTED = (
    "'request_rate' (a step table), 'ContextTokens' (Azure), 'Request tokens' (BurstGPT), 'num_prefill_tokens' "
    "(Vidur), 'input_length' (Mooncake) or names that --columns gives"
)


def named_layout(columns: str) -> Layout:
    """From `--columns`: `time=A,input=B,output=C`, or `A,B,C`."""
    parts = [part.rpartition("=") for part in columns.split(",")]
    roles = [name_key(role) for role, _, _ in parts]
    names = dict(zip(roles if any(roles) else _ROLES, (name.strip() for _, _, name in parts), strict=False))
    distinct = set(map(name_key, names.values())) - {""}
    if len(distinct) != len(parts) or not {"time", "input"} <= names.keys() <= set(_ROLES):
        raise InputError(
            "--columns takes time=NAME,input=NAME,output=NAME, each with a column of its own, and output may be left "
            f"out. It got {quoted(columns)}."
        )
    return Layout("columns", names["time"], names["input"], names.get("output"), unit_is_sure=False)


def header_of(named: Layout | None) -> tuple[IsHeader, str]:
    """How to tell a trace's header, and what to say that it lacks."""
    if named is None:
        return any_of("request_rate", *(layout.input for layout in LAYOUTS)), _EXPECTED
    wanted = {name_key(name) for name in (named.time, named.input, named.output) if name}

    def is_header(keys: Sequence[str]) -> bool:
        # One is too few: the export details above a header may well have a line for "Time".
        return len(wanted.intersection(keys)) > 1

    return is_header, f"{quoted(named.time)} and {quoted(named.input)}"


def choose_layout(keys: Collection[str], named: Layout | None) -> Layout | None:
    """The layout of a trace with these `name_key`s. None is a step table's."""
    known = next((one for one in LAYOUTS if all(name_key(name) in keys for name in (one.input, *one.marks))), None)
    if named is None:
        # A step table may note the time and size of its requests, under any but these two formats' own names.
        return None if known and "requestrate" in keys and known.name not in ("azure", "burstgpt") else known
    if known and name_key(known.time) == name_key(named.time):
        return replace(named, time_unit=known.time_unit, unit_is_sure=known.unit_is_sure)
    return named


@dataclass(frozen=True)
class Clock:
    unit: str | None = None  # None: dates
    basis: Literal["option", "name", "format", "assumed"] | None = None
    first: float = 0.0  # the first time, as it is written

    @property
    def open_to_doubt(self) -> bool:
        return self.basis in ("format", "assumed")

    def oddity(self, requests: int, span_s: float, whole: bool) -> str | None:
        """What speaks against the unit in all that was read of a trace, which is more than the window."""
        if not self.open_to_doubt:
            return None
        if (unix := _unix_unit(self.first)) and unix != self.unit:
            return f"its first time looks like a Unix time in {UNIT_NAMES[unix]}"
        if not span_s:
            return None
        gap_s = span_s / (requests - 1)
        if whole and span_s < _SHORTEST_TRACE_S:
            return f"then the whole trace lasts only {format_seconds(span_s)}"
        if requests >= _FEWEST_FOR_A_RATE and gap_s < 1 / _HIGHEST_RATE:
            return f"then it has {1 / gap_s:,.0f} requests a second"
        if gap_s > _LONGEST_MEAN_GAP_S[self.basis or "assumed"]:
            return f"then its requests lie {gap_s:,.0f} s apart on average"
        return None


def clock_of(
    layout: Layout, column: str, first: float | None, time_unit: str | None, error: Callable[[str], InputError]
) -> Clock:
    """`first` is the first time in the column, or None if that is a date. `error` places a problem there."""
    if first is None:
        return Clock()
    if time_unit:
        return Clock(time_unit, "option", first)
    if layout.time_unit:
        return Clock(layout.time_unit, "format" if layout.unit_is_sure else "assumed", first)
    if layout.unit_is_sure:
        raise error("this is a number where a date is expected. Give --time-unit (d for spreadsheet days).")
    if unit := _unit_in(column):
        return Clock(unit, "name", first)
    if _SPREADSHEET_DAYS[0] < first < _SPREADSHEET_DAYS[1]:
        raise error("this could be seconds, or a date as a spreadsheet counts days. Give --time-unit s or d.")
    return Clock(_unix_unit(first) or "s", "assumed", first)


def _unit_in(name: str) -> str | None:
    """The unit in `arrival_ms`, `Time (s)`, `startTimeUnixNano` or `ms_since_start`."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    units = [unit for unit, spellings in _UNIT_WORDS.items() if not set(words).isdisjoint(spellings)]
    return units[0] if len(units) == 1 else None


def _unix_unit(time: float) -> str | None:
    return next((unit for unit in _UNIT_WORDS if _UNIX_S[0] < time * SECONDS_PER[unit] < _UNIX_S[1]), None)
