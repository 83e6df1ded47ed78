"""From a soak's readings to what grows, whether that is new, and the code behind it.

Growth is `new` if the new side's excess over the base is growing too. Other growth of memory is `inconclusive` while it
is under 4 MiB in a soak of under 150 steps, since an allocator can take that long to settle. The culprit depends on
what grows:

- Memory: The line of TransferQueue that allocated most of what stays, by tracemalloc, as the median of three further
  stretches of six steps. If such lines explain less than a tenth, native code keeps the memory, and none is named.
- A call's time: The stage that grew most, and the function whose counted lines rise from one step to the next.
- Anything, in a review: The changed functions that run in that process or call come first.
"""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from tqperf.probe.stages import role_of
from tqperf.results.rows import SoakReading
from tqperf.results.run import Run
from tqperf.stats.summary import grouped, mean_parts
from tqperf.stats.trend import FLAT, GROWING, INCONCLUSIVE, Trend, find_trend
from tqperf.units import MIB
from tqperf.verdicts.compare import leading_stage, stage_deltas
from tqperf.verdicts.comparing.turns import references
from tqperf.verdicts.comparing.work import Counted
from tqperf.verdicts.drifts import MEMORY, METRICS, TIME, Drift, DriftCulprit, drift_of, trend_of

_SMALLEST_CULPRIT = 0.1  # of what all lines keep or add
_LEAST_EXPLAINED = 0.1  # of a leak's rate, or the memory is kept by native code
_MOST_CULPRITS = 3
_HINT = 0.02  # of a call's time, by which a stage must have risen for a review to soak on
_WARMING_STEPS, _WARMING_BYTES = 150, 4 * MIB

Readings = Sequence[SoakReading]


def run_drifts(run: Run, counted: Counted) -> list[Drift]:
    twins = {own: twin for twin, own in references(run.manifest.suite).items()}
    soaks, found = grouped(run.soak, lambda reading: reading.key), []
    for (variant, *work), readings in sorted(soaks.items(), key=lambda item: item[0][0]):
        theirs = soaks.get((twins.get(variant), *work))  # type: ignore[arg-type]
        for drift in soak_drifts(readings):
            if theirs:
                name = str(drift.op or drift.process)
                is_new = drift.is_growing and _excess(readings, theirs, drift.metric, name).verdict == GROWING
                drift = replace(drift, new=is_new)
            if _may_be_warm_up(drift):
                drift = replace(drift, verdict=INCONCLUSIVE)
            found.append(replace(drift, culprits=_culprits(run, drift, counted)) if drift.is_growing else drift)
    return found


def soak_drifts(readings: Readings, metrics: Iterable[str] = METRICS) -> Iterator[Drift]:
    """Of one variant at one workload."""
    first = readings[0]
    place: dict[str, Any] = {"variant": first.variant, "scale": first.scale, "payload": first.payload}
    for metric in metrics:
        for name in getattr(first, metric):
            if metric == TIME:
                yield replace(_slowing(readings, name), **place)
            else:
                yield drift_of(metric, *series(readings, metric, name), **place, process=name)


def may_have_new_growth(readings: Readings, twins: dict[str, str]) -> bool:
    """Whether a review has cause to soak on. `twins` has each reference with its variant."""
    sides = grouped(readings, lambda reading: reading.variant)
    pairs = [(sides[own], sides[twin]) for twin, own in twins.items() if {twin, own} <= sides.keys()]
    return any(_has_slowing_stage(own, theirs) for own, theirs in pairs) or any(
        _excess(own, theirs, metric, name).leans_up
        for own, theirs in pairs
        for metric in METRICS
        for name in getattr(own[0], metric)
    )


def series(readings: Readings, metric: str, name: str) -> tuple[list[int], list[float]]:
    """The iterations and the values, of a process or an operation."""
    own = [each for each in readings if name in getattr(each, metric)]
    return [each.iterations for each in own], [getattr(each, metric)[name] for each in own]


def _may_be_warm_up(drift: Drift) -> bool:
    """In growth that is new, the reference's warm-up has been taken off."""
    if not drift.is_growing or drift.new or drift.metric != MEMORY:
        return False
    return drift.iterations < _WARMING_STEPS and (drift.per_iteration or 0) * drift.iterations < _WARMING_BYTES


