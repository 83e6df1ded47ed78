"""Metrics for Prometheus. A run's and a profile's have no times, to be scraped; the history's do, to be backfilled.

The metrics of a run or a profile have no timestamps, so they suit a Pushgateway or the node exporter's textfile
collector. Those of the history have their runs' times, and are for backfilling:

```sh
tqperf export history --as openmetrics
promtool tsdb create-blocks-from openmetrics history.prom /var/lib/prometheus/data
```

Prometheus drops what is older than its retention, 15 days by default, so raise `--storage.tsdb.retention.time`. Of two
points of one series in the same second, the later stays. Import `infra/grafana.json` as a dashboard.

All metrics are gauges, and their names begin with `tqperf_`. What was not measured has no sample. A cell's labels are
`suite`, `variant`, `scale`, `payload` and `op`, and in the history also `series`.

A profile's labels are `call` and `site`. The two `_info` metrics have `run_id`, `status`, `version` and `commit` as
labels. `slower` is absent while a cell is inconclusive.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client.metrics_core import Metric
from prometheus_client.openmetrics.exposition import generate_latest
from prometheus_client.registry import CollectorRegistry

from tqperf.exports.history import CELL, Point
from tqperf.profiling.summary import CallTotals
from tqperf.replay.summary import ReplaySummary
from tqperf.report.render.escape import one_line
from tqperf.report.review import of_versions
from tqperf.results.run import Run
from tqperf.verdicts.assessment import Assessment

Labels = Mapping[str, str | None]

HELP = {
    "call_seconds": "The time of a call, as the mean over the middle half of its iterations.",
    "stage_seconds": "A stage's share of that time.",
    "call_latency_seconds": "A percentile of single calls.",
    "payload_bytes": "One client's payload.",
    "reference_ratio": "A call's time over that of its reference.",
    "slower": "1 if the call is slower than in its reference, and 0 if it is surely not.",
    "regressed": "1 from the first run of a confirmed regression that is still open.",
    "serving_latency_seconds": "A latency of a serving sweep.",
    "serving_tokens_per_second": "A throughput of a serving sweep.",
    "series_value": "Another quantity that the history follows, in the unit that its label names.",
    "run_info": "The run that the other metrics are of, and how it ended.",
    "under_test_info": "What a run measured.",
    "replay_latency_seconds": "A percentile of the latency of a replay's requests.",
    "replay_requests": "A replay's requests, by what became of them.",
    "replay_requests_per_second": "A replay's offered and achieved rate.",
    "profile_calls": "The finished calls of one function from one line.",
    "profile_failed_calls": "Those of them that raised an error.",
    "profile_moved_bytes": "What they moved, if every size is known.",
    "profile_stage_seconds": "Their summed time in a stage.",
    "profile_latency_seconds": "A percentile of their times.",
}


class _Gauges:
    """Also a collector of prometheus_client's."""

    def __init__(self) -> None:
        self._values: dict[str, dict[tuple[tuple[str, str], ...], dict[int | None, float]]] = defaultdict(dict)

    def set(self, name: str, labels: Labels, value: float | None, at: float | None = None) -> None:
        """What was not measured is left out. Prometheus takes one value for a moment, so the last of a second stays."""
        if value is not None:
            key = tuple((label, one_line(text)) for label, text in labels.items() if text)
            self._values[name].setdefault(key, {})[None if at is None else int(at)] = value

    def collect(self) -> Iterator[Metric]:
        for name, series in self._values.items():
            metric = Metric(f"tqperf_{name}", HELP[name], "gauge")
            for labels, values in series.items():
                for at in sorted(values, key=lambda at: at or 0):
                    metric.add_sample(metric.name, dict(labels), values[at], at)
            yield metric

    def text(self) -> bytes:
        registry = CollectorRegistry()
        registry.register(self)
        return bytes(generate_latest(registry))  # type: ignore[no-untyped-call]


def of_run(assessment: Assessment) -> bytes:
    gauges, suite = _begun(assessment.run), {"suite": assessment.run.manifest.name}
    for cell in assessment.run.cells:
        labels = suite | cell.cell_names
        gauges.set("call_seconds", labels, cell.total_s)
        gauges.set("payload_bytes", labels, cell.bytes)
        for stage, seconds in cell.stages_s.items():
            gauges.set("stage_seconds", labels | {"stage": stage}, seconds)
        for percentile, seconds in cell.latency_s.items():
            gauges.set("call_latency_seconds", labels | {"percentile": percentile}, seconds)
        build = {"variant": cell.variant, "version": cell.tq_version, "commit": cell.tq_commit}
        gauges.set("under_test_info", suite | {"run_id": assessment.run.run_id} | build, 1)
    for found in of_versions(assessment):
        gauges.set("reference_ratio", suite | found.b.cell_names, found.ratio)
        if found.verdict != "inconclusive":
            gauges.set("slower", suite | found.b.cell_names, found.verdict == "slower")
    return gauges.text()


def of_replay(run: Run, summary: ReplaySummary) -> bytes:
    gauges, trace = _begun(run), {"trace": run.manifest.name}
    for percentile, seconds in summary.latency_s.items():
        gauges.set("replay_latency_seconds", trace | {"percentile": percentile}, seconds)
    for outcome in ("completed", "failed", "shed", "unsent"):
        gauges.set("replay_requests", trace | {"outcome": outcome}, getattr(summary, outcome))
    for rate, value in (("offered", summary.offered_per_s), ("achieved", summary.achieved_per_s)):
        gauges.set("replay_requests_per_second", trace | {"rate": rate}, value)
    return gauges.text()


def of_profile(name: str, totals: Iterable[CallTotals]) -> bytes:
    gauges = _Gauges()
    for each in totals:
        labels = {"profile": name, "call": each.call, "op": each.op, "site": each.site}
        gauges.set("profile_calls", labels, each.count)
        gauges.set("profile_failed_calls", labels, each.failed)
        gauges.set("profile_moved_bytes", labels, None if each.unsized_calls else each.bytes)
        for stage, seconds in each.stages_s.items():
            gauges.set("profile_stage_seconds", labels | {"stage": stage}, seconds)
        for percentile, value in (("p50", each.p50_s), ("p90", each.p90_s), ("p99", each.p99_s)):
            gauges.set("profile_latency_seconds", labels | {"percentile": percentile}, value)
    return gauges.text()


def of_history(points: Iterable[Point]) -> bytes:
    gauges = _Gauges()
    for point in points:
        labels, at = {name: getattr(point, name) for name in ("series", "suite", *CELL)}, point.at.timestamp()
        if metric := _metric_of(point):
            gauges.set(metric, labels, point.value, at)
        else:
            gauges.set("series_value", labels | {"unit": point.unit}, point.value, at)
        gauges.set("regressed", labels, point.regressed, at)
        for stage, seconds in point.stages_s.items():
            gauges.set("stage_seconds", labels | {"stage": stage}, seconds, at)
        build = {name: getattr(point, name) for name in ("suite", "run_id", "variant", "version", "commit")}
        gauges.set("under_test_info", build, 1, at)
    return gauges.text()


def _begun(run: Run) -> _Gauges:
    gauges = _Gauges()
    gauges.set("run_info", {"suite": run.manifest.name, "run_id": run.run_id, "status": run.outcome.word}, 1)
    return gauges


def _metric_of(point: Point) -> str | None:
    if point.unit == "s":
        return "call_seconds" if point.variant else "serving_latency_seconds"
    return {"×": "reference_ratio", "tokens/s": "serving_tokens_per_second"}.get(point.unit)
