"""The commands that read runs from the store and bring them in: `report`, `runs` and `import`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, validators

from tqperf.cli.common import Format, ReportFormat, Results, Switch, print_json, show, show_run, warn
from tqperf.errors import InputError
from tqperf.report.render.escape import one_line

if TYPE_CHECKING:
    from tqperf.report.render.blocks import Document
    from tqperf.results.run import Run
    from tqperf.results.store import Store

    # Gives a stored run's report, its JSON and, if it is asked to draw, its files by name.
    Reopen = Callable[[Store, Run, bool], tuple[Document, dict[str, Any], dict[str, bytes]]]

_NO_CHARTS = "This run has no stored charts; --output FOLDER draws them."


def report(
    run: str | None = None,
    /,
    *,
    output: Path | None = None,
    verbose: Switch = False,
    results: Results = None,
    format: ReportFormat = "text",
) -> int:
    """Render a stored run again, from the store alone.

    Parameters
    ----------
    run
        A run's id or a unique part of it, `latest` (the default), or `latest~N` for the Nth before it.
    output
        Draw the charts and the HTML report again, into this folder. The run's own folder never changes.
    verbose
        Also show the stage trees, one for every iteration too, and the details that otherwise only the page has.
    """
    from tqperf.results.files import write_file
    from tqperf.results.store import Store
    from tqperf.verdicts.assessment import assess

    folder = output and outside_stores(output.expanduser().absolute())
    store = Store(results)
    stored = store.load(run)

    def saved(drawn: Mapping[str, bytes]) -> list[str]:
        return [write_file(folder / name, content) for name, content in drawn.items()] if folder else stored.files

    notes = [] if folder or any(file.endswith(".html") for file in stored.files) else [_NO_CHARTS]
    if reopen := _own_report(stored.manifest.kind):
        document, data, drawn = reopen(store, stored, bool(folder))
        files = saved(drawn)
        show(replace(document.adding(notes), files=files), data | {"files": files}, format, verbose)
        return 0
    assessment = assess(stored)
    if folder:
        from tqperf.report.publish import render_files

        stored.files[:] = saved(render_files(assessment))
    show_run(assessment, format, verbose, notes=notes)
    return 0


def _own_report(kind: str) -> "Reopen | None":
    """None for a measuring run, and for a kind that a later release wrote. Only the kind's own feature is imported."""
    match kind:
        case "tune":
            from tqperf.experiments.tuning_report import reopen
        case "replay":
            from tqperf.replay.report import reopen
        case "serving":
            from tqperf.serving.report import reopen
        case _:
            return None
    return reopen


def runs(
    *,
    limit: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    kind: str | None = None,
    results: Results = None,
    format: ReportFormat = "text",
) -> int:
    """List the stored runs, oldest first.

    Parameters
    ----------
    limit
        Only the newest so many.
    kind
        Only runs of this kind: breakdown, bisect, import, replay or serving.
    """
    from tqperf.report.listing import listing_json, listing_report
    from tqperf.results.store import Store, list_runs

    listing = list_runs(Store(results), kind, limit)
    show(listing_report(listing), listing_json(listing), format)
    return 0


def import_(
    *files: Path,
    variant: str | None = None,
    date: str | None = None,
    results: Results = None,
    format: Format = "text",
) -> int:
    """Bring old results into the store, each as one run, and only once however often it is repeated.

    A file that is refused does not stop the others; the exit status is then 2.

    Parameters
    ----------
    files
        CSV files of breakdown_test.py or perftest.py, or logs with `[TQ-TIMING]` lines.
    variant
        A name for what was measured. Imports of one name form one history for `tqperf check`.
    date
        When it was measured, such as `2026-03-01` or `2026-03-01T02:00`, in UTC. Default: the file's last change.
    """
    from tqperf.legacy.files import import_run, read_old_file
    from tqperf.results.store import Store
    from tqperf.tables.values import parse_time

    if not files:
        raise InputError("Name the files to import.")
    try:
        measured_at = parse_time(date, None, ".") if date else None
    except ValueError as error:
        raise InputError(f"--date '{date}' {error}.") from error
    store = Store(results)
    imports: list[dict[str, Any]] = []
    errors, warnings = [], []
    for file in files:
        try:
            run = read_old_file(file, variant, measured_at)
        except InputError as error:
            errors.append(str(error))
            warn(str(error), "error")
            continue
        imported = import_run(store, run)
        imports.append({"file": str(file), "run_id": imported.run_id, "new": imported.new})
        for warning in run.outcome.warnings:
            warnings.append(warning)
            warn(warning)
        if format == "text":
            print(one_line(f"{file}: {'imported as' if imported.new else 'already in the store as'} {imported.run_id}"))
    if format == "json":
        status = "ok" if not errors else "partial" if imports else "failed"
        print_json({"status": status, "imports": imports, "errors": errors, "warnings": warnings})
    return InputError.exit_status if errors else 0


def outside_stores(output: Path) -> Path:
    real = output.resolve()
    for folder in (real, *real.parents):
        if folder.name == "runs" and any(folder.glob("*/manifest.json")):
            raise InputError(f"{output} is among stored runs, which never change. Give --output another place.")
    return output