def _slowing(readings: Readings, op: str) -> Drift:
    """A call slows only if it also does beside fixed work, which the host's drift moves alike."""
    own = [each for each in readings if op in each.total_s]
    (at, times), usual_s = series(own, TIME, op), statistics.median(each.yardstick_s for each in own)
    steadied = [seconds * usual_s / each.yardstick_s for seconds, each in zip(times, own, strict=True)]
    both = [drift_of(TIME, at, values, op=op) for values in (times, steadied)]
    found = min(both, key=lambda drift: (drift.is_growing, drift.verdict != FLAT))
    if not found.is_growing:
        return found
    third = max(1, len(own) // 3)
    before, after = (mean_parts([each.stages_s[op] for each in part]) for part in (own[:third], own[-third:]))
    return replace(found, stage=leading_stage(stage_deltas(before, after), 1))


def _excess(own: Readings, theirs: Readings, metric: str, name: str) -> Trend:
    """Of a variant over its reference. A process that the reference lacks has all its growth to itself."""
    mine, other = (dict(zip(*series(side, metric, name), strict=True)) for side in (own, theirs))
    if not (at := [moment for moment in mine if moment in other]):
        return trend_of(metric, list(mine), list(mine.values()))
    usual = statistics.median(other.values())  # a time's rise is judged beside its size
    return trend_of(metric, at, [usual + mine[moment] - other[moment] for moment in at])


def _has_slowing_stage(own: Readings, theirs: Readings) -> bool:
    """A scan over all keys so far shows in its stage long before it stands out from the whole call's noise."""
    other = {each.iterations: each.stages_s for each in theirs}
    for op, total_s in own[-1].total_s.items():
        both = [each for each in own if op in each.stages_s and op in other.get(each.iterations, ())]
        for stage in own[-1].stages_s.get(op, ()):
            excess = [each.stages_s[op].get(stage, 0) - other[each.iterations][op].get(stage, 0) for each in both]
            trend = find_trend([each.iterations for each in both], excess, _HINT * total_s, wanders=False)
            if trend.interval and trend.interval[0] > 0 and (trend.rate or 0) > trend.negligible:
                return True
    return False


def _culprits(run: Run, drift: Drift, counted: Counted) -> list[DriftCulprit]:
    """The lines that keep the memory, or the functions whose counted work grows. For a new leak, the changed ones."""
    place = drift.variant, drift.scale, drift.payload
    found = []
    if drift.metric == MEMORY:
        kept = [row for row in run.kept_memory if (row.key, row.process) == (place, drift.process)]
        if sum(row.bytes for row in kept) >= _LEAST_EXPLAINED * (drift.per_iteration or 0):
            functions = grouped(kept, lambda row: (row.file, row.function)).values()
            tops = (max(rows, key=lambda row: row.bytes) for rows in functions)
            found = [_culprit(top, top.line, top.code, top.bytes) for top in tops]
    elif drift.metric == TIME:
        rising = [row for row in run.work if row.key == (*place, drift.op) and row.added_lines > 0]
        found = [_culprit(row, row.at[0], row.code[0], row.added_lines) for row in rising]
    found.sort(key=lambda each: -(each.per_iteration or 0))
    least = _SMALLEST_CULPRIT * sum(each.per_iteration or 0 for each in found)
    found = [each for each in found if (each.per_iteration or 0) >= least or each is found[0]]
    if drift.new:
        found = _changed_first(found, _changed(run, drift, counted))
    return found[:_MOST_CULPRITS]


def _changed(run: Run, drift: Drift, counted: Counted) -> list[DriftCulprit]:
    """The changed functions that run in its process, or in its call."""
    twins = references(run.manifest.suite)
    edits = {
        edit.label: edit
        for (twin, scale, payload, op), work in counted.items()
        if (twins[twin], scale, payload) == (drift.variant, drift.scale, drift.payload)
        for edit in work.edits
        if op == drift.op or edit.process == role_of(drift.process or "")
    }
    return [_culprit(edit, edit.line, edit.code, None) for edit in edits.values()]


def _changed_first(measured: list[DriftCulprit], changed: list[DriftCulprit]) -> list[DriftCulprit]:
    """An unchanged function may allocate what a changed one keeps, such as the one that decodes a request."""
    names = {(each.file, each.function) for each in changed}
    both = [each for each in measured if (each.file, each.function) in names]
    return [*(both or changed), *(each for each in measured if each not in both)]


def _culprit(row: Any, line: int, code: str | None, amount: float | None) -> DriftCulprit:
    return DriftCulprit(
        function=row.function, file=row.file, line=line, code=code, process=row.process, per_iteration=amount
    )
