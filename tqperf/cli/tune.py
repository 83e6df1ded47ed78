"""`tqperf tune`."""

from typing import Annotated

from cyclopts import Parameter

from tqperf.cli.common import RayAddress, ReportFormat, Results, SuiteWord, Switch, show
from tqperf.durations import parse_duration
from tqperf.errors import InputError, exit_status


def command(
    *suite_and_overrides: SuiteWord,
    tried: Annotated[tuple[str, ...], Parameter(name="--try", negative=())] = (),
    budget: str | None = None,
    verbose: Switch = False,
    results: Results = None,
    ray_address: RayAddress = None,
    format: ReportFormat = "text",
) -> int:
    """Try values of a setting in turns, rank them by the whole scenario's time, and print the best config.

    Example: `tqperf tune --try num_data_storage_units=1,2,4,8`

    Parameters
    ----------
    suite_and_overrides
        A shipped suite (default: rl-step) or a YAML file with one variant, then overrides.
    tried
        `KEY=VALUE,VALUE…`, where KEY is one of the backend's config, or a variant's such as `backend`, `env.NAME` or
        `settings.controller.polling_mode`. Repeat it to try every combination.
    budget
        How long to measure; five rounds run in any case. Default: the suite's `budget_s`, or else 9m.
    verbose
        Also show every variant's calls and stages.
    """
    from tqperf.cli.progress import run_job
    from tqperf.experiments.tuning import tune_job
    from tqperf.experiments.tuning_report import tuning_report
    from tqperf.suites.load import split_arguments

    values: dict[str, list[str]] = {}
    for key, _, listed in (each.partition("=") for each in tried):
        if not (own := [value.strip() for value in listed.strip("[]").split(",") if value.strip()]):
            raise InputError(f"--try {key:.100} has no values. Write --try KEY=VALUE,VALUE.")
        values.setdefault(key.strip(), []).extend(own)
    name, overrides = split_arguments(suite_and_overrides)
    if budget is not None:
        overrides.append(f"budget_s={parse_duration(budget, '--budget'):f}")
    job = tune_job(values, name or "rl-step", overrides, results, ray_address)
    run = run_job(job)
    show(*tuning_report(job.assessment, job.race.first_final), format, verbose)
    return exit_status(failed=run.outcome.status != "ok")
