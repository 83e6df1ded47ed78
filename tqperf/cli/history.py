"""The commands of the history: `check`, `accept` and `exclude`."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from tqperf.cli.common import Format, ReportFormat, Results, Switch, print_json, show
from tqperf.errors import InputError, StoreError
from tqperf.report.render.escape import one_line

if TYPE_CHECKING:
    from tqperf.results.store import Store
    from tqperf.verdicts.changes import Change, Check
    from tqperf.verdicts.history.runs import History

MinChange = Annotated[float, Parameter(help="The smallest change that matters, as a share.")]


@Parameter(name="*")
@dataclass(frozen=True)
class SeriesFile:
    series: Annotated[Path | None, Parameter(help="A table to check instead of the stored runs.")] = None
    value: Annotated[str | None, Parameter(help="The column of `--series` that holds the values.")] = None
    by: Annotated[str | None, Parameter(help="The column of `--series` that names each row's series.")] = None
    time: Annotated[
        str | None,
        Parameter(help="The column of `--series` that sorts the rows, or `none`. Default: its column of dates."),
    ] = None
    higher_is_better: Annotated[Switch, Parameter(help="The values of `--series` are rates, not times.")] = False

    def history(self, names: tuple[str, ...] = ()) -> "History | None":
        """None if the options name no file."""
        from tqperf.verdicts.history.series_file import file_history

        if self.series and self.value:
            return file_history(self.series, self.value, self.by, self.higher_is_better, self.time, names)
        if self.series:
            raise InputError("--series needs --value, the name of the column that holds the values.")
        if self != _NO_FILE:
            raise InputError("--value, --by, --time and --higher-is-better describe a file. Name it with --series.")
        return None


_NO_FILE = SeriesFile()


def check(
    *names: str,
    file: SeriesFile = _NO_FILE,
    min_change: MinChange = 0.03,
    max_age: str | None = None,
    reread: Switch = False,
    output: Path | None = None,
    results: Results = None,
    format: ReportFormat = "text",
) -> int:
    """Find the changes in the stored history, with the stage and the commits behind each.

    Exits 3 if the latest runs of a suite failed, and else 1 for a confirmed regression that is still open.

    Parameters
    ----------
    names
        Check only the series whose names contain one of these. `*` stands for anything.
    max_age
        Exit 3 if a nightly suite has had no point for this long, such as `36h` or `2d`.
    reread
        Read every run from the bucket, and not from its index.
    output
        Where to write the HTML page. Default, when the whole store is checked: its `history/report.html`.
    """
    from tqperf.durations import parse_duration
    from tqperf.report.history import Links, check_report, history_page, publish_history
    from tqperf.report.history_words import check_json
    from tqperf.results.files import write_file
    from tqperf.results.store import Store
    from tqperf.verdicts import changes

    if output and output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--output names an HTML file, and {output} does not end in .html.")
    if max_age is not None and file.series:
        raise InputError("--max-age is for the stored runs, and does not go with --series.")
    max_age_s = None if max_age is None else parse_duration(max_age, "--max-age", default_unit="")
    store, history = Store(results), file.history(names)
    found = changes.check(store, history, names, min_change, max_age_s, reread)
    files = []
    if output:
        files.append(write_file(output, history_page(found, Links.from_file(found.pages, store.location, output))))
    elif (found.trends or found.health == "failing") and not history and not names:
        try:
            files.append(publish_history(found, store))
        except StoreError as error:
            found.warnings.append(f"{error} The page is not saved; --output puts it elsewhere.")
    show(replace(check_report(found), files=files), check_json(found) | {"files": files}, format)
    return found.exit_status


def accept(
    *targets: str,
    all: Switch = False,
    reason: str = "",
    undo: Switch = False,
    file: SeriesFile = _NO_FILE,
    min_change: MinChange = 0.03,
    results: Results = None,
    format: Format = "text",
) -> int:
    """Take a slower level as normal, so that `tqperf check` passes until the next regression.

    This adds a note to the store and changes no run.

    Parameters
    ----------
    targets
        Series, by name or a part of it, or a run, which stands for every regression that it shows.
    all
        Accept every confirmed regression.
    reason
        Why; the history's page shows it.
    undo
        Take an acceptance back.
    """
    from tqperf.report.history_words import change_json, sentence
    from tqperf.results.store import Store
    from tqperf.verdicts.changes import check
    from tqperf.verdicts.history.notes import ACCEPT, add_note, withdraw

    if bool(targets) == all:
        raise InputError("Name the series or a run to accept, or give --all. `tqperf check` lists the regressions.")
    store = Store(results)
    found = check(store, file.history(), min_change=min_change)
    meant = found.changes if all else [change for target in targets for change in _meant(found, store, target)]
    states = ("accepted",) if undo else ("confirmed",) if all else ("confirmed", "suspect")
    changes = list({id(change): change for change in meant if change.state in states}.values())
    for change in changes:
        if change.acceptance:
            withdraw(store, change.acceptance, reason)
        else:
            add_note(store, change.note(ACCEPT, reason))
    if format == "json":
        key = "withdrawn" if undo else "accepted"
        print_json({"status": "ok", key: [change_json(change) for change in changes], "errors": [], "warnings": []})
        return 0
    for change in changes:
        print(one_line(f"{'No longer accepted' if undo else 'Accepted'}: {sentence(change, state=False)}"))
    if not changes:
        print(f"Nothing to do: no {'accepted' if undo else 'open'} regression matches.")
    return 0


def exclude(
    *runs: str,
    reason: str = "",
    undo: Switch = False,
    results: Results = None,
    format: Format = "text",
) -> int:
    """Leave bad runs out of the history. This adds a note to the store and changes no run.

    Parameters
    ----------
    runs
        Ids, unique parts of them, `latest` or `latest~1`.
    reason
        Why; the history's page shows it.
    undo
        Take the runs back in.
    """
    from tqperf.results.store import Store
    from tqperf.verdicts.history.notes import EXCLUDE, Note, add_note

    if not runs or not all(runs):
        raise InputError("Name the runs to exclude. `tqperf runs` lists them.")
    store = Store(results)
    run_ids = list(dict.fromkeys(map(store.resolve, runs)))
    for run_id in run_ids:
        names = {run_id}
        if undo:  # a run that was excluded under its first id, and then renamed, can come back too
            with suppress(StoreError):
                names.add(store.manifest_as_written(run_id).run_id)
        for name in names:
            add_note(store, Note(kind=EXCLUDE, run_id=name, reason=reason, withdrawn=undo))
    if format == "json":
        print_json({"status": "ok", "included" if undo else "excluded": run_ids, "errors": [], "warnings": []})
    else:
        for run_id in run_ids:
            print(one_line(f"Run {run_id} is {'part of' if undo else 'left out of'} the history."))
    return 0


def _meant(found: "Check", store: "Store", target: str) -> list["Change"]:
    from tqperf.verdicts.changes import named

    try:
        ids = {series.id for series in named([trend.series for trend in found.trends], target)}
    except InputError as no_series:
        try:
            run_id = store.resolve(target)
        except InputError as no_run:
            raise InputError(f"{no_series} Nor is it a run: {no_run}") from no_run
        return [change for change in found.changes if change.shows_in(run_id)]
    return [change for change in found.changes if change.series.id in ids]
