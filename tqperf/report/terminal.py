"""A measuring run in the terminal."""

from collections.abc import Sequence

from rich.console import Console

from tqperf.report.render.blocks import Block, Headline
from tqperf.report.render.terminal import render
from tqperf.report.run import run_report
from tqperf.verdicts.assessment import Assessment


def print_run(
    assessment: Assessment,
    console: Console,
    verbose: bool = False,
    *,
    every_iteration: bool = True,
    notes: Sequence[Block] = (),
    warnings: Sequence[str] = (),
    headline: Headline | None = None,
) -> None:
    """`verbose` adds the details, and among them `every_iteration`. `notes` and `warnings` follow the run's own."""
    report = run_report(assessment, verbose and every_iteration).adding(notes, warnings).headed(headline)
    render(report.redacted(), console, verbose)
