"""Comparisons as a report and as JSON."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from tqperf.errors import some_of
from tqperf.probe.stages import is_chief
from tqperf.report import words
from tqperf.report.render.blocks import Block, Document, Line, Phrase, Section, Table, Tone
from tqperf.stats.ratio import ERROR_RATE, MOST_ROUNDS
from tqperf.stats.summary import grouped
from tqperf.units import format_seconds
from tqperf.verdicts.compare import HOST, CodeRatio, Comparison, Difference, observed_differences
from tqperf.verdicts.comparing.evidence import CHANGED_CODE, TIME, WORK
from tqperf.verdicts.explaining.parts import leading_part

if TYPE_CHECKING:
    from tqperf.verdicts.comparing.sides import Contrast

_VERDICTS = ("slower", "faster", "same", "inconclusive", HOST)
_TONES: dict[str, Tone] = {"slower": "bad", "faster": "good"}
_EXPLAINING_STAGES = 3
_NAMED_CHANGES = 4
_WORK_KEYS = ("changed", "lines", "requests", "request_bytes", "doubt")
_BASES = {TIME: "time", CHANGED_CODE: "changed code", WORK: "work"}
_STAGE_VERDICTS = (
    "A stage is judged by what it does to its call. It is the same within the tolerance of its own time plus a fifth "
    "of the call's, so a small stage can double and be the same."
)
_UNCHANGED = "The code under test, its libraries and the settings are the same, so what differs is the host's doing."


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    """An entry of `comparisons[]`.

    - `scale`, `payload`, `op`, `bytes`, `a`, `b`: The cell, and the two variants.
    - `a_total_s`, `b_total_s`, `a_gbit_per_s`, `b_gbit_per_s`: Each side; if they are `paired`, over the turns that
      both had.
    - `ratio`, `interval`, `confidence`, `verdict`, `tolerance`, `paired`, `rounds`: The result, and what it rests on.
    - `basis`, `work`, `changed_code`: As below.
    - `drift`: Between two runs, the deviation of one run's time that the interval allows for.
    - `stage`, `stage_deltas_s`: The leading stage, and B less A in each.
    - `part_deltas_s`: B less A by stage and part, where both sides split a stage alike. Parts have no verdict of their
      own.
    - `stage_verdicts`: By stage: `verdict`, `a_s`, `b_s`, and `interval_s` of B less A, which is null if it would say
      nothing.
    - `culprits[]`: The functions that grew or shrank.
    - `rounds_needed`, `budget_needed_s`: What would settle it; null above 100 rounds, or 20 times the budget.

    - `basis`: `time`, `changed_code` or `work`. `ratio` and `interval` are always those of the whole time.
    - `work`: `changed`, `doubt`, and `lines`, `requests` and `request_bytes` of one call as `[a, b]`; null unless both
      sides were counted.
    - `changed_code`: `ratio` and `interval`; null unless the call runs a changed function.

    `compare` adds `differences[]` of `name`, `a` and `b`, `warnings[]` and `files[]`.
    """
    return {
        "scale": comparison.scale,
        "payload": comparison.payload,
        "op": comparison.op,
        "a": comparison.a.variant,
        "b": comparison.b.variant,
        "bytes": comparison.a.bytes,
        "a_total_s": comparison.a.total_s,
        "b_total_s": comparison.b.total_s,
        "a_gbit_per_s": comparison.a.gbit_per_s,
        "b_gbit_per_s": comparison.b.gbit_per_s,
        "ratio": comparison.ratio,
        "interval": list(comparison.interval) if comparison.interval else None,
        "confidence": comparison.confidence,
        "verdict": comparison.verdict,
        "tolerance": comparison.tolerance,
        "basis": comparison.basis,
        "work": comparison.work and {key: getattr(comparison.work, key) for key in _WORK_KEYS},
        "changed_code": comparison.changed_code and dataclasses.asdict(comparison.changed_code),
        "stage": comparison.stage,
        "stage_deltas_s": comparison.stage_deltas_s,
        "part_deltas_s": comparison.part_deltas_s,
        "rounds": list(comparison.rounds),
        "rounds_needed": comparison.rounds_needed,
        "budget_needed_s": comparison.budget_needed_s,
        "paired": comparison.paired,
        "drift": comparison.drift,
        "stage_verdicts": {stage: dataclasses.asdict(own) for stage, own in comparison.stage_verdicts.items()},
        "culprits": [dataclasses.asdict(culprit) for culprit in comparison.culprits],
    }


def by_pair(comparisons: Sequence[Comparison]) -> list[list[Comparison]]:
    """The comparisons of each pair of variants."""
    return list(grouped(comparisons, lambda found: (found.a.variant, found.b.variant)).values())


def pair_title(pair: Sequence[Comparison]) -> str:
    sides = [comparison.b for comparison in pair], [comparison.a for comparison in pair]
    return " against ".join(words.variant_name(max(cells, key=lambda cell: bool(cell.fallback))) for cells in sides)


def verdict_lines(comparisons: Sequence[Comparison], most: int = _NAMED_CHANGES) -> list[Line]:
    """For each pair of variants the count of each verdict, then a sentence for each of the largest changes.

    Those that are not settled come last, and say which way they lean and what would settle them. Then come the stages
    that surely changed and that no verdict has named.
    """
    lines: list[Line] = []
    for pair in by_pair(comparisons):
        verdicts = [comparison.verdict for comparison in pair]
        counts = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in _VERDICTS if verdict in verdicts)
        lines.append(Phrase(f"{pair_title(pair)}: {counts}.", "bad" if "slower" in verdicts else "strong"))
        if HOST in verdicts:
            lines.append(_UNCHANGED)
        lines += work_lines(pair)
        close = [found for found in pair if found.verdict == "same" and found.a.backend != found.b.backend]
        for tolerance, alike in grouped(close, lambda found: found.tolerance).items():
            lines.append(f"Within {tolerance:.0%} of each other: {some_of(list(map(subject, alike)), most)}.")
        notable = [comparison for comparison in pair if comparison.verdict not in ("same", HOST)]
        notable.sort(key=lambda found: (_VERDICTS.index(found.verdict), -abs(found.b.total_s - found.a.total_s)))
        lines += [line for found in notable[:most] for line in (_sentence(found), *culprit_lines(found))]
        for verdict, untold in grouped(notable[most:], lambda found: found.verdict).items():
            lines.append(f"Also {verdict}: {some_of(list(map(subject, untold)), most)}.")
        lines += hidden_stages(pair)[:most]
    return lines


def culprit_lines(comparison: Comparison) -> list[str]:
    diff = {True: " The diff touches it.", False: " The diff does not touch it.", None: ""}
    lines = [
        f"  Culprit: {each.function} in the {each.process} ({words.source_line(each.file, each.line)}), "
        f"{signed_seconds(each.delta_s)}.{diff[each.changed]}"
        + (f" That time is shared with {some_of(each.alternatives, 2)}, changed too." if each.alternatives else "")
        for each in comparison.culprits[:1]
    ]
    if requests := requests_text(comparison):
        lines.append(f"  {requests}")
    return lines


def requests_text(comparison: Comparison) -> str | None:
    if not comparison.work or comparison.work.requests[0] == comparison.work.requests[1]:
        return None
    before, after = map(words.amount, comparison.work.requests)
    return f"{words.operation(comparison.op)} makes {after} requests, not {before}."


def comparison_tables(comparisons: Sequence[Comparison]) -> list[Table]:
    """A table for each pair of variants."""
    return [
        Table.of(pair_title(pair), [_row(found, is_counted) for found in pair], 4 if is_counted else 3, _notes(pair))
        for pair in by_pair(comparisons)
        for is_counted in [any(found.work for found in pair)]
    ]


def stage_section(comparisons: Sequence[Comparison], shown: Literal["folded", "detail"]) -> Section:
    staged = (found for found in comparisons if found.stage_deltas_s and is_chief(found.op))
    tables = [table for found in staged for table in (_stage_table(found), _part_table(found))]
    is_judged = any(found.stage_verdicts for found in comparisons if is_chief(found.op))
    return Section("Every stage on both sides", [_STAGE_VERDICTS, *tables] if is_judged else tables, shown)


def contrast_report(contrast: "Contrast", files: Sequence[str]) -> Document:
    comparisons, rows = contrast.comparisons, [[found.name, found.a, found.b] for found in contrast.differences]
    differences = Table("What else differs", ["", "A", "B"], rows, 3)
    evidence: list[Block] = [stage_section(comparisons, "folded"), differences, *comparison_tables(comparisons)]
    return Document("Comparison", verdict_lines(comparisons), evidence, warnings=contrast.warnings, files=files)


def contrast_json(contrast: "Contrast", files: Sequence[str]) -> dict[str, Any]:
    return {
        "status": "ok",
        "comparisons": [comparison_json(comparison) for comparison in contrast.comparisons],
        "differences": [dataclasses.asdict(difference) for difference in contrast.differences],
        "errors": [],
        "warnings": contrast.warnings,
        "files": files,
    }


def subject(comparison: Comparison) -> str:
    return f"{words.operation(comparison.op)} at {words.scale_name(comparison.a)}"


def verdict_text(comparison: Comparison) -> str:
    """The verdict with its size, such as "2.68× faster"."""
    if comparison.verdict == "faster":
        return f"{1 / comparison.judged_ratio:.2f}× faster"
    return f"{comparison.judged_ratio:.2f}× slower" if comparison.verdict == "slower" else comparison.verdict


def lean_text(comparison: Comparison) -> str:
    ratio = comparison.ratio
    return f"{max(ratio, 1 / ratio):.2f}× {'slower' if ratio > 1 else 'faster'}"


def interval_text(comparison: Comparison) -> str | None:
    return comparison.interval and " to ".join(map(ratio_text, comparison.interval))


def ratio_text(ratio: float) -> str:
    return ">999" if ratio > 999 else "<0.001" if ratio < 0.001 else f"{ratio:.{2 if ratio >= 0.5 else 3}f}"


def signed_seconds(seconds: float) -> str:
    return "0" if abs(seconds) < 1e-8 else f"{'+' if seconds > 0 else '−'}{format_seconds(abs(seconds))}"


def stage_clause(stage: str | None, deltas_s: Mapping[str, float]) -> str:
    """Ends a sentence about a change with the stage that leads it, if one does."""
    return f", most of all in {stage} ({signed_seconds(deltas_s[stage])})" if stage else ""


def part_clause(stage: str | None, deltas_s: Mapping[str, Mapping[str, float]]) -> str:
    """Follows `stage_clause` with the part that leads that stage, if one does."""
    own = deltas_s.get(stage or "", {})
    part = leading_part(own)
    return f", and there in {part} ({signed_seconds(own[part])})" if part else ""


def differences_text(differences: Iterable[Difference]) -> str:
    return "; ".join(f"{found.name} {found.a} → {found.b}" for found in differences)


def _sentence(comparison: Comparison) -> str:
    a, b = comparison.a, comparison.b
    sides = _side_names(comparison)
    times = f"{format_seconds(b.total_s)} against {format_seconds(a.total_s)}"
    if comparison.basis == CHANGED_CODE:
        moved = signed_seconds(a.total_s * (comparison.judged_ratio - 1))
        return (
            f"{subject(comparison)} is {verdict_text(comparison)} in {sides[0]} than in {sides[1]}, by the time of its "
            f"changed code, mostly in {comparison.stage}: {moved} on {format_seconds(a.total_s)}."
        )
    if comparison.verdict != "inconclusive":
        cause = stage_clause(comparison.stage, comparison.stage_deltas_s)
        cause += part_clause(comparison.stage, comparison.part_deltas_s)
        return f"{subject(comparison)} is {verdict_text(comparison)} in {sides[0]} than in {sides[1]}: {times}{cause}."
    lean = lean_text(comparison)
    leaning = f"{subject(comparison)} is not settled, but leans {lean} in {sides[0]} than in {sides[1]}: {times}."
    return f"{leaning} {remedy(comparison)}"


def remedy(comparison: Comparison, what: str = "it") -> str:
    """What would settle an inconclusive comparison."""
    if comparison.drift and not comparison.rounds_needed:
        return f"Separate runs drift by about {comparison.drift:.0%}; `tqperf ab` measures both sides in one."
    if comparison.budget_needed_s:
        return f"About budget_s={math.ceil(comparison.budget_needed_s / 60) * 60} would settle {what}."
    if comparison.budget_s:
        return f"No budget in reach would settle {what} at this noise; widen the tolerance, or use quieter hosts."
    if comparison.rounds_needed:
        return f"About rounds={comparison.rounds_needed} would settle {what}."
    if comparison.interval:
        return f"{MOST_ROUNDS} rounds would not settle {what} at this noise; raise iterations, or use quieter hosts."
    return "A verdict needs several iterations a side."


def work_lines(pair: Sequence[Comparison]) -> list[str]:
    """What the counted work says of all cells together."""
    works = [found.work for found in pair if found.work]
    cleared, free = (
        sum((found.verdict, found.basis) == ("same", basis) for found in pair) for basis in (WORK, CHANGED_CODE)
    )
    lines = (
        [f"Every cell is timed, because {works[0].doubt} differs, which may bear on any call."]
        if works and works[0].doubt
        else []
    )
    if cleared:
        lines.append(
            f"No code that differs runs in {'any cell' if cleared == len(pair) else words.count(cleared, 'cell')}."
        )
    if free:
        lines.append(f"In {words.count(free, 'cell')}, the changed code's time is within the tolerance.")
    return lines


def _side_names(comparison: Comparison) -> tuple[str, str]:
    """B's, then A's."""
    a, b = comparison.a.variant, comparison.b.variant
    return ("B", "A") if a == b else (b, a)


def hidden_stages(pair: Sequence[Comparison]) -> list[str]:
    hidden = [
        (found, stage, own)
        for found in pair
        for stage, own in found.stage_verdicts.items()
        if own.verdict in _TONES and own.verdict != found.verdict
    ]
    hidden.sort(key=lambda entry: -abs(entry[2].b_s - entry[2].a_s))
    return [
        f"Within {subject(found)}, {stage} is {own.verdict} in {' than in '.join(_side_names(found))}: "
        f"{words.seconds(own.b_s)} against {words.seconds(own.a_s)}. The verdict on the whole call is {found.verdict}."
        for found, stage, own in hidden[:_EXPLAINING_STAGES]
    ]


def _row(comparison: Comparison, is_counted: bool) -> dict[str, Line | None]:
    """Where work was counted, the rates make room for its columns. The breakdown has them too."""
    deltas = comparison.stage_deltas_s
    ranked = sorted(deltas, key=lambda stage: (stage != comparison.stage, -abs(deltas[stage])))
    leading = [stage for stage in ranked[:_EXPLAINING_STAGES] if abs(deltas[stage]) > abs(deltas[ranked[0]]) / 4]
    leading = [] if comparison.basis == WORK else leading
    needed = comparison.rounds_needed
    too_many = "too many" if comparison.budget_s or comparison.drift else f">{MOST_ROUNDS}"
    unsettled = comparison.verdict == "inconclusive" and comparison.interval
    return {
        "Scale": words.scale_name(comparison.a),
        "Op": words.operation(comparison.op),
        "Verdict": Phrase(verdict_text(comparison), _TONES.get(comparison.verdict)),
        **({"Basis": None if comparison.verdict == "inconclusive" else _BASES[comparison.basis]} if is_counted else {}),
        "B/A": ratio_text(comparison.ratio),
        "Interval": interval_text(comparison),
        "Changed code's": _code_text(comparison.changed_code) if comparison.changed_code else None,
        "A": format_seconds(comparison.a.total_s),
        "B": format_seconds(comparison.b.total_s),
        "A's rate": None if is_counted else words.rate(comparison.a.gbit_per_s),
        "B's rate": None if is_counted else words.rate(comparison.b.gbit_per_s),
        "Rounds to settle": (str(needed) if needed else too_many) if unsettled else None,
        "Stages that moved": ", ".join(f"{stage} {signed_seconds(deltas[stage])}" for stage in leading) or None,
    }


def _code_text(code: CodeRatio) -> str:
    return f"{code.ratio:.3f}" + (
        f" ({' to '.join(f'{min(end, 999):.3f}' for end in code.interval)})" if code.interval else ""
    )


def _stage_table(comparison: Comparison) -> Table:
    rows: list[dict[str, Line | None]] = [
        {
            "Stage": stage,
            "A": words.seconds(comparison.a.stages_s.get(stage)),
            "B": words.seconds(comparison.b.stages_s.get(stage)),
            "B less A": signed_seconds(delta),
            "Verdict": Phrase(own.verdict, _TONES.get(own.verdict)) if own else None,
            "Interval": " to ".join(map(signed_seconds, own.interval_s)) if own and own.interval_s else None,
            "Same within": f"±{format_seconds(own.tolerance_s)}" if own else None,
        }
        for stage, delta in comparison.stage_deltas_s.items()
        for own in [comparison.stage_verdicts.get(stage)]
    ]
    missing = ", ".join(comparison.a.missing_stages or ())
    notes = [f"A side had no probe for {missing}, so both show that time as unattributed."] if missing else []
    return Table.of(f"{subject(comparison)}, {pair_title([comparison])}", rows, 1, notes)


def _part_table(comparison: Comparison) -> Table:
    rows = [
        {
            "Stage": stage,
            "Part": part,
            "A": words.seconds(comparison.a.inside_s[stage].get(part)),
            "B": words.seconds(comparison.b.inside_s[stage].get(part)),
            "B less A": signed_seconds(delta),
        }
        for stage, deltas in comparison.part_deltas_s.items()
        if stage in ("transfer", comparison.stage)
        for part, delta in deltas.items()
    ]
    return Table.of(f"{subject(comparison)}, {pair_title([comparison])}, by part", rows, 2)


def _notes(pair: Sequence[Comparison]) -> list[str]:
    first = pair[0]
    notes = [f"A is {first.a.variant} and B is {first.b.variant}."]
    if all(comparison.paired for comparison in pair):
        fewest, most = (pick(comparison.rounds[0] for comparison in pair) for pick in (min, max))
        rounds = words.count(most, "round")
        if fewest < most:
            rounds = f"{fewest} to {rounds}, and their times here are of the turns that both had"
        notes[0] += f" They took turns in {rounds}."
    if any(comparison.interval for comparison in pair):
        lowest, highest = (pick(comparison.confidence for comparison in pair) for pick in (min, max))
        allowing = ", to allow for their number" if highest > 1.0001 - ERROR_RATE else ""
        allowing += f"; {100 * lowest:.3g}% is enough for same" * (lowest < highest)
        covers = " They cover one start only." if any(comparison.one_round for comparison in pair) else ""
        if drift := max(comparison.drift or 0 for comparison in pair):
            covers += f" They allow for a drift of up to {drift:.0%} from run to run."
        notes[0] += f" Intervals have {100 * highest:.3g}% confidence{allowing}.{covers}"
    if not all(comparison.interval for comparison in pair):
        notes.append("A side with a single iteration gives no interval.")
    if differences := differences_text(observed_differences(pair)):
        notes.append(f"Differences: {differences}.")
    return notes
