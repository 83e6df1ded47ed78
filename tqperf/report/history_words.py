"""What a check found, in sentences and as JSON."""

import dataclasses
from collections import Counter
from typing import Any

from tqperf.report import words
from tqperf.report.comparison import differences_text, stage_clause
from tqperf.report.history_leads import bisect_command
from tqperf.stats.steps import FEWEST_POINTS
from tqperf.verdicts.changes import STATES, Change, Check, Trend
from tqperf.verdicts.comparing.environment import CONTENT
from tqperf.verdicts.history.health import Problem
from tqperf.verdicts.history.restarts import Restart
from tqperf.verdicts.history.series import SeriesPoint

_UNCHANGED = " The code under test, its libraries and the settings are the same, so it is the host."
_ALIKE = " The reference changed alike, so it is not the code under test."


def headline(check: Check) -> str:
    states = Counter(change.state for change in check.changes)
    found = f"{words.count(states['confirmed'], 'confirmed regression')} in {len(check.trends):,} series."
    if not states["confirmed"]:
        found = f"No confirmed regression in {len(check.trends):,} series."
        if check.problems:
            found = f"The points that there are, in {len(check.trends):,} series, confirm no regression."
    others = ", ".join(f"{states[state]} {state}" for state in STATES[1:] if states[state])
    short = sum(len(trend.series.points) < FEWEST_POINTS and not trend.ended for trend in check.trends)
    day = max((trend.series.points[-1].day or "" for trend in check.trends), default="")
    parts = [
        found,
        others and f"Other changes: {others}.",
        states["host"] and "A change is the host's where the code is the same, or its reference changed alike.",
        f"Too short to confirm one, with fewer than {FEWEST_POINTS} points: {short} series." if short else "",
        day and f"The latest point is from {day}.",
    ]
    return " ".join(part for part in parts if isinstance(part, str) and part)


def sentence(change: Change, state: bool = True) -> str:
    """A change in full, for a terminal, a page or a chat message."""
    cause = stage_clause(change.stage, change.stage_deltas_s)
    good, bad = change.last_good, change.first_bad
    is_sure = good is next(point for point in reversed(change.series.points) if point.index < bad.index)
    last = "The last before it" if change.state in ("improved", "host") else "The last good one"
    builds = build_range(change)
    also = differences_text(change.differences)
    parts = [
        f"{change.series.name}: {f'{change.state}, ' * state}",
        f"{size(change)} ({levels(change)}) from {where(change.first)}{cause}.",
        f" {last} is {where(good)}." if is_sure else f" It lies between {where(good)} and {where(bad)}.",
        change.state == "host" and (_UNCHANGED if change.unchanged else _ALIKE),
        builds and f" Under test: {builds}.",
        also and f" Also changed: {also}.",
        change.acceptance and change.acceptance.reason and f" Reason: {change.acceptance.reason}",
    ]
    return "".join(part for part in parts if isinstance(part, str))


def jump_sentence(jump: Restart) -> str:
    details = differences_text(jump.differences)
    return (
        f"{jump.series.name}: {size(jump)} ({levels(jump)}) from {where(jump.last)} to {where(jump.first)}, when its "
        f"{jump.changed} changed{details and f' ({details})'}. That may be the cause, or may hide another."
    )


def build_range(change: Change) -> str | None:
    """The commits, or else the versions, that the change lies between."""
    good, bad = change.last_good.reading, change.first_bad.reading
    if good.commit and bad.commit and good.commit != bad.commit:
        return f"{good.commit[:12]}..{bad.commit[:12]}"
    old, new = (" ".join(filter(None, (one.version, (one.commit or "")[:12]))) for one in (good, bad))
    if old != new:
        return f"{old or 'unknown'} → {new or 'unknown'}"
    if any(found.name == CONTENT for found in change.differences):
        return f"{old}, edited"
    build = change.first_bad.build
    return f"{old}, unchanged" if old and (not build or build.content or build.is_named) else old or None


def size(change: Change | Restart) -> str:
    return f"{change.ratio - 1:+.1%}".replace("-", "−")


def levels(change: Change | Restart) -> str:
    return f"{words.spelled(change.before, change.series.unit)} → {words.spelled(change.after, change.series.unit)}"


def where(point: SeriesPoint) -> str:
    return point.reading.origin or (f"run {point.run.run_id}" if point.run else f"index {point.index}")


def check_json(check: Check) -> dict[str, Any]:
    return {
        "status": "ok",
        "health": check.health,
        "problems": [problem_json(problem) for problem in check.problems],
        "regressions": len(check.regressions),
        "changes": [change_json(change) for change in check.changes],
        "jumps": [_jump_json(jump) for jump in check.jumps],
        "series": [_trend_json(trend) for trend in check.trends],
        "excluded": [{"run_id": note.run_id, "reason": note.reason} for note in check.exclusions],
        "errors": [],
        "warnings": check.warnings,
    }


def problem_json(problem: Problem) -> dict[str, Any]:
    return {"health": problem.health, "message": problem.message, "run_ids": list(dict.fromkeys(problem.run_ids))}


def change_json(change: Change) -> dict[str, Any]:
    return _step_json(change) | {
        "index": change.first.index,
        "state": change.state,
        "stage": change.stage,
        "stage_deltas_s": change.stage_deltas_s,
        "good": _point_json(change.last_good),
        "bad": _point_json(change.first_bad),
        "reason": change.acceptance and change.acceptance.reason,
        "bisect": bisect_command(change),
    }


def _jump_json(jump: Restart) -> dict[str, Any]:
    return _step_json(jump) | {"earlier_series_id": jump.earlier.id, "changed": jump.changed}


def _step_json(step: Change | Restart) -> dict[str, Any]:
    return {
        "series": step.series.name,
        "series_id": step.series.id,
        "run_id": step.first.run and step.first.run.run_id,
        "ratio": step.ratio,
        "before": step.before,
        "after": step.after,
        "unit": step.series.unit,
        "differences": [dataclasses.asdict(difference) for difference in step.differences],
    }


def _point_json(point: SeriesPoint) -> dict[str, Any]:
    return {
        "index": point.index,
        "run_id": point.run and point.run.run_id,
        "origin": point.reading.origin,
        "version": point.reading.version,
        "commit": point.reading.commit,
    }


def _trend_json(trend: Trend) -> dict[str, Any]:
    return {
        "series": trend.series.name,
        "series_id": trend.series.id,
        "points": len(trend.series.points),
        "level": trend.shape.levels[-1][2],
        "unit": trend.series.unit,
        "higher_is_better": trend.series.higher_is_better,
        "noise": trend.shape.noise,
        "smallest_change": trend.shape.smallest_change,
        "ended": trend.ended,
    }
