"""The order in time of a table's rows, from whichever column holds dates."""

import re
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from tqperf.errors import InputError
from tqperf.tables.table import Column, InputTable, Row
from tqperf.tables.values import is_missing, parse_number, parse_time, quoted

ROW_ORDER = "none"  # in place of a column's name

_YEAR_2000 = 946_684_800
_YEAR_S = 365 * 86_400
# Sizes, durations and versions can be read as dates too, so cells like these need the support of their column's name.
_NUMBER_OR_VERSION = re.compile(
    r"(?!20\d{6}(?:\d{6})?$|\d\d\.\d\d\.\d\d$|\d+\.\d+\.\d{4}$|\d{4}\.\d+\.\d+$)[\d.,' eE+]+"
)
_USUAL_NAMES = ("date", "timestamp")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_DATE_NAME = re.compile(r"\b(date|datetime|timestamp|unix|unixtime|when|created)\b|\bat$")
_TIME_NAME = re.compile(r"\b(time|ts|epoch|day|night|start|started)\b")  # or a duration's, or a count's

Groups = Collection[Sequence[int]]


@dataclass(frozen=True)
class _Times:
    """One reading of a column."""

    column: Column
    values: list[float | None]  # by row

    def rises(self, groups: Groups) -> list[bool]:
        """Whether time rises, wherever it changes from one dated row of a group to the next."""
        dated = ([value for row in rows if (value := self.values[row]) is not None] for rows in groups)
        return [later > earlier for values in dated for earlier, later in pairwise(values) if later != earlier]

    def in_order(self, groups: Groups) -> bool:
        return len(set(self.rises(groups))) < 2

    def sort(self, groups: Groups) -> list[list[int]]:
        """Rows of one date run the way the others do. So do rows without a date, which are lost if there is no way."""
        ordered = []
        for rows in groups:
            rises = self.rises([rows])
            forward = list(reversed(rows) if sum(rises) < len(rises) / 2 else rows)
            if len(set(rises)) > 1:
                dated = {row: value for row in forward if (value := self.values[row]) is not None}
                forward = sorted(dated, key=dated.__getitem__)
            ordered.append(forward)
        return ordered


