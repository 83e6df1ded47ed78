"""Where runs wait on this host while their store is down."""

import hashlib
import os
import shutil
from collections.abc import Mapping

from filelock import FileLock, Timeout

from tqperf.errors import StoreError
from tqperf.folders import home
from tqperf.results.location import Location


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
