"""InferenceX's aggregated results, which restate a vLLM result per GPU and in seconds, and name its deployment.

Its aggregated results (`agg_*.json`, or the rows of its site) are read for fixed lengths. With separate workers, its
`output_tput_per_gpu` is over the decode GPUs only, so `output_tps_per_gpu` here is lower. A record whose rates do not
add up on its GPUs is refused. An aggregate that is read with the vLLM result it was made from is one point with it.
"""

import math
from dataclasses import replace

from tqperf.serving.records import Record, UnreadableRecord, amount, count, dig, flag
from tqperf.serving.servers import Server, server_of

AGGREGATE = "inferencex"  # as a result's tool
_MARKS = ("tput_per_gpu", "output_tput_per_gpu")


def is_aggregate(record: Record) -> bool:
    return "conc" in record and any(mark in _flattened(record) for mark in _MARKS)


def as_vllm(record: Record) -> Record:
    """With the keys of the result that it was made from."""
    flat = _flattened(record)
    total, prefill, decode = _gpus(flat)
    both, output, prompts = (amount(flat.get(f"{kind}tput_per_gpu")) for kind in ("", "output_", "input_"))
    if output is None or not total:
        raise UnreadableRecord("it lacks output_tput_per_gpu, or the count of GPUs that this is over")
    # With separate workers, output is over the decode GPUs and input over the prefill GPUs.
    output_tps, input_tps = output * (decode or total), (prompts or 0) * (prefill or total)
    if both and prompts and not math.isclose(output_tps + input_tps, both * total, rel_tol=0.01):
        raise UnreadableRecord(f"its input and output per GPU do not add up to tput_per_gpu on {total} GPUs")
    return flat | {
        "max_concurrency": flat["conc"],
        "output_throughput": output_tps,
        "total_token_throughput": both and both * total,
    }


def aggregate_server(record: Record) -> Server:
    total, prefill, decode = _gpus(record)
    return replace(server_of(record), gpus=total, prefill_gpus=prefill, decode_gpus=decode)


def _flattened(record: Record) -> Record:
    """The rows that its site serves keep their figures under `metrics`."""
    metrics = record.get("metrics")
    return record | metrics if isinstance(metrics, dict) else record


def _gpus(record: Record) -> tuple[int, int | None, int | None]:
    """All of them, and those of prefill and of decode."""
    prefill, decode = count(record.get("num_prefill_gpu")), count(record.get("num_decode_gpu"))
    if prefill and (flag(record.get("is_multinode")) or flag(record.get("disagg"))):
        return (prefill + decode, prefill, decode) if decode else (prefill, None, None)
    tp, pp, pcp = (count(dig(record, key, f"decode_{key}")) for key in ("tp", "pp", "pcp_size"))
    return (tp or 0) * (pp or 1) * (pcp or 1), None, None
