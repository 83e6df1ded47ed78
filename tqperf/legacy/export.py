"""A run as the three files that the old breakdown script left in `--output_dir`.

In the CSV that tqperf writes:

- A row is one measured PUT and GET of one client. No cell is empty, and a column without values is left out.
- The stages come from tqperf's probes, so a released TransferQueue fills them too. A private build's `[TQ-TIMING]`
  lines fill the remaining columns, or all of them with `probes=false`.
- As in the old files, `classify` includes `d2h`, and the GET times leave out `h2d`.
- A stage that has no old column gets one such as `get.tqperf.register_s`, and several rounds add the column `round`.
- A payload other than `dense` is named with its scale: `small (jagged)`.
"""

import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

from tqperf.errors import InputError
from tqperf.legacy.columns import NAMES, OPS, columns_of, telling_columns
from tqperf.legacy.logs import gather_calls
from tqperf.redaction import redact_text
from tqperf.report import words
from tqperf.report.render.escape import csv_bytes
from tqperf.results.files import write_file
from tqperf.results.rows import Iteration
from tqperf.results.run import Run
from tqperf.suites.workload import scale_label
from tqperf.units import GIB
from tqperf.verdicts.assessment import Assessment

Record = dict[str, float | str | None]

_FIRST = ("scale", "batch_size", "field_num", "data_gb", "bq_calls", "put_wall_s", "get_wall_s")


def prepare_output_dir(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to --output_dir {folder}: {error.strerror}.") from error


def write_old_outputs(assessment: Assessment, timing_logs: Mapping[str, str], folder: Path) -> list[str]:
    """The first variant's files have the old names. Those of any other carry its name too."""
    from tqperf.report.breakdown import breakdown_chart

    run = assessment.run
    files = {}
    for index, variant in enumerate(run.variants):
        suffix = "_" + re.sub(r"\W", "_", variant) if index else ""
        log = timing_logs.get(variant, "")
        files[f"breakdown_results{suffix}.csv"] = legacy_csv(run, log, variant).encode()
        files[f"breakdown_raw_tqtiming{suffix}.log"] = redact_text(log).encode()
    if run.cells:
        files["breakdown_chart.png"] = breakdown_chart(words.by_scale(assessment), run.manifest.name)
    try:
        return [write_file(folder / name, data) for name, data in files.items()]
    except InputError as error:
        raise InputError(f"{error} The run is stored as {run.run_id}.") from error


def legacy_csv(run: Run, timing_log: str, variant: str | None = None) -> str:
    """A row for each measured iteration of one variant, by default the suite's first that has results.

    `timing_log` is that variant's raw log, whose headings count the measured iterations of each scale from 1. Its
    lines fill the columns that the probes do not, and all of them where the probes were off.
    """
    variant = variant or next(iter(run.variants), None)
    cycles: dict[tuple[str, int, int], dict[int, dict[str, Iteration]]] = defaultdict(lambda: defaultdict(dict))
    for row in run.iterations:
        if row.variant == variant and row.op in OPS and not row.warmup and row.verified is not False:
            cycles[scale_label(row.scale, row.payload), row.round, row.iteration][row.client][row.op] = row
    widest = max((len(calls) for clients in cycles.values() for calls in clients.values()), default=0)
    logged = {(call.scale, call.iteration, call.op): call.columns for call in gather_calls(timing_log.splitlines())[0]}
    several_rounds = len({round_ for _, round_, _ in cycles}) > 1
    records: list[Record] = []
    numbers: Counter[str] = Counter()
    for (label, round_, _), clients in cycles.items():
        numbers[label] += 1
        # The old plot script fails on an empty cell, so a PUT whose GET never finished has no row.
        for calls in (calls for calls in clients.values() if len(calls) == widest):
            printed = {op: logged.get((label, numbers[label], op), {}) if len(clients) == 1 else {} for op in calls}
            ending: Record = {"round": round_ if several_rounds else None, "iter": numbers[label]}
            records.append(_record(label, calls, printed) | ending)
    present = dict.fromkeys(name for record in records for name, value in record.items() if value is not None)
    header = sorted(present, key=lambda name: (name == "iter", name == "round", name not in _FIRST))
    header = header or [*_FIRST, "iter"]
    return csv_bytes(header, ([record.get(name) or 0 for name in header] for record in records)).decode()


def _record(label: str, calls: dict[str, Iteration], printed: dict[str, dict[str, float]]) -> Record:
    first = next(iter(calls.values()))
    record: Record = {
        "scale": label,
        "batch_size": first.samples,
        "field_num": first.fields,
        "data_gb": first.bytes / GIB,
        "bq_calls": calls.get("get", first).batches,
    }
    for op, row in calls.items():
        ours = columns_of(op, row.stages_s, row.total_s, bool(row.gdr), row.batches)
        probed = set(telling_columns(op)) if row.stages_s else set()
        theirs = {name: value for name, value in printed[op].items() if name not in probed}
        record[f"{op}_wall_s"] = ours[NAMES[op].total]
        record |= {f"{op}.{name}": value for name, value in (theirs | ours if row.stages_s else ours | theirs).items()}
    return record
