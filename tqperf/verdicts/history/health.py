"""Whether a history can be trusted tonight: which suites fail, which series have stopped, and what could not be read.

Silence is measured in the runs that did arrive, so a copy of a store gives the same answer on any day. Only a maximum
age and the question whether a run may still be going look at the clock.

The check and its page begin with anything that makes the history less than it should be. `health` is the first of these
that applies, or else `ok`.

- `failing`. When: A suite's latest night was refused or failed, wholly or in one variant, or still has no status after
  a day; or its latest two were interrupted. Exit status: 3, even beside a regression.
- `stale`. When: With `--max-age`, a suite's latest point is older than that. Exit status: 3.
- `stale`. When: A series or a suite has stopped getting points, a suite's latest run was interrupted, or there is no
  point at all. Exit status: As without it.
- `incomplete`. When: A run or a note could not be read, or a series of a `--series` file was left out. Exit status: As
  without it.

A night that never starts, or cannot reach the store, leaves no run, and only `--max-age` can see it. So schedule
`tqperf check --max-age 36h` somewhere other than the nightly's host. Each suite with `check: true` is held to the age
on its own. If there is none, each suite with six runs is, and failing that the history as a whole. Naming series, as in
`tqperf check nightly/`, limits the problems to their suites.

A series has ended when its suite has had three good runs without it, and it has not lately come back from so long a
gap. A suite has ended, with all its series, when other suites have gone on for three good runs, for a week, and for
twice its longest recent gap. A series that its suite still asks for is stale from its first missing point until it
returns. A series or suite that may have been dropped on purpose is mentioned for 30 good runs, and so is the failure of
a suite that nobody runs again. `tqperf exclude` takes a failed run out at once.
"""

import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from tqperf.errors import some_of
from tqperf.results.kinds import kind_named
from tqperf.results.run import Manifest
from tqperf.stats.steps import FEWEST_POINTS, SHORTEST
from tqperf.stats.summary import grouped
from tqperf.verdicts.history.runs import ReadRun
from tqperf.verdicts.history.series import Series, digest

HEALTHS = ("failing", "stale", "incomplete")  # the most pressing first; without any, it is "ok"
_DAY_S = 86400
_LONGEST_RUN_S = _DAY_S  # a run that has no status after this long was killed
_QUIET_S = 7 * _DAY_S
_REMEMBERED = 30  # later runs, for which something that may have been dropped on purpose is still mentioned
_WORKLOAD = ("scales", "payloads", "sweep", "writers", "readers")
_SCRIPTS = ("scenario", "step")


@dataclass(frozen=True)
class Problem:
    health: str
    message: str
    id: str  # stays the same for as long as there is nothing new to announce
    run_ids: Sequence[str] = ()  # those that the message names
    fails: bool = False  # the check then exits 3


def unreadable(name: str, message: str, run_ids: Sequence[str] = ()) -> Problem:
    return Problem("incomplete", message, digest("incomplete", name), run_ids)


@dataclass(frozen=True)
class _Night:
    run: ReadRun
    manifest: Manifest
    start: float


