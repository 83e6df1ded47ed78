"""The tasks of the flow `tq-serving`."""

from typing import Any

from tqperf.report.render import markdown
from tqperf.results.store import Store
from tqperf.serving import Ranking, parse_limit, rank, read_sweep
from tqperf.serving.exports import serving_json
from tqperf.serving.report import publish_sweep, serving_report
from tqperf.tasks.artifacts import show_markdown
from tqperf.tasks.named import named_task


@named_task("read and rank")
def read_and_rank(
    paths: list[str], gpus: list[str], slo: list[str], time_unit: str | None = None, date: str | None = None
) -> Ranking:
    limits = [parse_limit(limit) for limit in slo]
    return rank(read_sweep(paths, gpus, time_unit, date), limits)


@named_task("store and report")
def store_and_report(ranking: Ranking, paths: list[str], gpus: list[str], results: str | None) -> dict[str, Any]:
    run, files = publish_sweep(Store(results), ranking, paths, gpus)
    show_markdown("serving", markdown.artifact(serving_report(run, ranking), files))
    return serving_json(run, ranking)
