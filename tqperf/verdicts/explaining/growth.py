"""How each stage grows along a sweep.

In a sweep, a stage is flagged when all of these hold:

- Its cost per unit at the largest point is three standard errors above that at a smaller point.
- It grows with a power of 1.2 or more, up to the last point.
- The excess is at least 5% of the total.

Each point may drift by 10%, so quadratic growth is found reliably once the stage takes about three times its linear
cost.
"""

from collections import defaultdict
from dataclasses import dataclass

from tqperf.probe.stages import in_order
from tqperf.results.rows import Cell, Iteration
from tqperf.results.run import Run
from tqperf.stats.summary import fit_growth

TOTAL = "total"
_COLUMNS = {"samples": "samples", "fields": "fields", "length": "length", "clients": "writers"}
# A stage is worth a warning when its time beyond linear growth is this share of the operation at the largest point.
_MATTERS = 0.05


@dataclass(frozen=True, kw_only=True)
class StageGrowth:
    stage: str  # a stage's name, or "total"
    seconds: list[float | None]  # at each of the sweep's values; None where the stage did not run
    exponent: float | None  # time grows as the swept value to this power
    excess: float | None  # the largest point's time over what linear growth would give
    share: float  # of the total at the largest point
    superlinear: bool


@dataclass(frozen=True, kw_only=True)
class Growth:
    """One operation of one variant and payload along the sweep."""

    variant: str
    payload: str
    op: str
    over: str  # samples, fields, length or clients
    values: list[int]  # ascending
    scales: list[str]  # each point's label
    total: StageGrowth
    stages: list[StageGrowth]

    @property
    def superlinear(self) -> list[StageGrowth]:
        """The flagged stages, or the total if it is flagged and no stage is."""
        flagged = [stage for stage in self.stages if stage.superlinear]
        return [self.total] if self.total.superlinear and not flagged else flagged


def sweep_growth(run: Run) -> list[Growth]:
    """Empty unless the run's suite has a sweep of which two points or more were measured."""
    over = (run.manifest.suite.get("sweep") or {}).get("over")
    if over not in _COLUMNS:
        return []
    swept = _COLUMNS[over]
    fixed = [column for column in _COLUMNS.values() if column != swept]
    lines: dict[tuple[object, ...], dict[int, Cell]] = defaultdict(dict)
    for cell in run.cells:
        if value := getattr(cell, swept):
            lines[cell.variant, cell.payload, cell.op, *(getattr(cell, column) for column in fixed)][value] = cell
    return [_growth(over, dict(sorted(line.items())), run.measured) for line in lines.values() if len(line) > 1]


def _growth(over: str, line: dict[int, Cell], measured: dict[tuple[str, ...], list[Iteration]]) -> Growth:
    cells = list(line.values())

    def fitted(stage: str) -> StageGrowth:
        seconds = [cell.total_s if stage == TOTAL else cell.stages_s.get(stage) for cell in cells]
        timings = [
            [row.total_s if stage == TOTAL else row.stages_s.get(stage, 0.0) for row in measured[cell.key]]
            for cell in cells
        ]
        fit = fit_growth(list(line), timings)
        share = (seconds[-1] or 0.0) / cells[-1].total_s
        return StageGrowth(
            stage=stage,
            seconds=seconds,
            exponent=fit.exponent if fit else None,
            excess=fit.excess if fit else None,
            share=share,
            superlinear=fit is not None and fit.superlinear and share * (1 - 1 / fit.excess) >= _MATTERS,
        )

    return Growth(
        variant=cells[0].variant,
        payload=cells[0].payload,
        op=cells[0].op,
        over=over,
        values=list(line),
        scales=[cell.scale for cell in cells],
        total=fitted(TOTAL),
        stages=[fitted(name) for name in in_order(name for cell in cells for name in cell.stages_s)],
    )
