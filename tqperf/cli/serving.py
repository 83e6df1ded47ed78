"""`tqperf serving`."""

import sys
from typing import Literal

from tqperf.cli.common import Repeated, Results, show, warn
from tqperf.errors import InputError


def command(
    *paths: str,
    slo: Repeated = (),
    gpus: Repeated = (),
    time_unit: Literal["ns", "us", "ms", "s"] | None = None,
    date: str | None = None,
    results: Results = None,
    format: Literal["text", "json", "markdown", "csv", "legacy"] = "text",
) -> int:
    """Read vLLM, sa-bench, SGLang, genai-perf, AIPerf, GuideLLM and InferenceX results, rank and store them.

    Parameters
    ----------
    paths
        Folders of Slurm jobs, single jobs, folders of results, or result files.
    slo
        A latency limit that a point must meet to rank, such as `'ttft.p99<=2s'`. Repeat it, or separate by commas.
        The metrics are `ttft`, `ttfo`, `tpot`, `itl` and `e2e`, and the statistics `mean`, `median`, `max` and `pNN`.
        The time needs a unit.
    gpus
        The GPU count of every point, or `JOB=COUNT` or `FOLDER=COUNT` for some. It outranks metadata and file names.
        A job's count wins, and then the nearest folder's. A sweep's parameter (`max_num_seqs=32=4`) or a word of a
        server's name (`disaggregated=4`) may stand for a folder.
    time_unit
        The unit of latencies for which a file names none. Default: s.
    date
        The date of results for which no file or folder gives one, such as `2026-01-04` or `now`.
    format
        What goes to stdout. `legacy` is the layout of Dynamo's `parse.py`, for pasting into a spreadsheet.
    """
    from tqperf.results.store import Store
    from tqperf.serving import parse_limit, rank, read_sweep
    from tqperf.serving.exports import legacy_text, points_csv, serving_json
    from tqperf.serving.report import publish_sweep, serving_report

    if not paths:
        raise InputError("Give a folder of jobs, a job or result files, as in `tqperf serving logs/`.")
    limits = [parse_limit(limit) for option in slo for limit in option.split(",")]
    ranking = rank(read_sweep(paths, gpus, time_unit, date), limits)
    run, _ = publish_sweep(Store(results), ranking, paths, gpus)
    if format not in ("csv", "legacy"):
        show(serving_report(run, ranking, details=False), serving_json(run, ranking), format)
        return 0
    for warning in run.outcome.warnings:
        warn(warning)
    if format == "csv":
        sys.stdout.buffer.write(points_csv(ranking))
    else:
        print(legacy_text(ranking))
    return 0
