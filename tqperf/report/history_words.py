"""What a check found: in sentences, as JSON, and as the command that finds a change's commit."""

import dataclasses
import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import Any

from tqperf.errors import InputError
from tqperf.probe.stages import OPERATIONS
from tqperf.redaction import HIDDEN, redact
from tqperf.report import words
from tqperf.report.comparison import differences_text, part_clause, stage_clause
from tqperf.stats.steps import FEWEST_POINTS
from tqperf.suites.references import split_git_source
from tqperf.suites.schema import CYCLE
from tqperf.suites.workload import scenario_label, split_load_label
from tqperf.verdicts.changes import STATES, Change, Check, Trend
from tqperf.verdicts.comparing.environment import CONTENT
from tqperf.verdicts.comparing.evidence import CHANGED_CODE
from tqperf.verdicts.history.health import Problem
from tqperf.verdicts.history.occasions import count_occasions
from tqperf.verdicts.history.restarts import Restart, Shift
from tqperf.verdicts.history.series import SeriesPoint

_UNCHANGED = " The code under test, its libraries and the settings are the same, so it is the host."
_ALIKE = " The reference changed alike, so it is not the code under test."
_OF_CODE = " The whole call is too noisy to show it, so this is from the time of the code that changed then."
UNKNOWN_REPOSITORY = "REPOSITORY"
_SET_BY_BISECT = ("name", "rounds", "ceilings", "check", "variants", "budget_s", "soak_s", "reference")
_PLAIN = re.compile(r"[a-z][\w-]*|\d+x\d+x\d+")  # what YAML reads as the same text without quotes


def headline(check: Check) -> str:
    states = Counter(change.state for change in check.changes)
    found = f"{words.count(states['confirmed'], 'confirmed regression')} in {len(check.trends):,} series."
    if not states["confirmed"]:
        found = f"No confirmed regression in {len(check.trends):,} series."
        if check.problems:
            found = f"The points that there are, in {len(check.trends):,} series, confirm no regression."
    others = ", ".join(f"{states[state]} {state}" for state in STATES[1:] if states[state])
    short = sum(count_occasions(trend.series.points) < FEWEST_POINTS and not trend.ended for trend in check.trends)
    day = max((trend.series.points[-1].day or "" for trend in check.trends), default="")
    parts = [
        found,
        others and f"Other changes: {others}.",
        states["host"] and "A change is the host's where the code is the same, or its reference changed alike.",
        f"Too short to confirm one, with fewer than {FEWEST_POINTS} separate runs: {short} series." if short else "",
        day and f"The latest point is from {day}.",
    ]
    return " ".join(part for part in parts if isinstance(part, str) and part)


