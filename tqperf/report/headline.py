"""The verdict on a version: what its report is headed with, and whether to merge it.

The first verdict that holds is given:

- Slower. Means: A cell is `slower`, even if the run then failed. Merge: No.
- Leak. Means: Something grows that does not grow in the base. Merge: No.
- Cancelled, Failed. Means: Not everything was measured on both sides. Merge: Not on this evidence.
- Faster. Means: A cell is `faster`, and no open cell could be slower. Merge: Yes.
- Faster, partly undecided; Undecided. Means: Cells are still open. The headline names them, and what would settle them.
  Merge: Not yet.
- No change. Means: No cell is open, slower or faster. Merge: Yes.

A night is headed Slower, and not `ok`, if it is slower than its reference or the history confirms a regression. Any
other run is headed by its name and status.

Below the headline each cause is told once: the function, its process and line, the statements that only one side ran in
it, and the calls that it costs. Two causes stand there, and any others under Culprits. Untouched cells are one count.
In the history's answer, the series that changed with one run are one item.
"""

import math
from collections.abc import Sequence

from tqperf.errors import some_of
from tqperf.report import words
from tqperf.report.comparison import lean_text, remedy, verdict_text
from tqperf.report.drifts import growth_sentence, new_causes
from tqperf.report.render.blocks import Headline, Tone
from tqperf.report.review import cell_namer, of_versions
from tqperf.results.run import Run
from tqperf.suites.schema import INSTALLED
from tqperf.verdicts.assessment import Assessment
from tqperf.verdicts.compare import Comparison
from tqperf.verdicts.comparing.turns import references

SHORT_COMMIT = 8  # digits
_LONGEST_SUBJECT = 72
_NAMED_CELLS = 3
_ADVICE: dict[str, tuple[Tone, str]] = {
    "slower": ("bad", "Do not merge as it is."),
    "leak": ("bad", "Do not merge as it is."),
    "cancelled": ("bad", "Do not merge on this evidence."),
    "failed": ("bad", "Do not merge on this evidence."),
    "faster": ("good", "Safe to merge."),
    "faster, partly undecided": ("warning", "Not cleared to merge yet."),
    "undecided": ("warning", "Not cleared to merge yet."),
    "no change": ("good", "Safe to merge."),
}


def headline(assessment: Assessment) -> Headline | None:
    """Of a review, or of a run that is slower than its reference. Any other run is headed by its status."""
    run = assessment.run
    if not references(run.manifest.suite):
        return None
    verdict, reason = _verdict(assessment)
    tone, advice = _ADVICE[verdict]
    if run.manifest.kind == "ab":
        return Headline(verdict, tone, _versions(run), f"{advice} {reason}")
    return Headline(verdict, tone, _versions(run), reason) if tone == "bad" and run.outcome.status == "ok" else None


def _verdict(assessment: Assessment) -> tuple[str, str]:
    """With its reason. Whatever speaks against a version comes before all that speaks for it."""
    outcome, compared = assessment.run.outcome, of_versions(assessment)
    slower, faster, unsettled = (
        [found for found in compared if found.verdict == verdict] for verdict in ("slower", "faster", "inconclusive")
    )
    leak = next((f"Unlike in the base, {growth_sentence(own[0])}." for own in new_causes(assessment.drifts)), "")
    if slower:
        return "slower", f"{_largest(slower, compared)} {leak}".strip()
    if leak:
        return "leak", leak
    if outcome.cancelled:
        return "cancelled", "The review was stopped before its end."
    if outcome.status != "ok" or not compared:
        return "failed", "Not everything was measured on both sides."
    # An open cell that is surely no slower than the tolerance allows cannot speak against a speed-up.
    could_be_slower = any(not found.interval or found.interval[1] > 1 + found.tolerance for found in unsettled)
    if faster and not could_be_slower:
        return "faster", _largest(faster, compared)
    if faster:
        return "faster, partly undecided", f"{_largest(faster, compared)} {_open_cells(unsettled, compared)}"
    if unsettled:
        return "undecided", _open_cells(unsettled, compared)
    return "no change", f"None of {words.count(len(compared), 'cell')} is slower or faster."


def _largest(changed: Sequence[Comparison], compared: Sequence[Comparison]) -> str:
    most = max(changed, key=lambda found: abs(math.log(found.judged_ratio)))
    name = cell_namer(compared)(most)
    if len(changed) == 1:
        return f"1 of {words.count(len(compared), 'cell')} is {most.verdict}, {name}: {verdict_text(most)}."
    return f"{len(changed)} of {len(compared)} cells are {most.verdict}, most of all {name}: {verdict_text(most)}."


def _open_cells(unsettled: Sequence[Comparison], compared: Sequence[Comparison]) -> str:
    """Those that lean most, either way, come first."""
    ranked = sorted(unsettled, key=lambda found: -abs(math.log(found.ratio)))
    names = list(map(cell_namer(compared), ranked))
    names[0] += f" (leans {lean_text(ranked[0])})"
    text = f"Still open: {some_of(names, _NAMED_CELLS)}."
    reachable = [found for found in unsettled if found.rounds_needed]
    if not reachable:
        return f"{text} {remedy(unsettled[0], 'them' if len(unsettled) > 1 else 'it')}"
    longest = max(reachable, key=lambda found: found.budget_needed_s or found.rounds_needed or 0)
    if len(reachable) < len(unsettled):
        return (
            f"{text} {remedy(longest, f'{len(reachable)} of them')} The rest need a wider tolerance or quieter hosts."
        )
    return f"{text} {remedy(longest, 'them' if len(unsettled) > 1 else 'it')}"


def _versions(run: Run) -> str:
    pairs = references(run.manifest.suite).items()
    named = list(dict.fromkeys(f"{_version(run, new)} against {_version(run, base)}" for base, new in pairs))
    return some_of(named)


def _version(run: Run, variant: str) -> str:
    """Runs of release 0.2.0 have no subjects, and know a commit only if its side has results."""
    cell = next((cell for cell in run.cells if cell.variant == variant), None)
    commit, subject = run.manifest.environment.get("commits", {}).get(variant, (cell and cell.tq_commit, None))
    if commit:
        short = commit[:SHORT_COMMIT] + (", edited" if commit.endswith("-dirty") else "")
        if subject and len(subject) > _LONGEST_SUBJECT:
            subject = f"{subject[: _LONGEST_SUBJECT - 1]}…"
        return f"{short} “{subject}”" if subject else str(short)
    source = run.manifest.suite["variants"].get(variant, {}).get("transferqueue") or INSTALLED
    return f"the installed {cell.tq_version}" if source == INSTALLED and cell and cell.tq_version else str(source)
