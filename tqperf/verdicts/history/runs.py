"""The stored runs, read into series. Whatever is wrong with one run costs only that run.

This is what `tqperf check` does:

- `cells/` is missing or damaged, or lacks a column: Rebuilds the cells from the iterations if those are all there, and
  warns.
- `status.json` is missing: Counts the cells that have all their iterations, and warns. Without cells, the run has not
  ended.
- `status.json` is damaged: Counts those cells too, and is `incomplete`.
- A run was renamed or copied: Counts it once, in its place. Its id is the folder's name, and an exclusion follows it.
- A folder has neither a dated name nor a manifest, or is `lost+found`: Passes over it, as every command does.
- A note is damaged: Passes over it, and is `incomplete`.
- A run cannot be read, or has a newer format: Leaves it out, and is `incomplete` until the run is mended or excluded.
- A bucket answers 429 or 5xx: Tries again for four seconds, as every command does.
- The store stops answering, no run can be read, or the newest has a newer format: Exits 2.
"""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from tqperf.errors import DamagedRunError, NewerFormatError, StoreError
from tqperf.results.kinds import kind_named
from tqperf.results.run import UNFINISHED, Manifest, Outcome
from tqperf.results.store import Store
from tqperf.verdicts.comparing.environment import environment_differences
from tqperf.verdicts.history.readings import cell_readings, rebuilt_readings
from tqperf.verdicts.history.series import Reading, Series, SeriesPoint, digest
from tqperf.verdicts.history.serving import serving_readings, settled

Ending = Literal["ok", "failed", "interrupted", "unfinished"]


@dataclass(kw_only=True)
class ReadRun:
    run_id: str  # its folder
    first_id: str | None = None  # as its manifest has it, which a renaming or a copy does not change
    manifest: Manifest | None = None
    ending: Ending = "unfinished"
    errors: list[str] = field(default_factory=list)  # the run's own
    readings: list[Reading] = field(default_factory=list)
    has_status: bool = False
    has_page: bool = False
    fault: StoreError | None = None  # why it could not be read, wholly or in part
    warnings: list[str] = field(default_factory=list)  # about damage that cost nothing


@dataclass(frozen=True)
class History:
    source: str  # the store or the file, for people
    series: list[Series]
    warnings: list[str] = field(default_factory=list)
    runs: list[ReadRun] = field(default_factory=list)  # those that gave no point too
    unchecked: list[str] = field(default_factory=list)  # why series of a file that were asked for are missing


def stored_history(store: Store, excluded: Collection[str | None] = ()) -> History:
    runs = _read_runs(store, excluded)
    warnings = [warning for run in runs for warning in run.warnings]
    series = _gather(settled([(run.manifest, run.readings) for run in runs if run.manifest], warnings))
    if not series:
        warnings.append(f"The store {store.location.label} has no history yet. `tqperf run` adds to it.")
    return History(store.location.label, series, warnings, runs)


def _read_runs(store: Store, excluded: Collection[str | None] = ()) -> list[ReadRun]:
    """The runs of the kinds that are history, and those whose kind cannot be told; each once."""
    run_ids = [run_id for run_id in store.run_ids() if run_id not in excluded]
    found = store.read_each(partial(_read, store), run_ids)
    runs = [run for run in found if run and (run.first_id or run.run_id) not in excluded]
    # Without tonight's run, or without any, there is nothing to say.
    if runs and (fault := runs[-1].fault):
        locked_out = not isinstance(fault, DamagedRunError) and all(run.fault for run in runs)
        if locked_out or isinstance(fault, NewerFormatError):
            raise fault
    return _without_repeats(runs)


def _read(store: Store, run_id: str) -> ReadRun | None:
    run = ReadRun(run_id=run_id)
    try:
        written = store.manifest_as_written(run_id)
        if not kind_named(written.kind).is_history:
            return None
        run.first_id, manifest = written.run_id, dataclasses.replace(written, run_id=run_id)
        try:
            environment_differences(manifest, manifest)
            run.manifest = manifest
            _add_results(run, store, manifest)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            # A manifest's settings and environment are free in form, and a table's cells may be null.
            raise DamagedRunError(f"Run {run_id} has a value of the wrong kind in its files: {error}") from error
    except StoreError as error:
        if not isinstance(error, DamagedRunError | NewerFormatError):
            store.location.check_reachable()  # or a store that has died would be waited for once for each run
        run.fault = error
    return run


