"""The timings of two sides, cell by cell, and turn by turn where they were measured together."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tqperf.probe.stages import STEP, folded, in_order, one_sided
from tqperf.results.rows import Iteration, Subject
from tqperf.stats.ratio import Estimate, estimate_ratio, with_drift
from tqperf.stats.summary import grouped

USUAL_DRIFT = 0.08  # from run to run on a shared host; a history tells that of its own


@dataclass(frozen=True)
class Match:
    """One cell on both sides. If `paired`, the rows at each position are of one turn."""

    a: Sequence[Iteration]
    b: Sequence[Iteration]
    paired: bool
    drift: float | None = None  # between two runs: by how much the logarithm of one run's time deviates

    def estimate(self, part: Callable[[Iteration], float] | None = None) -> Estimate:
        """Of the totals, or of a part of them in the iterations that the totals rest on."""
        totals = _by_round(self.a, _total), _by_round(self.b, _total)
        a, b = (_by_round(self.a, part), _by_round(self.b, part)) if part else totals
        found = estimate_ratio(a, b, self.paired, totals)
        return found if self.drift is None else with_drift(found, self.drift)


def references(suite: Mapping[str, Any]) -> dict[str, str]:
    """Each variant that is a reference, with the variant that it is for. `suite` is as a manifest has it."""
    variants = suite.get("variants") or {}
    return {name: own["reference_of"] for name, own in variants.items() if own and own.get("reference_of")}


def matches(a: Iterable[Iteration], b: Iterable[Iteration], one_run: bool = True) -> list[Match]:
    """The cells that agree in scale, payload, operation and size, in A's order. Turns count only within `one_run`.

    A stage that had no probe on one side is `unattributed` on both.
    """
    theirs, found = _by_cell(b), []
    for key, left in _by_cell(a).items():
        if right := theirs.get(key):
            left, right = _with_the_same_stages(left, right)
            turns = {(row.turn, row.client): row for row in right} if one_run else {}
            common = [row for row in left if row.turn is not None and (row.turn, row.client) in turns]
            partners = [turns[row.turn, row.client] for row in common]
            found.append(Match(common, partners, paired=True) if common else Match(left, right, paired=False))
    return [match for match in found if match.a[0].bytes == match.b[0].bytes]


def is_one_path(a: Subject, b: Subject) -> bool:
    """Whether the data was seen to go the same way."""
    return all(getattr(a, name) == getattr(b, name) for name in ("backend", "transport", "gdr", "device", "placement"))


def _with_the_same_stages(a: list[Iteration], b: list[Iteration]) -> tuple[list[Iteration], list[Iteration]]:
    recorded = [row.missing_stages for row in (*a, *b)]
    missing = {name for own in recorded for name in own or ()}
    if None in recorded and is_one_path(a[0], b[0]) and a[0].op != STEP:
        missing |= one_sided(*({name for row in side for name in row.stages_s} for side in (a, b)))
    if not missing:
        return a, b

    def alike(row: Iteration) -> Iteration:
        inside_s = {name: parts for name, parts in row.inside_s.items() if name not in missing}
        times = {"stages_s": folded(row.stages_s, missing), "busy_s": folded(row.busy_s, missing), "inside_s": inside_s}
        return replace(row, **times, missing_stages=in_order(missing))  # type: ignore[arg-type]

    return list(map(alike, a)), list(map(alike, b))


def _total(row: Iteration) -> float:
    return row.total_s


def _by_cell(rows: Iterable[Iteration]) -> dict[tuple[str, ...], list[Iteration]]:
    return grouped((row for row in rows if row.counts), lambda row: row.key[1:])


def _by_round(rows: Sequence[Iteration], seconds: Callable[[Iteration], float]) -> list[list[float]]:
    return [list(map(seconds, own)) for own in grouped(rows, lambda row: row.round).values()]
