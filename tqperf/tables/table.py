"""A table of text, streamed as typed cells, with everything that is not a data row taken out or refused.

Every table that tqperf reads follows these rules: old benchmark CSV files, series for `tqperf check`, step tables and
arrival traces. An error names the file, the line and the column, and exits with status 2.

- UTF-8, with or without a byte-order mark; LF, CRLF or CR: Reads it. Any other encoding is refused.
- gzip, in a file of any name or in a pipe: Unpacks it, except for old benchmark files. Damaged or cut data is refused.
- Commas, semicolons, tabs or bars: Uses the separator of the header. Cells may be quoted or padded.
- Colour codes, NUL padding or separate accents in a name: Reads the name as it looks.
- A title, export details or `sep=;` above the header: Skips to the first line that has the expected column names.
- `Request Rate`, `request_rate`, `REQUEST-RATE`: One name: only letters and digits count. Column order is free.
- Empty rows, `#` remarks, a code fence, dashes below the header, empty cells after the last column: Skips them.
- One row that starts with `Total` or `Sum`: Leaves it out, with a warning.
- A short or long row, a repeated header, an open quote, two columns of one name, no rows: Refuses the file.

Tables are streamed, and the limits apply to the unpacked text. The first 100,000 cells decide the decimal mark and the
order of day and month.

- Lines above the header: 100.
- Columns: 20,000.
- Characters in a line, in a cell: 4,194,304 and 131,072.
- Consecutive lines without data: 2,000,000.
- Rows: 2,000,000; arrival traces have their own limit.
"""

import csv
import gzip
import io
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import accumulate, chain, islice
from operator import itemgetter
from typing import TextIO, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tqperf.errors import InputError
from tqperf.tables import values
from tqperf.tables.values import name_key, quoted

MAX_ROWS = 2_000_000
MAX_COLUMNS = 20_000
MAX_LINE_CHARS = 2**22
MAX_TITLE_LINES = 100
# More than a spreadsheet's whole sheet. Without it, a small gzip file of empty lines could be read for hours.
MAX_EMPTY_LINES = 2_000_000
_BLOCK_CHARS = 2**18
_BATCH_CELLS = 4_000
_SPELLING_BATCHES = 25
# On a tie the first wins, so that a single column is not split at its decimal commas.
_SEPARATORS = "\t,;|"
_TOTALS = ("total", "totals", "grandtotal", "sum")
_LINE_END = re.compile(r"\r\n|\r|\n")

IsHeader = Callable[[Sequence[str]], bool]
Value = TypeVar("Value")


@contextmanager
def open_lines(path: str | os.PathLike[str], unpack: bool = False) -> Iterator[Iterator[str]]:
    """The lines of a UTF-8 file with their line ends. Whatever stops the reading is an InputError.

    With `unpack` the file may be gzipped, so its size says nothing about how much there is to read.
    """
    with ExitStack() as stack:
        try:
            file = stack.enter_context(open(path, "rb"))
            # A pipe has no name to go by, and may have only one byte ready. No text starts with this one.
            packed = unpack and file.peek(1).startswith(b"\x1f")
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        stream = io.TextIOWrapper(gzip.GzipFile(fileobj=file) if packed else file, "utf-8-sig", newline="")
        yield chain.from_iterable(_blocks(stack.enter_context(stream), path))


def _blocks(stream: TextIO, path: str | os.PathLike[str]) -> Iterator[io.StringIO]:
    """Whole lines a block at a time, which bounds a line's length at no cost per line."""
    try:
        while block := stream.read(_BLOCK_CHARS):
            rest = stream.readline(MAX_LINE_CHARS)
            if len(rest) == MAX_LINE_CHARS:
                raise InputError(f"{path} has a line of more than {MAX_LINE_CHARS:,} characters, which is the limit.")
            yield io.StringIO(block + rest, newline="")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Unpack it, or save it as UTF-8 ('CSV UTF-8').") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is a gzip file that is damaged or cut short ({error}).") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def check_empty_lines(source: str, count: int) -> None:
    if count > MAX_EMPTY_LINES:
        raise InputError(f"{source} has more than {MAX_EMPTY_LINES:,} lines on end without data, which is the limit.")


def any_of(*names: str) -> IsHeader:
    """Takes the first line that has one of these column names for the header."""
    wanted = set(map(name_key, names))
    return lambda keys: not wanted.isdisjoint(keys)


@dataclass(frozen=True)
class Column:
    index: int
    name: str  # as typed, without padding
    key: str  # name_key(name)


@dataclass(frozen=True, slots=True)
class Row:
    """Each getter gives None for a missing value, and for a column that is None."""

    line: int
    cells: Sequence[str]
    table: "InputTable"

    def text(self, column: Column | None) -> str | None:
        return (values.visible(self.cells[column.index]) or None) if column else None

    def number(self, column: Column | None) -> float | None:
        return self._parsed(column, values.parse_number)

    def whole(self, column: Column | None) -> int | None:
        return self._parsed(column, values.parse_whole)

    def time(self, column: Column | None) -> datetime | None:
        day_first = self.table.day_first(column) if column else None
        return self._parsed(column, lambda text, marks: values.parse_time(text, day_first, marks))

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
        return InputError(f"{self.table.source}, line {self.line}{where}: {problem}")

    def _parsed(self, column: Column | None, parse: Callable[[str, str], Value]) -> Value | None:
        if column is None or values.is_missing(text := self.cells[column.index]):
            return None
        try:
            return parse(text, self.table.decimal_marks)
        except ValueError as error:
            raise self.error(column, f"{quoted(text.strip())} {error}.") from error


