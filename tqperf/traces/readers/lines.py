"""Files of one JSON object a line, plain or gzipped, read in bounded pieces and as far as they go."""

import gzip
import io
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

CHUNK_BYTES = 2 * 2**20
CHUNKS_PER_TABLE = 24
LONGEST_LINE = 16 * 2**20
_GZIP_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile)


def head(path: Path, size: int = 2**18) -> bytes:
    """The first bytes of the content."""
    return next(LineFile(path, size).chunks(), b"")


class LineFile:
    """Reads one file and keeps account of what it loses."""

    def __init__(self, path: Path, chunk_bytes: int = CHUNK_BYTES) -> None:
        self.path = path
        self.bad_lines = 0
        self._chunk_bytes = chunk_bytes
        self._first_bad: int | None = None
        self._lines = 0
        self._stopped: str | None = None
        self._bad_text = False

    def chunks(self) -> Iterator[bytes]:
        """The content in pieces that end with a whole line, but for the last."""
        parts: list[bytes] = []
        held = 0
        with self.path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            while part := self._read(file):
                held += len(part)
                # A cut after "}\n" never separates the halves of a record that has a line break in a name.
                cut = (part.rfind(b"}\n") + 1 or part.rfind(b"\n")) + 1 if held >= self._chunk_bytes else 0
                if cut:
                    yield b"".join([*parts, part[:cut]])
                    parts, held = [part[cut:]], len(part) - cut
                elif held > self._chunk_bytes + LONGEST_LINE:
                    self._stopped = f"a line is longer than {LONGEST_LINE // 2**20} MiB"
                    break
                else:
                    parts.append(part)
        if last := b"".join(parts):
            yield last

    def _read(self, file: io.BufferedIOBase) -> bytes:
        try:
            # Unlike read, read1 hands over what it has inflated before it meets the damage.
            return file.read1(2**16)
        except _GZIP_DAMAGE as error:
            self._stopped = (
                "the gzip stream is cut short" if isinstance(error, EOFError) else f"bad gzip data ({error})"
            )
            return b""

    def tables(self) -> Iterator[Any]:
        """Tables of `number` and `line`, without the brackets and commas of a JSON array."""
        # Lines are split in pieces that fit the processor's cache, and parsed in far larger ones.
        chunks = self.chunks()
        while batches := [self._split(chunk) for chunk in islice(chunks, CHUNKS_PER_TABLE)]:
            yield pa.Table.from_batches(batches)

    def _split(self, chunk: bytes) -> Any:
        if not chunk.isascii():
            written, chunk = chunk, chunk.decode("utf-8-sig", "replace").encode()
            self._bad_text |= not written.endswith(chunk)
        ends = np.flatnonzero(np.frombuffer(chunk, np.uint8)[:-1] == ord("\n")) + 1
        offsets = np.concatenate([[0], ends, [len(chunk)]]).astype(np.int32)
        lines = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(chunk))
        numbers = np.arange(len(lines)) + self._lines + 1
        self._lines += len(lines)
        return pa.record_batch({"number": numbers, "line": pc.ascii_trim(lines, " \t\r\n,[]")})

    def lost(self, numbers: Any) -> None:
        """Record the numbers of lines that could not be used."""
        if len(numbers):
            self.bad_lines += len(numbers)
            self._first_bad = self._first_bad or pc.min(numbers).as_py()

    def warnings(self) -> list[str]:
        found = []
        if self._stopped:
            found.append(f"{self._stopped}; everything after line {self._lines:,} is lost")
        elif not self._lines:
            found.append("it is empty, so its process's events are missing")
        if self.bad_lines == 1:
            found.append(f"line {self._first_bad:,} is not a whole record and was skipped")
        elif self.bad_lines:
            found.append(
                f"{self.bad_lines:,} lines are not whole records and were skipped, "
                f"the first at line {self._first_bad:,}"
            )
        if self._bad_text and self.bad_lines:
            found.append("some of its text is not valid UTF-8, and those bytes were replaced")
        elif self._bad_text:
            found.append("some names are not valid UTF-8; their bad bytes were replaced, and no event was lost to that")
        return found
