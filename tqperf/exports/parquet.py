"""One table as one Parquet file.

A run's rows have the columns of its stored table, after `run_id`, `run_name`, `run_started_at` and `run_status`.

- A profile: `call`, `op`, `site`, `actor`, `process`, `started_at`, `total_s`, `bytes` (null unless every size is
  known), `keys`, `failed`, `stages_s`.
- The history: `series`, `series_id`, `suite`, `variant`, `scale`, `payload`, `op`, `at`, `run_id`, `version`, `commit`,
  `value`, `unit`, `stages_s`, `change` (the state of one that begins there), `regressed`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from tqperf.probe.operation import attribute
from tqperf.profiling.format import Call
from tqperf.report.render.escape import printable
from tqperf.results.run import Run
from tqperf.results.schema import StoredTable, parquet_bytes


@dataclass(frozen=True, kw_only=True)
class CallRow:
    call: str
    op: str
    site: str | None
    actor: str | None
    process: str
    started_at: datetime
    total_s: float
    bytes: int | None  # None unless every size is known
    keys: int | None
    failed: bool
    stages_s: dict[str, float]


_CALLS = StoredTable("calls", CallRow)


def of_run(run: Run, table: Any) -> bytes:
    """One of its tables, after the columns that tell it from other runs' when files are read together."""
    manifest = run.manifest
    about = {"run_id": run.run_id, "run_name": manifest.name, "run_started_at": manifest.started_at}
    for position, (name, value) in enumerate((about | {"run_status": run.outcome.word}).items()):
        table = table.add_column(position, name, pa.repeat(value, len(table)))
    return parquet_bytes(table)


def of_profile(calls: Iterable[Call]) -> bytes:
    rows = (
        CallRow(
            call=call.name,
            op=call.operation.kind,
            site=call.site and printable(call.site),
            actor=call.actor,
            process=call.operation.process,
            started_at=datetime.fromtimestamp(call.operation.started_at, UTC),
            total_s=call.operation.total_s,
            bytes=None if call.unsized else call.operation.bytes,
            keys=call.keys,
            failed=call.operation.failed,
            stages_s=attribute(call.operation.spans).stages_s,
        )
        for call in calls
    )
    return parquet_bytes(_CALLS.to_arrow(rows).sort_by("started_at"))
