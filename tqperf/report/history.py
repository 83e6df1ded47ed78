"""A check of the history as a report.

A slowdown between two known commits comes with a `bisect` command, which measures that cell with the settings of the
first slow run. A variable whose value the store hides is taken from your shell. If the run measured the installed
TransferQueue, put its repository in place of `REPOSITORY`.

`accept` and `exclude` add a JSON file to the store's `notes/` and change no run; `--undo` takes either back. `check`
rewrites the self-contained page `history/report.html` in the store, or writes `--output FILE.html`. Each change and
each dot links to its run's report, if the run has one. The links are relative, so they work in a folder, in a copy of
it, and wherever a bucket is served over HTTP. An `--output` page links to the bucket's own web address. No link is
signed, so the browser needs its own right to read the bucket.
"""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from urllib.parse import quote

from tqperf.errors import some_of
from tqperf.report import words
from tqperf.report.comparison import differences_text
from tqperf.report.history_words import (
    UNKNOWN_REPOSITORY,
    bisect_command,
    build_range,
    headline,
    jump_sentence,
    levels,
    sentence,
    size,
    where,
)
from tqperf.report.render import html
from tqperf.report.render.blocks import (
    Block,
    Bullets,
    Code,
    Document,
    Drawing,
    Headline,
    Line,
    Phrase,
    Section,
    Table,
    Tone,
)
from tqperf.report.trends import Link, trend_svg
from tqperf.results.location import Location
from tqperf.results.store import Store
from tqperf.stats.steps import FEWEST_POINTS
from tqperf.stats.summary import grouped
from tqperf.verdicts.changes import STATES, Change, Check, Trend
from tqperf.verdicts.comparing.environment import surroundings
from tqperf.verdicts.history.restarts import Restart, Shift
from tqperf.verdicts.history.series import SeriesPoint

PAGE = f"history/{html.PAGE}"
_OPEN: dict[str, Tone] = {"confirmed": "bad", "suspect": "warning"}
_MOST_UNFOLDED = 50
_NAMED_SERIES = 3
_OF_SPEED = ("s", "×", "tokens/s")  # units; a regression in any other is in what a soak's processes hold
_RECENT = 2 * FEWEST_POINTS  # points
_LEGEND = (
    "A dot is a run and opens its report. A green line is a level, and a triangle a run beyond the axis, which does "
    "not start at zero. Point at a change for its details."
)


@dataclass(frozen=True)
class Links:
    pages: Collection[str] = ()  # the runs that have a report
    root: str = ".."  # the store, as an address from the page

    @classmethod
    def from_file(cls, pages: Collection[str], store: Location, page: Path) -> "Links":
        """For a page that lies outside the store."""
        root = store.web_address() or quote(os.path.relpath(store.root, page.resolve().parent), errors="replace")
        return cls(pages, root)

    def to(self, run_id: str) -> str | None:
        return f"{self.root}/runs/{quote(run_id, errors='replace')}/{html.PAGE}" if run_id in self.pages else None

    def within(self, text: str, run_ids: Iterable[str]) -> tuple[str | Phrase, ...]:
        """`text`, with a link wherever it names one of these runs."""
        known = sorted((run_id for run_id in run_ids if run_id in self.pages), key=len, reverse=True)
        parts = re.split(f"({'|'.join(map(re.escape, known))})", text) if known else [text]
        return tuple(Phrase(part, link=self.to(part)) if number % 2 else part for number, part in enumerate(parts))


