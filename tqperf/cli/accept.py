"""`tqperf accept`."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from tqperf.cli.check import ByColumn, HigherIsBetter, MinChange, SeriesFile, ValueColumn, history_in
from tqperf.cli.common import Format, Results, print_json
from tqperf.errors import InputError

if TYPE_CHECKING:
    from tqperf.results.store import Store
    from tqperf.verdicts.changes import Change, Check


def command(
    *targets: str,
    all: Annotated[bool, Parameter(negative=())] = False,
    reason: str = "",
    undo: Annotated[bool, Parameter(negative=())] = False,
    series: SeriesFile = None,
    value: ValueColumn = None,
    by: ByColumn = None,
    higher_is_better: HigherIsBetter = False,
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
    from tqperf.report.escape import one_line
    from tqperf.report.history import change_document, sentence
    from tqperf.results.store import Store
    from tqperf.verdicts.changes import check
    from tqperf.verdicts.notes import ACCEPT, add_note, withdraw

    if bool(targets) == all:
        raise InputError("Name the series or a run to accept, or give --all. `tqperf check` lists the regressions.")
    store = Store(results)
    found = check(store, history_in(series, value, by, higher_is_better), min_change=min_change)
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
        print_json({"status": "ok", key: [change_document(change) for change in changes], "errors": [], "warnings": []})
        return 0
    for change in changes:
        print(one_line(f"{'No longer accepted' if undo else 'Accepted'}: {sentence(change, state=False)}"))
    if not changes:
        print(f"Nothing to do: no {'accepted' if undo else 'open'} regression matches.")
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
