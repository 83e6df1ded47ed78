"""A check of the history as words, tables, Markdown and JSON-like data."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tqperf.report import words
from tqperf.report.comparison import signed_seconds
from tqperf.report.escape import markdown_table, markdown_text
from tqperf.report.run_tables import Grid
from tqperf.stats.steps import FEWEST_POINTS
from tqperf.units import format_seconds
from tqperf.verdicts.changes import STATES, Change, Check, Trend
from tqperf.verdicts.series import Point

_OPEN = ("confirmed", "suspect")
_MARKDOWN_ROWS = 50


def check_document(check: Check) -> dict[str, Any]:
    return {
        "status": "ok",
        "regressions": len(check.regressions),
        "changes": [change_document(change) for change in check.changes],
        "series": [_trend_document(trend) for trend in check.trends],
        "excluded": [{"run_id": note.run_id, "reason": note.reason} for note in check.exclusions],
        "errors": [],
        "warnings": check.warnings,
    }


def change_document(change: Change) -> dict[str, Any]:
    return {
        "series": change.series.name,
        "series_id": change.series.id,
        "index": change.first.index,
        "run_id": change.first.run and change.first.run.run_id,
        "ratio": change.ratio,
        "before": change.before,
        "after": change.after,
        "unit": change.series.unit,
        "state": change.state,
        "stage": change.stage,
        "stage_deltas_s": change.stage_deltas_s,
        "good": _point_document(change.last_good),
        "bad": _point_document(change.first_bad),
        "differences": [dataclasses.asdict(difference) for difference in change.differences],
        "reason": change.acceptance and change.acceptance.reason,
    }


def headline(check: Check) -> str:
    states = Counter(change.state for change in check.changes)
    found = (
        words.count(states["confirmed"], "confirmed regression") if states["confirmed"] else "No confirmed regression"
    )
    others = ", ".join(f"{states[state]} {state}" for state in STATES[1:] if states[state])
    short = sum(len(trend.series.points) < FEWEST_POINTS for trend in check.trends)
    blind = f" Too short to confirm one, with fewer than {FEWEST_POINTS} points: {short} series." if short else ""
    return f"{found} in {len(check.trends):,} series.{f' Other changes: {others}.' if others else ''}{blind}"


def sentence(change: Change, state: bool = True) -> str:
    """A change in full, for a terminal, a page or a chat message."""
    stage = change.stage
    cause = f", most of all in {stage} ({signed_seconds(change.stage_deltas_s[stage])})" if stage else ""
    good, bad = change.last_good, change.first_bad
    unsure = f" It lies between {_where(good)} and {_where(bad)}." if good is not _before(change, bad) else ""
    builds = build_range(change)
    also = "; ".join(f"{found.name} {found.a} → {found.b}" for found in change.differences)
    parts = [
        f"{change.series.name}: {f'{change.state}, ' * state}",
        f"{_size(change)} ({_levels(change)}) from {_where(change.first)}{cause}.",
        unsure,
        builds and f" Under test: {builds}.",
        also and f" Also changed: {also}.",
        change.acceptance and change.acceptance.reason and f" Reason: {change.acceptance.reason}",
    ]
    return "".join(part for part in parts if isinstance(part, str))


def open_changes(check: Check) -> list[Change]:
    return [change for change in _most_pressing_first(check.changes) if change.state in _OPEN]


def change_grid(changes: Sequence[Change]) -> Grid:
    rows = [
        {
            "State": change.state,
            "Series": change.series.name,
            "From": change.first.day or f"index {change.first.index}",
            "Change": _size(change),
            "Level": _levels(change),
            "Stage": change.stage,
            "Under test": build_range(change),
        }
        for change in _most_pressing_first(changes)
    ]
    return Grid.of("Changes", rows, 3, [])


def series_grid(check: Check) -> Grid:
    rows = [
        {
            "Series": trend.series.name,
            "Points": f"{len(trend.series.points):,}",
            "Level": spelled(trend.shape.levels[-1][2], trend.series.unit),
            "Noise": _share(trend.shape.noise),
            "Could show": _share(trend.shape.smallest_change),
        }
        for trend in check.trends
    ]
    return Grid.of("Series", rows, 1, ["Could show: the smallest step that would likely be confirmed within ten runs."])


def check_markdown(check: Check, run_id: str, page: str | None) -> str:
    """The section of a run's artifact. `page` is where the history's page lies."""
    pressing = open_changes(check)
    # An old change that is closed says nothing about tonight.
    closed = [change for change in check.changes if change.state not in _OPEN and _is_recent(change)]
    grid = change_grid([*pressing, *closed][:_MARKDOWN_ROWS])
    counted = any(point.run and point.run.run_id == run_id for trend in check.trends for point in trend.series.points)
    lines = [*map(sentence, pressing[:_MARKDOWN_ROWS]), *check.warnings]
    blocks = [
        "## History",
        f"**{markdown_text(headline(check))}**",
        not counted and markdown_text(f"Run {run_id} adds no point to the history."),
        grid.rows and markdown_table(grid.header, ([cell or "–" for cell in row] for row in grid.rows)),
        "\n".join(f"- {markdown_text(line)}" for line in lines),
        page and markdown_text(f"Every series and change is in {page}"),
    ]
    return "\n\n".join(block for block in blocks if block and isinstance(block, str))


def build_range(change: Change) -> str | None:
    """The commits, or else the versions, that the change lies between."""
    good, bad = change.last_good.reading, change.first_bad.reading
    if good.commit and bad.commit and good.commit != bad.commit:
        return f"{good.commit[:12]}..{bad.commit[:12]}"
    old, new = (" ".join(filter(None, (one.version, (one.commit or "")[:12]))) for one in (good, bad))
    return f"{old or 'unknown'} → {new or 'unknown'}" if old != new else f"{old}, unchanged" if old else None


def spelled(value: float, unit: str) -> str:
    if unit == "s":
        return format_seconds(value)
    return f"{value:,.0f} {unit}".strip() if 1e3 <= value < 1e12 else f"{value:.4g} {unit}".strip()


def _most_pressing_first(changes: Sequence[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: (STATES.index(change.state), -change.first.order))


def _is_recent(change: Change) -> bool:
    return len(change.series.points) - change.first.index <= 2 * FEWEST_POINTS


def _before(change: Change, point: Point) -> Point:
    return next(earlier for earlier in reversed(change.series.points) if earlier.index < point.index)


def _size(change: Change) -> str:
    return f"{change.ratio - 1:+.1%}".replace("-", "−")


def _levels(change: Change) -> str:
    return f"{spelled(change.before, change.series.unit)} → {spelled(change.after, change.series.unit)}"


def _where(point: Point) -> str:
    return point.reading.origin or (f"run {point.run.run_id}" if point.run else f"index {point.index}")


def _share(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


def _point_document(point: Point) -> dict[str, Any]:
    return {
        "index": point.index,
        "run_id": point.run and point.run.run_id,
        "origin": point.reading.origin,
        "version": point.reading.version,
        "commit": point.reading.commit,
    }


def _trend_document(trend: Trend) -> dict[str, Any]:
    return {
        "series": trend.series.name,
        "series_id": trend.series.id,
        "points": len(trend.series.points),
        "level": trend.shape.levels[-1][2],
        "unit": trend.series.unit,
        "higher_is_better": trend.series.higher_is_better,
        "noise": trend.shape.noise,
        "smallest_change": trend.shape.smallest_change,
    }
