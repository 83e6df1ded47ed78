"""Changes in a history: what state each is in, and which stage and commits are behind it.

- `suspect`: The latest runs are over three deviations slower, but too few to be a level.
- `confirmed`: A slower level of three runs or more. Only this state fails the check.
- `more_work`: A count rose. Counts are not time, so it fails nothing.
- `accepted`: Someone took that level as normal. A further slowdown is a new regression.
- `host`: The time changed, but nothing else did, or its ratio to the reference stayed.
- `ended`: It was suspect or confirmed, and its series has ended.
- `recovered`: A later level is back where it was.
- `improved`: A faster level.

Each change names the stage that moved most, the range of runs and commits that holds it with about 95% probability, and
what else changed across that range. Changes below `--min-change` (3%) count once they add up to it. A series needs six
runs before anything is confirmed, and no step as small as the noise can be found: "Could show" is the smallest that
would likely be confirmed within ten runs.

Where a ratio covers the nights on both sides of a change, it is the judge. A change in the time is the `host`'s if less
than half of it shows in the ratio, over five nights on each side, and no library or variable changed, which would slow
both sides. Otherwise it is reported once, in the ratio's series, and is only `suspect` until that series shows it.
Naming a time to `check` or `accept` names its ratios too.

Moving the reference, or changing its content, starts a new ratio series without a step or a jump. A slowdown on that
very night is left to the plain time, so move the reference while the code under test stands still.
"""

import dataclasses
import math
import statistics
from bisect import bisect_left
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from tqperf.errors import InputError, exit_status, suggest
from tqperf.probe.inside import Inside
from tqperf.probe.stages import folded, one_sided
from tqperf.results.index import indexed
from tqperf.results.store import Store
from tqperf.stats.steps import MIN_CHANGE, LevelStep, Shape
from tqperf.stats.summary import grouped, mean_parts, middle_half
from tqperf.verdicts.compare import HOST, leading_stage, stage_deltas
from tqperf.verdicts.comparing.environment import (
    content_differences,
    environment_differences,
    is_unchanged,
    library_differences,
)
from tqperf.verdicts.comparing.evidence import CHANGED_CODE, TIME
from tqperf.verdicts.explaining.parts import part_deltas
from tqperf.verdicts.history.health import HEALTHS, Health, Problem, unreadable
from tqperf.verdicts.history.notes import ACCEPT, ANNOUNCE, EXCLUDE, Note, standing_notes
from tqperf.verdicts.history.occasions import shape_of
from tqperf.verdicts.history.restarts import Restart, Shift, find_restarts, restart_warnings
from tqperf.verdicts.history.runs import History, stored_history
from tqperf.verdicts.history.series import COUNTS, Series, SeriesPoint

MORE_WORK = "more_work"  # a count rose. Counts are not time, so that fails nothing
STATES = (
    "confirmed",
    "suspect",
    MORE_WORK,
    "accepted",
    HOST,
    "ended",
    "recovered",
    "improved",
)  # the most pressing first
OPEN = STATES[:2]
_EXPLAINING_POINTS = 10  # on each side of a change, for its stages
_NEAR = 5  # points on each side of a change in a time, at which its ratio to a reference is read
_CODES_SHARE = 0.5  # of a change, that must show in that ratio
_WANDER = 10  # points by which a change may move as later runs arrive, and still be the one that a note means


@dataclass(frozen=True, kw_only=True)
class Change(Shift):
    last_good: SeriesPoint  # with about 95% probability, the change lies after this and no later than `first_bad`
    first_bad: SeriesPoint
    state: str
    stage: str | None
    stage_deltas_s: dict[str, float]
    part_deltas_s: Inside
    basis: str = TIME  # or changed_code
    acceptance: Note | None = None
    announced: bool = False
    unchanged: bool = False  # the code under test, its libraries and the settings are the same at both levels

    def shows_in(self, run_id: str) -> bool:
        """Whether that run is at the new level, or later."""
        return any(p.run and p.run.run_id == run_id for p in self.series.points if p.index > self.last_good.index)

    def note(self, kind: str, reason: str = "") -> Note:
        return Note(
            kind=kind,
            series_id=self.series.id,
            series=self.series.name,
            start=self.first.order,
            seen_until=self.series.points[-1].order,
            level=self.after,
            reason=reason,
        )


