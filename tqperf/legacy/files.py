"""An old file as a run, and its way into the store."""

import dataclasses
import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tqperf.errors import InputError
from tqperf.legacy.columns import OldResults
from tqperf.legacy.csv_files import read_csv
from tqperf.legacy.logs import HEADING, MARK, read_log
from tqperf.results.rows import CELLS, ITERATIONS
from tqperf.results.run import UNFINISHED, Manifest, Outcome, Run
from tqperf.results.store import Store
from tqperf.tables import open_lines
from tqperf.units import GIB, format_bytes
from tqperf.verdicts.history.series import digest

KIND = "import"
MAX_BYTES = GIB // 4
# Spreadsheets round what they save, so two files hold the same results if their totals agree to this many digits.
_DIGITS = 5


@dataclass(frozen=True)
class Imported:
    run_id: str
    new: bool  # False if the store already had these results


def read_old_file(path: str | os.PathLike[str], variant: str | None = None, date: datetime | None = None) -> Run:
    """A run of kind `import`, dated `date` or else by the file's last change. Nothing is stored."""
    results = _read(path)
    rows = results.iterations
    if variant:
        if len({row.variant for row in rows}) > 1:
            raise InputError(f"{path} holds several variants, so they cannot all be named '{variant}'.")
        rows = [dataclasses.replace(row, variant=variant) for row in rows]
    warnings = list(results.warnings)
    if results.format == "breakdown csv" and not any(row.stages_s for row in rows):
        warnings.append(f"{path} has wall times only and no stages: its TransferQueue printed no {MARK} lines.")
    totals = sorted(
        (*row.key[1:], row.bytes, row.gdr or False, f"{row.total_s:.{_DIGITS}g}") for row in results.iterations
    )
    slug = re.sub(r"[^a-z0-9]+", "-", Path(path).stem.lower())[:40].strip("-") or KIND
    manifest = Manifest(
        run_id=f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{slug}-{digest(results.format, totals)[:12]}",
        kind=KIND,
        name=Path(path).name,
        started_at=date or datetime.fromtimestamp(Path(path).stat().st_mtime, UTC),
        suite={"format": results.format, "file": str(Path(path).absolute()), "partial_totals": results.partial_totals},
    )
    return Run(manifest=manifest, outcome=Outcome(status="ok", warnings=warnings), iterations=rows)


def import_run(store: Store, run: Run) -> Imported:
    """Store what `read_old_file` gave, unless the same results are there already, under whatever name."""
    ending = run.run_id[run.run_id.rindex("-") :]
    for run_id in store.run_ids():
        if run_id.endswith(ending) and store.outcome(run_id) != UNFINISHED:
            return Imported(run_id, new=False)
    store.check_writable()
    writer = store.begin(run.manifest)
    writer.append(ITERATIONS, run.iterations)
    writer.append(CELLS, run.cells)
    writer.finish(run.outcome)
    return Imported(run.run_id, new=True)


def _read(path: str | os.PathLike[str]) -> OldResults:
    with open_lines(path) as lines:
        if not Path(path).is_file():
            raise InputError(f"{path} is not a regular file. Save it as one first.")
        if (size := Path(path).stat().st_size) > MAX_BYTES:
            raise InputError(f"{path} has {format_bytes(size)}; the limit is {format_bytes(MAX_BYTES)}.")
        is_log = any(MARK in line or ("===" in line and HEADING.search(line)) for line in lines)
    return read_log(path) if is_log else read_csv(path)
