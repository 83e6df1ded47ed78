"""The result store, with one folder per run, and the listing of what it holds.

```text
runs/20260105-020000-nightly-3fa1/
  manifest.json              written first
  iterations/part-*.parquet  a part for each iteration, or with a budget for each round and scale
  spans/part-*.parquet       a part for each round; with a budget, the first round alone has spans
  waits/part-*.parquet       beside the spans
  ceilings/, shapes/, samples/, functions/, work/, request_counts/, soak/, kept_memory/
  cells/part-*.parquet       the summary, which can be rebuilt from iterations
  starts.json                each start's duration, real config, MC_* and TQ_* variables, and processes
  race.json                  of a tuning: the round in which its final began
  run.log                    what TransferQueue, Mooncake and Prefect printed
  tq-timing-N.log            only if a private build printed [TQ-TIMING] lines
  *.png, report.html
  status.json                written last
notes/                       accepted levels, excluded runs, and what has been announced
comparisons/                 charts and pages from `tqperf compare`
history/report.html          the latest check of the history, drawn anew each time
history/index-1.parquet      in a bucket: a copy of what that check read
```

A run's files are never rewritten. A run without `status.json` is still going or was killed, and reads as `partial`.

Any Parquet reader can query it:

```sql
SELECT variant, scale, op, median(total_s), median(stages_s['transfer'])
FROM 'results/runs/*/iterations/*.parquet'
WHERE NOT warmup
GROUP BY ALL;
```

This is format 1. Every later release opens it, unchanged or through a migration, and `tests/fixtures/store-format-1`
holds a small store that checks so. New columns and files do not change the number, so read several runs by column name
(`union_by_name` in DuckDB). A run in a newer format is refused with a message.
"""

import dataclasses
import json
import os
import re
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC
from itertools import islice
from typing import Any, TypeVar

from tqperf.errors import DamagedRunError, InputError, NewerFormatError, StoreError, suggest
from tqperf.results.kinds import KINDS
from tqperf.results.location import Location
from tqperf.results.rows import (
    CEILINGS,
    FUNCTIONS,
    ITERATIONS,
    KEPT_MEMORY,
    REQUEST_COUNTS,
    SAMPLES,
    SHAPES,
    SOAK,
    WORK,
)
from tqperf.results.run import FORMAT_VERSION, UNFINISHED, Manifest, Outcome, Run
from tqperf.results.schema import Row, StoredTable, read_parquet
from tqperf.results.writer import RunWriter, Spool
from tqperf.validation import Model, validated

# A bucket answers slowly but answers many requests at once.
_READERS = 16
_DATED = re.compile(r"\d{8}-")
# A run's second, and the fraction after its name. An import has its microseconds before its name, and sorts as it is.
_MOMENT = re.compile(r"(\d{8}-\d{6})(?!-\d{6}-).*-([\da-f]{4})\b")

Found = TypeVar("Found")


