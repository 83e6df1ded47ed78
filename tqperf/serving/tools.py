"""Turns a record of any benchmark tool into a Result. Only known keys are copied."""

import re
from dataclasses import replace
from typing import Any

from tqperf.durations import seconds_per
from tqperf.serving.points import LATENCIES, Result
from tqperf.serving.records import Record, amount, count, dig, moment, name, ratio

_FLAT_LATENCY = re.compile(r"(mean|median|std|min|max|p[\d.]+)_(ttft|tpot|itl|e2el|e2e_latency)(_ms)?")
_STATISTIC = re.compile(r"avg|std|min|max|p[\d.]+")
# NVIDIA's inter-token latency is each request's average, which the other tools call TPOT.
_NVIDIA_LATENCY = {
    "ttft_s": ("time_to_first_token", "ttft"),
    "ttfo_s": ("time_to_first_output_token",),
    "tpot_s": ("inter_token_latency",),
    "itl_s": ("inter_chunk_latency",),
    "e2e_s": ("request_latency",),
}
_NVIDIA_MARKERS = ("request_throughput", "output_token_throughput", "request_count", "error_request_count")
_AIPERF_MARKERS = ("records", "was_cancelled", "error_summary", "aiperf_version", "input_config.loadgen")
_NOMINAL_ISL = (
    "synthetic_input_tokens_mean",
    "input.synthetic_tokens.mean",
    "input.prompt.input_tokens.mean",
    "datasets.prompts.isl.mean",
    "datasets.prompts.isl.value",
    "datasets.prompts.isl",
)
_NOMINAL_OSL = (
    "output_tokens_mean",
    "input.output_tokens.mean",
    "input.prompt.output_tokens.mean",
    "datasets.prompts.osl.mean",
    "datasets.prompts.osl.value",
    "datasets.prompts.osl",
)


class UnreadableRecord(ValueError):
    """A tool's record that cannot be trusted. The text says why."""


def parse_result(record: Record) -> Result | None:
    """The result in a record, or None if no known tool wrote it."""
    metrics = record["records"] if isinstance(record.get("records"), dict) else record
    if "total_output_tokens_retokenized" in record:
        result = _sglang(record)
    elif "model_id" in record and "output_throughput" in record:
        result = _flat(record, "vllm")
    elif any(dig(metrics, f"{marker}.avg") is not None for marker in _NVIDIA_MARKERS) or (
        "input_config" in record and "error_summary" in record
    ):
        result = _nvidia(record, metrics)
    else:
        return None
    if result.status == "failed":
        # A failed run reports latencies of zero, which would win every comparison.
        blank: dict[str, Any] = {f"{metric}_s": {} for metric in LATENCIES}
        return replace(result, reported_tps_per_user=None, **blank)
    if result.output_tps is None and result.completed is None:
        raise UnreadableRecord("it has neither a throughput nor a count of completed requests")
    return result


def statistic_name(spelled: str) -> str:
    """One name for each statistic: avg is mean, median is p50, p99.0 is p99."""
    name = {"avg": "mean", "median": "p50"}.get(spelled, spelled)
    return name.rstrip("0").rstrip(".") if "." in name else name


def _status(completed: int | None, failed: int | None, *output: float | None, cancelled: bool = False) -> str:
    if completed == 0 or 0 in output:
        return "failed"
    return "partial" if failed or cancelled else "ok"


def _measured(statistics: dict[str, float]) -> dict[str, float]:
    """Without streaming, or with one output token, the tools write zeros for what they could not measure."""
    return statistics if any(statistics.values()) else {}


def _flat(record: Record, tool: str) -> Result:
    """The keys that vLLM, sa-bench and SGLang share."""
    latencies: dict[str, Any] = {}
    for key, value in record.items():
        if (match := _FLAT_LATENCY.fullmatch(key)) and (number := amount(value)) is not None:
            metric = "e2e_s" if match[2].startswith("e2e") else f"{match[2]}_s"
            latencies.setdefault(metric, {})[statistic_name(match[1])] = number / 1000 if match[3] else number
    completed, failed, sent = (count(record.get(key)) for key in ("completed", "failed", "num_prompts"))
    if sent is not None and completed is not None:
        failed = max(failed or 0, sent - completed)
    output_tokens, output_tps = amount(record.get("total_output_tokens")), amount(record.get("output_throughput"))
    rate = amount(record.get("request_rate")) or None
    spelled_rate = str(record.get("request_rate")).lower()
    return Result(
        tool=tool,
        model=name(dig(record, "model_id", "model")),
        measured_at=moment(record.get("date")),
        measured_isl=ratio(amount(record.get("total_input_tokens")), completed),
        measured_osl=ratio(output_tokens, completed),
        concurrency=count(record.get("max_concurrency")) or None,
        request_rate=rate,
        arrivals="rate" if rate else {"inf": "unlimited", "infinity": "unlimited", "trace": "trace"}.get(spelled_rate),
        status=_status(completed, failed, output_tokens, output_tps),
        completed=completed,
        failed=failed,
        duration_s=amount(record.get("duration")),
        requests_per_s=amount(record.get("request_throughput")),
        goodput_per_s=amount(dig(record, "request_goodput", "request_goodput:")),
        output_tps=output_tps,
        total_tps=amount(dig(record, "total_token_throughput", "total_throughput")),
        **{metric: _measured(statistics) for metric, statistics in latencies.items()},  # type: ignore[arg-type]
    )


