"""Is B slower than A, and in which stage.

With a tolerance of 5%:

- `slower`, `faster`: The interval leaves out 1, and the ratio is beyond the tolerance.
- `same`: The whole interval is within the tolerance. Two different backends that it leaves open are `same` within 15%,
  unless the tolerance is below 5%.
- `host`: It is not `same`, but nothing changed in the code, its libraries or the settings. It fails nothing.
- `inconclusive`: None of these. The report says which way it leans, and estimates the rounds or the budget that would
  settle it.

The ratio is B's `total_s` over A's, and the stage deltas add up to their difference. `stage` is the one that moved
most; under `slower` or `faster`, most in that direction. To find changes below 5%, lower the tolerance.

Each stage also has a verdict and an interval, for the same figure as in `stage_deltas_s`. A stage has changed if it
moved by more than the tolerance's share of its own time plus a fifth of the total. The answer names such a stage where
the total's verdict does not, but only totals decide `--fail-on-regression`. A stage that had no probe on one side is
`unattributed` on both.

The totals of a run share 4%, as in Benjamini and Hochberg's procedure, and all stages share another 1%. With a budget,
half of the 4% pays for the looks and half for the intervals that are reported. Those are ordinary intervals, so after
an early stop they may flatter the change a little. Only a cell that has changed can wrongly be called `same`, so that
verdict need not allow for the other cells (Berger, 1982): a 95% interval within the tolerance is enough.
"""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from tqperf.probe.stages import in_order
from tqperf.results.cells import summarise
from tqperf.results.rows import Cell, Subject
from tqperf.stats.ratio import (
    ERROR_RATE,
    MOST_ROUNDS,
    Estimate,
    estimate_ratio,
    joint_confidence,
    judge,
    own_confidence,
    pooled,
    rounds_to_settle,
)
from tqperf.stats.summary import grouped
from tqperf.units import format_bytes
from tqperf.verdicts.comparing.evidence import CHANGED_CODE, TIME, Evidence, changed_parts, gather, weigh
from tqperf.verdicts.comparing.turns import Match
from tqperf.verdicts.comparing.work import Counted, Work
from tqperf.verdicts.explaining.hotspots import Culprit
from tqperf.verdicts.explaining.parts import part_deltas

TOLERANCE = 0.05
HOST = "host"
_OF_TWO_BACKENDS = 0.15  # they seldom agree within the tolerance, and whoever chooses between them needs no more
# A run that may stop early spends half of its error rate on all its looks, and half on its last verdicts.
LOOKING_ERROR_RATE = ERROR_RATE / 2
_MOST_BUDGETS = 20  # a comparison that needs more than this many times its budget is out of reach
ONE_ROUND = (
    "With one round a side, nothing is called slower or faster: an interval covers only that start of the "
    "processes, and two starts of the same code can differ by more. Measure with rounds=3 or more."
)
_OBSERVED = {
    "backend": "backend",
    "transport": "transport",
    "gdr": "GDR",
    "metadata": "metadata mode",
    "adapter_gbit_per_s": "RDMA ports' rate in Gb/s",
    "device": "device",
    "placement": "placement",
    "fallback": "fallback",
    "tq_version": "TransferQueue version",
    "tq_commit": "TransferQueue commit",
    "samples": "samples",
    "fields": "fields",
    "length": "length",
    "writers": "writers",
    "readers": "readers",
}
# For all stages of all cells together. With that of the totals it makes 5%.
_STAGES_ERROR_RATE = 0.01
# This share of the total is added to a stage on both sides, so that one which doubles from nearly nothing is no change.
_PADDING = 0.2


@dataclass(frozen=True)
class StageVerdict:
    verdict: str
    a_s: float  # as in the side's cell
    b_s: float
    interval_s: tuple[float, float] | None  # of B less A; None if it says nothing
    tolerance_s: float  # a change within this is `same`


