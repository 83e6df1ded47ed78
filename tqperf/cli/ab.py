"""`tqperf ab`."""

from typing import Annotated

from cyclopts import Parameter

from tqperf.cli.common import RayAddress, ReportFormat, Results, SuiteWord, Switch, show_run
from tqperf.durations import parse_duration
from tqperf.errors import exit_status

Libraries = Annotated[list[str] | None, Parameter(negative=())]


def command(
    base: str,
    new: str,
    /,
    *suite_and_overrides: SuiteWord,
    repo: str | None = None,
    base_library: Libraries = None,
    new_library: Libraries = None,
    budget: str | None = None,
    tolerance: float | None = None,
    fail_on_regression: Switch = False,
    verbose: Switch = False,
    results: Results = None,
    ray_address: RayAddress = None,
    format: ReportFormat = "text",
) -> int:
    """Measure two versions of TransferQueue in turns, until it is known whether the new one is slower, and where.

    Example: `tqperf ab main my-branch --repo ~/TransferQueue --format markdown`

    Parameters
    ----------
    base
        A release (0.1.9), a folder, `git+URL@REF` or `installed`. With `--repo`, also a branch, tag or commit.
    new
        As BASE.
    suite_and_overrides
        A shipped suite (default: review) or a YAML file, then overrides.
    repo
        The URL or folder of a git repository of TransferQueue.
    base_library
        A library of the base's own, as NAME==VERSION or a wheel; repeatable. Your environment stays as it is.
    new_library
        The same for the new side.
    budget
        The most that the review takes, such as 10m. It ends sooner once every verdict is in.
        Default: the suite's `budget_s`, in review 5m.
    tolerance
        The change that does not matter, as a share. Default: the suite's, in review 0.05.
    fail_on_regression
        Exit 1 if any operation is slower, or the new side has a leak that the base has not.
    verbose
        Also show the stage trees, and the details that otherwise only the page has.
    """
    from tqperf.cli.progress import run_job
    from tqperf.experiments.versions import ab_job
    from tqperf.suites.load import load_suite, split_arguments

    name, overrides = split_arguments(suite_and_overrides)
    if budget is not None:
        overrides.append(f"budget_s={parse_duration(budget, '--budget'):f}")
    if tolerance is not None:
        overrides.append(f"tolerance={tolerance:f}")
    suite = load_suite(name or "review", overrides)
    job = ab_job(base, new, suite, repo, results, ray_address, base_library or (), new_library or ())
    run = run_job(job)
    show_run(job.assessment, format, verbose, every_iteration=False)
    return exit_status(failed=run.outcome.status != "ok", slower=fail_on_regression and job.assessment.has_regression)
