"""`tqperf export`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from tqperf.cli.common import Format, OutputPath, Results, print_json, warn
from tqperf.cli.stored import outside_stores
from tqperf.errors import InputError

_HISTORY = "history"
_ENDINGS = {"chrome": "chrome.json", "speedscope": "speedscope.json", "openmetrics": "prom", "parquet": "parquet"}
_VIEWERS = {"chrome": " Open it at https://ui.perfetto.dev.", "speedscope": " Open it at https://www.speedscope.app."}


def command(
    source: str = "latest",
    /,
    *,
    form: Annotated[Literal["chrome", "speedscope", "openmetrics", "parquet"], Parameter(name="--as")] = "chrome",
    output: OutputPath = None,
    results: Results = None,
    format: Format = "text",
) -> int:
    """Write a stored run, a profile or the history for another tool.

    Parameters
    ----------
    source
        A profile's folder or one of its files; a run's id, a unique part of it, `latest` or `latest~N`; or `history`.
    form
        `chrome` is a timeline for Perfetto, `speedscope` stacks, `openmetrics` for Prometheus, and `parquet` a table.
    output
        The file to write. Default: the source's name with the format's ending, in the current folder.
    """
    from tqperf.exports.sources import export_history, export_profile, export_run
    from tqperf.profiling.steps import is_profile
    from tqperf.results.kinds import WITH_CELLS, WITH_SPANS
    from tqperf.results.store import Store

    def target(name: str) -> Path:
        return outside_stores((output or Path(f"{name}.{_ENDINGS[form]}")).expanduser().absolute())

    path = Path(source).expanduser()
    # A store has a folder of that name too.
    if source == _HISTORY and not (path.exists() and is_profile(path)):
        if form not in ("openmetrics", "parquet"):
            raise InputError("The history goes --as openmetrics or parquet.")
        done = export_history(Store(results), form, file := target(_HISTORY))
    elif path.exists():
        done = export_profile(path, form, file := target(path.resolve().name))
    elif "/" in source:
        raise InputError(f"{source} does not exist.")
    else:
        able = {"chrome": WITH_SPANS, "speedscope": WITH_CELLS, "openmetrics": [*WITH_CELLS, "replay"]}.get(form)
        store = Store(results)
        run_id = store.resolve(source, kinds=able if source.startswith("latest") else None)
        done = export_run(store, run_id, form, file := target(run_id))
    for warning in done.warnings:
        warn(warning)
    if format == "json":
        print_json({"status": "ok", done.what: done.count, "files": [str(file)], "warnings": done.warnings})
    else:
        print(f"Wrote {done.count:,} {done.what} to {file}.{_VIEWERS.get(form, '')}")
    return 0