@dataclass(frozen=True)
class RowBatch:
    """Consecutive rows. Its getters need a value in every row, and read plainly spelled columns at C speed."""

    lines: Sequence[int]
    cells: Sequence[Sequence[str]]
    table: "InputTable"

    def __iter__(self) -> Iterator[Row]:
        return map(self.row, range(len(self.cells)))

    def row(self, position: int) -> Row:
        return Row(self.lines[position], self.cells[position], self.table)

    def part(self, start: int, stop: int) -> "RowBatch":
        return RowBatch(self.lines[start:stop], self.cells[start:stop], self.table)

    def numbers(self, column: Column) -> NDArray[np.float64]:
        if self.table.decimal_marks == ".":
            with suppress(ValueError):
                numbers = np.fromiter(map(float, self._texts(column)), np.float64)
                if np.isfinite(numbers).all():
                    return numbers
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
        return np.array([(row.required(column, Row.time) - values.EPOCH) // tick for row in self], np.int64)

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
    """Its rows can be read once. The first of them show how it spells numbers and dates.

    The header is the first line whose column names, each as its `name_key`, satisfy `is_header`. If there is none,
    `expected` completes the message "… has no header with …".
    """

    def __init__(
        self, lines: Iterator[str], source: str, is_header: IsHeader, expected: str, max_rows: int = MAX_ROWS
    ) -> None:
        self.source = source
        self.warnings: list[str] = []
        self._header_line, self._separator, names = _find_header(lines, source, is_header, expected)
        if len(names) > MAX_COLUMNS:
            raise InputError(f"{source} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}.")
        self.columns = [Column(index, name, name_key(name)) for index, name in enumerate(names)]
        self._max_rows = max_rows
        raw = self._raw_batches(lines)
        first = list(islice(raw, _SPELLING_BATCHES))
        self._first_rows = [row for _, rows in first for row in rows]
        self._raw = chain(first, raw)
        self._day_first: dict[int, bool | None] = {}
        labels = Counter(row[0] for row in self._first_rows if row)
        # A label that starts several rows is data: a series may well be called "total".
        self._totals = set(_TOTALS) - {name_key(label) for label, count in labels.items() if count > 1}

    @cached_property
    def decimal_marks(self) -> str:
        return values.decimal_marks_of({cell for row in self._first_rows for cell in row}, self._separator)

    def day_first(self, column: Column) -> bool | None:
        index = column.index
        if index not in self._day_first:
            self._day_first[index] = values.day_first_in(row[index] for row in self._first_rows if index < len(row))
        return self._day_first[index]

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
        count, last_line = 0, self._header_line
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
                yield RowBatch(lines, rows, self)
        if not count:
            raise self._header_error("there are no rows below this header.")

    def _raw_batches(self, lines: Iterator[str]) -> Iterator[tuple[Sequence[int], list[list[str]]]]:
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
        size = max(1, _BATCH_CELLS // len(self.columns))
        while True:
            start = self._header_line + reader.line_num + 1
            rows: list[list[str]] = []
            try:
                rows.extend(islice(reader, size))
            except csv.Error as error:
                line = start + sum(map(_height, rows))
                raise InputError(f"{self.source}, line {line}: {error}. Is a quote left open?") from error
            if not rows:
                return
            stop = self._header_line + reader.line_num + 1
            if stop - start == len(rows):
                yield range(start, stop), rows
                continue
            starts = list(accumulate(map(_height, rows[:-1]), initial=start))
            # An open quote swallows the rows below it, up to the final line end.
            last = rows[-1][-1] if rows[-1] else ""
            if last.endswith(("\n", "\r")) and self._separator in last:
                raise InputError(f"{self.source}, line {starts[-1]}: a quote is opened and never closed.")
            yield starts, rows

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
        if line == self._header_line + 1 and width > 1 and not "".join(filled).strip("-"):
            return False
        row = Row(line, cells, self)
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
        return InputError(f"{self.source}, line {self._header_line}: {problem}")


def _find_header(lines: Iterator[str], source: str, is_header: IsHeader, expected: str) -> tuple[int, str, list[str]]:
    """Its line, separator and names. `lines` goes on below it."""
    first = None
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES + 1), 1):
        first = first or line.strip()
        splits = {separator: _names(line, separator) for separator in _SEPARATORS}
        fitting = [sep for sep, names in splits.items() if names and is_header([name_key(name) for name in names])]
        if fitting:
            separator = max(fitting, key=lambda sep: (len(splits[sep]), sep in line))
            return number, separator, splits[separator]
    if not first:
        raise InputError(f"{source} is empty.")
    raise InputError(
        f"{source} has no header with {expected}, separated by commas, semicolons, tabs or bars. "
        f"It begins {quoted(first)}."
    )


def _names(line: str, separator: str) -> list[str]:
    try:
        names = [name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []
    while names and not names[-1]:
        names.pop()
    return names


def _height(cells: Sequence[str]) -> int:
    """How many lines of the file a row takes."""
    return 1 + sum(len(_LINE_END.findall(cell)) for cell in cells)