def _add_results(run: ReadRun, store: Store, manifest: Manifest) -> None:
    try:
        outcome = store.outcome(run.run_id)
    except StoreError as error:
        outcome, run.fault = UNFINISHED, error
    run.ending, run.errors, run.has_status = _ending(outcome), outcome.errors, outcome is not UNFINISHED
    run.has_page = store.location.exists(f"runs/{run.run_id}/report.html")
    if run.ending == "interrupted" or outcome.status == "failed":
        return
    readings, rebuilt = _readings(run, store, manifest)
    run.readings = [one for one in readings if one.whole or (run.ending == "ok" and not rebuilt)]
    whole = bool(readings) and len(run.readings) == len(readings)
    if run.ending == "ok" and rebuilt and not whole:
        raise DamagedRunError(f"{rebuilt}, and too few iterations to rebuild its cells from.")
    if rebuilt and run.readings:
        run.warnings.append(f"{rebuilt}. Its cells are rebuilt from its iterations.")
    if not run.has_status and whole:  # results are stored last, so it had measured everything
        run.ending, run.errors = "ok", []
        if not run.fault:
            run.warnings.append(f"Run {run.run_id} has no status.json. Its results are whole, so they count.")


def _ending(outcome: Outcome) -> Ending:
    if outcome is UNFINISHED:
        return "unfinished"
    if outcome.cancelled or any(error.endswith(": it was interrupted.") for error in outcome.errors):
        return "interrupted"  # release 0.1.0 says so only in words
    return "ok" if outcome.status == "ok" else "failed"


def _readings(run: ReadRun, store: Store, manifest: Manifest) -> tuple[list[Reading], str | None]:
    """And, if they come from the iterations, the start of a sentence that says why."""
    if not kind_named(manifest.kind).has_cells:
        return list(serving_readings(store, manifest)), None
    try:
        readings = cell_readings(store, manifest)
    except StoreError as error:
        if not (readings := rebuilt_readings(store, manifest)):
            raise
        return readings, str(error).rstrip(".")
    if readings or not run.has_status:
        return readings, None
    return rebuilt_readings(store, manifest), f"Run {run.run_id} has no cells"


def _without_repeats(runs: list[ReadRun]) -> list[ReadRun]:
    """A copy of a run's folder is the same run. So is a file that was read in again because a run had not ended."""
    kept: dict[str, ReadRun] = {}
    for run in sorted(runs, key=lambda run: (bool(run.fault), run.run_id != run.first_id)):
        first = kept.setdefault(run.first_id or run.run_id, run)
        if first is not run:
            first.warnings.append(f"Runs {first.run_id} and {run.run_id} are copies. Only the first counts.")
    read_in = [run for run in kept.values() if run.manifest and not kind_named(run.manifest.kind).is_measured]
    stored = {(one.name, one.value) for run in read_in if run.has_status for one in run.readings}
    for run in read_in:
        run.readings = [one for one in run.readings if run.has_status or (one.name, one.value) not in stored]
    return [run for run in runs if kept[run.first_id or run.run_id] is run]


def _gather(readings: Iterable[tuple[Manifest, Reading]]) -> list[Series]:
    by_name: dict[str, dict[tuple[tuple[str, str], ...], list[SeriesPoint]]] = defaultdict(lambda: defaultdict(list))
    dated = [(one.measured_at or run.started_at.timestamp(), one, run) for run, one in readings]
    for order, reading, manifest in sorted(dated, key=lambda entry: entry[0]):
        if 0 < (reading.value or 0) < math.inf:
            points = by_name[reading.name][tuple(reading.conditions.items())]
            points.append(SeriesPoint(reading, len(points), order, manifest))
    series: dict[str, Series] = {}
    for name, namesakes in by_name.items():
        for number, (conditions, points) in enumerate(namesakes.items(), 1):
            own, first = digest(name, dict(conditions)), points[0].reading
            former = first.former_id() if first.former_id else own
            chosen = own if former in series else former
            series[chosen] = Series(chosen, name if number == 1 else f"{name}#{number}", points, {own, former})
    return list(series.values())
