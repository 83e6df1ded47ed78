"""The report that ends a run."""

from tqperf.bench.job import Job
from tqperf.tasks.step import step
from tqperf.verdicts.assessment import Assessment


@step("report")
def report(job: Job) -> Assessment:
    assessment, _ = job.report()
    return assessment
