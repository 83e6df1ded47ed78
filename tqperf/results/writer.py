"""Writes one run's folder. Files are only ever added."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tqperf.redaction import redact
from tqperf.results.location import Location
from tqperf.results.run import Manifest, Outcome
from tqperf.results.schema import Row, Table


class RunWriter:
    def __init__(self, location: Location, manifest: Manifest) -> None:
        self.manifest = manifest
        self.files: list[str] = []  # full paths or URIs, table parts left out
        self.warnings: list[str] = []  # about the store itself; they join the outcome's
        self._location = location
        self._parts: Counter[str] = Counter()
        self.write_json("manifest.json", dataclasses.asdict(manifest))

    def append(self, table: Table[Row], rows: Iterable[Row]) -> None:
        """Add rows to a table, as one new Parquet file."""
        arrow = table.to_arrow(rows)
        if arrow.num_rows:
            buffer = pa.BufferOutputStream()
            pq.write_table(arrow, buffer, compression="zstd")
            self._put(f"{table.name}/part-{self._parts[table.name]:05}.parquet", buffer.getvalue().to_pybytes())
            self._parts[table.name] += 1

    def write(self, name: str, data: bytes) -> str:
        """Add a file and return its full path or URI."""
        self.files.append(self._put(name, data))
        return self.files[-1]

    def write_json(self, name: str, document: Mapping[str, Any]) -> str:
        return self.write(name, json.dumps(redact(document), indent=2, default=datetime.isoformat).encode())

    def finish(self, outcome: Outcome) -> Outcome:
        """Write the status file, which marks the run as ended, and return what it says."""
        final = dataclasses.replace(
            outcome,
            errors=redact(outcome.errors),
            warnings=redact(list(dict.fromkeys([*outcome.warnings, *self.warnings]))),
            finished_at=outcome.finished_at or datetime.now(UTC),
        )
        self.write_json("status.json", dataclasses.asdict(final))
        return final

    def _put(self, name: str, data: bytes) -> str:
        path = f"runs/{self.manifest.run_id}/{name}"
        self._location.write(path, data)
        return self._location.address(path)