@dataclass(frozen=True)
class Trend:
    series: Series
    shape: Shape
    changes: list[Change]
    ended: bool = False  # later runs have gone on without this series


@dataclass(frozen=True)
class Check:
    source: str
    trends: list[Trend]
    exclusions: list[Note]
    warnings: list[str]
    problems: list[Problem] = field(default_factory=list)  # the most pressing first
    jumps: list[Restart] = field(default_factory=list)
    pages: Collection[str] = ()  # the runs that have a report
    announced: Collection[str | None] = ()  # ids of problems

    @property
    def health(self) -> str:
        return self.problems[0].health if self.problems else "ok"

    @property
    def exit_status(self) -> int:
        return exit_status(failed=any(one.fails for one in self.problems), slower=bool(self.regressions))

    @property
    def changes(self) -> list[Change]:
        """Series by series, oldest first."""
        return [change for trend in self.trends for change in trend.changes]

    @property
    def regressions(self) -> list[Change]:
        """Confirmed in a series that goes on, and neither accepted nor recovered."""
        return [change for change in self.changes if change.state == "confirmed"]


def check(
    store: Store,
    history: History | None = None,
    patterns: Sequence[str] = (),
    min_change: float = MIN_CHANGE,
    max_age_s: float | None = None,
    reread: bool = False,
) -> Check:
    """Check the store's own runs, or `history` with the store's notes. `patterns` pick series as `named` does.

    `reread` sets a bucket's index aside.
    """
    if not 0 <= min_change < math.inf:
        raise InputError("The smallest change is a share of 0 or more, such as 0.03 for 3%.")
    with nullcontext(store) if history else indexed(store, reread) as source:
        notes, damaged_notes = standing_notes(source)
        exclusions = [] if history else [note for note in notes if note.kind == EXCLUDE]
        history = history or stored_history(source, {note.run_id for note in exclusions})
    wanted = {series.id for pattern in patterns for series in named(history.series, pattern)}
    chosen = [series for series in history.series if not patterns or series.id in wanted]
    health = Health(history.runs, history.series)
    problems = health.problems(chosen, not patterns, max_age_s) + [unreadable(*one) for one in damaged_notes.items()]
    problems += [Problem("incomplete", message, message) for message in history.unchecked]
    # A series is set against the one that it took over from, whether or not that is wanted too.
    names = {series.points[0].reading.name for series in chosen}
    trends = [
        _trend(series, [note for note in notes if _is_about(note, series)], min_change, health.has_ended(series))
        for series in history.series
        if series.points[0].reading.name in names
    ]
    trends = _against_references(trends)
    restarts = find_restarts([(trend.series, trend.shape) for trend in trends], min_change)
    restarts = [restart for restart in restarts if not patterns or {restart.series.id, restart.earlier.id} & wanted]
    return Check(
        history.source,
        [trend for trend in trends if not patterns or trend.series.id in wanted],
        exclusions,
        [
            *(one.message for one in problems if one.health == "incomplete"),
            *history.warnings,
            *restart_warnings(restarts),
        ],
        problems=sorted(problems, key=lambda problem: (HEALTHS.index(problem.health), not problem.fails)),
        jumps=[restart for restart in restarts if restart.is_jump],
        pages={run.run_id for run in history.runs if run.has_page},
        announced={note.problem_id for note in notes if note.kind == ANNOUNCE},
    )


