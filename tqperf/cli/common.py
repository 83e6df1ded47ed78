"""Options and output that the commands share."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from tqperf.redaction import redact_results, redact_text

if TYPE_CHECKING:
    from rich.console import Console

    from tqperf.report.render.blocks import Block, Document, Headline
    from tqperf.verdicts.assessment import Assessment

Results = Annotated[
    str | None,
    Parameter(help="The store: a folder, `s3://…` or `gs://…`. Default: `TQPERF_RESULTS`, else `./results`."),
]
SuiteWord = Annotated[str, Parameter(name="SUITE key=value")]
RayAddress = Annotated[
    str | None, Parameter(help="The Ray cluster: `HOST:PORT` or `auto`. Default: `RAY_ADDRESS`, else an embedded Ray.")
]
Format = Annotated[Literal["text", "json"], Parameter(help="`json` prints one document on stdout, all else on stderr.")]
ReportFormat = Annotated[
    Literal["text", "json", "markdown"],
    Parameter(help="`json` prints one document on stdout, all else on stderr. `markdown` is ready for a pull request."),
]
OutputPath = Annotated[Path | None, Parameter(alias="-o")]
Switch = Annotated[bool, Parameter(negative=())]
Repeated = Annotated[tuple[str, ...], Parameter(negative=())]


def show(document: "Document", data: Mapping[str, Any], format: str, verbose: bool = False) -> None:
    """Print a command's result. `data` is its JSON."""
    from tqperf.report.render import markdown, terminal

    document = document.redacted()
    if format == "json":
        print_json(data)
    elif format == "markdown":
        print(markdown.render(document, verbose), flush=True)
    elif document.run:
        # Warnings qualify a run's numbers, so they stay with them when the output is saved.
        terminal.render(document, console(), verbose)
        return
    else:
        terminal.render(replace(document, warnings=(), errors=()), console(), verbose)
    for warning in document.warnings:
        warn(warning)
    for error in document.errors:
        warn(error, "error")


def show_run(
    assessment: "Assessment",
    format: str,
    verbose: bool,
    *,
    every_iteration: bool = True,
    notes: Sequence["Block"] = (),
    warnings: Sequence[str] = (),
    data: Mapping[str, Any] | None = None,
    headline: "Headline | None" = None,
) -> None:
    """Print a measuring run. `notes` and `warnings` are added to its report, and `data` to its JSON."""
    from tqperf.report.document import run_document
    from tqperf.report.run import run_report
    from tqperf.report.terminal import print_run

    if format == "text":
        print_run(
            assessment,
            console(),
            verbose,
            every_iteration=every_iteration,
            notes=notes,
            warnings=warnings,
            headline=headline,
        )
    else:
        report = run_report(assessment, verbose and every_iteration).adding(notes, warnings).headed(headline)
        show(report, {**run_document(assessment), **(data or {})}, format, verbose)


def console() -> "Console":
    """A console that never reads users' text as markup."""
    from rich.console import Console

    return Console(
        file=sys.stdout, markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 140
    )


def print_json(document: Mapping[str, Any]) -> None:
    # JSON has no NaN or Infinity; they become null.
    finite = json.loads(json.dumps(redact_results(document), default=str), parse_constant=lambda _: None)
    print(json.dumps(finite, indent=2), flush=True)


def warn(message: str, kind: str = "warning") -> None:
    print(f"{kind}: {redact_text(message)}", file=sys.stderr)