def check_report(check: Check, links: Links | None = None) -> Document:
    """`links` are a page's. They also add the trends, which only a page shows."""
    drawn, links = links is not None, links or Links()
    # An old change that is closed says nothing about tonight.
    changes = sorted(
        check.changes, key=lambda change: (_is_old(change), STATES.index(change.state), -change.first.order)
    )
    shown = min(sum(not _is_old(change) for change in changes), _MOST_UNFOLDED)
    ended = {trend.series.id for trend in check.trends if trend.ended}
    fresh = [j for j in check.jumps if j.is_worse and len(j.series.points) <= _RECENT and j.series.id not in ended]
    together = _by_run([*(one for one in changes if one.state in _OPEN), *fresh])
    findings = [(*_finding(first, links), _alike(others)) for first, *others in together]
    worst_first = sorted(check.regressions, key=lambda change: -max(change.ratio, 1 / change.ratio))
    worst = next(filter(bisect_command, worst_first), None)
    tone: Tone = "bad" if check.regressions else "warning" if check.problems or fresh else "good"
    answer: list[Block] = [
        *_health(check, links),
        *([Phrase(headline(check), tone)] if check.trends else []),
        Bullets(findings[:_MOST_UNFOLDED]),
        Section("More open changes", [Bullets(findings[_MOST_UNFOLDED:])], "folded"),
        *(_command(worst) if worst else ()),
    ]
    if check.regressions:
        answer.append(Phrase("`tqperf accept SERIES` takes a new level as normal.", "muted"))
    urgent_first = sorted(
        check.trends, key=lambda t: (t.ended, min((STATES.index(c.state) for c in t.changes), default=len(STATES)))
    )
    link = cache(links.to)
    excluded = [[note.run_id, note.reason] for note in check.exclusions]
    evidence: list[Block] = [
        _change_table("Changes", changes[:shown], links),
        Section("Other changes", [_change_table("", changes[shown:], links)], "folded"),
        Section("More bisections", [part for one in changes if one is not worst for part in _command(one)], "folded"),
        _jump_table(check.jumps, links),
        Section("Trends", [_drawing(trend, trend is urgent_first[0], link) for trend in urgent_first if drawn]),
        Section(f"Series in {check.source}", [_series_table(check)], "folded"),
        Section("Excluded runs", [Table("", ["Run", "Reason"], excluded, 2)], "folded"),
        Section("Environment", _environment(check), "detail"),
    ]
    return Document("History", answer, evidence, warnings=check.warnings)


def history_page(check: Check, links: Links | None = None) -> bytes:
    """By default for the page's place in the store."""
    return html.render(check_report(check, links or Links(check.pages)), {})


def publish_history(check: Check, store: Store) -> str:
    """Write the page to the store, over the last one, and return its address."""
    store.location.write(PAGE, history_page(check))
    return store.location.address(PAGE)


def nightly_report(check: Check, run_id: str, page: str | None) -> Document:
    """The part of it that goes with a run. `page` is where the history's page lies."""
    document = check_report(check).without("detail", "folded")
    counted = any(point.run and point.run.run_id == run_id for trend in check.trends for point in trend.series.points)
    ending = [] if counted else [f"Run {run_id} adds no point to the history."]
    if check.regressions:
        document = replace(document, headline=regression_headline(check.regressions))
    return document.adding([*ending, f"Every series and change is in {page}"] if page else ending)


def regression_headline(regressions: Sequence[Change]) -> Headline:
    worst = max(regressions, key=lambda change: max(change.ratio, 1 / change.ratio))
    builds = build_range(worst)
    subject = f"{worst.series.name} by {size(worst).lstrip('+−')}" + (f" in {builds}" if builds else "")
    verdict = "slower" if worst.series.unit in _OF_SPEED else "leak"
    return Headline(verdict, "bad", subject, f"The history confirms {words.count(len(regressions), 'regression')}.")


def _health(check: Check, links: Links) -> list[Block]:
    lines: list[Block] = []
    for problem in check.problems:
        if problem.health != "incomplete":
            label = Phrase(f"{problem.health.capitalize()}: ", "bad" if problem.fails else "warning")
            lines.append((label, *links.within(problem.message, problem.run_ids)))
    if any(problem.health == "incomplete" for problem in check.problems):
        lines.append((Phrase("Incomplete: ", "warning"), "Not everything could be read. The warnings say what."))
    return lines


def _by_run(shifts: Sequence[Change | Restart]) -> list[list[Change | Restart]]:
    """What began with one run has one cause, as far as the history can tell. The largest comes first."""

    def beginning(shift: Change | Restart) -> tuple[object, ...]:
        state = shift.state if isinstance(shift, Change) else shift.changed
        return state, shift.first.run.run_id if shift.first.run else (shift.series.id, shift.first.index)

    return [sorted(own, key=lambda one: -max(one.ratio, 1 / one.ratio)) for own in grouped(shifts, beginning).values()]