def _sglang(record: Record) -> Result:
    server = dig(record, "server_info.decode", "server_info.prefill", "server_info")
    result = _flat(record, "sglang")
    result = replace(
        result,
        model=result.model or name(dig(server, "model_path")),
        tp_size=count(dig(server, "tp_size")),
        dp_size=count(dig(server, "dp_size")),
        dataset=name(record.get("dataset_name")),
    )
    if not (result.dataset or "").startswith("random"):
        return result
    spread = amount(record.get("random_range_ratio"))
    return replace(
        result,
        isl=count(record.get("random_input_len")),
        osl=count(record.get("random_output_len")),
        # Below 1, lengths are drawn from a range that ends at the nominal one: a lighter workload.
        dataset=None if spread in (None, 1) else f"range ratio {spread:g}",
    )


def _nvidia(record: Record, metrics: Record) -> Result:
    def mean(metric: str) -> float | None:
        return amount(dig(metrics, f"{metric}.avg"))

    def per_second(metric: str) -> float | None:
        return ratio(mean(metric), _unit_seconds(metrics, metric, per=True))

    config = dig(record, "input_config")
    load = _profiling_phase(config) or dig(config, "loadgen", "perf_analyzer.stimulus") or config
    rate = amount(dig(load, "request_rate", "rate")) or None
    errors = record.get("error_summary")
    failed = count(mean("error_request_count"))
    if isinstance(errors, list):
        failed = max(failed or 0, sum(count(dig(error, "count")) or 0 for error in errors))
    completed, output_tps = count(mean("request_count")), per_second("output_token_throughput")
    cancelled = record.get("was_cancelled") is True
    if completed is None and output_tps is None and (failed or cancelled):
        completed = 0  # AIPerf leaves the count out when nothing succeeded
    duration = mean("benchmark_duration")
    is_aiperf = dig(record, *_AIPERF_MARKERS, "input_config.phases") is not None or "error_summary" in record
    latencies: dict[str, Any] = {column: _distribution(metrics, names) for column, names in _NVIDIA_LATENCY.items()}
    return Result(
        tool="aiperf" if is_aiperf else "genai-perf",
        model=name(dig(config, "endpoint.model_names", "model_names", "models.items.name", "models", "model")),
        measured_at=moment(record.get("start_time")),
        isl=count(dig(config, *_NOMINAL_ISL)) or None,
        osl=count(dig(config, *_NOMINAL_OSL)) or None,
        measured_isl=mean("input_sequence_length"),
        measured_osl=mean("output_sequence_length"),
        concurrency=count(dig(load, "concurrency")) or None,
        request_rate=rate,
        arrivals="rate" if rate else "unlimited" if dig(load, "concurrency") else None,
        status=_status(completed, failed, output_tps, mean("output_sequence_length"), cancelled=cancelled),
        completed=completed,
        failed=failed,
        duration_s=duration and amount(duration * (_unit_seconds(metrics, "benchmark_duration") or 0)),
        requests_per_s=per_second("request_throughput"),
        goodput_per_s=per_second("goodput") or per_second("request_goodput"),
        output_tps=output_tps,
        total_tps=per_second("total_token_throughput"),
        reported_tps_per_user=per_second("output_token_throughput_per_user"),
        **latencies,
    )


def _profiling_phase(config: Any) -> Record | None:
    phases = config.get("phases") if isinstance(config, dict) else None
    listed = [phase for phase in phases if isinstance(phase, dict)] if isinstance(phases, list) else []
    return next((phase for phase in listed if "profiling" in (phase.get("name"), phase.get("kind"))), None)


def _distribution(metrics: Record, names: tuple[str, ...]) -> dict[str, float]:
    metric = next((metric for metric in names if isinstance(metrics.get(metric), dict)), None)
    if metric is None or (factor := _unit_seconds(metrics, metric)) is None:
        return {}
    found = {key: amount(value) for key, value in metrics[metric].items() if _STATISTIC.fullmatch(key)}
    return _measured({statistic_name(key): value * factor for key, value in found.items() if value is not None})


def _unit_seconds(metrics: Record, metric: str, per: bool = False) -> float | None:
    """The seconds in a metric's unit, or with `per` in the time below its fraction bar. None if it has no value."""
    if dig(metrics, f"{metric}.avg", f"{metric}.p50", f"{metric}.p99") is None:
        return None
    unit = str(dig(metrics, f"{metric}.unit"))
    seconds = seconds_per([*unit.split("/"), ""][1] if per else unit)
    if seconds is None:
        raise UnreadableRecord(f"{metric} has the unknown unit {unit!r:.40}")
    return seconds
