"""Bytes in a folder or a bucket, through `pyarrow.fs`.

The store is `--results URI`, else `TQPERF_RESULTS`, else `./results`. A bucket takes these credentials:

- `s3://BUCKET/PREFIX`: `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, `AWS_PROFILE`, or the machine's role.
  `AWS_ENDPOINT_URL` names a store other than Amazon's.
- `gs://BUCKET/PREFIX`: `GOOGLE_APPLICATION_CREDENTIALS`, `gcloud auth application-default login`, or the machine's
  account.

The bucket must exist, and the keys must be able to list, read, write and delete below `PREFIX`. They need no right to
the bucket as a whole. On S3 that is `s3:GetObject`, `s3:PutObject` and `s3:DeleteObject` on `BUCKET/PREFIX/*`, and
`s3:ListBucket` where `s3:prefix` is like `PREFIX/*`. On `gs://`, finding the runs lists every file below `PREFIX/runs`,
because Arrow cannot list that store's folders.

A bad URI, bucket or key is refused before anything is measured. Keep keys in the environment of `serve` or the worker.
Keys in a URI work, and every flow hides them in its parameters, states, logs, events and pages. But typed as a run's
parameter in the UI or to `prefect deployment run`, they reach Prefect's database first, and are hidden there only when
the run starts. Saved as a deployment's default, they stay.
"""

import mimetypes
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

from tqperf.errors import InputError, StoreError
from tqperf.redaction import redact_text
from tqperf.results.files import write_file

_ADVICE = {
    "NO_SUCH_BUCKET|NOT_FOUND.*(ListObjects|Upload)": "Create the bucket first; tqperf never does.",
    "INVALID_ACCESS_KEY|SIGNATURE_DOES": "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
    "ACCESS_DENIED": "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and that their policy covers this prefix.",
    "NETWORK_CONNECTION": "Check that it is up; a store other than Amazon's needs AWS_ENDPOINT_URL.",
}
# What Arrow says of a prefix that holds nothing, in S3 and in Google's store.
_EMPTY_PREFIX = re.compile(r"\[Errno 2\] Path does not exist|No such file or directory")
# A bucket that is busy says so at once, and waiting helps. One that does not answer has had its seconds already.
_BUSY = re.compile(r"SLOW_DOWN|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|THROTTLING|HTTP status (429|5\d\d)")
_PAUSES_S = (0.25, 1, 3)
_CLOCKS_DIFFER_S = 2  # a bucket's and this host's, at most

Answer = TypeVar("Answer")


def resolve_uri(uri: str | os.PathLike[str] | None) -> str:
    """The store that a `--results` value means. A folder comes back as an absolute path."""
    text = os.fspath(uri or os.environ.get("TQPERF_RESULTS") or "results")
    if re.match(r"(s3|gs|gcs):(?!//)", text, re.IGNORECASE):
        raise StoreError("A bucket's URI needs two slashes, as in s3://BUCKET/PREFIX.")
    return text if "://" in text else os.path.abspath(os.path.expanduser(text))


def without_login(uri: str) -> str:
    """`uri` less the `KEY:SECRET@` before its bucket."""
    return re.sub(r"(?<=://)[^/:@]*:[^?]*@", "", uri)


def _connect(uri: str) -> tuple[Any, str]:
    """The file system and root path of a store, with limits that make a dead store cost seconds, not minutes."""
    scheme, separator, rest = uri.partition("://")
    scheme = scheme.lower()
    if not separator:
        return fs.LocalFileSystem(), uri
    if scheme not in ("s3", "gs", "gcs", "file"):
        raise OSError("a store is a folder, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX")
    if scheme != "file" and not rest.partition("?")[0].partition("/")[0].rpartition("@")[2]:
        raise OSError("it names no bucket")
    try:
        parsed, root = fs.FileSystem.from_uri(f"{scheme}://{rest}".replace(" ", "%20"))
    except pa.ArrowException as error:
        # Arrow quotes the URI, or a piece of it, and a login that breaks the syntax would escape redaction.
        if "@" in rest:
            raise OSError("the URI is malformed; percent-encode its keys, or put them in the environment") from None
        raise OSError(str(error)) from None
    if scheme == "file":
        return parsed, root
    # A URI cannot carry these limits, and pickling is the one way to read back the options that it did carry.
    options = parsed.__reduce__()[1][0]
    if scheme == "s3":
        limits = {"connect_timeout": 3, "request_timeout": 4, "retry_strategy": fs.AwsStandardS3RetryStrategy(2)}
        return fs.S3FileSystem(**options | limits | {"allow_delayed_open": True, "background_writes": False}), root
    return fs.GcsFileSystem(
        **options | {"retry_time_limit": options["retry_time_limit"] or timedelta(seconds=10)}
    ), root


def _patiently(request: Callable[[], Answer]) -> Answer:
    for pause in _PAUSES_S:
        try:
            return request()
        except OSError as error:
            if not _BUSY.search(str(error)):
                raise
        time.sleep(pause)
    return request()


