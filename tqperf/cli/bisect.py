"""`tqperf bisect`."""

from tqperf.cli.common import RayAddress, ReportFormat, Results, SuiteWord, show
from tqperf.errors import MeasurementError, exit_status


def command(
    *suite_and_overrides: SuiteWord,
    repo: str,
    good: str,
    bad: str,
    op: str | None = None,
    max_rounds: int = 8,
    results: Results = None,
    ray_address: RayAddress = None,
    format: ReportFormat = "text",
) -> int:
    """Find the first slow commit and its stage. Exits 1 if there is one.

    Parameters
    ----------
    suite_and_overrides
        A shipped suite (default: quick) or a YAML file, then overrides. A smaller suite bisects sooner.
    repo
        The URL or folder of a git repository of TransferQueue.
    good
        A branch, tag or commit that is fast.
    bad
        A later one that is slow.
    op
        Look at this operation alone: put, list, get, clear, step or a kind of call. By
        default the clearest slowdown is followed.
    max_rounds
        The most rounds that one commit gets while its verdict is inconclusive.
    """
    from tqperf.cli.progress import watching
    from tqperf.experiments.bisection_report import bisection_json, bisection_report
    from tqperf.experiments.commits import bisect
    from tqperf.suites.load import load_suite, split_arguments

    name, overrides = split_arguments(suite_and_overrides)
    suite = load_suite(name or "quick", overrides)
    try:
        with watching():
            result = bisect(repo, good, bad, suite, results, ray_address, max_rounds, op)
    except KeyboardInterrupt:
        raise MeasurementError("The bisection was interrupted. The rounds that had finished are stored.") from None
    show(bisection_report(result), bisection_json(result), format)
    return exit_status(slower=bool(result.bisection.candidates))
