"""What differs between two versions, told by cause: each culprit once, with its code and the calls that it costs."""

from collections.abc import Callable, Sequence

from tqperf.errors import some_of
from tqperf.report import words
from tqperf.report.comparison import (
    part_clause,
    requests_text,
    signed_seconds,
    stage_clause,
    subject,
    verdict_text,
    work_lines,
)
from tqperf.report.render.blocks import Block, Bullets, Code, Line, Phrase
from tqperf.results.run import Run
from tqperf.stats.summary import grouped
from tqperf.units import format_seconds
from tqperf.verdicts.assessment import Assessment
from tqperf.verdicts.compare import HOST, Comparison
from tqperf.verdicts.comparing.evidence import CHANGED_CODE, TIME
from tqperf.verdicts.comparing.turns import references
from tqperf.verdicts.explaining.hotspots import Culprit

# So that the answer fits one screen.
_OPEN_CAUSES, _NAMED_CELLS, _SHOWN_LINES = 2, 4, 5
_IN_THE_DIFF = {True: " The diff touches it.", False: " The diff does not touch it.", None: ""}

Namer = Callable[[Comparison], str]


def of_versions(assessment: Assessment) -> list[Comparison]:
    """The comparisons of a variant with its reference."""
    twins = references(assessment.run.manifest.suite)
    return [found for found in assessment.comparisons if found.a.variant in twins]


def cell_namer(compared: Sequence[Comparison]) -> Namer:
    """A cell's name has its variant only if there are several."""
    if len({found.b.variant for found in compared}) == 1:
        return subject
    return lambda found: f"{found.b.variant.removesuffix('@new')}'s {subject(found)}"


def by_cause(compared: Sequence[Comparison]) -> list[list[Comparison]]:
    """The cells that changed, by their first culprit. Slowdowns come first, and then the largest."""

    def cause(found: Comparison) -> tuple[str, ...]:
        return found.verdict, *(part for each in found.culprits[:1] for part in (each.function, each.file))

    def rank(found: Comparison) -> tuple[bool, bool, float]:
        return found.verdict != "slower", not found.culprits, -max(found.judged_ratio, 1 / found.judged_ratio)

    changed = (found for found in compared if found.verdict in ("slower", "faster"))
    return list(grouped(sorted(changed, key=rank), cause).values())


def review_answer(run: Run, compared: Sequence[Comparison]) -> list[Block]:
    name = cell_namer(compared)
    causes = by_cause(compared)
    answer = [block for cells in causes[:_OPEN_CAUSES] for block in _cause(run, cells, name)]
    if more := causes[_OPEN_CAUSES:]:
        culprits = [cells[0].culprits[0].function if cells[0].culprits else "an unknown one" for cells in more]
        answer.append(f"{words.count(len(more), 'further cause')}, under Culprits: {some_of(culprits, _NAMED_CELLS)}.")
    if rest := [*work_lines(compared), *_other_cells(compared)]:
        answer.append(" ".join(rest))
    return answer


def further_causes(run: Run, compared: Sequence[Comparison]) -> list[Block]:
    """What the answer has no room for."""
    name = cell_namer(compared)
    return [block for cells in by_cause(compared)[_OPEN_CAUSES:] for block in _cause(run, cells, name)]


def _cause(run: Run, cells: Sequence[Comparison], name: Namer) -> list[Block]:
    first = cells[0]
    costs: list[Line] = [_cost(found, name) for found in cells[:_NAMED_CELLS]]
    if others := [name(found) for found in cells[_NAMED_CELLS:]]:
        costs.append(f"Also {first.verdict}: {some_of(others, _NAMED_CELLS)}.")
    if not first.culprits:
        return [Phrase(f"{first.verdict.capitalize()}, with no single function to name:", "strong"), Bullets(costs)]
    culprit = first.culprits[0]
    processes = " and the ".join(dict.fromkeys(found.culprits[0].process for found in cells))
    shared = (
        f" That time is shared with {some_of(culprit.alternatives, 2)}, changed too." if culprit.alternatives else ""
    )
    place = words.source_line(culprit.file, culprit.line)
    told = (
        Phrase(f"{'Culprit' if first.verdict == 'slower' else 'Speed-up'}: {culprit.function}", "strong"),
        f" in the {processes} ({place}).{_IN_THE_DIFF[culprit.changed]}{shared}",
    )
    lines = _changed_lines(run, first, culprit)
    if len(lines) > _SHOWN_LINES:
        lines[_SHOWN_LINES - 1 :] = [f"… and {len(lines) - _SHOWN_LINES + 1} more"]
    return [told, *([Code("\n".join(lines))] if lines else []), Bullets(costs)]


def _cost(found: Comparison, name: Namer) -> str:
    before = format_seconds(found.a.total_s)
    if found.basis == CHANGED_CODE:
        moved = signed_seconds(found.a.total_s * (found.judged_ratio - 1))
        size = f"{moved} on {before} by the time of its changed code"
    else:
        size = f"{format_seconds(found.b.total_s)} against {before}"
    if not found.culprits:
        size += stage_clause(found.stage, found.stage_deltas_s) + part_clause(found.stage, found.part_deltas_s)
    elif found.basis == TIME:
        size += f", {signed_seconds(found.culprits[0].delta_s)} in that function"
    requests = requests_text(found)
    return f"{name(found)} is {verdict_text(found)}: {size}." + (f" {requests}" if requests else "")


def _changed_lines(run: Run, found: Comparison, culprit: Culprit) -> list[str]:
    """As a diff, of the statements that only one side ran. Without counted work, the line that takes most time."""
    before, after = (
        {
            (digest, line): code
            for row in run.work
            if (row.key, row.file, row.function) == (cell.key, culprit.file, culprit.function)
            for digest, line, code in zip(row.digests, row.at, row.code, strict=True)
        }
        for cell in (found.a, found.b)
    )
    lines = []
    for sign, own, other in (("-", before, after), ("+", after, before)):
        known = {digest for digest, _ in other}
        differing = {line: code for (digest, line), code in own.items() if digest not in known}
        lines += [f"{sign} {line:>4}  {code}" for line, code in sorted(differing.items())]
    if culprit.changed and lines:
        return lines
    return [f"{culprit.line}  {culprit.code}"] if culprit.code else []


def _other_cells(compared: Sequence[Comparison]) -> list[str]:
    """Those that neither a cause nor the counted work tells of."""
    timed = [found.verdict for found in compared if found.basis == TIME]
    texts = {
        "same": "The time is within the tolerance in {}.",
        HOST: "Code, libraries and settings are the same in {}, so what differs there is the host's doing.",
        "inconclusive": "No verdict yet on {}.",
    }
    return [
        text.format(words.count(timed.count(verdict), "cell")) for verdict, text in texts.items() if verdict in timed
    ]
