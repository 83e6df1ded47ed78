"""Everything that is computed about one run. Renderers draw it and compute nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from tqperf.results.rows import Cell
from tqperf.results.run import Run
from tqperf.verdicts.compare import ONE_ROUND, TOLERANCE, Comparison, compare_matches, left_out
from tqperf.verdicts.growth import TOTAL, Growth, sweep_growth
from tqperf.verdicts.settling import compared_pairs, rows_of
from tqperf.verdicts.shares import Share, ceiling_shares

UNSTABLE = 0.25  # deviation of a cell's totals over their mean
_NAMED_CELLS = 4


@dataclass(frozen=True, kw_only=True)
class Assessment:
    run: Run
    comparisons: list[Comparison]  # each variant (`b`) against its reference, or the suite's first with results (`a`)
    growth: list[Growth]
    shares: list[Share]
    warnings: list[str]  # the run's own, then those that follow from its numbers


def assess(run: Run) -> Assessment:
    sides = {name: [cell for cell in run.cells if cell.variant == name] for name in variants_in_order(run)}
    suite = run.manifest.suite
    pairs = compared_pairs(suite, run.manifest.kind, list(sides))
    found = rows_of(pairs, run.iterations)
    comparisons = compare_matches(found, suite.get("tolerance", TOLERANCE), suite.get("budget_s"))
    growth = sweep_growth(run)
    warnings = [
        *run.outcome.warnings,
        *_instability(run.cells),
        *_retries(run.cells),
        *_superlinear(growth),
        *(reason for a, b in pairs for reason in left_out(sides[a], sides[b], (a, b))),
        *(ONE_ROUND for comparison in comparisons if comparison.one_round),
    ]
    return Assessment(
        run=run,
        comparisons=comparisons,
        growth=growth,
        shares=ceiling_shares(run),
        warnings=list(dict.fromkeys(warnings)),
    )


def variants_in_order(run: Run) -> list[str]:
    """The variants that have results, in the suite's order."""
    declared = run.manifest.suite.get("variants") or {}
    return [name for name in dict.fromkeys([*declared, *run.variants]) if name in run.variants]


def _instability(cells: Sequence[Cell]) -> list[str]:
    unstable = sorted((cell for cell in cells if (cell.variation or 0) > UNSTABLE), key=lambda c: -(c.variation or 0))
    if not unstable:
        return []
    named = ", ".join(f"{_name(cell)} by {cell.variation:.0%}" for cell in unstable[:_NAMED_CELLS])
    more = f", and {len(unstable) - _NAMED_CELLS} more" if len(unstable) > _NAMED_CELLS else ""
    return [
        f"Some timings are unstable: they varied in {named}{more}. "
        "Stop other work on the hosts, or raise warmup, iterations and rounds."
    ]


def _retries(cells: Sequence[Cell]) -> list[str]:
    return [
        f"{cell.retried} of {cell.n} iterations of {_name(cell)} had hidden retries, so their times include "
        "TransferQueue's waits between tries. Check the backend's capacity and its log."
        for cell in cells
        if cell.retried
    ]


def _superlinear(growth: Sequence[Growth]) -> list[str]:
    return [
        f"{'The total' if stage.stage == TOTAL else f'Stage {stage.stage}'} of {line.variant} {line.op} "
        f"({line.payload}) grows faster than linearly with {line.over}, about as {line.over}^{stage.exponent:.1f}: "
        f"at {line.values[-1]} it takes {stage.excess:.1f} times what linear growth would give."
        for line in growth
        for stage in line.superlinear
    ]


def _name(cell: Cell) -> str:
    return f"{cell.variant} {cell.op} at {cell.scale}" + ("" if cell.payload == "dense" else f" ({cell.payload})")
