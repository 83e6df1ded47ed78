"""Keeps users' text as text in terminals, Markdown, links and spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from tqperf.redaction import CONTROL_CHARACTERS

# After the single characters come what would make a bare address a link, and what would make a line's start a list.
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#!$]|:(?=//)|(?<=www)\.|^[-+=]")
_LIST_NUMBER = re.compile(r"^(\d+)(?=[.)]( |$))")
# GitHub notifies @name whatever is escaped. An invisible joiner keeps it from finding the name.
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=[A-Za-z0-9])")
_FORMULA_START = ("=", "+", "-", "@")


def printable(text: object) -> str:
    """`text` without the control characters that a terminal would obey. Line breaks and tabs stay."""
    return CONTROL_CHARACTERS.sub("\ufffd", str(text).replace("\r\n", "\n"))


def unbroken(text: str) -> str:
    """`text` on one line, with the spaces that align it."""
    return text if text.isprintable() else printable(re.sub(r"\s", " ", text))


def one_line(text: object) -> str:
    return printable(" ".join(str(text).split()))


def markdown_text(text: object) -> str:
    """`text` on one line, safe in a Markdown paragraph, heading, list item or table cell."""
    escaped = _LIST_NUMBER.sub(r"\1\\", _MARKUP.sub(lambda found: f"\\{found[0]}", one_line(text)))
    return _MENTION.sub("@\u2060", escaped)


def address(link: str) -> str:
    """`link` as a web address or a relative one. Any other scheme, such as `javascript:`, becomes part of a path."""
    return quote(link, safe="/#%?=" + ":&@+,;" * link.startswith(("http://", "https://")), errors="replace")


def csv_bytes(header: Sequence[object], rows: Iterable[Sequence[object]]) -> bytes:
    """UTF-8 CSV in which no text cell reads as a formula. Numbers stay numbers and None is an empty cell."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(inert, row) for row in (header, *rows))
    return buffer.getvalue().encode(errors="replace")


def inert(cell: object) -> object:
    risky = isinstance(cell, str) and (cell.startswith(("\t", "\r")) or cell.lstrip().startswith(_FORMULA_START))
    return f"'{cell}" if risky else cell
