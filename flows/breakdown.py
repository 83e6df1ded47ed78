"""The flow `tq-breakdown`. Its tasks are the steps of `Job.run` and of the cycle, and it returns the run's JSON."""

from tqperf.bench.cycle import Cycle
from tqperf.bench.follow import following
from tqperf.bench.iterated import Measured
from tqperf.bench.job import Job
from tqperf.errors import InputError
from tqperf.experiments.versions import ab_job
from tqperf.flows.measuring import measuring_flow
from tqperf.suites.load import load_suite
from tqperf.suites.schema import INSTALLED
from tqperf.tasks.report import show_run


@measuring_flow("tq-breakdown", "suite", show_run)
def breakdown(
    suite: str = "quick",
    overrides: list[str] | None = None,
    results: str | None = None,
    ray_address: str | None = None,
    base: str | None = None,
    new: str | None = None,
    repo: str | None = None,
) -> Job[Measured]:
    """Measure TransferQueue's PUT, list, GET and clear, stage by stage.

    Args:
        suite: A shipped suite (quick, nightly, review, rl-step, baseline, gdr, payloads) or the path of a YAML file.
        overrides: Changes to the suite, each as key=value, such as iterations=10.
        results: The store: a folder, s3://… or gs://…. Default: TQPERF_RESULTS.
        ray_address: The Ray cluster to measure on. Default: RAY_ADDRESS, else an embedded Ray.
        base: With `new`, compare two versions: a release, a folder or git+URL@REF. Default: the installed one.
        new: The version under review.
        repo: A git repository. `base` and `new` may then be its branches, tags or commits.
    """
    loaded = load_suite(suite, overrides or [])
    if new:
        return ab_job(base or INSTALLED, new, loaded, repo, results, ray_address)
    if base or repo:
        raise InputError("Give `new`, the version of TransferQueue to compare with the base.")
    return Job(following(loaded), Cycle(), results, ray_address)
