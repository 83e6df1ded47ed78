"""Which variants of a run are compared, and which of their cells need more rounds."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tqperf.results.kinds import kind_named
from tqperf.results.rows import Iteration
from tqperf.stats.ratio import Estimate, joint_confidence, judge, own_confidence, pooled
from tqperf.verdicts.compare import LOOKING_ERROR_RATE, TOLERANCE
from tqperf.verdicts.comparing.turns import Match, matches

WIDEST = 2.0  # a verdict whose interval spans more than this factor says too little


def references(suite: Mapping[str, Any]) -> dict[str, str]:
    """Each variant that is a reference, with the variant that it is for. `suite` is as a manifest has it."""
    variants = suite.get("variants") or {}
    return {name: own["reference_of"] for name, own in variants.items() if own and own.get("reference_of")}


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
    """Each match's verdict and the factor that its interval spans. They hold however often one looks."""
    estimates = pooled([match.estimate() for match in found], lenders)
    joint = joint_confidence(estimates, LOOKING_ERROR_RATE, running=True)
    return [
        (judge(estimate, confidence, tolerance, running=True), interval[1] / interval[0])
        if estimate.spans_rounds and (interval := estimate.interval(confidence, running=True))
        else ("inconclusive", math.inf)
        for estimate in estimates
        for confidence in [own_confidence(estimate, joint, tolerance, running=True)]
    ]


def unsettled(
    suite: Mapping[str, Any], kind: str, rows: Sequence[Iteration], working: Collection[str]
) -> set[tuple[str, str, str]]:
    """The variants, scales and payloads of the comparisons that are not settled."""
    found = rows_of(compared_pairs(suite, kind, [name for name in suite["variants"] if name in working]), rows)
    tolerance = suite.get("tolerance", TOLERANCE)
    # The history follows a ratio to a reference, and needs it as exact when it is far from 1.
    followed = references(suite) if kind_named(kind).is_history else {}
    return {
        side[0].key[:3]
        for match, (verdict, width) in zip(found, running_verdicts(found, tolerance), strict=True)
        if verdict == "inconclusive" or width > ((1 + tolerance) ** 2 if match.a[0].variant in followed else WIDEST)
        for side in (match.a, match.b)
    }