def named(series: Sequence[Series], pattern: str) -> list[Series]:
    """The series of that name, or else those whose names contain the pattern, in which `*` stands for anything.

    A time comes with its ratios to references.
    """
    found = [one for one in series if pattern in (one.name, one.id)] or [
        one for one in series if fnmatchcase(one.name, f"*{pattern.replace('[', '[[]')}*")
    ]
    if not found:
        raise InputError(f"No series matches '{pattern}'. {suggest(pattern, [one.name for one in series[:200]])}")
    ids, names = {one.id for one in found}, {point.reading.name for one in found for point in one.points[:1]}
    return [one for one in series if one.id in ids or (one.points and one.points[0].reading.time_name in names)]


def _is_about(note: Note, series: Series) -> bool:
    """Where a change of method has split a series, its notes go to the part that they lie in."""
    if note.series_id != series.id and note.series_id not in series.other_ids:
        return False
    if not series.other_ids or series.points[0].order <= note.start <= series.points[-1].order:
        return True
    return any(point.reading.read_at == note.start for point in series.points)


def _against_references(trends: Sequence[Trend]) -> list[Trend]:
    ratios = grouped(trends, lambda trend: trend.series.points[0].reading.time_name)
    return [
        dataclasses.replace(trend, changes=[kept for one in trend.changes if (kept := _attributed(one, own))])
        if (own := ratios.get(trend.series.points[0].reading.name))
        else trend
        for trend in trends
    ]


def _attributed(change: Change, ratios: Sequence[Trend]) -> Change | None:
    """A change in a plain time is the host's if the ratio to a reference stayed. None if the ratio reports it.

    A new library slows the reference too, so the ratio cannot clear it.
    """
    good, bad = change.last_good.build, change.first_bad.build
    for ratio in ratios if change.state not in ("accepted", "recovered") and not change.unchanged else ():
        points = ratio.series.points
        at = bisect_left(points, change.first.order, key=lambda point: point.order)
        if not at or at == len(points) or points[at].order != change.first.order:
            continue
        before, after = (
            statistics.median(point.reading.value for point in side)
            for side in (points[:at][-_NEAR:], points[at:][:_NEAR])
        )
        alike = [one for one in ratio.changes if (one.ratio > 1) == (change.ratio > 1)]
        states = {one.state for one in alike if abs(one.first.index - at) <= _NEAR}
        share = math.log(after / before) / math.log(change.ratio)
        if share < _CODES_SHARE:
            is_shared = good and bad and library_differences(good, bad)
            return change if is_shared else dataclasses.replace(change, state=HOST, stage=None)
        if states:
            return change if states == {"ended"} else None
        # The ratio is the judge for as long as it goes on.
        return (
            dataclasses.replace(change, state="suspect") if change.state == "confirmed" and not ratio.ended else change
        )
    return change


def _trend(series: Series, notes: Sequence[Note], min_change: float, ended: bool) -> Trend:
    shape, can_confirm = shape_of(series.points, min_change)
    changes = [
        _change(series, step, ("recovered" if step.undone else "confirmed") if _worse(series, step) else "improved")
        for step in shape.steps
    ]
    if not can_confirm:
        changes = [dataclasses.replace(one, state="suspect") for one in changes if one.state == "confirmed"]
    if shape.strays and _worse(series, step := _stray_step(series, shape)):
        changes.append(_change(series, step, "suspect"))
    for note in notes:
        position = _meant(changes, note, max(min_change, 3 * (shape.noise or 0)))
        if position is not None and note.kind == ANNOUNCE:
            changes[position] = dataclasses.replace(changes[position], announced=True)
        elif position is not None and note.kind == ACCEPT and changes[position].state != "recovered":
            changes[position] = dataclasses.replace(changes[position], state="accepted", acceptance=note)
    changes = [
        dataclasses.replace(one, state=HOST, stage=None) if one.unchanged and one.state in (*OPEN, "improved") else one
        for one in changes
    ]
    if series.unit in COUNTS:
        changes = [dataclasses.replace(one, state=MORE_WORK) if one.state in OPEN else one for one in changes]
    if ended:
        changes = [dataclasses.replace(one, state="ended") if one.state in OPEN else one for one in changes]
    return Trend(series, shape, changes, ended)