def _alike(others: Sequence[Shift]) -> str:
    names = [f"{one.series.name} ({size(one)})" for one in others]
    return f" With the same run: {some_of(names, _NAMED_SERIES)}." if others else ""


def _finding(found: Change | Restart, links: Links) -> tuple[str | Phrase, ...]:
    if isinstance(found, Restart):
        text, points = jump_sentence(found), [found.last, found.first]
    else:
        text, points = sentence(found), [found.last_good, found.first, found.first_bad]
    run_ids = [point.run.run_id for point in points if point.run]
    return _linked(found), *links.within(text.removeprefix(found.series.name), run_ids)


def _command(change: Change) -> list[Block]:
    command = bisect_command(change)
    if not command:
        return []
    unknown = f" Put TransferQueue's repository in place of {UNKNOWN_REPOSITORY}." * (UNKNOWN_REPOSITORY in command)
    return [
        Phrase(f"This finds the commit behind {size(change)} in {change.series.name}.{unknown}", "muted"),
        Code(command),
    ]


def _change_table(title: str, changes: Sequence[Change], links: Links) -> Table:
    rows: list[dict[str, Line | None]] = [
        {
            "State": Phrase(change.state, _OPEN.get(change.state)),
            "Series": _linked(change),
            "Last before": _run(change.last_good, links),
            "First after": _run(change.first_bad, links),
            "Change": size(change),
            "Level": levels(change),
            "Stage": change.stage,
            "Under test": build_range(change),
        }
        for change in changes
    ]
    return Table.of(title, rows, 4)


def _jump_table(jumps: Sequence[Restart], links: Links) -> Table:
    rows: list[dict[str, Line | None]] = [
        {
            "Series": _linked(jump),
            "Last before": _run(jump.last, links),
            "First after": _run(jump.first, links),
            "What changed": differences_text(jump.differences) or jump.changed,
            "Change": Phrase(size(jump), "warning" if jump.is_worse else None),
            "Level": levels(jump),
        }
        for jump in sorted(jumps, key=lambda jump: -jump.first.order)
    ]
    return Table.of("Jumps where a series started anew", rows, 4)


def _run(point: SeriesPoint, links: Links) -> Phrase:
    return Phrase(point.day or where(point), link=links.to(point.run.run_id) if point.run else None, hint=where(point))


def _series_table(check: Check) -> Table:
    rows: list[dict[str, Line | None]] = [
        {
            "Series": _linked(trend),
            "Points": f"{len(trend.series.points):,}",
            "Level": words.spelled(trend.shape.levels[-1][2], trend.series.unit),
            "Noise": words.known("{:.1%}".format, trend.shape.noise),
            "Could show": words.known("{:.1%}".format, trend.shape.smallest_change),
        }
        for trend in check.trends
    ]
    return Table.of("", rows, 1, ["Could show: the smallest change that would likely be confirmed within ten runs."])


def _linked(owner: Shift | Trend) -> Phrase:
    return Phrase(owner.series.name, link=f"#{owner.series.id}")


def _drawing(trend: Trend, explained: bool, link: Link) -> Drawing:
    series = trend.series
    sense = f" ({'higher' if series.higher_is_better else 'lower'} is better{'; it has ended' * trend.ended})"
    title = series.name, Phrase(sense, "muted")
    return Drawing(trend_svg(trend, sentence, link), title, _LEGEND * explained, series.id)


def _environment(check: Check) -> list[Block]:
    runs = [run for trend in check.trends if (run := trend.series.points[-1].run) and run.environment]
    if not runs:
        return []
    latest = max(runs, key=lambda run: run.started_at)
    rows = [words.fact(*pair) for pair in surroundings(latest.environment).items()]
    return [f"Of the latest run, {latest.run_id}.", Table("", ["Name", "Value"], rows, 2)]


def _is_old(change: Change) -> bool:
    return change.state not in _OPEN and len(change.series.points) - change.first.index > _RECENT