class Store:
    """`uri` is a folder, `s3://…` or `gs://…`; by default `TQPERF_RESULTS`, else `./results`."""

    def __init__(self, uri: str | os.PathLike[str] | None = None) -> None:
        self.location = Location(uri)

    def check_writable(self) -> None:
        self.location.check_reachable()  # some servers would make a missing bucket for the write
        name = f".write-check-{secrets.token_hex(4)}"
        self.location.write(name, b"tqperf")
        self.location.delete(name)

    def begin(self, manifest: Manifest) -> RunWriter:
        """Start a run's folder, and upload the runs that an earlier failure of this store left in the spool."""
        writer = RunWriter(self.location, manifest)
        writer.warnings += Spool(self.location).upload()
        return writer

    def run_ids(self) -> list[str]:
        """Every run, oldest first. A run's id is its folder's name, and one that was renamed keeps its place."""
        places = {name: name if _DATED.match(name) else self._place(name) for name in self.location.folders("runs")}
        order = {name: (*_moment(place), place, name) for name, place in places.items() if place is not None}
        return sorted(order, key=order.__getitem__)

    def _place(self, folder: str) -> str | None:
        """What a folder without a date in its name sorts by, or None if it is no run."""
        if folder == "lost+found":  # which only root may look into
            return None
        try:
            manifest = self._document(folder, "manifest.json", Manifest)
        except StoreError:
            return ""
        return manifest.run_id if manifest else None

    def resolve(self, name: str | None = None, kinds: Collection[str] | None = None) -> str:
        """The id that `name` means: a whole id, a unique part of one, `latest` (the default) or `latest~N`.

        `kinds` limits which runs `latest` counts.
        """
        ids = self.run_ids()
        name = name or "latest"
        if name in ids:
            return name
        head, _, back = name.partition("~")
        if head == "latest" and (not back or back.isdecimal()):
            newest_first = (run_id for run_id in reversed(ids) if kinds is None or self.manifest(run_id).kind in kinds)
            found = next(islice(newest_first, int(back or 0), None), None)
            if found is None:
                raise InputError(f"The store {self.location.label} has no run '{name}'. `tqperf run` makes one.")
            return found
        matches = [run_id for run_id in ids if name in run_id]
        if len(matches) > 1:
            raise InputError(
                f"'{name}' matches {len(matches)} runs, the latest being {matches[-1]}. Give more of the id."
            )
        if not matches:
            raise InputError(f"The store {self.location.label} has no run '{name}'. {suggest(name, ids[-10:])}")
        return matches[0]

    def manifest(self, run_id: str) -> Manifest:
        return dataclasses.replace(self.manifest_as_written(run_id), run_id=run_id)

    def manifest_as_written(self, run_id: str) -> Manifest:
        """With the id that the run had before any renaming."""
        manifest = self._document(run_id, "manifest.json", Manifest)
        if manifest is None:
            raise DamagedRunError(f"Run {run_id} has no manifest.json.")
        try:
            return dataclasses.replace(manifest, started_at=manifest.started_at.astimezone(UTC))
        except (OverflowError, ValueError) as error:
            raise DamagedRunError(f"Run {run_id} has a damaged manifest.json: {error}") from error

    def outcome(self, run_id: str) -> Outcome:
        return self._document(run_id, "status.json", Outcome) or UNFINISHED

    def read(self, run_id: str, name: str) -> bytes | None:
        """A file of a run, or None."""
        return self.location.read(f"runs/{run_id}/{name}")

    def read_each(self, read: Callable[[str], Found], run_ids: Iterable[str]) -> Iterator[Found]:
        """In order. Threads hide a bucket's latency, and only slow a folder down. Leaving early cancels the rest."""
        with ThreadPoolExecutor(_READERS) as pool:
            yield from (map if self.location.is_local else pool.map)(read, run_ids)

    def arrow_parts(self, run_id: str, table: StoredTable[Row], columns: Collection[str] | None = None) -> list[Any]:
        """Each stored part of a table as an Arrow table, in the order of writing."""
        parts = []
        for part in self.location.files(f"runs/{run_id}/{table.name}"):
            if not part.endswith(".parquet"):  # such as an editor's backup
                continue
            try:
                parts.append(read_parquet(self.read(run_id, f"{table.name}/{part}") or b"", columns))
            except ValueError as error:
                raise DamagedRunError(f"Run {run_id} has a damaged {table.name}/{part}: {error}") from error
        return parts

    def rows(self, run_id: str, table: StoredTable[Row]) -> list[Row]:
        try:
            return [row for part in self.arrow_parts(run_id, table) for row in table.from_arrow(part)]
        except (KeyError, TypeError, ValueError) as error:
            raise DamagedRunError(f"Run {run_id} has a damaged table '{table.name}': {error}") from error

    def load(self, name: str | None = None, kinds: Collection[str] | None = None) -> Run:
        """A whole run; `name` and `kinds` are as for `resolve`."""
        run_id = self.resolve(name, kinds)
        files = [file for file in self.location.files(f"runs/{run_id}") if "/" not in file]
        return Run(
            manifest=self.manifest(run_id),
            outcome=self.outcome(run_id),
            iterations=self.rows(run_id, ITERATIONS),
            ceilings=self.rows(run_id, CEILINGS),
            files=[self.location.address(f"runs/{run_id}/{file}") for file in files],
            shapes=self.rows(run_id, SHAPES),
            samples=self.rows(run_id, SAMPLES),
            functions=self.rows(run_id, FUNCTIONS),
            work=self.rows(run_id, WORK),
            request_counts=self.rows(run_id, REQUEST_COUNTS),
            soak=self.rows(run_id, SOAK),
            kept_memory=self.rows(run_id, KEPT_MEMORY),
        )

    def _document(self, run_id: str, name: str, model: type[Model]) -> Model | None:
        data = self.read(run_id, name)
        if data is None:
            return None
        try:
            document = json.loads(data)
            # A later format may have other keys, so its number is looked at before they are.
            match document:
                case {"format_version": int(version)} if version > FORMAT_VERSION:
                    raise NewerFormatError(
                        f"Run {run_id} has store format {version}; this tqperf reads up to {FORMAT_VERSION}. "
                        "Upgrade tqperf."
                    )
            return validated(model, document)
        except (RecursionError, ValueError) as error:
            raise DamagedRunError(f"Run {run_id} has a damaged {name}: {error}") from error


@dataclass(frozen=True)
class Listing:
    store: str
    runs: list[tuple[Manifest, Outcome]]  # oldest first
    warnings: list[str]


def list_runs(store: Store, kind: str | None = None, limit: int | None = None) -> Listing:
    """The newest `limit` runs of a kind. A run that cannot be read becomes a warning and hides no other."""
    if kind is not None and kind not in KINDS:
        raise InputError(f"There is no kind of run '{kind}'. {suggest(kind, KINDS)}")

    def read(run_id: str) -> tuple[Manifest, Outcome] | StoreError:
        try:
            return store.manifest(run_id), store.outcome(run_id)
        except StoreError as error:
            return error

    runs, warnings = [], []
    for found in store.read_each(read, reversed(store.run_ids())):
        if isinstance(found, StoreError):
            warnings.append(str(found))
        elif kind in (None, found[0].kind):
            runs.append(found)
        if len(runs) == limit:
            break
    spool = Spool(store.location)
    warnings += [f"Run {run_id} waits for upload in {spool.location.label}." for run_id in spool.waiting()]
    return Listing(store.location.label, runs[::-1], warnings)


def _moment(run_id: str) -> tuple[str, ...]:
    return found.groups() if (found := _MOMENT.match(run_id)) else (run_id, "")
