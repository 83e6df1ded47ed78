"""Mooncake's arrival traces: one JSON object a line."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from tqperf.errors import InputError
from tqperf.replay.arrivals import MAX_ROWS, MAX_TOKENS, UNKNOWN, Chunk, Wholes, to_microseconds

_LINES_PER_CHUNK = 2048
_TIMESTAMP = re.compile(r'"timestamp": ?([0-9]{1,20}+\.?+[0-9]*+)[,}]')


def json_chunks(lines: Iterator[str], source: str, time_unit: str | None) -> Iterator[Chunk]:
    first = 1
    while texts := list(islice(lines, _LINES_PER_CHUNK)):
        numbers = range(first, first := first + len(texts))
        if first > MAX_ROWS:
            raise InputError(f"{source} has more than {MAX_ROWS:,} lines, which is the limit.")
        # Parsing every line, with its long list of block ids, would make a late window several times slower to reach.
        times = np.fromiter(map(float, _TIMESTAMP.findall("".join(texts))), np.float64)
        records = _Records(source, numbers, texts)
        if len(times) != len(texts):
            kept = [position for position, text in enumerate(texts) if not is_filler(text)]
            records = _Records(source, [numbers[at] for at in kept], [texts[at] for at in kept])
            times = np.array([records.number(at, records.parse(at), "timestamp") for at in range(len(kept))])
        if len(times):
            microseconds = to_microseconds(times, time_unit or "ms", records.time_error)
            yield Chunk(microseconds, records.requests, records.time_error)


def is_filler(line: str) -> bool:
    return not line.strip() or line.startswith(("#", "//", "```"))


@dataclass(frozen=True)
class _Records:
    source: str
    lines: Sequence[int]
    texts: list[str]

    def requests(self, start: int, stop: int) -> Wholes:
        rows = []
        for position in range(start, stop):
            record = self.parse(position)
            self.number(position, record, "timestamp")
            output = UNKNOWN if record.get("output_length") is None else self._tokens(position, record, "output_length")
            rows.append((self.lines[position], self._tokens(position, record, "input_length"), output))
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
            raise self._error(position, key, "it is missing, and every request needs it.")
        with suppress(TypeError, ValueError, OverflowError):
            if not isinstance(value, bool) and math.isfinite(number := float(value)):
                return number
        raise self._error(position, key, f"{value!r:.80} is not a finite number.")

    def time_error(self, position: int, problem: str) -> InputError:
        return self._error(position, "timestamp", problem)

    def _tokens(self, position: int, record: dict[str, Any], key: str) -> int:
        count = self.number(position, record, key)
        if not count.is_integer() or not 0 <= count <= MAX_TOKENS:
            raise self._error(position, key, f"a token count is a whole number between 0 and {MAX_TOKENS:,}.")
        return int(count)

    def _error(self, position: int, key: str, problem: str) -> InputError:
        return InputError(f"{self.source}, line {self.lines[position]}, key '{key}': {problem}")
