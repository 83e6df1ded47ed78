"""The unit of a DFTracer file's times.

DFTracer states it in a `CM` record among the first lines, and again in the `end` record of a trace with metadata.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from tqperf.errors import InputError
from tqperf.traces.options import Options
from tqperf.traces.readers.lines import LineFile
from tqperf.units import format_seconds

TICKS_PER_SECOND = {"NS": 1e9, "US": 1e6, "MS": 1e3, "SEC": 1.0}
_KEY = '"time_metric"'
# From 2001 to 2096. No two units give the same stamp a date in this range.
_DATES_S = (1e9, 4e9)
_STAMP = re.compile(rb'"ts":\s*"?(\d{1,20})')


def unit_of_date(stamp: float) -> str | None:
    """The unit in which `stamp` would be the time of a recent day."""
    return next((unit for unit, ticks in TICKS_PER_SECOND.items() if _DATES_S[0] <= stamp / ticks < _DATES_S[1]), None)


class TimeUnit:
    """Settled before the file is parsed, and then held against every statement in it."""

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
            key_at = chunk.find(_KEY.encode())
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
    return [str(unit).strip().upper() for line in lines if _KEY in line and (unit := _statement(line))]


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
