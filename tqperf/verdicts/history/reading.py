"""A history: the stored runs as series."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from tqperf.results.run import Manifest
from tqperf.results.store import Store
from tqperf.verdicts.history.runs import ReadRun, read_runs
from tqperf.verdicts.history.series import Reading, Series, SeriesPoint, digest


@dataclass(frozen=True)
class History:
    source: str  # the store or the file, for people
    series: list[Series]
    warnings: list[str] = field(default_factory=list)
    runs: list[ReadRun] = field(default_factory=list)  # those that gave no point too
    unchecked: list[str] = field(default_factory=list)  # why series of a file that were asked for are missing


def stored_history(store: Store, excluded: Collection[str | None] = ()) -> History:
    runs = read_runs(store, excluded)
    series = _gather((run.manifest, run.readings) for run in runs if run.manifest)
    warnings = [warning for run in runs for warning in run.warnings]
    if not series:
        warnings.append(f"The store {store.location.label} has no history yet. `tqperf run` adds to it.")
    return History(store.location.label, series, warnings, runs)


def _gather(runs: Iterable[tuple[Manifest, list[Reading]]]) -> list[Series]:
    by_name: dict[str, dict[tuple[tuple[str, str], ...], list[SeriesPoint]]] = defaultdict(lambda: defaultdict(list))
    dated = [(one.measured_at or run.started_at.timestamp(), one, run) for run, readings in runs for one in readings]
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
