"""Weighs a cell's three kinds of evidence: its counted work, the time of its changed code, and its whole time.

The probes already split a call into stages, and a stage into the client's and the servers' parts. The changed code's
time is that of the parts in which it runs, so it needs no further probe, and is time for which the caller waited.

Those are the parts in which other statements, or more or fewer lines, run: the client's part of a stage, the server's
(without decoding and encoding, unless they changed), or the whole stage if its requests differ. `changed_code.ratio` is
what the call's ratio would be if only those parts had changed. Its intervals share the error rate with those of the
whole times.

- `slower` and `faster` need the stages around those parts, and the whole call, to agree within their 95% intervals.
  That guards against work that has only moved.
- `same` needs a server's parts and a client's whole stages to stay within the tolerance, no `doubt`, and the same bound
  on the whole time as an untouched cell.

The gain is largest where the parts are a small share of the call. A whole training step is `same` if the changed code
of each of its calls is, and is otherwise judged by its time.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tqperf.probe.stages import EVENT_LOOP, OTHER, SERVER_PARTS, STEP, UNATTRIBUTED, is_client
from tqperf.results.rows import Cell, Iteration
from tqperf.stats.ratio import SAME_CONFIDENCE, Estimate, judge, pooled
from tqperf.stats.summary import grouped, middle_half
from tqperf.verdicts.comparing.turns import Match
from tqperf.verdicts.comparing.work import Counted, Work

TIME, CHANGED_CODE, WORK = "time", "changed_code", "work"
CLIENT, SERVER, HANDLER, WHOLE = "client", "server", "handler", "whole"
_CODECS = ("serialize (", "deserialize (")  # the labels of the functions that make a server's other parts
_INSIDE = {CLIENT: (OTHER,), SERVER: SERVER_PARTS, HANDLER: ("server_work",)}
_LARGE = math.log(1.15)
_FLOOR_S = 1e-6  # so that a part which one side lacks has a logarithm

Part = tuple[str, str]  # a stage, and whose share of it


@dataclass(frozen=True)
class Evidence:
    """The estimates are of the whole call's ratio if only those parts had changed."""

    work: Work | None = None
    code: Estimate | None = None  # of the parts that run changed code
    around: Estimate | None = None  # of those, and all that a client's changed code can move: its whole stages


def gather(found: Sequence[Match], counted: Counted) -> list[Evidence]:
    works = [counted.get(match.a[0].key) for match in found]
    timed = {
        at: (match, changed_parts(work, match.a[0]))
        for at, (match, work) in enumerate(zip(found, works, strict=True))
        if work and work.edits and match.paired and match.a[0].op != STEP
    }
    code = _estimates(list(timed.values()))
    around = _estimates([(match, _around(parts)) for match, parts in timed.values()])
    estimates = {at: own for at, *own in zip(timed, code, around, strict=True)}
    evidence = [Evidence(work, *estimates.get(at, ())) for at, work in enumerate(works)]
    return [
        _of_a_step(match, own, found, evidence) if match.a[0].op == STEP else own
        for match, own in zip(found, evidence, strict=True)
    ]


def weigh(
    verdict: str, whole: Estimate, evidence: Evidence, confidence: float, tolerance: float, running: bool = False
) -> tuple[str, str]:
    """The verdict and its basis, given the `verdict` of the whole call's time, which overrules the others."""
    work, code, around = evidence.work, evidence.code, evidence.around
    if work and not work.changed and verdict in ("same", "inconclusive"):
        return (verdict, TIME) if _leans(whole, tolerance, work.beside_change) else ("same", WORK)
    if verdict != "inconclusive" or not (work and around):
        return verdict, TIME
    if code and (own := judge(code, confidence, tolerance, running)) in ("slower", "faster"):
        # Work that has only moved is missing from the parts, and shows in their stages or in the whole.
        is_borne_out = all(_overlaps(code, wider) for wider in (around, whole))
        return (own, CHANGED_CODE) if is_borne_out else (verdict, TIME)
    is_free = around.spans_rounds and judge(around, SAME_CONFIDENCE, tolerance, running) == "same"
    return (
        ("same", CHANGED_CODE) if is_free and not work.doubt and not _leans(whole, tolerance, True) else (verdict, TIME)
    )


