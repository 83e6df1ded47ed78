"""Turns a record of any benchmark tool into a Result. Only known keys are copied.

Some variants of vLLM's benchmark write latencies without a unit. These are taken as seconds, with a warning and
`assumed_unit: "s"`. If a typical request would then last over twice as long as its whole run, or a token over 5 s, the
point is neither ranked nor added to the history until `--time-unit` gives the unit.
"""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from tqperf.results.points import LATENCIES, Result, measured, statistic_name, status_of
from tqperf.serving.guidellm import guidellm_result, is_guidellm
from tqperf.serving.inferencex import AGGREGATE, as_vllm, is_aggregate
from tqperf.serving.nvidia import is_nvidia, nvidia_result
from tqperf.serving.records import Record, UnreadableRecord, amount, count, data_name, dig, flag, moment, name, ratio
from tqperf.tables.values import label_key

_FLAT_LATENCY = re.compile(r"(mean|median|std|min|max|p[\d.]+)_(ttft|tpot|itl|e2el|e2e_latency)(_ms)?")
_RANDOM_TEXT = ("random", "random-ids")


def parse_result(record: Record, unit_s: float | None = None) -> Result | None:
    """The result in a record, or None if no known tool wrote it. `unit_s` is for latencies that have no unit."""
    if "total_output_tokens_retokenized" in record:
        result = _sglang(record, unit_s)
    elif "model_id" in record and "output_throughput" in record:
        result = _flat(record, "vllm", unit_s)
    elif is_aggregate(record):
        result = _flat(as_vllm(record), AGGREGATE, 1)
        result = replace(result, isl=count(record.get("isl")) or None, osl=count(record.get("osl")) or None)
    elif is_guidellm(record):
        result = guidellm_result(record)
    elif is_nvidia(record):
        result = nvidia_result(record)
    else:
        return None
    if result.status == "failed":
        # A failed run reports latencies of zero, which would win every comparison.
        blank: dict[str, Any] = {f"{metric}_s": {} for metric in LATENCIES}
        return replace(result, reported_tps_per_user=None, **blank)
    if result.output_tps is None and result.completed is None:
        raise UnreadableRecord("it has neither a throughput nor a count of completed requests")
    return result


def without_unstreamed_latencies(result: Result) -> Result:
    """Without streaming, tools report the whole latency as TTFT, and the client's bookkeeping as a superb TPOT."""
    if result.streaming is False or (result.streaming is None and result.came_at_once):
        blank: dict[str, Any] = {f"{metric}_s": {} for metric in LATENCIES if metric != "e2e"}
        return replace(result, streaming=False, reported_tps_per_user=None, **blank)
    return result


def _flat(record: Record, tool: str, unit_s: float | None) -> Result:
    """The keys that vLLM, sa-bench and SGLang share."""
    latencies: dict[str, Any] = {}
    unitless = False
    for key, value in record.items():
        if (meaning := _latency_key(key)) and (number := amount(value)) is not None:
            metric, statistic, is_ms = meaning
            latencies.setdefault(metric, {})[statistic] = number / 1000 if is_ms else number * (unit_s or 1)
            unitless |= not is_ms
    completed, failed, sent = (count(record.get(key)) for key in ("completed", "failed", "num_prompts"))
    if sent is not None and completed is not None:
        failed = max(failed or 0, sent - completed)
    output_tokens, output_tps = amount(record.get("total_output_tokens")), amount(record.get("output_throughput"))
    rate = amount(record.get("request_rate")) or None
    spelled_rate = label_key(str(record.get("request_rate")))
    latencies = {metric: measured(statistics) for metric, statistics in latencies.items()}
    return Result(
        tool=tool,
        model=name(dig(record, "model_id", "model")),
        measured_at=moment(record.get("date")),
        streaming=_streaming(record),
        assumed_unit="s" if unitless and not unit_s else None,
        measured_isl=ratio(amount(record.get("total_input_tokens")), completed),
        measured_osl=ratio(output_tokens, completed),
        concurrency=count(record.get("max_concurrency")) or None,
        request_rate=rate,
        arrivals="rate" if rate else {"inf": "unlimited", "infinity": "unlimited", "trace": "trace"}.get(spelled_rate),
        status=status_of(completed, failed, output_tokens, output_tps),
        completed=completed,
        failed=failed,
        duration_s=amount(record.get("duration")),
        requests_per_s=amount(record.get("request_throughput")),
        goodput_per_s=amount(dig(record, "request_goodput", "request_goodput:")),
        output_tps=output_tps,
        total_tps=amount(dig(record, "total_token_throughput", "total_throughput")),
        **_workload(record, tool) | latencies,
    )


@lru_cache(1024)
def _latency_key(key: str) -> tuple[str, str, bool] | None:
    """Its column, its statistic, and whether it is in milliseconds."""
    if not (match := _FLAT_LATENCY.fullmatch(key)):
        return None
    return "e2e_s" if match[2].startswith("e2e") else f"{match[2]}_s", statistic_name(match[1]), bool(match[3])


def _streaming(record: Record) -> bool | None:
    """The tools leave this to the keys that their users add."""
    disabled = flag(record.get("disable_stream"))
    return flag(dig(record, "streaming", "stream")) if disabled is None else not disabled


def _workload(record: Record, tool: str) -> dict[str, Any]:
    dataset = name(dig(record, "dataset_name", "dataset"))
    if not (dataset or "").startswith("random"):
        # These names say only where the data came from.
        unspecific = dataset in (None, "hf", "custom")
        return {"dataset": (unspecific and data_name(record.get("dataset_path"))) or dataset}
    spread = amount(record.get("random_range_ratio"))
    # Lengths are drawn from a range, unless the ratio is SGLang's 1 or vLLM's 0: another workload.
    fixed = (None, 1) if tool == "sglang" else (None, 0, 1)
    traits = (None if dataset in _RANDOM_TEXT else dataset, None if spread in fixed else f"range ratio {spread:g}")
    return {
        "isl": count(record.get("random_input_len")),
        "osl": count(record.get("random_output_len")),
        "dataset": ", ".join(filter(None, traits)) or None,
    }


def _sglang(record: Record, unit_s: float | None) -> Result:
    server = dig(record, "server_info.decode", "server_info.prefill", "server_info")
    result = _flat(record, "sglang", unit_s)
    return replace(
        result,
        model=result.model or name(dig(server, "model_path")),
        tp_size=count(dig(server, "tp_size")),
        dp_size=count(dig(server, "dp_size")),
    )
