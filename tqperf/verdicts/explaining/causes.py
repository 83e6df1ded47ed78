"""What a stage's cost goes with, from the same workload at two other shapes."""

from collections.abc import Sequence
from dataclasses import dataclass

from tqperf.probe.stages import moves_payload
from tqperf.results.cells import summarise
from tqperf.results.rows import Cell
from tqperf.results.run import Run
from tqperf.stats.summary import grouped

BYTES, VALUES, CALLS, BOTH = "bytes", "values", "calls", "both"
_SMALLEST_CONTRAST = 8
_MOSTLY_GONE, _MOSTLY_LEFT = 0.25, 0.75


@dataclass(frozen=True, kw_only=True)
class Cause:
    cell: Cell  # of the round in which the other shapes were measured
    thin: Cell  # the same values, with far fewer bytes
    few: Cell  # far fewer of those
    stage: str
    goes_with: str

    @property
    def seconds(self) -> tuple[float, ...]:
        return tuple(each.stages_s.get(self.stage, 0.0) for each in (self.cell, self.thin, self.few))


def causes(run: Run) -> list[Cause]:
    """For each stage of a PUT or GET that was measured at other shapes, if those differ enough to tell."""
    shapes = grouped((row for row in run.shapes if row.counts and moves_payload(row.op)), lambda row: row.key)
    found = []
    for cell in summarise(row for row in run.iterations if row.key in shapes and not row.round):
        by_samples = grouped(shapes[cell.key], lambda row: row.samples or 0)
        thin, few = (summarise(by_samples[pick(by_samples)])[0] for pick in (max, min))
        if cell.bytes >= _SMALLEST_CONTRAST * thin.bytes:
            tells = (thin.samples or 0) >= _SMALLEST_CONTRAST * (few.samples or 0)
            for stage in cell.stages_s:
                seconds = [each.stages_s.get(stage, 0.0) for each in (cell, thin, few)]
                if goes_with := _goes_with(seconds, tells):
                    found.append(Cause(cell=cell, thin=thin, few=few, stage=stage, goes_with=goes_with))
    return found


def _goes_with(seconds: Sequence[float], few_tells: bool) -> str | None:
    full, thin, few = seconds
    if thin < _MOSTLY_GONE * full:
        return BYTES
    if not few_tells:
        return None
    if min(thin, few) >= _MOSTLY_LEFT * full:
        return CALLS
    if few >= thin / 2:  # much of what is not the bytes' is a cost of each call
        return None
    return VALUES if thin >= _MOSTLY_LEFT * full else BOTH
