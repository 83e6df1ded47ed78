"""A bucket's index: one file that holds a copy of everything that the last check of the history read.

`tqperf check` keeps a copy of the manifests, statuses, cells and notes that it has read in `history/index-1.parquet`.
It uses a copy only while the bucket lists that file with the same size and time, so a nightly check downloads the index
and the new run. S3 lists whole seconds, so a listing that holds a brand-new file waits up to a second before anything
is read. That needs this host's clock to be at most two seconds ahead of the bucket's.

The index holds nothing computed, so it stays right when tqperf reads the files in a new way. You may delete it, a
damaged one is rebuilt, and keys that may only read get the same result. It is replaced whole, so of two writers one
wins, and the next check reads whatever that one had not seen. A folder has no index, and is read whole every time.

Listing a bucket costs a request for each 1,000 files, and a nightly run with references has a few hundred. So every
file is listed only up to 20,000 files. Beyond that, new, deleted and renamed runs and all notes are still seen at once,
as are changes to the five newest runs and to the five newest that had not ended. The other runs are listed again up to
ten a day, which takes 128 days for 1,100 runs. After changing an old run's files, run `tqperf check --reread`, which
reads everything and rebuilds the index.
"""

import copy
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa

from tqperf.errors import StoreError
from tqperf.results.location import Location
from tqperf.results.schema import parquet_bytes, read_parquet
from tqperf.results.store import Store

INDEX = "history/index-1.parquet"  # another layout takes another number
# A listing costs a request for each 1,000 files, and a nightly run has hundreds. Beyond this many, only some runs are
# listed again: the newest, the newest that had not ended, and each day the next few of all.
MOST_FILES_LISTED = 20_000
_NEWEST, _UNFINISHED, _EACH_DAY = 5, 5, 10
_SCHEMA = pa.schema({"folder": pa.string(), "file": pa.string(), "stamp": pa.string(), "content": pa.large_binary()})

Stamps = dict[str, str]  # by file


@contextmanager
def indexed(store: Store, reread: bool = False) -> Iterator[Store]:
    """`store`, for reading its runs and notes once. A folder is quick enough to be read whole every time."""
    if store.location.is_local:
        yield store
        return
    view = copy.copy(store)
    view.location = location = _Indexed(store.location, reread)
    yield view
    with suppress(StoreError):  # keys that may only read get the same result, more slowly
        location.save()


class _Indexed(Location):
    """Here a folder is one run's, or `notes`."""

    def __init__(self, bucket: Location, reread: bool) -> None:
        vars(self).update(vars(bucket))
        self._bucket = bucket
        self._copies: dict[tuple[str, str, str], bytes] = {}  # by folder, file and stamp
        self._saved: dict[str, Stamps] = {} if reread else self._load()
        self._has_news = False
        self._runs = bucket.folders("runs")
        self._listed = self._listings([f"runs/{run}" for run in self._runs])

    def folders(self, name: str) -> list[str]:
        return self._runs if name == "runs" else self._bucket.folders(name)

    def files(self, name: str) -> list[str]:
        folder, inner = _split(name)
        prefix = inner and f"{inner}/"
        return sorted(file.removeprefix(prefix) for file in self._stamps(folder) if file.startswith(prefix))

    def exists(self, name: str) -> bool:
        folder, file = _split(name)
        return file in self._stamps(folder)

    def read(self, name: str) -> bytes | None:
        folder, file = _split(name)
        if not self.exists(name):
            return None
        key = folder, file, self._listed[folder][file]
        if key not in self._copies and (content := self._bucket.read(name)) is not None:
            self._copies[key], self._has_news = content, True
        return self._copies.get(key)

    def save(self) -> None:
        listed = {folder: stamps for folder, stamps in self._listed.items() if stamps}
        if self._has_news or listed != self._saved:
            keys = [(folder, *entry) for folder, stamps in listed.items() for entry in stamps.items()]
            columns = [[key[part] for key in keys] for part in range(3)]
            table = pa.table([*columns, [self._copies.get(key) for key in keys]], schema=_SCHEMA)
            self._bucket.write(INDEX, parquet_bytes(table, use_dictionary=["folder", "file"], write_statistics=False))

    def _load(self) -> dict[str, Stamps]:
        try:
            table = read_parquet(self._bucket.read(INDEX) or b"").cast(_SCHEMA)
        except (StoreError, ValueError, pa.ArrowException):
            return {}
        saved: dict[str, Stamps] = defaultdict(dict)
        for folder, file, stamp, content in zip(*table.to_pydict().values(), strict=True):
            saved[folder][file] = stamp
            if content is not None:
                self._copies[folder, file, stamp] = content
        return dict(saved)

    def _listings(self, runs: list[str]) -> dict[str, Stamps]:
        """Any run that is left out is listed on its own when it is read."""
        known = [run for run in runs if run in self._saved]
        if not known:
            return {}
        if sum(len(self._saved[run]) for run in known) <= MOST_FILES_LISTED:
            listed: dict[str, Stamps] = {run: {} for run in runs}
            for path, stamp in self._bucket.stamps("runs").items():
                folder, file = _split(f"runs/{path}")
                if folder in listed:
                    listed[folder][file] = stamp
            return listed
        unfinished = [run for run in known if "status.json" not in self._saved[run]]
        days = -(-len(known) // _EACH_DAY)
        # Rounded up to a power of two, so that a store that gains a run a day does not reshuffle the rota every day.
        days = 1 << (days - 1).bit_length()
        due = {*known[-_NEWEST:], *unfinished[-_UNFINISHED:], *known[int(time.time() // 86400) % days :: days]}
        return {run: self._saved[run] for run in known if run not in due}

    def _stamps(self, folder: str) -> Stamps:
        if folder not in self._listed:
            self._listed[folder] = self._bucket.stamps(folder)
        return self._listed[folder]


def _split(name: str) -> tuple[str, str]:
    parts = name.split("/")
    depth = 2 if parts[0] == "runs" else 1
    return "/".join(parts[:depth]), "/".join(parts[depth:])
