"""Writes one run's folder: in the store or, while that is down, in a spool on this host. Files are only ever added.

If the store fails during a run, the run moves whole to `TQPERF_HOME/spool/` and goes on. A warning gives the folder.
The next run that starts on that host with the same store uploads it, and until then `tqperf runs` names it and `tqperf
report --results FOLDER` reads it. The check of the history is left to that next night.
"""

import dataclasses
import hashlib
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
from filelock import FileLock, Timeout

from tqperf.errors import StoreError
from tqperf.folders import home
from tqperf.redaction import redact, redact_results, redact_text, redact_texts
from tqperf.results.location import Location
from tqperf.results.run import Manifest, Outcome
from tqperf.results.schema import Row, StoredTable, parquet_bytes


class Spool:
    """Each store has its own spool, which is laid out as a store, so `--results` can read it."""

    def __init__(self, store: Location) -> None:
        self._store = store
        self._folder = home("spool", hashlib.sha256(store.label.encode(errors="replace")).hexdigest()[:12])
        self.location = Location(self._folder)
        self._held: FileLock | None = None

    def keep(self, run_id: str, files: Mapping[str, bytes]) -> None:
        """Take in a run that is still going. Nobody uploads it until `release`, or the end of this process."""
        self._held = self._lock(run_id)
        self._held.acquire()
        for name, data in files.items():
            self.location.write(f"runs/{run_id}/{name}", data)

    def release(self) -> None:
        if self._held:
            self._held.release()

    def waiting(self) -> list[str]:
        """The ids of the runs that are here."""
        return self.location.folders("runs") if os.path.isdir(self._folder) else []

    def upload(self) -> list[str]:
        """Move every ended run to the store, and say in a sentence what became of each."""
        notes = []
        for run_id in self.waiting():
            try:
                with self._lock(run_id).acquire(blocking=False):
                    if self._upload(f"runs/{run_id}"):
                        notes.append(f"Run {run_id} was waiting in the local spool, and is now in the store.")
            except Timeout:
                continue
            except (OSError, StoreError) as error:
                notes.append(f"Run {run_id} stays in {self.location.address(f'runs/{run_id}')}: {error}")
        return notes

    def _upload(self, folder: str) -> bool:
        kept = self.location.files(folder)
        if not kept:  # another process has just uploaded it
            return False
        missing = set(kept) - set(self._store.files(folder))
        # In the writer's order, so that an upload that is cut short reads as a partial run.
        for name in sorted(missing, key=lambda name: (name != "manifest.json", name == "status.json", name)):
            self._store.write(f"{folder}/{name}", (self._folder / folder / name).read_bytes())
        shutil.rmtree(self._folder / folder)
        return True

    def _lock(self, run_id: str) -> FileLock:
        return FileLock(self._folder / "locks" / f"{run_id}.lock", thread_local=False)


class RunWriter:
    """Settings, messages and logs lose their secrets here.

    If the store fails once the run has begun, the whole run moves to the local spool and goes on there.
    """

    def __init__(self, location: Location, manifest: Manifest) -> None:
        self.manifest = manifest
        self.location = location  # where the run is now: the store, or its spool
        self.warnings: list[str] = []  # about the store itself; they join the outcome's
        self._spool = Spool(location)
        self._written: dict[str, bytes] = {}  # kept so that a spooled run is whole, whatever the store lost
        self._parts: Counter[str] = Counter()
        self._write_json("manifest.json", redact(dataclasses.asdict(manifest)))

    @property
    def files(self) -> list[str]:
        """Full paths or URIs, table parts left out."""
        return [self.location.address(self._path(name)) for name in self._written if "/" not in name]

    @property
    def spooled(self) -> bool:
        return self.location is self._spool.location

    def append(self, table: StoredTable[Row], rows: Iterable[Row]) -> None:
        """Add rows to a table, as one new Parquet file."""
        arrow = table.to_arrow(rows)
        if "error" in arrow.column_names and arrow["error"].null_count < arrow.num_rows:
            errors = pa.array(redact_texts(arrow["error"].to_pylist()))
            arrow = arrow.set_column(arrow.column_names.index("error"), "error", errors)
        if arrow.num_rows:
            self.write(f"{table.name}/part-{self._parts[table.name]:05}.parquet", parquet_bytes(arrow))
            self._parts[table.name] += 1

    def write(self, name: str, data: bytes) -> str:
        """Add a file and return its full path or URI."""
        if name.endswith(".log"):
            data = redact_text(data.decode(errors="replace")).encode()
        try:
            self.location.write(self._path(name), data)
        except StoreError as failure:
            if not self._written or self.spooled:
                raise
            self._move_to_spool(failure, self._written | {name: data})
        self._written[name] = data
        return self.location.address(self._path(name))

    def write_json(self, name: str, document: Mapping[str, Any]) -> str:
        """Unlike the manifest, these are not compared between runs, so a secret goes even from a longer text."""
        return self._write_json(name, redact_texts(redact(document)))

    def finish(self, outcome: Outcome) -> Outcome:
        """Write the status file, which marks the run as ended, and return what it says."""
        was_spooled = self.spooled
        final = dataclasses.replace(
            outcome,
            errors=redact_results(outcome.errors),
            warnings=redact_results(list(dict.fromkeys([*outcome.warnings, *self.warnings]))),
            finished_at=outcome.finished_at or datetime.now(UTC),
        )
        self.write_json("status.json", dataclasses.asdict(final))
        if self.spooled and not was_spooled:  # this very write failed, and the status should say so
            return self.finish(final)
        self._spool.release()
        return final

    def _write_json(self, name: str, document: Mapping[str, Any]) -> str:
        return self.write(name, json.dumps(document, indent=2, default=datetime.isoformat).encode())

    def _path(self, name: str) -> str:
        return f"runs/{self.manifest.run_id}/{name}"

    def _move_to_spool(self, failure: StoreError, files: Mapping[str, bytes]) -> None:
        try:
            self._spool.keep(self.manifest.run_id, files)
        except (OSError, StoreError) as error:
            raise StoreError(f"{failure} The local spool failed too: {error}") from error
        self.location = self._spool.location
        self.warnings.append(
            f"{failure} The results are kept in {self.location.address(self._path(''))}; "
            "the next run with this store uploads them."
        )
