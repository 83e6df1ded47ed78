"""The changed functions behind a verdict, from the counted work and the time of the parts in which they run."""

from collections.abc import Sequence
from dataclasses import replace

from tqperf.probe.stages import STEP, is_client
from tqperf.results.rows import Cell
from tqperf.stats.summary import grouped
from tqperf.verdicts.comparing.evidence import WHOLE, part_of, seconds_in
from tqperf.verdicts.comparing.work import Edit, Work
from tqperf.verdicts.explaining.hotspots import SMALLEST_CULPRIT, Culprit


def edited_culprits(work: Work, a: Cell, b: Cell, change_s: float) -> list[Culprit]:
    """Largest first. They stay within their stages' change and `change_s`, which is negative for a speed-up."""
    sign, left_s = 1 if change_s > 0 else -1, abs(change_s)

    def part(edit: Edit) -> tuple[str, str]:
        is_whole = edit.stage in work.other_requests or a.op == STEP
        return (edit.stage, WHOLE) if is_whole else part_of(edit.stage, edit.process, a)

    def moved_s(own: tuple[str, str]) -> float:
        return sign * (seconds_in([own], b) - seconds_in([own], a))

    parts, found = grouped([*work.edits, *work.reaching], part), dict[tuple[str, str], Culprit]()
    room_s = {stage: moved_s((stage, WHOLE)) for stage, _ in parts}
    for own in sorted(parts, key=moved_s, reverse=True):
        delta_s = min(moved_s(own), room_s[own[0]], left_s)
        if delta_s <= SMALLEST_CULPRIT * abs(change_s):
            continue
        room_s[own[0]], left_s = room_s[own[0]] - delta_s, left_s - delta_s
        first, *others = _outermost(parts[own], asks=own[0] in work.other_requests)
        place = {name: getattr(first, name) for name in ("process", "function", "file", "line", "code")}
        blank = Culprit(
            **place, stage=own[0], delta_s=0, a_s=0, b_s=0, changed=True, alternatives=[each.label for each in others]
        )
        so_far = found.get((first.process, first.label), blank)
        a_s, delta_s = so_far.a_s + seconds_in([own], a), so_far.delta_s + sign * delta_s
        found[first.process, first.label] = replace(so_far, delta_s=delta_s, a_s=a_s, b_s=a_s + delta_s)
    return sorted(found.values(), key=lambda each: -abs(each.delta_s))


def _outermost(edits: Sequence[Edit], asks: bool) -> list[Edit]:
    """Those that no other calls, the one whose lines changed most first. A further request is its sender's doing."""
    edits = [each for each in edits if asks and is_client(each.process)] or edits
    labels = {(each.process, each.label) for each in edits}
    outer = [each for each in edits if not any((each.process, caller) in labels for caller in each.callers)]
    return sorted(outer or edits, key=lambda each: -abs(each.lines))
