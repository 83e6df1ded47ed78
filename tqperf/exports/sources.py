"""What can be exported, and in which formats. Each function writes one file, and returns what the user should know.

The source is a profile's folder or one of its files, a stored run, or `history`. `latest` counts only the kinds of run
that the format takes. A run that is partial or failed is exported with a warning.

- `chrome` (default). A measuring run: Timeline of its spans. A profile: Timeline of its calls.
- `speedscope`. A measuring run: Stacks of each cell. A profile: Stacks of each process.
- `openmetrics`. A measuring run: Cells and verdicts. A profile: Totals of each call site. The history: Every point,
  with its time. A replay: Latency and rates.
- `parquet`. A measuring run: A row for each cell. A profile: A row for each call. The history: A row for each point. A
  replay: A row for each request. A serving sweep: A row for each point.

`--format json` prints `files`, `warnings`, and the count under `operations`, `cells`, `requests` or `points`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tqperf.errors import InputError
from tqperf.exports import history, openmetrics, parquet, speedscope
from tqperf.profiling import export as chrome
from tqperf.profiling.format import Call, Decoder, profile_files, read_calls
from tqperf.profiling.summary import Tallies, summarise
from tqperf.replay.rows import REQUESTS
from tqperf.replay.stored import load_summary
from tqperf.results.files import write_file
from tqperf.results.points import POINTS
from tqperf.results.rows import CELLS
from tqperf.results.run import Run
from tqperf.results.schema import parquet_bytes
from tqperf.results.store import Store
from tqperf.verdicts.assessment import assess
from tqperf.verdicts.changes import check


@dataclass(frozen=True)
class Exported:
    count: int
    what: str  # operations, cells, requests or points
    warnings: list[str]


def export_profile(path: Path, form: str, output: Path) -> Exported:
    if form == "chrome":
        count, warnings = chrome.export_profile(path, output)
        return Exported(count, "operations", warnings)
    chrome.refuse_overwriting(path, output)
    warnings, tallies, name = [], Tallies(), path.resolve().name
    count = 0

    def calls() -> Iterator[Call]:
        """As they are read, since a long job's do not fit in memory."""
        nonlocal count
        for decoder in map(Decoder, profile_files(path)):
            for call in read_calls(decoder, warnings):
                count += 1
                yield call
            if left := len(decoder.open_calls()):
                warnings.append(f"{decoder.path.name}: {left:,} of its calls had not returned, and are left out.")

    if form == "openmetrics":
        for call in calls():
            tallies.add(call, call.stages_ns())
        data = openmetrics.of_profile(name, summarise([tallies]).calls if count else [])
    else:
        data = speedscope.of_profile(name, calls()) if form == "speedscope" else parquet.of_profile(calls())
    if not count:
        raise InputError(" ".join([f"{path} holds no operation that `tqperf profile` recorded.", *warnings[:3]]))
    write_file(output, data)
    return Exported(count, "operations", warnings)


def export_run(store: Store, run_id: str, form: str, output: Path) -> Exported:
    if form == "chrome":
        return Exported(chrome.export_run(store, run_id, output), "operations", [])
    run = store.load(run_id)
    data, count, what = _of_run(store, run, form)
    if not count:
        raise InputError(f"Run {run_id} has no results.")
    write_file(output, data)
    is_whole = run.outcome.status == "ok"
    return Exported(count, what, [] if is_whole else [f"Run {run_id} is not whole: {' '.join(run.outcome.errors)}"])


def export_history(store: Store, form: str, output: Path) -> Exported:
    found = check(store)
    points = list(history.points(found))
    if not points:
        raise InputError(" ".join([f"The history of {found.source} has no points.", *found.warnings[:3]]))
    is_table = form == "parquet"
    write_file(output, parquet_bytes(history.HISTORY.to_arrow(points)) if is_table else openmetrics.of_history(points))
    return Exported(len(points), "points", found.warnings)


def _of_run(store: Store, run: Run, form: str) -> tuple[bytes, int, str]:
    match run.manifest.kind, form:
        case "replay", "openmetrics":
            summary = load_summary(store, run.manifest)
            return openmetrics.of_replay(run, summary), summary.schedule.requests, "requests"
        case "replay", "parquet":
            requests = store.rows(run.run_id, REQUESTS)
            return parquet.of_run(run, REQUESTS.to_arrow(requests)), len(requests), "requests"
        case "serving", "parquet":
            points = store.rows(run.run_id, POINTS)
            return parquet.of_run(run, POINTS.to_arrow(points)), len(points), "points"
        case "replay", _:
            raise InputError(f"Run {run.run_id} is a replay, which goes --as openmetrics or parquet.")
        case "serving", _:
            raise InputError(
                f"Run {run.run_id} is a serving sweep, which goes --as parquet. Its metrics are those of `history`."
            )
        case _, "speedscope":
            return speedscope.of_run(run), len(run.cells), "cells"
        case _, "openmetrics":
            return openmetrics.of_run(assess(run)), len(run.cells), "cells"
        case _:
            return parquet.of_run(run, CELLS.to_arrow(run.cells)), len(run.cells), "cells"