def _worse(series: Series, step: LevelStep) -> bool:
    return (step.after > step.before) != series.higher_is_better


def _stray_step(series: Series, shape: Shape) -> LevelStep:
    start, end, level = shape.levels[-1]
    index = end - shape.strays
    after = statistics.median(point.reading.value for point in series.points[index:])
    return LevelStep(index, index, index, range(start, index), end, level, after, undone=False)


def _change(series: Series, step: LevelStep, state: str) -> Change:
    points = series.points
    good, bad = points[step.earliest - 1], points[step.latest]
    # One slow night can come just before a true change and pass for its start. So the next one must be unchanged too.
    since = points[step.earliest : max(step.latest, step.index + 1) + 1]
    other = next((one for one in since if not (good.build and one.build and is_unchanged(good.build, one.build))), None)
    if other and other.index > bad.index:
        bad = other
    before = points[step.old.start : step.old.stop][-_EXPLAINING_POINTS:]
    after = points[step.index : step.end][:_EXPLAINING_POINTS]
    deltas = _stage_deltas(before, after)
    differences = environment_differences(good.run, bad.run) if good.run and bad.run else []
    if good.build and bad.build:
        differences += content_differences(good.build, bad.build)
    return Change(
        series=series,
        first=points[step.index],
        last_good=good,
        first_bad=bad,
        before=step.before,
        after=step.after,
        state=state,
        stage=step.stage or leading_stage(deltas, step.after - step.before),
        stage_deltas_s=deltas,
        basis=CHANGED_CODE if step.stage else TIME,
        part_deltas_s=part_deltas(_typical_parts(before), _typical_parts(after)),
        differences=differences,
        unchanged=other is None,
    )


def _stage_deltas(before: Sequence[SeriesPoint], after: Sequence[SeriesPoint]) -> dict[str, float]:
    old, new = _typical_stages(before), _typical_stages(after)
    recorded = [point.reading.missing_stages() for point in (*before, *after)]
    missing = {name for own in recorded for name in own or ()}
    if None in recorded:
        missing |= one_sided(old, new)
    return stage_deltas(folded(old, missing), folded(new, missing))


def _typical_stages(points: Sequence[SeriesPoint]) -> dict[str, float]:
    typical = [points[position].reading.stages() for position in middle_half([p.reading.value for p in points])]
    return mean_parts([stages for stages in typical if stages])


def _typical_parts(points: Sequence[SeriesPoint]) -> Inside:
    """Of the stages that all of those points split, so that the parts add up to what `_typical_stages` gives."""
    typical = [points[position].reading.parts() for position in middle_half([p.reading.value for p in points])]
    whole = [stage for stage in typical[0] if all(stage in own for own in typical)]
    return {stage: mean_parts([own[stage] for own in typical]) for stage in whole}


def _meant(changes: Sequence[Change], note: Note, slack: float) -> int | None:
    """The position of the regression that a note is about. One that began later or got worse is another."""
    distances = {}
    for position, change in enumerate(changes):
        points = change.series.points
        noted = points[min(bisect_left(points, note.start, key=lambda point: point.order), len(points) - 1)]
        distance = abs(change.first.index - noted.index)
        near = distance <= _WANDER or change.last_good.order < note.start <= change.first_bad.order
        near |= change.first.reading.read_at == note.start
        worsening = note.level / change.after if change.series.higher_is_better else change.after / note.level
        known = change.last_good.order < note.seen_until and worsening <= 1 + slack
        if change.state != "improved" and near and known:
            distances[position] = distance
    return min(distances, key=distances.__getitem__, default=None)
