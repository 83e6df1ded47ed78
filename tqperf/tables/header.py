"""Finds the header below any title rows, and with it the separator."""

import csv
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from tqperf.errors import InputError
from tqperf.tables.text import quoted

MAX_TITLE_LINES = 100
MAX_COLUMNS = 20_000
# On a tie the first wins, so that a single column is not split at its decimal commas.
_SEPARATORS = "\t,;|"

IsHeader = Callable[[Sequence[str]], bool]


@dataclass(frozen=True)
class Column:
    index: int
    name: str  # as typed, without padding
    key: str  # name_key(name)


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    columns: tuple[Column, ...]


def name_key(name: str) -> str:
    """What two spellings of a column name share: its letters and digits, in lower case."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def any_of(*names: str) -> IsHeader:
    """Takes the first line that has one of these column names for the header."""
    wanted = set(map(name_key, names))
    return lambda keys: not wanted.isdisjoint(keys)


def find_header(lines: Iterator[str], source: str, is_header: IsHeader, expected: str) -> Header:
    """Consumes `lines` up to and including the header."""
    first = None
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES + 1), 1):
        first = first or line.strip()
        splits = {separator: _names(line, separator) for separator in _SEPARATORS}
        fitting = [sep for sep, names in splits.items() if names and is_header([name_key(name) for name in names])]
        if not fitting:
            continue
        separator = max(fitting, key=lambda sep: (len(splits[sep]), sep in line))
        names = splits[separator]
        if len(names) > MAX_COLUMNS:
            raise InputError(f"{source} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}.")
        return Header(number, separator, tuple(Column(i, name, name_key(name)) for i, name in enumerate(names)))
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
