"""Which variants of a run are compared, and which of their cells need more rounds.

With `budget_s`, further rounds follow the suite's `rounds`, for the scales and variants that are not settled and while
another round is likely to fit. Looking after each round would inflate an ordinary test's errors. So a cell counts as
settled only under an anytime-valid t-test (Wang and Ramdas, [arXiv:2310.03722](https://arxiv.org/abs/2310.03722)), and
once that test's interval spans less than a factor of two. A ratio that the history follows must be known to within the
tolerance.

In `bisect`, and in `ab` if any cell is touched, a round takes further turns beyond `iterations`, for about five times
as long as its start took, and for longer in later rounds. Other runs do not, since later iterations can be faster than
the first, which would move their series.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from tqperf.results.kinds import kind_named
from tqperf.results.rows import Iteration
from tqperf.stats.ratio import Estimate, joint_confidence, judge, own_confidence, pooled
from tqperf.verdicts.compare import LOOKING_ERROR_RATE, TOLERANCE, own_tolerance
from tqperf.verdicts.comparing.evidence import TIME, WORK, Evidence, gather, weigh
from tqperf.verdicts.comparing.turns import Match, matches, references
from tqperf.verdicts.comparing.work import Counted

WIDEST = 2.0  # a verdict whose interval spans more than this factor says too little


def compared_pairs(suite: Mapping[str, Any], kind: str, names: Sequence[str]) -> list[tuple[str, str]]:
    """A and B, among these variants: each against its reference, and the later ones against the first."""
    twins = references(suite)
    pairs = [(twin, name) for twin, name in twins.items() if twin in names and name in names]
    plain = [name for name in names if name not in twins]
    return pairs if twins and kind_named(kind).of_versions else pairs + [(plain[0], name) for name in plain[1:]]


def rows_of(pairs: Sequence[tuple[str, str]], rows: Sequence[Iteration]) -> list[Match]:
    sides = {name: [row for row in rows if row.variant == name] for pair in pairs for name in pair}
    return [match for a, b in pairs for match in matches(sides[a], sides[b])]


def running_verdicts(
    found: Sequence[Match], tolerance: float, lenders: Sequence[Estimate] = ()
) -> list[tuple[str, float]]:
    """Each match's verdict by time, and the factor that its interval spans. They hold however often one looks."""
    return [(verdict, width) for verdict, _, width in _running(found, tolerance, lenders, gather(found, {}))]


def unsettled(
    suite: Mapping[str, Any],
    kind: str,
    rows: Sequence[Iteration],
    working: Collection[str],
    counted: Counted | None = None,
) -> set[tuple[str, str, str]]:
    """The variants, scales and payloads of the comparisons that are not settled."""
    found = rows_of(compared_pairs(suite, kind, [name for name in suite["variants"] if name in working]), rows)
    tolerance = suite.get("tolerance", TOLERANCE)
    # The history follows a ratio to a reference, and needs it as exact when it is far from 1.
    followed = references(suite) if kind_named(kind).is_history else {}

    def is_settled(match: Match, verdict: str, basis: str, width: float) -> bool:
        if basis != WORK and match.a[0].variant in followed:
            return verdict != "inconclusive" and width <= (1 + tolerance) ** 2
        return verdict != "inconclusive" and (basis != TIME or width <= WIDEST)

    judged = zip(found, _running(found, tolerance, (), gather(found, counted or {})), strict=True)
    return {side[0].key[:3] for match, own in judged if not is_settled(match, *own) for side in (match.a, match.b)}


def seeming_slower(suite: Mapping[str, Any], rows: Sequence[Iteration], counted: Counted) -> list[Match]:
    """Where a variant's whole time is likely to be called slower than its reference's. It is quicker than a verdict.

    Among twenty cells, one often seems so by chance. So where no changed code runs, their number is allowed for.
    """
    found, limit = rows_of(list(references(suite).items()), rows), 1 + suite.get("tolerance", TOLERANCE)
    estimates = pooled([match.estimate() for match in found])
    among_many = min(LOOKING_ERROR_RATE, 1 - joint_confidence(estimates))

    def level(match: Match) -> float:
        work = counted.get(match.a[0].key)
        return among_many if work and not work.changed else LOOKING_ERROR_RATE

    return [
        match
        for match, estimate in zip(found, estimates, strict=True)
        if estimate.spans_rounds and estimate.ratio > limit and estimate.p_value() < level(match)
    ]


def _running(
    found: Sequence[Match], tolerance: float, lenders: Sequence[Estimate], evidence: Sequence[Evidence]
) -> Iterator[tuple[str, str, float]]:
    """Verdict, basis, and the factor that the whole time's interval spans."""
    estimates = pooled([match.estimate() for match in found], lenders)
    of_code = [each.code for each in evidence if each.code]
    joint = joint_confidence([*estimates, *of_code], LOOKING_ERROR_RATE, running=True)
    for match, estimate, own in zip(found, estimates, evidence, strict=True):
        limit = own_tolerance(match.a[0], match.b[0], estimate, joint, tolerance, running=True)
        confidence = own_confidence(estimate, joint, limit, running=True)
        verdict, width = "inconclusive", math.inf
        if estimate.spans_rounds and (interval := estimate.interval(confidence, running=True)):
            verdict, width = judge(estimate, confidence, limit, running=True), interval[1] / interval[0]
        yield *weigh(verdict, estimate, own, joint, limit, running=True), width
