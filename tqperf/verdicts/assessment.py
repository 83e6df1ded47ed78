"""Everything that is computed about one run. Renderers draw it and compute nothing.

A cell is called unstable when its totals deviate by more than 25% of their mean, even without the spikes that have a
cause.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tqperf.probe.stages import STEP
from tqperf.results.rows import Cell
from tqperf.results.run import Run
from tqperf.stats.summary import variation
from tqperf.verdicts.compare import ONE_ROUND, TOLERANCE, Comparison, blaming_the_host, compare_matches, left_out
from tqperf.verdicts.comparing.environment import Build, is_unchanged
from tqperf.verdicts.comparing.evidence import TIME, WORK
from tqperf.verdicts.comparing.settling import compared_pairs, rows_of
from tqperf.verdicts.comparing.turns import is_one_path
from tqperf.verdicts.comparing.work import compare_work
from tqperf.verdicts.drifts import Drift
from tqperf.verdicts.explaining.capacity import Capacity, capacities
from tqperf.verdicts.explaining.causes import causes
from tqperf.verdicts.explaining.edits import edited_culprits
from tqperf.verdicts.explaining.findings import Finding, Spikes, find_spikes, findings
from tqperf.verdicts.explaining.growth import TOTAL, Growth, sweep_growth
from tqperf.verdicts.explaining.hotspots import Hotspot, culprits, hotspots
from tqperf.verdicts.explaining.leaks import run_drifts
from tqperf.verdicts.explaining.load import LoadCurve, load_curves
from tqperf.verdicts.explaining.shares import Share, ceiling_shares

UNSTABLE = 0.25  # deviation of a cell's totals over their mean
_NAMED_CELLS = 4


@dataclass(frozen=True, kw_only=True)
class Assessment:
    run: Run
    comparisons: list[Comparison]  # each variant (`b`) against its reference, or the suite's first with results (`a`)
    growth: list[Growth]
    shares: list[Share]
    warnings: list[str]  # the run's own, then those that follow from its numbers
    findings: list[Finding] = field(default_factory=list)
    hotspots: list[Hotspot] = field(default_factory=list)
    drifts: list[Drift] = field(default_factory=list)
    load: list[LoadCurve] = field(default_factory=list)
    capacity: list[Capacity] = field(default_factory=list)

    @property
    def has_regression(self) -> bool:
        """Whether anything is slower, or grows where its reference does not."""
        return any(found.verdict == "slower" for found in self.comparisons) or any(each.new for each in self.drifts)


def assess(run: Run) -> Assessment:
    sides = {name: [cell for cell in run.cells if cell.variant == name] for name in run.variants}
    suite = run.manifest.suite
    pairs = compared_pairs(suite, run.manifest.kind, list(sides))
    found = rows_of(pairs, run.iterations)
    counted = compare_work(run)
    compared = compare_matches(found, suite.get("tolerance", TOLERANCE), suite.get("budget_s"), counted=counted)
    comparisons = [_explained(run, each) for each in compared]
    growth, known = sweep_growth(run), causes(run)
    shares = ceiling_shares(run, known)
    spikes = {key: find_spikes(rows) for key, rows in run.measured.items()}
    cleared = {cell.key for each in comparisons if each.basis == WORK for cell in (each.a, each.b)}
    load = load_curves(run)
    if load:  # single calls are meant to queue there
        cleared |= {cell.key for cell in run.cells if cell.calls and cell.op != STEP}
    warnings = [
        *run.outcome.warnings,
        *_instability(run, spikes, cleared),
        *_retries(run.cells),
        *_superlinear(growth),
        *(reason for a, b in pairs for reason in left_out(sides[a], sides[b], (a, b))),
        *(ONE_ROUND for comparison in comparisons if comparison.one_round),
    ]
    return Assessment(
        run=run,
        comparisons=comparisons,
        growth=growth,
        shares=shares,
        warnings=list(dict.fromkeys(warnings)),
        findings=findings(run, known, shares, spikes),
        hotspots=hotspots(run),
        drifts=run_drifts(run, counted),
        load=load,
        capacity=capacities(run),
    )


def _explained(run: Run, found: Comparison) -> Comparison:
    builds = (Build.of(run.manifest, cell.variant, cell) for cell in (found.a, found.b))
    is_cleared = found.basis == WORK and found.work and not found.work.beside_change
    if is_cleared or (is_unchanged(*builds) and is_one_path(found.a, found.b)):
        return blaming_the_host(found)
    return with_culprits(run, found)


def with_culprits(run: Run, found: Comparison) -> Comparison:
    if found.verdict not in ("slower", "faster"):
        return found
    sampled = culprits(run, found.a, found.b) if (found.verdict, found.basis) == ("slower", TIME) else []
    # Samples tell apart the changed functions of one stage, but miss waits, and blame the helpers of a further request.
    if not found.work or (sampled and sampled[0].changed and not found.work.other_requests):
        return replace(found, culprits=sampled)
    change_s = found.a.total_s * (found.judged_ratio - 1)
    return replace(found, culprits=edited_culprits(found.work, found.a, found.b, change_s) or sampled)


def _instability(run: Run, spikes: Mapping[tuple[str, ...], Spikes], cleared: Collection[tuple[str, ...]]) -> list[str]:
    """Spikes that have a cause are findings, and no fault of the host's. No answer rests on a `cleared` time."""

    def is_unstable(cell: Cell) -> bool:
        explained = set(map(id, spikes[cell.key].all))
        rest = variation([row.total_s for row in run.measured[cell.key] if id(row) not in explained])
        return cell.key not in cleared and min(cell.variation or 0, rest or 0) > UNSTABLE

    unstable = sorted(filter(is_unstable, run.cells), key=lambda cell: -(cell.variation or 0))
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
    return f"{cell.variant} {cell.op} at {cell.scale}" + (
        "" if cell.payload == "dense" or cell.calls else f" ({cell.payload})"
    )
