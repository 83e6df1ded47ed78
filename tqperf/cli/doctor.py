"""`tqperf doctor`."""

from tqperf.cli.common import RayAddress, ReportFormat, Results, SuiteWord, show
from tqperf.errors import PreflightError

_SUITES = ("quick", "nightly", "payloads", "baseline", "gdr")


def command(
    *suite_and_overrides: SuiteWord,
    results: Results = None,
    ray_address: RayAddress = None,
    format: ReportFormat = "text",
) -> int:
    """Say what this host or cluster can run, and how to mend the rest.

    Exits 2 if the store cannot be written or the named suite cannot run. Without a name, every shipped suite is
    examined, and `quick` decides.

    Parameters
    ----------
    suite_and_overrides
        A shipped suite or a YAML file, then overrides.
    """
    from tqperf.bench.doctor import diagnose, diagnosis_json, diagnosis_report
    from tqperf.cluster.connection import resolve_address
    from tqperf.suites.load import load_suite, split_arguments

    name, overrides = split_arguments(suite_and_overrides)
    names = (name or "quick",) if name or overrides else _SUITES
    diagnosis = diagnose([load_suite(each, overrides) for each in names], results, resolve_address(ray_address))
    errors = [error for error in (diagnosis.store_problem, *diagnosis.findings[0].problems) if error]
    show(diagnosis_report(diagnosis), diagnosis_json(diagnosis, errors), format)
    return PreflightError.exit_status if errors else 0
