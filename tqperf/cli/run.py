"""`tqperf run`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from tqperf.cli.common import RayAddress, ReportFormat, Results, SuiteWord, Switch, show_run, warn
from tqperf.errors import exit_status

_OLD = Group("Flags of the old breakdown script", sort_key=9)


def _old(name: str, summary: str, several: bool = False) -> Parameter:
    names = dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"])
    return Parameter(name=list(names), group=_OLD, help=summary, consume_multiple=several, negative=())


def command(
    *suite_and_overrides: SuiteWord,
    results: Results = None,
    ray_address: RayAddress = None,
    verbose: Switch = False,
    fail_on_regression: Switch = False,
    format: ReportFormat = "text",
    backend_config: Annotated[Path | None, _old("backend_config", "A whole TransferQueue YAML config.")] = None,
    head_node_ip: Annotated[str | None, _old("head_node_ip", "The Ray node of the writer and the master.")] = None,
    worker_node_ip: Annotated[str | None, _old("worker_node_ip", "The Ray node of the reader.")] = None,
    device: Annotated[Literal["cpu", "gpu", "npu"] | None, _old("device", "Where the payload lives.")] = None,
    num_warmup: Annotated[int | None, _old("num_warmup", "Warm-up iterations per scale.")] = None,
    num_iters: Annotated[int | None, _old("num_iters", "Measured iterations per scale.")] = None,
    scales: Annotated[list[str] | None, _old("scales", "One or more scales.", several=True)] = None,
    output_dir: Annotated[Path | None, _old("output_dir", "Also write the old CSV, log and chart here.")] = None,
) -> int:
    """Measure a suite, store the results and report them.

    Example: `tqperf run quick scales=[small] iterations=10`

    Parameters
    ----------
    suite_and_overrides
        A shipped suite (quick, the default; nightly, review, rl-step, stream, soak, capacity, baseline, gdr, payloads)
        or a YAML file, then overrides.
    verbose
        Also show the stage trees, one for every iteration too, and the details that otherwise only the page has.
    fail_on_regression
        End with the check of the history, and exit as `tqperf check` would: 1 for a confirmed regression.
    """
    from tqperf.legacy.export import prepare_output_dir, write_old_outputs
    from tqperf.legacy.flags import OldFlags
    from tqperf.suites.load import load_suite, split_arguments

    name, overrides = split_arguments(suite_and_overrides)
    old = OldFlags(backend_config, head_node_ip, worker_node_ip, device, num_warmup, num_iters, scales)
    name, overrides = old.translate(name, overrides)
    if fail_on_regression:
        overrides = [*overrides, "check=true"]
    suite = load_suite(name, overrides)
    for warning in old.warnings:
        warn(warning)
    if output_dir:
        prepare_output_dir(output_dir)

    from tqperf.bench.follow import following
    from tqperf.bench.job import Job
    from tqperf.cli.progress import run_flow

    ray_address = old.ray_address(ray_address)
    job = Job(following(suite), results, ray_address)
    run = run_flow(job, suite=name, overrides=overrides, results=results, ray_address=ray_address)
    assessment = job.assessment
    if output_dir:
        run.files.extend(write_old_outputs(assessment, job.live.timing_logs, output_dir))

    from tqperf.report.render.blocks import Section

    if checked := job.checked:
        history = checked.document
        notes = [Section(history.title, history.answer)]
        show_run(
            assessment,
            format,
            verbose,
            notes=notes,
            warnings=history.warnings,
            data={"check": checked.json},
            headline=history.headline,
        )
    else:
        show_run(assessment, format, verbose)
    failed = run.outcome.status != "ok"
    if fail_on_regression and checked and not failed:
        return checked.exit_status
    return exit_status(failed=failed or fail_on_regression)
