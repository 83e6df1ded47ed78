"""An old file as a run, and its way into the store.

Each file becomes one run of kind `import`, dated by `--date` or else by the file's last change. A file of the same
format with the same scales, sizes and totals is stored only once, whatever it is called. A refused file does not stop
the others, and the exit status is then 2. The JSON has `imports[]` of `file`, `run_id` and `new`.

Imports of one format and variant form the series `imported/VARIANT/…` for `tqperf check`. The old files name no
hardware, so give those of different clusters different `--variant` names.

- `breakdown_results.csv`. Default variant: `gdr` where GDR batches ran, else `baseline`. Total: `kv_batch_*.total_s`,
  else the wall column.
- A log with `[TQ-TIMING]` lines, raw or from Ray. Default variant: The same. Total: The `kv_batch_*` line's.
- `perftest.py`'s CSV. Default variant: The backend, with `-gpu` or `-gdr` if asked for. Total: `put_time` and
  `get_time`. The first row is the warm-up; there are no stages.

What a file does not say stays unknown: the transport, the nodes, the version, and whether `perftest.py`'s `use_gdr`
took effect. These cases give a warning or a refusal:

- A CSV from a released TransferQueue, with zeros for stages: Wall times only.
- A log without `[TQ-TIMING]` lines: Refused.
- A log without `kv_batch_*` lines: Its totals cover only the inner part of each call, and `compare` refuses to set it
  against whole calls. Use that run's CSV.
- A log cut short, or a damaged line: The unfinished call or the line is left out.
- A log without `=== scale=… ===` headings: The scale is recognised by its size, and any warm-up counts as measured.
- A log of no known scale: Its size is the sum of the batch lines, which are rounded. Without them it is refused.

Files may be saved again by a spreadsheet (input files); a preset's `data_gb` may then be rounded to two decimals. The
limits are 256 MiB a file and 100,000 rows.

A side that faces an old file is put in the file's terms, and a warning names each adjustment: `h2d` is taken off its
GET, `d2h` joins `classify`, and a stage that the file did not time counts as `unattributed`.

With `compare --baseline`, the chart goes to `gdr_breakdown_comparison.png` beside that file unless `--output` names
another.
"""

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