class Location:
    """Names are relative and use slashes. Every failure is a StoreError."""

    def __init__(self, uri: str | os.PathLike[str] | None = None) -> None:
        self.uri = resolve_uri(uri)
        self.label = without_login(self.uri).partition("?")[0].rstrip("/") if "://" in self.uri else self.uri
        with self._failing("open"):
            self._fs, root = _connect(self.uri)
        self.root = str(root).rstrip("/")
        self.is_local = isinstance(self._fs, fs.LocalFileSystem)

    def address(self, name: str) -> str:
        """The full path or URI of `name`, for people."""
        return f"{self.label}/{name}"

    def web_address(self) -> str | None:
        """Where a browser finds a bucket's root, if the bucket lets it in."""
        if self.is_local:
            return None
        options = self._fs.__reduce__()[1][0]
        endpoint = options.get("endpoint_override")
        if self._fs.type_name == "s3":
            endpoint = endpoint or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
            endpoint = endpoint or f"https://s3.{self._fs.region}.amazonaws.com"
        endpoint = endpoint or "https://storage.cloud.google.com"
        origin = endpoint if "://" in endpoint else f"{options.get('scheme') or 'https'}://{endpoint}"
        return f"{without_login(origin).rstrip('/')}/{quote(self.root)}"

    def write(self, name: str, data: bytes) -> None:
        """Publish `data` whole or not at all."""
        path = f"{self.root}/{name}"

        def upload() -> None:
            # Without its type, a browser would download a page instead of showing it.
            metadata = {"Content-Type": mimetypes.guess_type(name)[0] or "application/octet-stream"}
            with self._fs.open_output_stream(path, compression=None, metadata=metadata) as stream:
                stream.write(data)

        with self._failing("write to"):
            if self.is_local:
                write_file(Path(path), data)
            else:
                _patiently(upload)

    def read(self, name: str) -> bytes | None:
        """The content of `name`, or None if there is no such file."""

        def download() -> bytes:
            # A stream would make a request for every few kilobytes.
            with self._fs.open_input_file(f"{self.root}/{name}") as file:
                return bytes(file.read())

        with self._failing("read"):
            try:
                return _patiently(download)
            except FileNotFoundError:
                return None

    def exists(self, name: str) -> bool:
        with self._failing("read"):
            return bool(_patiently(lambda: self._fs.get_file_info(f"{self.root}/{name}")).is_file)

    def check_reachable(self) -> None:
        self._list("history", fs.FileType.File, recursive=False)

    def delete(self, name: str) -> None:
        with self._failing("write to"):
            self._fs.delete_file(f"{self.root}/{name}")

    def folders(self, name: str) -> list[str]:
        """The names of the folders directly in `name`, sorted."""
        if self._fs.type_name == "gcs":
            # Arrow lists only those folders of Google's store that have a marker object, and writing a file makes none.
            tops = {file.partition("/")[0] for file in self.files(name) if "/" in file}
            return sorted(top for top in tops if not top.startswith("."))
        return sorted(self._list(name, fs.FileType.Directory, recursive=False))

    def files(self, name: str) -> list[str]:
        """The files at any depth below `name`, relative to it and sorted."""
        return sorted(self._list(name, fs.FileType.File, recursive=True))

    def stamps(self, name: str) -> dict[str, str]:
        """The same files, each with a text that changes when the file is written after this returns."""
        found = self._list(name, fs.FileType.File, recursive=True)
        # S3 lists whole seconds, so a new file could be rewritten under the same stamp until its second has ended.
        newest = max((info.mtime_ns for info in found.values()), default=0) / 1e9
        time.sleep(max(0, min(1, newest + 1 + _CLOCKS_DIFFER_S - time.time())))
        return {file: f"{info.size} {info.mtime_ns}" for file, info in found.items()}

    def _list(self, name: str, kind: object, recursive: bool) -> dict[str, Any]:
        base = f"{self.root}/{name}".rstrip("/")
        with self._failing("read"):
            # `allow_not_found` would pass a missing bucket off as an empty one, and keys that are limited to a prefix
            # may not ask about the bucket itself. So the listing's own error has to tell the two apart.
            selector = fs.FileSelector(base, allow_not_found=self.is_local, recursive=recursive)
            try:
                found = _patiently(lambda: self._fs.get_file_info(selector))
            except OSError as error:
                if not _EMPTY_PREFIX.match(str(error)):
                    raise
                return {}
        return {one.path[len(base) + 1 :]: one for one in found if one.type == kind and one.base_name[:1] != "."}

    @contextmanager
    def _failing(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, InputError, pa.ArrowException) as error:
            cause = str(error.__cause__ if isinstance(error, InputError) else error)
            advice = next((advice for sign, advice in _ADVICE.items() if re.search(sign, cause)), "")
            message = f"Cannot {action} the store {self.label}: {cause.rstrip('.')}. {advice}"
            raise StoreError(redact_text(message.strip())) from error
