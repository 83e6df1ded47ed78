"""The flow `tq-breakdown`."""

from typing import Any

from tqperf.bench.job import Job
from tqperf.errors import MeasurementError
from tqperf.flows.measuring import measuring_flow
from tqperf.flows.turn import measuring_turn
from tqperf.report.document import run_document
from tqperf.suites.load import load_suite
from tqperf.tasks.cluster import set_up_cluster, start_variant
from tqperf.tasks.measure import clear, get, list_keys, parse_spans, prepare_data, put, store
from tqperf.tasks.report import report, show_run


@measuring_flow("tq-breakdown", subject="suite")
def breakdown(
    suite: str = "quick", overrides: list[str] | None = None, results: str | None = None, ray_address: str | None = None
) -> dict[str, Any]:
    """Measure TransferQueue's PUT, list, GET and clear, stage by stage.

    Args:
        suite: A shipped suite (quick, nightly, baseline, gdr, payloads) or the path of a YAML file.
        overrides: Changes to the suite, each as key=value, such as iterations=10.
        results: The store: a folder, s3://… or gs://…. Default: TQPERF_RESULTS.
        ray_address: The Ray cluster to measure on. Default: RAY_ADDRESS, else an embedded Ray.
    """
    settings = load_suite(suite, overrides or [])
    with measuring_turn(ray_address), Job(settings, results, ray_address) as job:
        set_up_cluster(job)
        for start in job.starts():
            with job.attempt(start):
                for cycle in job.cycles(start, start_variant(job, start)):
                    prepare_data(cycle)
                    put(cycle)
                    list_keys(cycle)
                    get(cycle)
                    clear(cycle)
                    store(job, parse_spans(cycle))
        assessment, files = report(job)
        show_run(job, assessment, files, results)
    if assessment.run.outcome.errors:
        raise MeasurementError(" ".join(assessment.run.outcome.errors))
    return run_document(assessment)
