"""The summaries of NVIDIA's genai-perf and AIPerf."""

import re
from typing import Any

from tqperf.durations import seconds_per
from tqperf.results.points import Result, measured, statistic_name, status_of
from tqperf.serving.records import Record, UnreadableRecord, amount, count, data_name, dig, flag, moment, name, ratio
from tqperf.tables.values import label_key

_STATISTIC = re.compile(r"avg|std|min|max|p[\d.]+")
# NVIDIA's inter-token latency is each request's average, which the other tools call TPOT.
_LATENCY = {
    "ttft_s": ("time_to_first_token", "ttft"),
    "ttfo_s": ("time_to_first_output_token",),
    "tpot_s": ("inter_token_latency",),
    "itl_s": ("inter_chunk_latency",),
    "e2e_s": ("request_latency",),
}
_MARKERS = ("request_throughput", "output_token_throughput", "request_count", "error_request_count")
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
_PUBLIC_DATA = ("datasets.hf_weka_dataset", "datasets.dataset", "input.public_dataset")
_DATA_FILE = ("datasets.path", "input.file", "input_file")


def is_nvidia(record: Record) -> bool:
    metrics = _metrics(record)
    return any(dig(metrics, f"{marker}.avg") is not None for marker in _MARKERS) or (
        "input_config" in record and "error_summary" in record
    )


def _metrics(record: Record) -> Record:
    return record["records"] if isinstance(record.get("records"), dict) else record


def nvidia_result(record: Record) -> Result:
    metrics = _metrics(record)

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
    latencies: dict[str, Any] = {column: _distribution(metrics, names) for column, names in _LATENCY.items()}
    streaming = flag(dig(config, "endpoint.streaming", "streaming"))
    if streaming is None and is_aiperf and latencies["e2e_s"] and not (latencies["ttft_s"] or latencies["tpot_s"]):
        streaming = False  # AIPerf's default, and it exports only the settings that were given
    dataset = _dataset(config)
    return Result(
        tool="aiperf" if is_aiperf else "genai-perf",
        model=name(dig(config, "endpoint.model_names", "model_names", "models.items.name", "models", "model")),
        measured_at=moment(record.get("start_time")),
        # genai-perf exports the default length of synthetic prompts even where it made none.
        isl=None if dataset else count(dig(config, *_NOMINAL_ISL)) or None,
        osl=count(dig(config, *_NOMINAL_OSL, "datasets.osl.mean", "datasets.osl.value")) or None,
        dataset=dataset,
        streaming=streaming,
        measured_isl=mean("input_sequence_length"),
        measured_osl=mean("output_sequence_length"),
        concurrency=count(dig(load, "concurrency")) or None,
        request_rate=rate,
        arrivals="rate" if rate else "unlimited" if dig(load, "concurrency") else None,
        status=status_of(completed, failed, output_tps, mean("output_sequence_length"), cancelled=cancelled),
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


def _dataset(config: Any) -> str | None:
    """None stands for synthetic prompts."""
    source, file = name(dig(config, "input.prompt_source", "prompt_source", "datasets.type")), dig(config, *_DATA_FILE)
    if source == "synthetic" or str(file).startswith("synthetic:"):
        return None
    paths = (*_PUBLIC_DATA, "input_dataset") if source == "dataset" else _PUBLIC_DATA
    if public := name(dig(config, *paths)):
        return " ".join(filter(None, (public, name(dig(config, "datasets.hf_subset")))))
    return data_name(file) or (source and "unnamed data set")


def _profiling_phase(config: Any) -> Record | None:
    phases = config.get("phases") if isinstance(config, dict) else None
    listed = [phase for phase in phases if isinstance(phase, dict)] if isinstance(phases, list) else []
    return next((phase for phase in listed if "profiling" in (phase.get("name"), phase.get("kind"))), None)


def _distribution(metrics: Record, names: tuple[str, ...]) -> dict[str, float]:
    metric = next((metric for metric in names if isinstance(metrics.get(metric), dict)), None)
    if metric is None or (factor := _unit_seconds(metrics, metric)) is None:
        return {}
    found = {key: amount(value) for key, value in metrics[metric].items() if _STATISTIC.fullmatch(key)}
    return measured({statistic_name(key): value * factor for key, value in found.items() if value is not None})


def _unit_seconds(metrics: Record, metric: str, per: bool = False) -> float | None:
    """The seconds in a metric's unit, or with `per` in the time below its fraction bar. None if it has no value."""
    if dig(metrics, f"{metric}.avg", f"{metric}.p50", f"{metric}.p99") is None:
        return None
    unit = label_key(str(dig(metrics, f"{metric}.unit")))
    seconds = seconds_per([*unit.split("/"), ""][1] if per else unit)
    if seconds is None:
        raise UnreadableRecord(f"{metric} has the unknown unit {unit!r:.40}")
    return seconds