@dataclass(frozen=True)
class CodeRatio:
    """B's time over A's, if only the parts that run changed code differed."""

    ratio: float
    interval: tuple[float, float] | None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """One operation at one scale and payload, on both sides."""

    a: Cell
    b: Cell
    ratio: float  # B's time over A's
    interval: tuple[float, float] | None
    confidence: float
    verdict: str  # faster, slower, same, inconclusive or host
    stage: str | None  # the largest change; None unless both sides have stages
    stage_deltas_s: dict[str, float]  # B less A; they add up to the difference of the totals
    rounds: tuple[int, int]
    rounds_needed: int | None  # a side, to settle an inconclusive verdict; None if settled or out of reach
    paired: bool = False  # the sides took turns; `a` and `b` then hold the turns that both had
    stage_verdicts: dict[str, StageVerdict] = field(default_factory=dict)
    budget_s: float | None = None  # of the run that measured both sides
    one_round: bool = False  # the interval leaves out how starts differ
    drift: float | None = None  # between two runs: the deviation of one run that the interval allows for
    culprits: list[Culprit] = field(default_factory=list)
    basis: str = TIME  # of the verdict; `ratio` and `interval` are always those of the whole time
    work: Work | None = None  # if both sides were counted
    changed_code: CodeRatio | None = None
    tolerance: float = TOLERANCE  # the one that it was judged by

    @property
    def judged_ratio(self) -> float:
        """The one that the verdict rests on."""
        return self.changed_code.ratio if self.changed_code and self.basis == CHANGED_CODE else self.ratio

    @property
    def budget_needed_s(self) -> float | None:
        return self.budget_s and self.rounds_needed and self.budget_s * self.rounds_needed / min(self.rounds)

    @property
    def part_deltas_s(self) -> dict[str, dict[str, float]]:
        return part_deltas(self.a.inside_s, self.b.inside_s)

    @property
    def scale(self) -> str:
        return self.a.scale

    @property
    def payload(self) -> str:
        return self.a.payload

    @property
    def op(self) -> str:
        return self.a.op


@dataclass(frozen=True)
class Difference:
    """Something other than the time that differs between two sides."""

    name: str
    a: str
    b: str


def compare_cells(
    a: Sequence[Cell],
    b: Sequence[Cell],
    tolerance: float = TOLERANCE,
    *,
    estimates: Sequence[Estimate] = (),
    evidence: Sequence[Evidence] = (),
    budget_s: float | None = None,
    looked: bool = False,
) -> list[Comparison]:
    """Compare the cells that have the same scale, payload, operation and size, in A's order.

    The intervals allow for all of them. A budget or `looked` says that measuring could have stopped early. A cell does
    not know with whom it took turns, so the sides are unpaired unless `estimates` has a better one for each pair.
    """
    pairs = [(left, right) for left, right in _namesakes(a, b) if left.bytes == right.bytes]
    estimates = estimates or [estimate_ratio(_rounds(left), _rounds(right)) for left, right in pairs]
    tested = [*estimates, *(each.code for each in evidence if each.code)]
    confidence = joint_confidence(tested, LOOKING_ERROR_RATE if budget_s or looked else ERROR_RATE)
    return [
        _comparison(*pair, estimate, own, confidence, tolerance, budget_s)
        for pair, estimate, own in zip(pairs, estimates, evidence or [Evidence()] * len(pairs), strict=True)
    ]


def compare_matches(
    found: Sequence[Match],
    tolerance: float = TOLERANCE,
    budget_s: float | None = None,
    looked: bool = False,
    lenders: Sequence[Estimate] = (),
    counted: Counted | None = None,
) -> list[Comparison]:
    """Compare the matches' cells with what only their iterations tell: the pairing of turns, and each stage's noise."""
    a, b = [summarise(match.a)[0] for match in found], [summarise(match.b)[0] for match in found]
    estimates = pooled([match.estimate() for match in found], lenders)
    evidence = gather(found, counted or {})
    totals = compare_cells(a, b, tolerance, estimates=estimates, evidence=evidence, budget_s=budget_s, looked=looked)
    stages = _stage_verdicts(found, [(total.a, total.b) for total in totals], tolerance)
    return [dataclasses.replace(total, stage_verdicts=own) for total, own in zip(totals, stages, strict=True)]


