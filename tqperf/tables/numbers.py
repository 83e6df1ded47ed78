"""Numbers as people and spreadsheets spell them. A ValueError's text says what is wrong with one."""

import math
import re
import unicodedata
from collections.abc import Iterable

MISSING = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"})

_SPACED = re.compile(r"[+-]?\d{1,3}(?:[ '’]\d{3})+(?:[.,]\d*)?")  # noqa: RUF001
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SPELLINGS = {
    mark: re.compile(rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?")
    for mark, group in (".,", ",.")
}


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
    return "".join(mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(plain))