class TimeOrder:
    """Is given every row, and then sorts groups of them. Rows are known by their position, from 0."""

    def __init__(self, table: InputTable, chosen: str | None, first_rows: Sequence[Row], taken: Collection[object]):
        """`chosen` is what `--time` names. The columns in `taken` have another use."""
        self.warnings: list[str] = []
        self._table, self._source = table, table.source
        self._chosen = bool(chosen)
        if chosen:
            columns = [] if chosen.casefold() == ROW_ORDER else [table.require(chosen)]
            if not set(columns).isdisjoint(taken):
                raise InputError(f"--time names {quoted(chosen)}, which is already the column of --value or --by.")
        else:
            columns = [one for one in table.columns if one not in taken and self._may_be_dates(one, first_rows)]
        self._lines: list[int] = []
        self._texts: dict[Column, list[str]] = {column: [] for column in columns}

    def add(self, row: Row) -> int:
        self._lines.append(row.line)
        for column, texts in self._texts.items():
            texts.append(row.cells[column.index].strip())
        return len(self._lines) - 1

    def sort(self, groups: Groups) -> list[list[int]]:
        """Each group, oldest row first."""
        unsorted = [list(rows) for rows in groups]
        read = [times for column in self._texts if (times := self._read(column, groups)) and times.rises(groups)]
        dates = [times for times in read if self._chosen or self._is_dates(times, groups)]
        if not dates:
            self.warnings += [doubt for times in read if (doubt := self._doubt(times, groups))]
            return unsorted
        times = self._choose(dates, groups)
        ordered, name = times.sort(groups), quoted(times.column.name)
        if ordered != unsorted:
            self.warnings.append(f"{self._source} is not in order of time. Its rows are sorted and counted by {name}.")
        if lost := {row for rows in groups for row in rows} - {row for rows in ordered for row in rows}:
            self.warnings.append(
                f"{self._source}: {len(lost):,} row(s) are left out, from line {self._lines[min(lost)]}, "
                f"because they have no date in {name} to sort them by."
            )
        return ordered

    def _may_be_dates(self, column: Column, rows: Sequence[Row]) -> bool:
        texts = [text for row in rows if not is_missing(text := row.cells[column.index])]
        readable = any(set(self._moments(texts, day_first)) - {None} for day_first in (True, False))
        return readable or not texts or _is_named(column, _DATE_NAME)

    def _moments(self, texts: Sequence[str], day_first: bool) -> list[float | None]:
        return _readable(texts, lambda text: parse_time(text, day_first, self._table.decimal_marks).timestamp())

    def _read(self, column: Column, groups: Groups) -> _Times | None:
        """None unless most of the column's cells can be read."""
        texts = self._texts[column]
        filled = [row for row, text in enumerate(texts) if not is_missing(text)]
        readings = [self._moments(texts, day_first) for day_first in _day_orders(texts)]
        if self._chosen or column.key == "timestamp":
            # Build numbers, or seconds from a start.
            readings.append(_readable(texts, lambda text: parse_number(text, self._table.decimal_marks)))
        fewest = min(values.count(None) for values in readings)
        best = [_Times(column, values) for values in readings if values.count(None) == fewest]
        if len(texts) - fewest > len(filled) / 2:
            return self._settle(best, groups)
        if self._chosen or (filled and _is_named(column, _DATE_NAME)):
            bad = next((row for row in filled if best[0].values[row] is None), 0)
            problem = (
                f"{self._source}, line {self._lines[bad]}, column {quoted(column.name)}: {quoted(texts[bad])} is not "
                "a date such as 2024-01-31 18:15:46."
            )
            if self._chosen:
                raise InputError(problem)
            self.warnings.append(f"{problem} That column does not sort the rows.")
        return None

    def _settle(self, readings: Sequence[_Times], groups: Groups) -> _Times:
        """Whether 01/02/2024 is in January matters only if it changes the order."""
        likely = [times for times in readings if times.in_order(groups)] or readings
        if any(times.sort(groups) != likely[0].sort(groups) for times in likely[1:]):
            raise InputError(
                f"{self._source}, column {quoted(likely[0].column.name)}: the dates could have the day or the month "
                f"first, and the order of the rows depends on it. Write YYYY-MM-DD, or give --time {ROW_ORDER}."
            )
        return likely[0]

    def _is_dates(self, times: _Times, groups: Groups) -> bool:
        column = times.column
        if column.key in _USUAL_NAMES or (_is_named(column, _DATE_NAME) and _is_recent(times)):
            return True
        texts = [text for text, value in zip(self._texts[column], times.values, strict=True) if value is not None]
        if not any(map(_NUMBER_OR_VERSION.fullmatch, texts)):
            return "version" not in column.key
        # A measurement wavers, while a clock runs one way.
        return _is_named(column, _TIME_NAME) and _is_recent(times) and not 0.2 < _rising(times, groups) < 0.8

    def _doubt(self, times: _Times, groups: Groups) -> str | None:
        rising = _rising(times, groups)
        if not _is_recent(times) or rising > (0.8 if _is_named(times.column, _TIME_NAME) else 0.2):
            return None
        return (
            f"{self._source}: the numbers in {quoted(times.column.name)} could be dates, and then the rows are not in "
            f"order. --time with that name sorts by them; --time {ROW_ORDER} ends this warning."
        )

    def _choose(self, dates: Sequence[_Times], groups: Groups) -> _Times:
        """Several columns need no choice if they agree, as a day does with a full time."""
        finest = max(dates, key=lambda times: len(set(times.values)))
        ordered = finest.sort(groups)
        if all(all(times.rises(ordered)) for times in dates):
            return finest
        names = " and ".join(quoted(times.column.name) for times in dates[:5])
        problem = f"{self._source}: the dates in {names} put the rows in different orders."
        usual = next((times for key in _USUAL_NAMES for times in dates if times.column.key == key), None)
        if usual is None:
            raise InputError(f"{problem} Choose one with --time.")
        self.warnings.append(f"{problem} {quoted(usual.column.name)} is used; --time chooses another.")
        return usual


def _readable(texts: Sequence[str], parse: Callable[[str], float]) -> list[float | None]:
    found = {}
    for text in set(texts):
        with suppress(ValueError, OverflowError):
            found[text] = parse(text)
    return [found.get(text) for text in texts]


def _day_orders(texts: Sequence[str]) -> tuple[bool, ...]:
    return (True, False) if any(re.match(r"\d\d?[-/]\d\d?[-/]", text) for text in texts) else (True,)


def _is_named(column: Column, words: re.Pattern[str]) -> bool:
    return bool(words.search(" ".join(_WORD.findall(column.name)).lower()))


def _is_recent(times: _Times) -> bool:
    latest = time.time() + _YEAR_S
    return all(_YEAR_2000 <= value <= latest for value in times.values if value is not None)


def _rising(times: _Times, groups: Groups) -> float:
    rises = times.rises(groups)
    return sum(rises) / len(rises)