def own_tolerance(
    a: Subject, b: Subject, estimate: Estimate, joint: float, tolerance: float, running: bool = False
) -> float:
    """A wider one for two backends that are surely that close, unless the usual one decides or a finer one is set."""
    if a.backend == b.backend or not TOLERANCE <= tolerance < _OF_TWO_BACKENDS or not estimate.spans_rounds:
        return tolerance
    usual, wider = (
        judge(estimate, own_confidence(estimate, joint, each, running), each, running)
        for each in (tolerance, _OF_TWO_BACKENDS)
    )
    return _OF_TWO_BACKENDS if (usual, wider) == ("inconclusive", "same") else tolerance


def blaming_the_host(found: Comparison) -> Comparison:
    """For sides with the same code, libraries and settings. Whatever then differs is the host's, or the method's."""
    stages = {
        name: own if own.verdict == "same" else dataclasses.replace(own, verdict=HOST)
        for name, own in found.stage_verdicts.items()
    }
    verdict = "same" if found.verdict == "same" else HOST
    return dataclasses.replace(found, verdict=verdict, stage_verdicts=stages, rounds_needed=None)


def left_out(a: Sequence[Cell], b: Sequence[Cell], names: tuple[str, str]) -> list[str]:
    """Why `compare_cells` passes over some cells, in words."""
    pairs = _namesakes(a, b)
    reasons = [
        f"{left.scale} ({left.payload}) is not compared, because the payload sizes differ: {_size(left)} in "
        f"{names[0]} and {_size(right)} in {names[1]}."
        for left, right in pairs
        if left.bytes != right.bytes
    ]
    paired = {left.key[1:] for left, _ in pairs}
    for name, cells in zip(names, (a, b), strict=True):
        alone = (cell for cell in cells if cell.key[1:] not in paired)
        for (scale, payload), own in grouped(alone, lambda cell: (cell.scale, cell.payload)).items():
            reasons.append(f"Only {name} has {', '.join(cell.op for cell in own)} at {scale} ({payload}).")
    return list(dict.fromkeys(reasons))


def observed_differences(comparisons: Sequence[Comparison]) -> list[Difference]:
    """What the compared cells saw differently. What only one side recorded is no known difference."""
    found = [
        Difference(label, _spelled(left), _spelled(right))
        for comparison in comparisons
        for column, label in _OBSERVED.items()
        for left, right in [(getattr(comparison.a, column), getattr(comparison.b, column))]
        if left != right and (column == "fallback" or None not in (left, right))
    ]
    return list(dict.fromkeys(found))


def stage_deltas(before: dict[str, float], after: dict[str, float]) -> dict[str, float]:
    """After less before, of sides that had the same probes: a stage that one lacks took no time there."""
    if not before or not after:
        return {}
    return {name: after.get(name, 0.0) - before.get(name, 0.0) for name in in_order([*before, *after])}


def leading_stage(deltas: dict[str, float], direction: float) -> str | None:
    """The stage that moved most the way that the total did."""
    return max(deltas, key=lambda name: deltas[name] * math.copysign(1, direction), default=None)


def _comparison(
    a: Cell, b: Cell, estimate: Estimate, evidence: Evidence, joint: float, tolerance: float, budget_s: float | None
) -> Comparison:
    most = _MOST_BUDGETS * min(estimate.rounds) if budget_s else MOST_ROUNDS
    tolerance = own_tolerance(a, b, estimate, joint, tolerance)
    confidence, code = own_confidence(estimate, joint, tolerance), evidence.code
    verdict, basis = weigh(judge(estimate, confidence, tolerance), estimate, evidence, joint, tolerance)
    deltas = stage_deltas(a.stages_s, b.stages_s)
    direction, leading = 1 if verdict == "slower" else -1, deltas
    if basis == CHANGED_CODE and evidence.work:
        changed = {stage for stage, _ in changed_parts(evidence.work, a)}
        leading = {stage: seconds for stage, seconds in deltas.items() if stage in changed}
    largest = max(deltas, key=lambda name: abs(deltas[name]), default=None)
    return Comparison(
        a=a,
        b=b,
        ratio=estimate.ratio,
        interval=estimate.interval(confidence),
        confidence=confidence,
        verdict=verdict,
        stage=leading_stage(leading, direction) if verdict in ("slower", "faster") else largest,
        stage_deltas_s=deltas,
        rounds=estimate.rounds,
        rounds_needed=_rounds_needed(estimate, evidence, confidence, tolerance, most)
        if verdict == "inconclusive"
        else None,
        paired=estimate.paired,
        budget_s=budget_s,
        one_round=not estimate.spans_rounds,
        drift=math.sqrt(estimate.drift / 2) or None,
        basis=basis,
        work=evidence.work,
        changed_code=CodeRatio(code.ratio, code.interval(joint)) if code else None,
        tolerance=tolerance,
    )


