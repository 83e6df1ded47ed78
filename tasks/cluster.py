"""Cluster setup."""

from tqperf.bench.job import Job, Start
from tqperf.bench.session import Session
from tqperf.tasks.step import step


@step("cluster setup")
def set_up_cluster(job: Job) -> None:
    job.set_up()


@step("start variant", "start {start.label}")
def start_variant(job: Job, start: Start) -> Session:
    return job.open(start)
