"""Bytes in a folder or a bucket, through `pyarrow.fs`."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from tqperf.errors import StoreError
from tqperf.redaction import redact_text


def resolve_uri(uri: str | os.PathLike[str] | None) -> str:
    """The store that a `--results` value means. A folder comes back as an absolute path."""
    text = os.fspath(uri or os.environ.get("TQPERF_RESULTS") or "results")
    return text if "://" in text else str(Path(text).expanduser().absolute())


class Location:
    """Names are relative and use slashes. Every failure is a StoreError."""

    def __init__(self, uri: str | os.PathLike[str] | None = None) -> None:
        self.uri = resolve_uri(uri)
        self.label = redact_text(self.uri.partition("?")[0] if "://" in self.uri else self.uri).rstrip("/")
        with self._failing("open"):
            self._fs, root = fs.FileSystem.from_uri(self.uri) if "://" in self.uri else (fs.LocalFileSystem(), self.uri)
        self._root = str(root).rstrip("/")
        self.is_local = isinstance(self._fs, fs.LocalFileSystem)

    def address(self, name: str) -> str:
        """The full path or URI of `name`, for people."""
        return f"{self.label}/{name}"

    def write(self, name: str, data: bytes) -> None:
        """Publish `data` whole or not at all."""
        path = f"{self._root}/{name}"
        with self._failing("write to"):
            if not self.is_local:
                with self._fs.open_output_stream(path, compression=None) as stream:
                    stream.write(data)
                return
            draft = Path(path).with_name(f".{secrets.token_hex(8)}.tmp")
            draft.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(data)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def read(self, name: str) -> bytes | None:
        """The content of `name`, or None if there is no such file."""
        with self._failing("read"):
            try:
                with self._fs.open_input_stream(f"{self._root}/{name}", compression=None) as stream:
                    return bytes(stream.read())
            except FileNotFoundError:
                return None

    def delete(self, name: str) -> None:
        with self._failing("write to"):
            self._fs.delete_file(f"{self._root}/{name}")

    def folders(self, name: str) -> list[str]:
        """The names of the folders directly in `name`, sorted."""
        return self._list(name, fs.FileType.Directory, recursive=False)

    def files(self, name: str) -> list[str]:
        """The files at any depth below `name`, relative to it and sorted."""
        return self._list(name, fs.FileType.File, recursive=True)

    def _list(self, name: str, kind: object, recursive: bool) -> list[str]:
        base = f"{self._root}/{name}".rstrip("/")
        with self._failing("read"):
            found = self._fs.get_file_info(fs.FileSelector(base, allow_not_found=True, recursive=recursive))
        return sorted(
            info.path[len(base) + 1 :] for info in found if info.type == kind and not info.base_name.startswith(".")
        )

    @contextmanager
    def _failing(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise StoreError(redact_text(f"Cannot {action} the store {self.label}: {error}")) from error
