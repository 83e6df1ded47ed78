"""A table of text, streamed as typed cells, with everything that is not a data row taken out or refused."""

import csv
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import accumulate, chain, islice
from operator import itemgetter
from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tqperf.errors import InputError
from tqperf.tables.header import Column, IsHeader, check_empty_lines, find_header, name_key, open_lines, quoted
from tqperf.tables.values import (
    EPOCH,
    day_first_in,
    decimal_marks_of,
    is_missing,
    parse_number,
    parse_time,
    parse_whole,
)

MAX_ROWS = 2_000_000
_BATCH_CELLS = 4_000
_SPELLING_BATCHES = 25
_TOTALS = ("total", "totals", "grandtotal", "sum")
_LINE_END = re.compile(r"\r\n|\r|\n")

RawBatch = tuple[Sequence[int], list[list[str]]]
Value = TypeVar("Value")


class Spelling:
    """How one file writes numbers and dates, judged from its first rows."""

    def __init__(self, source: str, separator: str, first_rows: Sequence[Sequence[str]]) -> None:
        self.source = source
        self._separator = separator
        self._rows = first_rows
        self._day_first: dict[int, bool | None] = {}

    @cached_property
    def decimal_marks(self) -> str:
        return decimal_marks_of({cell for row in self._rows for cell in row}, self._separator)

    def day_first(self, column: Column) -> bool | None:
        index = column.index
        if index not in self._day_first:
            self._day_first[index] = day_first_in(row[index] for row in self._rows if index < len(row))
        return self._day_first[index]


@dataclass(frozen=True, slots=True)
class Row:
    """Each getter gives None for a missing value, and for a column that is None."""

    line: int
    cells: Sequence[str]
    spelling: Spelling

    def text(self, column: Column | None) -> str | None:
        return (self.cells[column.index].strip() or None) if column else None

    def number(self, column: Column | None) -> float | None:
        return self._parsed(column, parse_number)

    def whole(self, column: Column | None) -> int | None:
        return self._parsed(column, parse_whole)

    def time(self, column: Column | None) -> datetime | None:
        day_first = self.spelling.day_first(column) if column else None
        return self._parsed(column, lambda text, marks: parse_time(text, day_first, marks))

    def required(self, column: Column, getter: Callable[["Row", Column], Value | None]) -> Value:
        """A value that must be there: `row.required(column, Row.number)`."""
        value = getter(self, column)
        if value is None:
            text = self.text(column)
            raise self.error(column, f"a value is needed, but the cell is {quoted(text) if text else 'blank'}.")
        return value

    def error(self, column: Column | None, problem: str) -> InputError:
        """An error to raise, which names the file, this line and the column."""
        where = f", column {column.index + 1} ({quoted(column.name)[1:-1]})" if column else ""
        return InputError(f"{self.spelling.source}, line {self.line}{where}: {problem}")

    def _parsed(self, column: Column | None, parse: Callable[[str, str], Value]) -> Value | None:
        if column is None or is_missing(text := self.cells[column.index]):
            return None
        try:
            return parse(text, self.spelling.decimal_marks)
        except ValueError as error:
            raise self.error(column, f"{quoted(text.strip())} {error}.") from error


