"""A bisection as a report and as JSON."""

import dataclasses
from typing import Any

from tqperf.experiments.commits import Bisected
from tqperf.report.code import culprit_table
from tqperf.report.comparison import (
    comparison_json,
    culprit_lines,
    interval_text,
    signed_seconds,
    subject,
    verdict_text,
)
from tqperf.report.render.blocks import Block, Bullets, Document, Phrase, Table
from tqperf.report.words import count
from tqperf.units import format_seconds

_UNCERTAIN = "A commit stayed inconclusive, so an earlier one may be slow too. Raise --max-rounds or iterations."
_UNCONFIRMED = (
    "The bad commit is slower, but no commit was surely slower than the one before it. The slowdown may be spread "
    "over several: lower the suite's tolerance, or raise --max-rounds or iterations."
)
_NOTHING_FOUND = {
    "no_slowdown": "The bad commit is not slower than the good one in any cell of this suite.",
    "inconclusive": "No cell was clearly slower in the bad commit, though noise could hide a small slowdown. "
    "Raise --max-rounds or iterations, or name the operation with --op.",
}


def bisection_json(result: Bisected) -> dict[str, Any]:
    """The keys of `tqperf bisect`.

    - `outcome`: `found`, `range`, `no_slowdown` or `inconclusive`.
    - `commit`, `subject`: The first slow commit; null unless `found`.
    - `candidates[]`, `last_good`: The commits that can be the first slow one, and the one before them.
    - `stage`, `ratio`, `comparison`: The change from `last_good`, with the keys of `tqperf compare`.
    - `untouched[]`: The commits that were left out, since they change nothing that the cell runs.
    - `certain`: Whether every step was conclusive.
    - `good`, `bad`, `ends[]`: The two ends, and their comparisons.
    - `steps[]`: `commit`, `verdict` (`good`, `bad`, `skipped`), `rounds`, `ratio` to the good end, `certain`, `reason`.
    - `run_ids[]`, `warnings[]`: The stored steps, and their warnings.
    """
    found, change = result.bisection, result.bisection.change
    commit = found.candidates[0] if found.outcome == "found" else None
    return {
        "status": "ok",
        "outcome": found.outcome,
        "commit": commit,
        "subject": commit and result.subjects[commit],
        "stage": change and change.stage,
        "ratio": change and change.ratio,
        "certain": found.certain,
        "candidates": found.candidates,
        "last_good": found.last_good,
        "good": result.good,
        "bad": result.bad,
        "comparison": change and comparison_json(change),
        "ends": [comparison_json(end) for end in found.ends],
        "steps": [dataclasses.asdict(each) for each in found.tried],
        "untouched": found.untouched,
        "run_ids": result.run_ids,
        "errors": [],
        "warnings": result.warnings,
    }


def bisection_report(result: Bisected) -> Document:
    def named(commit: str) -> str:
        return f"{commit[:10]} {result.subjects[commit]}"

    found, change = result.bisection, result.bisection.change
    answer: list[Block]
    if change is None:
        ends = [
            f"{end.a.variant} {subject(end)}: {verdict_text(end)}, ratio {interval_text(end)}" for end in found.ends
        ]
        answer = [Phrase(_UNCONFIRMED if found.tried else _NOTHING_FOUND[found.outcome], "strong"), Bullets(ends)]
    else:
        if found.outcome == "found":
            answer = [Phrase(f"First slow commit: {named(found.candidates[0])}", "strong")]
        else:
            hidden = Phrase("Commits that do not run hide the first slow one. It is one of:", "strong")
            answer = [hidden, Bullets([named(commit) for commit in found.candidates])]
        times = f"{format_seconds(change.a.total_s)} to {format_seconds(change.b.total_s)}"
        answer += [
            f"{change.a.variant} {subject(change)}: {verdict_text(change)}, {times}, ratio {interval_text(change)}"
        ]
        if change.stage:
            answer += [f"Stage: {change.stage} ({signed_seconds(change.stage_deltas_s[change.stage])})"]
        answer += culprit_lines(change)
        if found.untouched:
            answer += [f"Left out, with no change to what this call runs: {count(len(found.untouched), 'commit')}."]
        if not found.certain:
            answer += [Phrase(_UNCERTAIN, "warning")]
    tried = [
        [
            named(each.commit),
            each.verdict + "?" * (not each.certain),
            each.reason or f"{each.ratio:.2f} times the good commit's time in {count(each.rounds, 'round')}",
        ]
        for each in found.tried
    ]
    evidence = [Table("Commits tried", ["Commit", "Verdict", "Why"], tried, 3)]
    evidence += [dataclasses.replace(culprit_table(change), title="Culprits")] if change else []
    return Document("Bisection", answer, evidence, warnings=result.warnings)
