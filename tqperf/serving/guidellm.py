"""GuideLLM's reports, in the three layouts of 0.2 and 0.3, of 0.4 to 0.6, and of 0.7 on.

JSON reports of GuideLLM 0.2 to 0.8 are read, and each benchmark in one is a point. Those of 0.1 are refused.

- Its `inter_token_latency_ms` is TPOT here. Its own time per output token is not used, because from 0.4 on it includes
  the wait for the first token.
- Latencies and lengths are those of the successful requests. From 0.4 on, token rates are those of all requests, since
  the ones that the time limit cut off took their share of the server.
- Errored requests make a point `partial`. Incomplete ones do not.
- The profile `sweep` chooses new rates in each run, so only its first two benchmarks form series. Give fixed rates or
  streams to follow the others.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from tqperf.results.points import Result, measured, statistic_name, status_of
from tqperf.serving.records import Record, UnreadableRecord, amount, count, data_name, dig, flag, name
from tqperf.tables.values import label_key, parse_time

# Its inter-token latency is each request's average, which the other tools call TPOT. Its own time per output token
# is not: from 0.4 on it includes the wait for the first token.
_LATENCIES = {
    "ttft_s": ("time_to_first_token_ms", 1000),
    "ttfo_s": ("time_to_first_output_token_ms", 1000),
    "tpot_s": ("inter_token_latency_ms", 1000),
    "e2e_s": ("request_latency", 1),
}
_SUMMARY = {"mean": "mean", "median": "p50", "std_dev": "std", "min": "min", "max": "max"}
_PERCENTILE = re.compile(r"p(\d\d)(\d?)")  # p001 is 0.1%, and p999 is 99.9%
_LENGTH = re.compile(r"""(?<!\w)(prompt|output)_tokens['"]?\s*[=:]\s*['"]?(\d{1,9})""")
_ASKED_MODEL = re.compile(r"""['"]model['"]: ?['"]([^'"]+)""")
_MODEL = ("config.backend.model", "worker.backend_model")
_REPORT_MODEL = ("config.spec.backend.model", "args.backend_kwargs.model", "args.model")
_REPORT_STREAM = ("config.spec.backend.stream", "args.backend_kwargs.stream", "args.data_request_formatter.stream")
_REPORT, _BENCHMARK = "GuideLLM report", "GuideLLM benchmark"


def benchmarks_of(record: Record) -> Iterator[Record]:
    """A report as one record for each of its benchmarks. Any other record is passed on."""
    listed = record.get("benchmarks")
    marks = ("metrics.output_tokens_per_second", "benchmarks.mode")
    if isinstance(listed, list) and any(dig(benchmark, *marks) is not None for benchmark in listed):
        yield from ({_REPORT: record, _BENCHMARK: benchmark} for benchmark in listed)
    else:
        yield record


def is_guidellm(record: Record) -> bool:
    return _REPORT in record and _BENCHMARK in record


def guidellm_result(record: Record) -> Result:
    report, benchmark = record[_REPORT], record[_BENCHMARK]
    if dig(benchmark, "benchmarks.mode"):
        raise UnreadableRecord("GuideLLM 0.1 wrote it, and only the reports of 0.2 and later are read")
    metrics = dig(benchmark, "metrics")

    def mean(metric: str) -> float | None:
        return amount(dig(metrics, f"{metric}.successful.mean"))

    def per_second(metric: str) -> float | None:
        # From 0.4 on, rates are over a fixed window, and requests that its end cut off took their share of it.
        return (dig(benchmark, "config") and amount(dig(metrics, f"{metric}.total.mean"))) or mean(metric)

    totals = dig(benchmark, "metrics.request_totals", "request_totals")
    completed, failed = count(dig(totals, "successful")), count(dig(totals, "errored"))
    output_tps = per_second("output_tokens_per_second")
    latencies: dict[str, Any] = {
        column: _distribution(dig(metrics, f"{metric}.successful"), per_s)
        for column, (metric, per_s) in _LATENCIES.items()
    }
    streaming = flag(dig(report, *_REPORT_STREAM))
    if streaming is None and latencies["e2e_s"] and not (latencies["ttft_s"] or latencies["tpot_s"]):
        streaming = False
    return Result(
        tool="guidellm",
        model=_model(report, benchmark),
        measured_at=_time(dig(benchmark, "start_time")),
        streaming=streaming,
        measured_isl=mean("prompt_token_count") or None,
        measured_osl=mean("output_token_count") or None,
        # Incomplete requests are no failures: a run that is limited in time always cuts some off.
        status=status_of(completed, failed, output_tps),
        completed=completed,
        failed=failed,
        duration_s=amount(dig(benchmark, "duration")),
        requests_per_s=mean("requests_per_second"),
        goodput_per_s=mean("request_goodput"),
        output_tps=output_tps,
        total_tps=per_second("tokens_per_second"),
        **_load(dig(benchmark, "config.strategy", "args.strategy")) | _workload(report, benchmark) | latencies,
    )


def _model(report: Record, benchmark: Any) -> str | None:
    """Where the server chose the model, 0.4 to 0.6 name it only in the requests that they keep as samples."""
    asked = _ASKED_MODEL.search(str(dig(benchmark, "requests.successful.request_args")))
    return name(dig(benchmark, *_MODEL)) or name(dig(report, *_REPORT_MODEL)) or name(asked and asked[1])


def _load(strategy: Any) -> dict[str, Any]:
    kind, rate = label_key(str(dig(strategy, "type_"))), amount(dig(strategy, "rate")) or None
    closed = kind in ("synchronous", "concurrent", "throughput")
    return {
        "concurrency": 1 if kind == "synchronous" else count(dig(strategy, "streams", "max_concurrency")) or None,
        "request_rate": rate,
        "arrivals": "rate" if rate else "unlimited" if closed else "trace" if kind == "trace" else None,
    }


def _workload(report: Record, benchmark: Any) -> dict[str, Any]:
    """Synthetic data is described in pairs, in JSON text or in a mapping, and other data by its source."""
    data = dig(benchmark, "request_loader.data") or dig(report, "config.spec.data", "args.data")
    source = dig(data, "source", "path") if isinstance(data, dict) else data
    lengths = dict(_LENGTH.findall(str(data)))
    if lengths or not data:
        return {"isl": count(lengths.get("prompt")) or None, "osl": count(lengths.get("output")) or None}
    # Data that was given in memory is written out whole, and may be private.
    is_named = isinstance(source, str) and not source.startswith(("[", "{", "<"))
    return {"dataset": (is_named and data_name(source)) or "unnamed data set"}


def _distribution(summary: Any, per_s: int) -> dict[str, float]:
    found = {statistic: dig(summary, key) for key, statistic in _SUMMARY.items()}
    percentiles = dig(summary, "percentiles")
    for key in percentiles if isinstance(percentiles, dict) else ():
        if match := _PERCENTILE.fullmatch(key):
            found[statistic_name(f"p{int(match[1])}.{match[2]}")] = percentiles[key]
    return measured({key: number / per_s for key, value in found.items() if (number := amount(value)) is not None})


def _time(value: Any) -> datetime | None:
    try:
        return parse_time(str(value), None).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