@dataclass(frozen=True)
class RowBatch:
    """Consecutive rows. Its getters need a value in every row, and read plainly spelled columns at C speed."""

    lines: Sequence[int]
    cells: Sequence[Sequence[str]]
    spelling: Spelling

    def __iter__(self) -> Iterator[Row]:
        return map(self.row, range(len(self.cells)))

    def row(self, position: int) -> Row:
        return Row(self.lines[position], self.cells[position], self.spelling)

    def part(self, start: int, stop: int) -> "RowBatch":
        return RowBatch(self.lines[start:stop], self.cells[start:stop], self.spelling)

    def numbers(self, column: Column) -> NDArray[np.float64]:
        if self.spelling.decimal_marks == ".":
            with suppress(ValueError):
                values = np.fromiter(map(float, self._texts(column)), np.float64)
                if np.isfinite(values).all():
                    return values
        return np.array([row.required(column, Row.number) for row in self], np.float64)

    def wholes(self, column: Column) -> NDArray[np.int64]:
        with suppress(ValueError, OverflowError):
            return np.fromiter(map(int, self._texts(column)), np.int64)
        return np.array([row.required(column, Row.whole) for row in self], np.int64)

    def microseconds(self, column: Column) -> NDArray[np.int64]:
        """Times as microseconds since 1970."""
        texts = pa.array(list(self._texts(column)), pa.string())
        # Arrow is slow to refuse a whole column, so one cell chooses between the zoneless and the zoned type.
        for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
            with suppress(pa.ArrowInvalid):
                texts[:1].cast(kind)
                return np.asarray(texts.cast(kind).cast(pa.int64()), np.int64) // 1000
        tick = timedelta(microseconds=1)
        return np.array([(row.required(column, Row.time) - EPOCH) // tick for row in self], np.int64)

    def _texts(self, column: Column) -> Iterator[str]:
        return map(itemgetter(column.index), self.cells)


@contextmanager
def open_table(
    path: str | os.PathLike[str], is_header: IsHeader, expected: str, max_rows: int = MAX_ROWS
) -> Iterator["InputTable"]:
    """The table in a file. See `InputTable` for the arguments."""
    with open_lines(path, unpack=True) as lines:
        yield InputTable(lines, os.fspath(path), is_header, expected, max_rows)


class InputTable:
    """Its rows can be read once.

    The header is the first line whose column names, each as its `name_key`, satisfy `is_header`. If there is none,
    `expected` completes the message "… has no header with …".
    """

    def __init__(
        self, lines: Iterator[str], source: str, is_header: IsHeader, expected: str, max_rows: int = MAX_ROWS
    ) -> None:
        self.source = source
        self.warnings: list[str] = []
        self._header = find_header(lines, source, is_header, expected)
        self.columns = self._header.columns
        self._max_rows = max_rows
        raw = self._raw_batches(lines)
        first = list(islice(raw, _SPELLING_BATCHES))
        first_rows = [row for _, rows in first for row in rows]
        self._raw = chain(first, raw)
        self._spelling = Spelling(source, self._header.separator, first_rows)
        labels = Counter(row[0] for row in first_rows if row)
        # A label that starts several rows is data: a series may well be called "total".
        self._totals = set(_TOTALS) - {name_key(label) for label, count in labels.items() if count > 1}

    def find(self, *names: str) -> Column | None:
        """The column with the first of these names that the table has, whatever its case and punctuation."""
        for name in names:
            key = name_key(name)
            found = [column for column in self.columns if column.key == key]
            if len(found) > 1:
                numbers = " and ".join(str(column.index + 1) for column in found)
                raise self._header_error(f"columns {numbers} are both called {quoted(name)}. Rename or remove one.")
            if found:
                return found[0]
        return None

    def require(self, *names: str) -> Column:
        column = self.find(*names)
        if column is None:
            present = quoted(", ".join(column.name for column in self.columns))
            raise self._header_error(f"there is no column {quoted(names[0])} among {present}.")
        return column

    def rows(self) -> Iterator[Row]:
        return chain.from_iterable(self.batches())

    def batches(self) -> Iterator[RowBatch]:
        """The data rows, in batches that are never empty. A table without any is an error."""
        count, last_line = 0, self._header.line
        for lines, rows in self._raw:
            check_empty_lines(self.source, lines[0] - last_line - 1)
            if not self._all_data(rows):
                kept = [(line, row) for line, row in zip(lines, rows, strict=True) if self._is_data(line, row)]
                lines, rows = [line for line, _ in kept], [row for _, row in kept]
            count += len(rows)
            if count > self._max_rows:
                raise InputError(f"{self.source} has more than {self._max_rows:,} rows, which is the limit.")
            if rows:
                last_line = lines[-1]
                yield RowBatch(lines, rows, self._spelling)
        if not count:
            raise self._header_error("there are no rows below this header.")

    def _raw_batches(self, lines: Iterator[str]) -> Iterator[RawBatch]:
        reader = csv.reader(lines, delimiter=self._header.separator, skipinitialspace=True)
        size = max(1, _BATCH_CELLS // len(self.columns))
        while True:
            start = self._header.line + reader.line_num + 1
            rows: list[list[str]] = []
            try:
                rows.extend(islice(reader, size))
            except csv.Error as error:
                line = start + sum(map(_height, rows))
                raise InputError(f"{self.source}, line {line}: {error}. Is a quote left open?") from error
            if not rows:
                return
            stop = self._header.line + reader.line_num + 1
            if stop - start == len(rows):
                yield range(start, stop), rows
                continue
            starts = list(accumulate(map(_height, rows[:-1]), initial=start))
            self._check_quotes(starts, rows)
            yield starts, rows

    def _check_quotes(self, lines: Sequence[int], rows: Sequence[Sequence[str]]) -> None:
        """An open quote swallows the rows below it, up to the final line end."""
        last = rows[-1][-1] if rows[-1] else ""
        if last.endswith(("\n", "\r")) and self._header.separator in last:
            raise InputError(f"{self.source}, line {lines[-1]}: a quote is opened and never closed.")

    def _all_data(self, rows: list[list[str]]) -> bool:
        """A quick test that no row needs a closer look."""
        if set(map(len, rows)) != {len(self.columns)}:
            return False
        # Every kind of row that is not data starts with something other than a digit.
        firsts: list[str] = list(map(itemgetter(0), rows))
        return min(firsts) >= "0" and max(firsts) < ":"

    def _is_data(self, line: int, cells: list[str]) -> bool:
        filled = [text for cell in cells if (text := cell.strip())]
        width = len(self.columns)
        if not filled or (len(filled) == 1 and cells[0].startswith(("#", "```")) and cells[0] != "#N/A"):
            return False
        if line == self._header.line + 1 and width > 1 and not "".join(filled).strip("-"):
            return False
        row = Row(line, cells, self._spelling)
        label = name_key(cells[0])
        if label == self.columns[0].key and [name_key(cell) for cell in cells[:width]] == [c.key for c in self.columns]:
            raise row.error(self.columns[0], "the header is repeated. Were two files joined? Remove this line.")
        if label in self._totals:
            self.warnings.append(f"{self.source}, line {line}: the row of totals is left out.")
            return False
        if len(cells) < width:
            hint = " Does it use another separator than the header?" if len(cells) == 1 else ""
            raise row.error(self.columns[len(cells)], f"the row ends after {len(cells)} of {width} cells.{hint}")
        if any(cell.strip() for cell in cells[width:]):
            raise row.error(
                None, f"column {width + 1} has no name in the header. Does a value hold a separator but no quotes?"
            )
        return True

    def _header_error(self, problem: str) -> InputError:
        return InputError(f"{self.source}, line {self._header.line}: {problem}")


def _height(cells: Sequence[str]) -> int:
    """How many lines of the file a row takes."""
    return 1 + sum(len(_LINE_END.findall(cell)) for cell in cells)