def changed_parts(work: Work, timed: Iteration | Cell) -> set[Part]:
    """Those that run other statements, more or fewer lines, or other requests."""
    places = {(edit.stage, edit.process) for edit in work.edits} | work.other_lines
    whole = {(stage, WHOLE) for stage in work.other_requests}
    parts = {part_of(stage, process, timed) for stage, process in places} | {_probed(each, timed) for each in whole}
    # Encoding a reply often takes longer than making it, and would only add its noise.
    served = grouped((edit for edit in work.edits if not is_client(edit.process)), lambda edit: edit.stage)
    for stage, edits in served.items():
        in_codec = any(label.startswith(_CODECS) for edit in edits for label in (edit.label, *edit.callers))
        if (stage, SERVER) in parts and not in_codec:
            parts = parts - {(stage, SERVER)} | {(stage, HANDLER)}
    # A coroutine that waits for no probed call is in no stage meanwhile.
    if any(is_client(process) for _, process in places):
        parts.add((UNATTRIBUTED, WHOLE))
    return {(stage, whose) for stage, whose in parts if whose == WHOLE or (stage, WHOLE) not in parts}


def part_of(stage: str, process: str, timed: Iteration | Cell) -> Part:
    stage, whose = _probed((stage, CLIENT if is_client(process) else SERVER), timed)
    return stage, whose if stage in timed.inside_s else WHOLE


def seconds_in(parts: Iterable[Part], timed: Iteration | Cell) -> float:
    seconds = 0.0
    for stage, whose in parts:
        if whose == WHOLE or stage not in timed.inside_s:
            seconds += timed.stages_s.get(stage, 0.0)
        else:
            inside = timed.inside_s[stage]
            seconds += sum(inside.get(name, 0.0) for name in _INSIDE[whose])
    return seconds


def _of_a_step(step: Match, own: Evidence, found: Sequence[Match], evidence: Sequence[Evidence]) -> Evidence:
    """A step changes by no larger a share than the call that changes most."""
    calls = [
        each.around
        for match, each in zip(found, evidence, strict=True)
        if match is not step and match.a[0].key[:3] == step.a[0].key[:3] and each.work and each.work.changed
    ]
    known = [each for each in calls if each and each.error is not None]
    if not known or len(known) < len(calls):
        return own
    return replace(own, around=max(known, key=lambda each: abs(math.log(each.ratio)) + 2 * (each.error or 0)))


def _probed(part: Part, timed: Iteration | Cell) -> Part:
    return (UNATTRIBUTED, WHOLE) if part[0] in (timed.missing_stages or ()) else part


def _around(parts: set[Part]) -> set[Part]:
    parts = {(stage, SERVER if whose == HANDLER else whose) for stage, whose in parts}
    stages = {stage for stage, whose in parts if whose != SERVER}
    if stages:
        stages.add(EVENT_LOOP)
    return {(stage, WHOLE) for stage in stages} | {part for part in parts if part[0] not in stages}


def _estimates(sought: Sequence[tuple[Match, set[Part]]]) -> list[Estimate]:
    """The parts' own ratios vary alike from start to start, so those are pooled."""

    def estimate(match: Match, parts: set[Part]) -> Estimate:
        return match.estimate(lambda row: seconds_in(parts, row) + _FLOOR_S)

    found = []
    for (match, parts), own in zip(sought, pooled([estimate(*each) for each in sought]), strict=True):
        middle = [match.a[index] for index in middle_half([row.total_s for row in match.a])]
        share = sum(seconds_in(parts, row) + _FLOOR_S for row in middle) / sum(row.total_s for row in middle)
        ratio = 1 + min(share, 1) * (own.ratio - 1)
        # The larger of the two ways to carry the error over: by the slope, and so that the t-statistic stays.
        slope = share * own.ratio / ratio
        factor = max(slope, math.log(ratio) / math.log(own.ratio)) if own.ratio != 1 else slope
        found.append(replace(own, ratio=ratio, error=own.error and own.error * factor))
    return found


def _leans(whole: Estimate, tolerance: float, beside_change: bool) -> bool:
    """Whether the whole time gives cause to go on measuring.

    Changed code can leave native code more to do, which no line shows. So beside a change a hint of a slowdown is
    enough, and the time must at least rule out a large one.
    """
    limit, error = math.log1p(tolerance), whole.error or 0
    slowing = math.log(whole.ratio)
    has_hint = not whole.spans_rounds or slowing > max(limit, error) or slowing + 2 * error > limit + _LARGE
    return abs(slowing) - 2 * error > limit or (beside_change and has_hint)


def _overlaps(one: Estimate, other: Estimate) -> bool:
    (low, high), (other_low, other_high) = (each.interval(SAME_CONFIDENCE) or (0, math.inf) for each in (one, other))
    return low <= other_high and other_low <= high