def _rounds_needed(whole: Estimate, evidence: Evidence, confidence: float, tolerance: float, most: int) -> int | None:
    """By whichever would settle first: the whole time, or that of the changed code."""
    code, around = evidence.code, evidence.around
    own = code if code and abs(math.log(code.ratio)) > math.log1p(tolerance) else around
    counts = (rounds_to_settle(each, confidence, tolerance, most) for each in (whole, own) if each)
    return min(filter(None, counts), default=None)


def _namesakes(a: Sequence[Cell], b: Sequence[Cell]) -> list[tuple[Cell, Cell]]:
    """A name that comes again, for another variant, goes with the next of that name."""
    others = grouped(b, lambda cell: cell.key[1:])
    return [(cell, own.pop(0)) for cell in a if (own := others.get(cell.key[1:]))]


def _rounds(cell: Cell) -> list[list[float]]:
    return cell.totals_s or [[cell.total_s]]


def _size(cell: Cell) -> str:
    return f"{format_bytes(cell.bytes)} ({cell.bytes:,} bytes)"


def _spelled(value: object) -> str:
    return "none" if value is None else ("on" if value else "off") if isinstance(value, bool) else str(value)


def _stage_verdicts(
    found: Sequence[Match], cells: Sequence[tuple[Cell, Cell]], tolerance: float
) -> list[dict[str, StageVerdict]]:
    """For each match and its two cells, by stage. It is empty unless both sides have stages.

    Each is from the stage's own timings, so that noise in another stage hardly hides it.
    """
    measured = [_stage_estimates(match, *pair) for match, pair in zip(found, cells, strict=True)]
    estimates = pooled([estimate for stages in measured for estimate in stages.values()])
    confidence, remaining = joint_confidence(estimates, _STAGES_ERROR_RATE), iter(estimates)

    def verdict(estimate: Estimate, name: str, a: Cell, b: Cell) -> StageVerdict:
        a_s, b_s, interval_s = a.stages_s.get(name, 0.0), b.stages_s.get(name, 0.0), None
        if estimate.spans_rounds and (interval := estimate.interval(confidence)):
            low_s, high_s = (b_s - a_s + (end - estimate.ratio) * (a_s + _padding_s(a, b)) for end in interval)
            # A stage cannot lose more than it had, or take longer than any whole call did.
            least_s, most_s = min(b_s, 0.0) - a_s, max(b_s, *map(max, b.totals_s)) - a_s
            if low_s > 0 or high_s < most_s:
                interval_s = max(low_s, least_s), min(high_s, most_s)
        tolerance_s = tolerance * (a_s + _padding_s(a, b))
        return StageVerdict(judge(estimate, confidence, tolerance), a_s, b_s, interval_s, tolerance_s)

    return [
        {name: verdict(next(remaining), name, *pair) for name in stages}
        for stages, pair in zip(measured, cells, strict=True)
    ]


def _padding_s(a: Cell, b: Cell) -> float:
    return _PADDING * min(a.total_s, b.total_s)


def _stage_estimates(match: Match, a: Cell, b: Cell) -> dict[str, Estimate]:
    if not all(row.stages_s for row in (*match.a, *match.b)):
        return {}
    padding_s = _padding_s(a, b)

    def of(name: str) -> Estimate:
        return match.estimate(lambda row: max(row.stages_s.get(name, 0.0), 0.0) + padding_s)

    return {name: of(name) for name in in_order([*a.stages_s, *b.stages_s])}
