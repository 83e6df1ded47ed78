"""The JSON records in a file, and cautious access to their values."""

import json
import math
import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from tqperf.errors import InputError

MAX_FILE_BYTES = 2**28
MAX_DAMAGED = 100
_DECODER = json.JSONDecoder()
# An array's brackets and commas are stepped over, so that its whole elements survive a damaged one.
_REMARK = re.compile(r"(?:#|//|```).*")
_BETWEEN = re.compile(rf"(?:[\s\ufeff,\[\]]+|{_REMARK.pattern})*")
_TEXT_OR_LAST_COMMA = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|,(?=\s*[}\]])')
# vLLM and SGLang start a record with one of these keys, and append it straight after a record that was cut short.
_RECORD_START = r'\{"(?:date|backend|tag)"'
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_HUB_NAME = re.compile(r"[\w-]+/[^/.]+")

Record = dict[str, Any]


class UnreadableRecord(ValueError):
    """A tool's record that cannot be trusted. The text says why."""


def read_records(path: str, warnings: list[str]) -> Iterator[tuple[int, Record]]:
    """Each object with its line, whether the file holds one, an array, or several in a row. Damage is a warning."""
    try:
        text = _read_text(path)
    except InputError as error:
        warnings.append(str(error))
        return
    position = counted = damaged = open_arrays = 0
    line, is_mended = 1, False
    while between := _BETWEEN.match(text, position):
        start = between.end()
        brackets = _REMARK.sub("", between[0])
        open_arrays += brackets.count("[") - brackets.count("]")
        line, counted = line + text.count("\n", counted, start), start
        if start == len(text):
            break
        try:
            value, position = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            if not is_mended:  # editing by hand leaves a comma before a closing bracket
                text, is_mended = _TEXT_OR_LAST_COMMA.sub(lambda found: found[1] or " ", text), True
                position = start
                continue
            warnings.append(f"{path}, line {line}: a damaged or cut record is left out ({_cause(error)}).")
            if (damaged := damaged + 1) == MAX_DAMAGED:
                warnings.append(f"{path}: reading stops after {MAX_DAMAGED} damaged records.")
                return
            position = _next_record(text, start)
            continue
        if isinstance(value, dict):
            yield line, value
    if not damaged and (open_arrays > 0 or not position):
        warnings.append(f"{path}, line {line}: the file is {'cut short' if open_arrays > 0 else 'empty'}.")


def _read_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as stream:
            if os.fstat(stream.fileno()).st_size > MAX_FILE_BYTES:
                raise InputError(f"{path} is left out: it is above the limit of {MAX_FILE_BYTES // 2**20} MiB.")
            return stream.read()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is left out: it is not UTF-8 text.") from error
    except OSError as error:
        raise InputError(f"{path} is left out: {error.strerror or error}.") from error


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    return "it is nested too deeply, or a number is too long"


def _next_record(text: str, start: int) -> int:
    """The next brace that is indented no deeper than the damaged record: deeper ones are its own parts."""
    before = text[text.rfind("\n", 0, start) + 1 : start]
    indent = len(before) - len(before.lstrip())
    found = re.compile(rf"(?<=\n)[ \t]{{0,{indent}}}\{{|{_RECORD_START}").search(text, start + 1)
    return found.start() if found else len(text)


def dig(value: Any, *paths: str) -> Any:
    """The first value found at one of the dotted paths. A list stands for its first element."""
    for path in paths:
        found = value
        for key in path.split("."):
            found = found.get(key) if isinstance(found, dict) else None
            found = next(iter(found), None) if isinstance(found, list) else found
        if found is not None:
            return found
    return None


def amount(value: Any) -> float | None:
    """A finite number that is not negative, which may be written as text. Anything else is unknown."""
    if value is None or isinstance(value, bool):
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and number >= 0 else None


def count(value: Any) -> int | None:
    number = amount(value)
    return round(number) if number is not None and number < 2**40 else None


def name(value: Any) -> str | None:
    """Text that can be stored: JSON and file names can both carry lone surrogates."""
    return (value.strip()[:1000].encode(errors="replace").decode() or None) if isinstance(value, str) else None


def flag(value: Any) -> bool | None:
    """True or false, which may be written as text."""
    return _FLAGS.get(str(value).strip().lower())


def data_name(value: Any) -> str | None:
    """A data set's name on a hub, or the last part of its path or address, since the rest may be private."""
    text = name(value) or ""
    return text if _HUB_NAME.fullmatch(text) else re.split(r"[/\\]", text.partition("?")[0].rstrip("/"))[-1] or None


def moment(value: Any) -> datetime | None:
    """An ISO time, or the same digits as 20250922-063727. One without a zone is taken as UTC."""
    try:
        time = datetime.fromisoformat(value)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (TypeError, ValueError, OverflowError):
        return None


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return amount(numerator / denominator) if numerator is not None and denominator else None
