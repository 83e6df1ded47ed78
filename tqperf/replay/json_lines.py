"""Arrival traces of one JSON object a line, such as Mooncake's."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from tqperf.errors import InputError
from tqperf.replay.arrivals import MAX_ROWS, MAX_TOKENS, UNKNOWN, Chunk, Trace, Wholes, to_microseconds
from tqperf.replay.layouts import LOOKS_LIKE_A_DATE, MOONCAKE, Layout, choose_layout, clock_of
from tqperf.tables.table import check_empty_lines
from tqperf.tables.values import name_key, parse_time, quoted

_LINES_PER_CHUNK = 2048


def json_trace(lines: Iterator[str], source: str, named: Layout | None, time_unit: str | None) -> Trace:
    """The first object's keys tell the format. `named` is what the user says it is."""
    blocks = _blocks(lines, source)
    head = next(blocks).filled()
    record = head.parse(0)
    spelled = {name_key(key): key for key in record}
    layout = choose_layout(spelled, named) or MOONCAKE
    keys = [spelled.get(name_key(name), name) for name in (layout.time, layout.input, layout.output or "")]
    for key in keys[:2]:
        if key not in record:
            present = quoted(", ".join(record))
            raise head.error(key, 0, f"it is missing among {present}. --columns names the keys to read.")
    layout = replace(layout, time=keys[0], input=keys[1], output=keys[2] or None)
    time = record[layout.time]
    first = None if isinstance(time, str) and LOOKS_LIKE_A_DATE.search(time) else head.number(0, record, layout.time)
    clock = clock_of(layout, layout.time, first, time_unit, partial(head.error, layout.time, 0))
    return Trace(source, layout, clock, _chunks(chain([head], blocks), layout, clock.unit), [])


def _blocks(lines: Iterator[str], source: str) -> Iterator["_Records"]:
    first, empty = 1, 0
    while texts := list(islice(lines, _LINES_PER_CHUNK)):
        numbers = range(first, first := first + len(texts))
        if first > MAX_ROWS:
            raise InputError(f"{source} has more than {MAX_ROWS:,} lines, which is the limit.")
        empty = empty + len(texts) if all(map(is_filler, texts)) else 0
        check_empty_lines(source, empty)
        if not empty:
            yield _Records(source, numbers, texts)


def _chunks(blocks: Iterable["_Records"], layout: Layout, unit: str | None) -> Iterator[Chunk]:
    plain_time = re.compile(re.escape(json.dumps(layout.time)) + r": ?([0-9]{1,20}+\.?+[0-9]*+)[,}]")
    for records in blocks:
        # Parsing every line, with its long list of block ids, would make a late window several times slower to reach.
        text = "".join(records.texts)
        times = np.fromiter(map(float, plain_time.findall(text)), np.float64)
        # The time that was found in a line with a second brace may be that of an inner object.
        if not unit or not len(times) == text.count("{") == len(records.texts):
            records = records.filled()
            read = records.number if unit else records.microseconds
            times = np.array([read(at, records.parse(at), layout.time) for at in range(len(records.texts))])
        error = partial(records.error, layout.time)
        microseconds = to_microseconds(times, unit, error) if unit else times.astype(np.int64)
        yield Chunk(microseconds, partial(records.requests, layout), error)


def is_filler(line: str) -> bool:
    return not line.strip() or line.startswith(("#", "//", "```"))


@dataclass(frozen=True)
class _Records:
    source: str
    lines: Sequence[int]
    texts: list[str]

    def filled(self) -> "_Records":
        kept = [position for position, text in enumerate(self.texts) if not is_filler(text)]
        return _Records(self.source, [self.lines[at] for at in kept], [self.texts[at] for at in kept])

    def requests(self, layout: Layout, start: int, stop: int) -> Wholes:
        rows = []
        for position in range(start, stop):
            record = self.parse(position)
            key = layout.output
            output = self._tokens(position, record, key) if key and record.get(key) is not None else UNKNOWN
            rows.append((self.lines[position], self._tokens(position, record, layout.input), output))
        return np.array(rows, np.int64).T

    def parse(self, position: int) -> dict[str, Any]:
        where = f"{self.source}, line {self.lines[position]}"
        try:
            record = json.loads(self.texts[position].rstrip())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{where}, column {error.colno}: each line must be one whole JSON object ({error.msg})."
            ) from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where}: the JSON is nested too deeply, or a number in it is too long.") from error
        if not isinstance(record, dict):
            raise InputError(f"{where}: each line must be one JSON object, as in JSON Lines.")
        return record

    def number(self, position: int, record: dict[str, Any], key: str) -> float:
        value = record.get(key)
        if value is None:
            raise self.error(key, position, "it is missing, and every request needs it.")
        with suppress(TypeError, ValueError, OverflowError):
            if not isinstance(value, bool) and math.isfinite(number := float(value)):
                return number
        raise self.error(key, position, f"{value!r:.80} is not a finite number.")

    def microseconds(self, position: int, record: dict[str, Any], key: str) -> int:
        """A date, since 1970."""
        try:
            return round(parse_time(str(record.get(key)), None).timestamp() * 1e6)
        except ValueError as error:
            raise self.error(key, position, f"{record.get(key)!r:.80} {error}.") from error

    def _tokens(self, position: int, record: dict[str, Any], key: str) -> int:
        count = self.number(position, record, key)
        if not count.is_integer() or not 0 <= count <= MAX_TOKENS:
            raise self.error(key, position, f"a token count is a whole number between 0 and {MAX_TOKENS:,}.")
        return int(count)

    def error(self, key: str, position: int, problem: str) -> InputError:
        return InputError(f"{self.source}, line {self.lines[position]}, key '{key}': {problem}")
