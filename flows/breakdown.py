"""The flow `tq-breakdown`."""

from typing import Any

from tqperf.bench.follow import following
from tqperf.bench.job import Job
from tqperf.errors import InputError
from tqperf.experiments.versions import ab_job
from tqperf.flows.measuring import measuring_flow, prepared_job, unattended
from tqperf.report.document import run_document
from tqperf.suites.load import load_suite
from tqperf.suites.schema import INSTALLED, Suite
from tqperf.tasks import measure as tasks
from tqperf.tasks.check import check_history


@measuring_flow("tq-breakdown", subject="suite")
def breakdown(
    suite: str = "quick",
    overrides: list[str] | None = None,
    results: str | None = None,
    ray_address: str | None = None,
    base: str | None = None,
    new: str | None = None,
    repo: str | None = None,
    base_libraries: list[str] | None = None,
    new_libraries: list[str] | None = None,
) -> dict[str, Any]:
    """Measure TransferQueue's PUT, list, GET and clear, stage by stage.

    Args:
        suite: A YAML file, or quick, nightly, review, rl-step, stream, soak, capacity, baseline, gdr or payloads.
        overrides: Changes to the suite, each as key=value, such as iterations=10.
        results: The store: a folder, s3://… or gs://…. Default: TQPERF_RESULTS.
        ray_address: The Ray cluster to measure on. Default: RAY_ADDRESS, else an embedded Ray.
        base: With `new`, compare two versions: a release, a folder or git+URL@REF. Default: the installed one.
        new: The version under review.
        repo: A git repository. `base` and `new` may then be its branches, tags or commits.
        base_libraries: The base's own versions of libraries, each as NAME==VERSION or the path of a wheel.
        new_libraries: The same for the version under review.
    """
    libraries = base_libraries or [], new_libraries or []
    job = prepared_job() or _job(load_suite(suite, overrides or []), results, ray_address, base, new, repo, libraries)
    with unattended(job, tasks.show_run):
        tasks.set_up_cluster(job)
        for round in job.rounds_to_count():
            tasks.start_variants(round)
            for variant in round.alive:
                with round.guarding(variant):
                    tasks.count_work(round, variant)
        for round in job.rounds_to_soak():
            tasks.start_variants(round)
            for workload in round.workloads():
                tasks.soak(round, workload)
        for round in job.rounds():
            tasks.start_variants(round)
            for workload in round.workloads():
                for iteration in round.iterations(workload):
                    with round.guarding(iteration.variant):  # a variant that fails is left out, and the others go on
                        if iteration.is_scripted:
                            tasks.play_training_step(iteration)
                        else:
                            tasks.prepare_data(iteration)
                            tasks.put(iteration)
                            tasks.list_keys(iteration)
                            tasks.get(iteration)
                            tasks.clear(iteration)
                        tasks.parse(iteration)
                        tasks.store(job, iteration)
                if round.has_more_turns:
                    tasks.take_turns(round, workload)
            round.measure_ceilings_and_shapes()
        for round in job.rounds_to_sample():
            tasks.start_variants(round)
            for variant, workload in round.to_sample():
                with round.guarding(variant):
                    tasks.sample_stacks(round, variant, workload)
        tasks.report(job)
        if job.suite.check:
            job.checked = check_history(job.store, job.live.writer.manifest, job.live.writer.spooled)
    return run_document(job.assessment) | ({"check": job.checked.json} if job.checked else {})


def _job(
    suite: Suite,
    results: str | None,
    ray_address: str | None,
    base: str | None,
    new: str | None,
    repo: str | None,
    libraries: tuple[list[str], list[str]],
) -> Job:
    if new or any(libraries):
        base = base or INSTALLED
        return ab_job(base, new or base, suite, repo, results, ray_address, *libraries)
    if base or repo:
        raise InputError("Give `new`, the version of TransferQueue to compare with the base.")
    return Job(following(suite), results, ray_address)
