"""From sampled stacks to the lines that take a stage's time, and to the functions that grew between two sides.

Where the work was counted, a `slower` or `faster` cell names the outermost changed function in each part of the call
that moved by a tenth of the change or more. A further request is blamed on the function that sends it.

When the whole time shows a slowdown, in `ab`, `bisect` or a run with a `reference`, both sides are also sampled, within
the budget. That tells apart the changed functions of one part, and finds unchanged ones. A sampled culprit grew by a
tenth of the slowdown or more, and by 2.5 times the sampling error, or 1.65 times if its code changed. Functions are
matched by name, since lines move. The page draws the difference as a flame graph.

Either way, the culprits share what their stage and the whole call moved by, and no more.
"""

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter

from tqperf.probe.stages import UNATTRIBUTED
from tqperf.results.rows import Cell, OfCell, Sample
from tqperf.results.run import Run
from tqperf.stats.summary import grouped

IN_NO_STACK = "(no Python ran: it awaits, or native threads work)"
_SMALLEST_HOTSPOT = 0.005  # of its operation
_FEWEST_SAMPLES = 3
SMALLEST_CULPRIT = 0.1  # of the slowdown
_SURE_DEVIATIONS = 2.5
_SURE_IF_CHANGED = 1.65  # few functions are changed, so chance has fewer tries among them
_UNSTEADINESS = 0.1  # by how much a function's share differs between two starts, however many samples there are


@dataclass(frozen=True, kw_only=True)
class Hotspot(OfCell):
    stage: str
    process: str
    function: str
    file: str
    line: int
    code: str | None
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Culprit:
    process: str  # where the time was added, with the next two and `stage`
    function: str
    file: str
    line: int  # the function's first changed line in B, or if it was sampled its most costly one
    code: str | None
    stage: str
    delta_s: float  # in each call; negative for a speed-up
    a_s: float  # its time, or that of its part
    b_s: float
    changed: bool | None  # whether its code differs between the sides; None outside TransferQueue
    # Other changed functions in the same part, which may have caused it instead.
    alternatives: list[str] = dataclasses.field(default_factory=list)


def fitted(run: Run, cell: Cell) -> list[Sample]:
    """The cell's samples, scaled so that those of each stage add up to its timed seconds.

    Sampling slows a call, and threads overlap. Time that is surely in no stack goes to the function that awaits.
    """
    samples = [
        dataclasses.replace(sample, stage=UNATTRIBUTED) if sample.stage in (cell.missing_stages or ()) else sample
        for sample in run.samples
        if sample.key == cell.key
    ]
    rows = []
    for stage, timed_s in cell.stages_s.items():
        seen = [sample for sample in samples if sample.stage == stage and sample.count]
        seen_s = sum(sample.seconds for sample in seen)
        if timed_s - seen_s > _SURE_DEVIATIONS * _deviation(timed_s, run, cell):
            awaiting = [sample for sample in samples if sample.stage == stage and not sample.count][:1]
            rows += seen + [dataclasses.replace(each, seconds=timed_s - seen_s, code=IN_NO_STACK) for each in awaiting]
        else:
            rows += [dataclasses.replace(each, seconds=each.seconds * timed_s / seen_s) for each in seen]
    return rows


def hotspots(run: Run) -> list[Hotspot]:
    """By cell, and within one the largest first."""
    found = []
    for cell in run.cells if run.samples else ():
        lines = grouped(fitted(run, cell), attrgetter("stage", "process", "function", "file", "line"))
        own = [
            Hotspot(**{name: getattr(rows[0], name) for name in _PLACE}, seconds=seconds)
            for rows in lines.values()
            if (seconds := _sum(rows)) >= _SMALLEST_HOTSPOT * cell.total_s
            and (sum(row.count for row in rows) >= _FEWEST_SAMPLES or not all(row.count for row in rows))
        ]
        found += sorted(own, key=lambda each: -each.seconds)
    return found


_PLACE = [field.name for field in dataclasses.fields(Hotspot) if field.name != "seconds"]


def culprits(run: Run, a: Cell, b: Cell) -> list[Culprit]:
    """The functions that surely take longer in B, largest first. Lines move, so functions are matched by name.

    Samples are rougher than timings, so the culprits share what their stages and the whole call grew by, and no more.
    """
    if not {a.key, b.key} <= {sample.key for sample in run.samples}:
        return []
    before, after = (grouped(fitted(run, cell), attrgetter("process", "function", "file")) for cell in (a, b))
    codes = {(each.variant, each.name, each.file): each.digest for each in run.functions}
    room = {stage: seconds - a.stages_s.get(stage, 0.0) for stage, seconds in b.stages_s.items()}
    slowdown_s = left_s = b.total_s - a.total_s
    found = []
    for key in sorted(after, key=lambda key: _sum(before.get(key, ())) - _sum(after[key])):
        old_rows, rows = before.get(key, []), after[key]
        a_s, b_s = _sum(old_rows), _sum(rows)
        growth = {
            stage: min(_sum(own) - _sum(row for row in old_rows if row.stage == stage), room[stage])
            for stage in room
            if (own := [row for row in rows if row.stage == stage])
        }
        stage = max(growth, key=growth.__getitem__)
        delta_s = min(growth[stage], b_s - a_s, left_s)
        top = max(grouped((row for row in rows if row.stage == stage), attrgetter("line")).values(), key=_sum)[0]
        old, new = (codes.get((cell.variant, top.function, top.file)) for cell in (a, b))
        changed = None if new is None else old != new
        error = math.hypot(_deviation(a_s, run, a), _deviation(b_s, run, b))
        is_sure = b_s - a_s > (_SURE_IF_CHANGED if changed else _SURE_DEVIATIONS) * error
        if is_sure and delta_s > max(SMALLEST_CULPRIT * slowdown_s, 0):
            place = {name: getattr(top, name) for name in ("process", "function", "file", "line", "code", "stage")}
            found.append(Culprit(**place, delta_s=delta_s, a_s=a_s, b_s=a_s + delta_s, changed=changed))
            room[stage] -= delta_s
            left_s -= delta_s
    return sorted(found, key=lambda each: -each.delta_s)


def _deviation(seconds: float, run: Run, cell: Cell) -> float:
    """Samples come at random moments, and each stands for a random time, which doubles a count's variance."""
    one_s = next((sample.seconds for sample in run.samples if not sample.count and sample.key == cell.key), 0.0)
    return math.sqrt(2 * one_s * seconds + (_UNSTEADINESS * seconds) ** 2)


def _sum(samples: Iterable[Sample]) -> float:
    return sum(sample.seconds for sample in samples)
