"""`tqperf exclude`."""

from typing import Annotated

from cyclopts import Parameter

from tqperf.cli.common import Format, Results, print_json
from tqperf.errors import InputError


def command(
    *runs: str,
    reason: str = "",
    undo: Annotated[bool, Parameter(negative=())] = False,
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
    from tqperf.report.escape import one_line
    from tqperf.results.store import Store
    from tqperf.verdicts.notes import EXCLUDE, Note, add_note

    if not runs or not all(runs):
        raise InputError("Name the runs to exclude. `tqperf runs` lists them.")
    store = Store(results)
    run_ids = list(dict.fromkeys(map(store.resolve, runs)))
    for run_id in run_ids:
        add_note(store, Note(kind=EXCLUDE, run_id=run_id, reason=reason, withdrawn=undo))
    if format == "json":
        print_json({"status": "ok", "included" if undo else "excluded": run_ids, "errors": [], "warnings": []})
    else:
        for run_id in run_ids:
            print(one_line(f"Run {run_id} is {'part of' if undo else 'left out of'} the history."))
    return 0
