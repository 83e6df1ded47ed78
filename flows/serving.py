"""The flow `tq-serving`."""

from typing import Any

from tqperf.tasks.redacting import redacting_flow
from tqperf.tasks.serving import read_and_rank, store_and_report


@redacting_flow("tq-serving")
def serving(
    paths: list[str],
    slo: list[str] | None = None,
    gpus: list[str] | None = None,
    results: str | None = None,
    time_unit: str | None = None,
    date: str | None = None,
) -> dict[str, Any]:
    """Read LLM serving sweeps, rank them, and store the new points.

    Args:
        paths: Folders of Slurm jobs, single jobs, folders of results, or result files.
        slo: Latency limits that a point must meet to rank, such as ttft.p99<=2s.
        gpus: The GPU count of every point, or JOB=COUNT or FOLDER=COUNT for some.
        results: The store: a folder, s3://… or gs://…. Default: TQPERF_RESULTS.
        time_unit: The unit of latencies for which a file names none: ns, us, ms or s. Default: s.
        date: The date of results for which no file or folder gives one, such as 2026-01-04 or now.
    """
    ranking = read_and_rank(paths, gpus or [], slo or [], time_unit, date)
    return store_and_report(ranking, paths, gpus or [], results)
