"""A user's file as a stream of lines."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import TextIO

from tqperf.errors import InputError

MAX_LINE_CHARS = 2**22
_BLOCK_CHARS = 2**18


@contextmanager
def open_lines(path: str | os.PathLike[str]) -> Iterator[Iterator[str]]:
    """The lines of a UTF-8 file with their line ends. Whatever stops the reading is an InputError."""
    try:
        stream = open(path, encoding="utf-8-sig", newline="")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    with stream:
        yield chain.from_iterable(_blocks(stream, path))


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
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def quoted(text: str) -> str:
    """Users' text for a message: short, and with control characters spelled out."""
    return repr(text if len(text) <= 80 else text[:80] + "…")