class Health:
    def __init__(self, runs: Sequence[ReadRun], series: Sequence[Series]) -> None:
        self._runs = runs
        nights = (_Night(run, run.manifest, run.manifest.started_at.timestamp()) for run in runs if run.manifest)
        measured = (night for night in nights if kind_named(night.manifest.kind).is_measured)
        self._suites = grouped(sorted(measured, key=lambda night: night.start), lambda night: night.manifest.name)
        self._good = {
            suite: [night for night in own if night.run.ending == "ok" and not night.run.fault]
            for suite, own in self._suites.items()
        }
        self._good_starts = {suite: [night.start for night in own] for suite, own in self._good.items()}
        self._all_good_starts = sorted(start for starts in self._good_starts.values() for start in starts)
        self._overtaken = {suite: self._runs_since(own) for suite, own in self._suites.items()}
        orders: dict[str, set[float]] = defaultdict(set)
        for one in series:
            orders[one.points[0].reading.name].update(point.order for point in one.points)
        self._orders = {name: sorted(own) for name, own in orders.items()}  # of all the series that share a name

    def has_ended(self, series: Series) -> bool:
        """Whether later runs have gone on without it."""
        return max(self._missed(series), self._overtaken.get(_suite(series), 0)) >= SHORTEST

    def problems(self, series: Sequence[Series], whole: bool, max_age_s: float | None) -> list[Problem]:
        """Of these series and their suites. `whole` adds the suites that have no series."""
        wanted = {_suite(one) for one in series}
        suites = [suite for suite in self._suites if whole or suite in wanted]
        found = [
            *(problem for suite in suites for problem in self._of_suite(suite)),
            *self._stopped(series),
            *(self._too_old(series, suites, max_age_s) if max_age_s is not None else ()),
            *(unreadable(run.run_id, _unread(run), [run.run_id]) for run in self._runs if run.fault),
        ]
        if not series and not found:
            found.append(Problem("stale", "No series has a point yet.", digest("empty")))
        return found

    def _of_suite(self, suite: str) -> Iterator[Problem]:
        own, overtaken = self._suites[suite], self._overtaken[suite]
        if overtaken > _REMEMBERED:
            return
        since_good = takewhile(lambda night: night.run.ending != "ok", reversed(own))
        nights = [night for night in since_good if _is_relied_on(night.manifest, len(own))]
        if nights and nights[0].run.ending == "unfinished" and time.time() - nights[0].start < _LONGEST_RUN_S:
            nights.pop(0)
        # Nobody knows how a run ended whose status cannot be read.
        bad = [night.run for night in nights if night.run.ending != "unfinished" or not night.run.fault]
        if len(bad) == 1 and bad[0].ending == "interrupted":
            message = f"The latest run of {suite}, {bad[0].run_id}, was interrupted and adds no point."
            yield Problem("stale", message, digest("interrupted", bad[0].run_id), [bad[0].run_id])
        elif bad:
            yield _failing(suite, bad, [night.run.run_id for night in self._good[suite][-1:]])
        elif overtaken >= SHORTEST and (own[-1].manifest.suite.get("check") or len(own) >= FEWEST_POINTS):
            last = own[-1].run.run_id
            message = f"The suite {suite} stopped getting points after run {last}, while others have gone on."
            yield Problem("stale", message, digest("quiet", last), [last])

    def _runs_since(self, own: Sequence[_Night]) -> int:
        """The good runs of other suites since a suite's last, once it has been silent for unusually long."""
        starts, last = self._all_good_starts, own[-1].start
        gaps = (later.start - earlier.start for earlier, later in pairwise(own[-_REMEMBERED:]))
        is_quiet = starts and starts[-1] - last > max(_QUIET_S, 2 * max(gaps, default=0))
        return len(starts) - bisect_right(starts, last) if is_quiet else 0

    def _missed(self, series: Series) -> int:
        """The good runs of its suite since its last point; or 0 if it came back from as long a gap not long ago."""
        chances = self._good_starts.get(_suite(series), self._orders[series.points[0].reading.name])
        places = [bisect_right(chances, point.order) for point in series.points[-FEWEST_POINTS:]]
        missed = len(chances) - places[-1]
        return missed if all(later - earlier <= missed for earlier, later in pairwise(places)) else 0

    def _stopped(self, series: Sequence[Series]) -> Iterator[Problem]:
        by_last_run = defaultdict(list)
        for one in series:
            last, suite = one.points[-1], _suite(one)
            # A ratio ends when its reference is moved, and the plain time tells whether the cell has stopped.
            goes_on = self._orders[last.reading.name][-1] > last.order or last.reading.time_name
            if not last.run or not suite or goes_on or self._overtaken[suite] or not (missed := self._missed(one)):
                continue
            before, now = last.run.suite, self._good[suite][-1].manifest.suite
            is_asked = last.reading.cell[0] in (now.get("variants") or ())
            is_asked &= all(before.get(key) == now.get(key) for key in _WORKLOAD)
            is_asked &= all(before[key] == now.get(key) for key in _SCRIPTS if key in before)
            if is_asked or (len(one.points) >= SHORTEST and SHORTEST <= missed <= _REMEMBERED):
                by_last_run[last.run.run_id, missed].append(one.name)
        for (run_id, missed), names in by_last_run.items():
            message = (
                f"{some_of(names)} stopped getting points after run {run_id}, though the suite has had "
                f"{missed:,} good run{'s' * (missed > 1)} since."
            )
            yield Problem("stale", message, digest("stopped", run_id), [run_id])

    def _too_old(self, series: Sequence[Series], suites: Sequence[str], max_age_s: float) -> Iterator[Problem]:
        """Each regular suite is held to the age on its own, so that other runs cannot cover for it."""
        regular = [suite for suite in suites if self._suites[suite][-1].manifest.suite.get("check")]
        regular = regular or [suite for suite in suites if len(self._suites[suite]) >= FEWEST_POINTS]
        groups = {f"The suite {suite}": [one for one in series if _suite(one) == suite] for suite in regular}
        for subject, own in (groups or {"The history": list(series)}).items():
            newest = max((one.points[-1] for one in own), key=lambda point: point.order, default=None)
            if newest is None or time.time() - newest.order > max_age_s:
                when = newest and time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(newest.order))
                state = f"its latest point is from {when}, more than --max-age ago" if when else "it has no point"
                yield Problem("stale", f"{subject} has gone quiet: {state}.", digest(subject, when), fails=True)


def _is_relied_on(manifest: Manifest, runs_of_suite: int) -> bool:
    """Only a night can fail a night. A run that does not say what started it may have been one."""
    trigger = manifest.environment.get("trigger")
    if trigger == "script":
        return bool(manifest.suite.get("check")) or runs_of_suite >= FEWEST_POINTS
    return trigger != "hand"


def _suite(series: Series) -> str:
    """Empty for a series that was read in from files."""
    run = series.points[-1].run
    return run.name if run and kind_named(run.kind).is_measured else ""


def _failing(suite: str, bad: Sequence[ReadRun], good: Sequence[str]) -> Problem:
    """`bad` has the newest first."""
    latest, first = bad[0].run_id, bad[-1].run_id
    opening = f"The latest run of {suite}, {latest}, failed."
    if len(bad) > 1:
        opening = f"The latest {len(bad):,} runs of {suite} failed, from {first} to {latest}."
    cause = "It was killed before it ended." if bad[0].ending == "unfinished" else next(iter(bad[0].errors), "")
    parts = [opening, *(f"The last good run is {run_id}." for run_id in good)]
    if cause:
        parts.append(f"The latest error: {' '.join(cause.split()):.300}")
    return Problem("failing", " ".join(parts), digest("failing", latest), [first, latest, *good], fails=True)


def _unread(run: ReadRun) -> str:
    fault = str(run.fault).rstrip(".")
    if not fault.startswith("Run "):
        fault = f"Run {run.run_id} cannot be read. {fault}"
    fate = "The rest of it counts" if run.readings else "It is left out"
    return f"{fault}. {fate}; mend it, or `tqperf exclude {run.run_id}` ends this warning."