def sentence(change: Change, state: bool = True) -> str:
    """A change in full, for a terminal, a page or a chat message."""
    cause = stage_clause(change.stage, change.stage_deltas_s) + part_clause(change.stage, change.part_deltas_s)
    good, bad = change.last_good, change.first_bad
    is_sure = good is next(point for point in reversed(change.series.points) if point.index < bad.index)
    last = "The last before it" if change.state in ("improved", "host") else "The last good one"
    builds = build_range(change)
    also = differences_text(change.differences)
    parts = [
        f"{change.series.name}: {f'{change.state}, ' * state}",
        f"{size(change)} ({levels(change)}) from {where(change.first)}{cause}.",
        f" {last} is {where(good)}." if is_sure else f" It lies between {where(good)} and {where(bad)}.",
        change.basis == CHANGED_CODE and _OF_CODE,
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


def size(change: Shift) -> str:
    return f"{change.ratio - 1:+.1%}".replace("-", "−")


def levels(change: Shift) -> str:
    return f"{words.spelled(change.before, change.series.unit)} → {words.spelled(change.after, change.series.unit)}"


def where(point: SeriesPoint) -> str:
    return point.reading.origin or (f"run {point.run.run_id}" if point.run else f"index {point.index}")


def check_json(check: Check) -> dict[str, Any]:
    """The keys of `tqperf check`.

    - `health`, `problems[]`: The health, and for each problem its `health`, `message` and `run_ids`.
    - `regressions`: The number of confirmed changes.
    - `changes[]`: `series`, `series_id`, `index` (the first point at the new level, from 0), `run_id`, `ratio` (new
      level over old), `before`, `after`, `unit`, `state`, `basis`, `stage`, `stage_deltas_s`, `part_deltas_s`, `good`
      and `bad` (each with `index`, `run_id`, `origin`, `version` and `commit`), `differences`, `reason` and `bisect`.
    - `jumps[]`: `series`, `series_id`, `earlier_series_id`, `run_id`, `ratio`, `before`, `after`, `unit`, `changed` and
      `differences`.
    - `series[]`: `series`, `series_id`, `points`, `level`, `unit`, `higher_is_better`, `noise`, `smallest_change` and
      `ended`.
    - `excluded[]`, `warnings[]`, `files[]`: The excluded runs, each with `run_id` and `reason`; what qualifies the
      result; and the page.
    """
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
    return _levels_json(change) | {
        "index": change.first.index,
        "state": change.state,
        "basis": change.basis,
        "stage": change.stage,
        "stage_deltas_s": change.stage_deltas_s,
        "part_deltas_s": change.part_deltas_s,
        "good": _point_json(change.last_good),
        "bad": _point_json(change.first_bad),
        "reason": change.acceptance and change.acceptance.reason,
        "bisect": bisect_command(change),
    }


def _jump_json(jump: Restart) -> dict[str, Any]:
    return _levels_json(jump) | {"earlier_series_id": jump.earlier.id, "changed": jump.changed}


def _levels_json(change: Shift) -> dict[str, Any]:
    return {
        "series": change.series.name,
        "series_id": change.series.id,
        "run_id": change.first.run and change.first.run.run_id,
        "ratio": change.ratio,
        "before": change.before,
        "after": change.after,
        "unit": change.series.unit,
        "differences": [dataclasses.asdict(difference) for difference in change.differences],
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


def bisect_command(change: Change) -> str | None:
    """For a slowdown between two known commits. It measures that one cell with the settings of the first slow run."""
    good, bad, run = change.last_good.reading, change.first_bad.reading, change.first_bad.run
    if (
        change.state in ("improved", "host")
        or change.series.unit not in ("s", "×")
        or not (run and bad.cell and good.commit and bad.commit and good.commit != bad.commit)
    ):
        return None
    name, scale, payload, op = bad.cell
    variant = (run.suite.get("variants") or {}).get(name)
    if not variant:
        return None
    # A manifest does not name its suite's file, so the command spells out how the suite differs from a shipped one.
    base_name, base = _shipped(run.name)
    wanted = {key: value for key, value in run.suite.items() if key not in _SET_BY_BISECT}
    if scripts := [each for each in wanted.get("scenario", ()) if scenario_label(each) == split_load_label(scale)[0]]:
        wanted["scenario"] = scripts
    else:
        wanted |= {"payloads": [payload], "scenario": [CYCLE], "step": base["step"]}
        wanted |= {} if wanted.get("sweep") else {"scales": [scale.partition("/")[0]]}
        if CYCLE in base["scenario"] and any(wanted.get(key) != base[key] for key in ("scales", "payloads")):
            del wanted["scenario"]  # naming either sets the others aside
    overrides = [f"{key}={_yaml(value)}" for key, value in wanted.items() if value != base.get(key)]
    own = _essentials(variant)
    if name in base["variants"] and own == _essentials(base["variants"][name]):
        overrides += [f"variants.{other}=null" for other in base["variants"] if other != name]
    else:
        overrides += ["variants=null", f"variants={_yaml({name: own})}"]
    flags = ["--repo", _repository(variant.get("transferqueue")), "--good", good.commit, "--bad", bad.commit]
    if op in OPERATIONS or scripts:
        flags += ["--op", op]
    return shlex.join(["tqperf", "bisect", base_name, *overrides, *flags])


@cache
def _shipped(name: str) -> tuple[str, dict[str, Any]]:
    from tqperf.suites.load import SHIPPED, load_suite

    name = name if name in SHIPPED else "quick"
    return name, dataclasses.asdict(load_suite(name))


def _essentials(variant: Mapping[str, Any]) -> dict[str, Any]:
    """Less what is at its default. A variable whose value the store hides comes from the shell's environment."""
    kept = {key: value for key, value in redact(variant).items() if value and key not in ("transferqueue", "optional")}
    if "env" in kept:
        kept["env"] = {key: f"${{oc.env:{key}}}" if HIDDEN in value else value for key, value in kept["env"].items()}
    return {key: value for key, value in kept.items() if (key, value) != ("device", "cpu")}


def _yaml(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) and _PLAIN.fullmatch(item) for item in value):
        return f"[{','.join(value)}]"
    return json.dumps(value, ensure_ascii=False)


def _repository(source: object) -> str:
    if isinstance(source, str) and source.startswith("git+"):
        try:
            return split_git_source(source)[0].replace(f"{HIDDEN}@", "")
        except InputError:
            return UNKNOWN_REPOSITORY
    return source if isinstance(source, str) and os.path.isabs(source) else UNKNOWN_REPOSITORY
