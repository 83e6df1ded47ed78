"""What a result says of the server that it measured.

Only known keys count. The rest hold hosts, ports, seeds, secrets and counters, and the version is what is under test.

A deployment is a job's workers or else a folder, whichever path led to it, together with what the result says of its
server, and its GPUs.

- Folders. Tells deployments apart: Any name, such as `tp4/` or a version's. `h100/tp4/` and `h200/tp4/` keep their
  parents. Does not: A time, commit, repeat, load, length, seed or port: `tp4_20260301/`, `tp4/run-3/`, `tp4/1042/`,
  `tp4/3fa9c01/`, `tp4/concurrency_8/` and `tp4/artifacts/` are all `tp4`, as is `tp4/8/` if 8 is the file's load.
- `vllm bench sweep`. Tells deployments apart: `SERVE--` parameters: `tp2/max_num_seqs=32`. Does not: `BENCH--`
  parameters. Those that are not the load belong to the workload.
- Any result. Tells deployments apart: `tag`, `label`, hardware, framework, precision, speculation, parallel layout.
  Failing these, a layout in the file's name, such as `tp8` or `dep8`. Does not: The parts of a tag that a folder would
  lose; the image.
- SGLang's `server_info`. Tells deployments apart: Workers and their layout; `enable_*` and `disable_*` switches; known
  settings of precision, kernels, memory, scheduling and speculation. Does not: Hosts, ports, seeds, logging, the
  version, and settings that are off or `auto`.
- InferenceX. Tells deployments apart: Its own keys, as for any result. Does not: Its folder.

Settings of over 40 characters appear in the name as a digest, and the report lists where they differ. A release of
SGLang that changes the default of such a setting begins new series.
"""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from tqperf.serving.paths import lasting
from tqperf.serving.records import Record, count, data_name, flag, name
from tqperf.tables.values import label_key

_TAGS = ("tag", "label")
_WORDS = ("hw", "hardware", "gpu_type", "framework", "precision", "spec_decoding", "spec_method")
_SIZES = {
    "tp": ("tp", "tp_size", "tensor_parallel_size"),
    "pp": ("pp", "pp_size", "pipeline_parallel_size"),
    "dp": ("dp", "dp_size", "data_parallel_size"),
    "ep": ("ep", "ep_size"),
    "dcp": ("dcp_size",),
    "pcp": ("pcp_size",),
}
_DP_ATTENTION = ("dp_attention", "enable_dp_attention")
_ROLES = {"prefill": "P", "decode": "D"}
_LAYOUT = (*_WORDS, *(key for keys in _SIZES.values() for key in keys), *_DP_ATTENTION)
_KEYS = frozenset((*_TAGS, *_LAYOUT, "server_info", "prefill_tp", "decode_tp"))
_TUNING = frozenset((
    *("device", "dtype", "quantization", "kv_cache_dtype", "torchao_config", "context_length", "nnodes"),
    *("attention_backend", "prefill_attention_backend", "decode_attention_backend", "sampling_backend"),
    *("mem_fraction_static", "max_running_requests", "max_total_tokens", "max_prefill_tokens", "page_size"),
    *("chunked_prefill_size", "schedule_policy", "schedule_conservativeness", "load_balance_method"),
    *("cuda_graph_max_bs", "stream_interval", "num_continuous_decode_steps", "cpu_offload_gb"),
    *("speculative_algorithm", "speculative_num_steps", "speculative_eagle_topk", "speculative_num_draft_tokens"),
    *("speculative_draft_model_path", "moe_a2a_backend", "moe_runner_backend", "moe_dense_tp_size", "deepep_mode"),
    *("attn_cp_size", "hicache_size", "hicache_ratio", "hicache_storage_backend", "radix_eviction_policy"),
    *("disaggregation_mode", "disaggregation_transfer_backend"),
))  # fmt: skip
_SWITCH = re.compile(r"(?:en|dis)able_(?!\w*(?:metrics|logg|report|trace))\w{1,60}", re.ASCII)
# A setting that is off reads as one that is absent, so that a release which adds one continues the series.
_OFF = ("", "none", "null", "auto", "false", "0", "1")
_LONGEST_SPELLED = 40


@dataclass(frozen=True)
class Server:
    name: str | None = None  # tells it from any server that differs
    settings: str | None = None  # its tuning, as key=value …
    gpus: int | None = None
    prefill_gpus: int | None = None
    decode_gpus: int | None = None


UNKNOWN = Server()


def server_of(record: Record) -> Server:
    if _KEYS.isdisjoint(record):
        return UNKNOWN
    words = [lasting(_word(record.get(key))) for key in _TAGS]
    words += _layout(record)
    tuning: list[str] = []
    info = record.get("server_info")
    if isinstance(info, dict):
        workers = {role: _workers(info.get(role)) for role in _ROLES}
        if not any(workers.values()):
            words += _layout(info)
            tuning = _tuning(info)
        for role, own in workers.items():
            layouts = Counter("-".join(_layout(worker)) for worker in own)
            words += [_role(role, number, layout) for layout, number in sorted(layouts.items())]
            tuning += {f"{role}.{pair}" for one in own for pair in _tuning(one) if not pair.endswith(f"={role}")}
    if "tp" not in record:
        words += _roles(record)
    settings = " ".join(sorted(tuning))
    is_long = len(settings) > _LONGEST_SPELLED
    words.append(f"settings {hashlib.sha256(settings.encode()).hexdigest()[:6]}" if is_long else settings)
    return Server(" ".join(dict.fromkeys(filter(None, words))) or None, settings or None)


def _workers(listed: Any) -> list[Record]:
    return [worker for worker in (listed if isinstance(listed, list) else [listed]) if isinstance(worker, dict)]


def _roles(record: Record) -> list[str]:
    """From keys such as prefill_tp and decode_num_workers."""
    found = []
    for role in _ROLES:
        own = {key.removeprefix(f"{role}_"): value for key, value in record.items() if key.startswith(f"{role}_")}
        if count(own.get("tp")):
            found.append(_role(role, count(own.get("num_workers")), "-".join(_layout(own))))
    return found


def _role(role: str, workers: int | None, layout: str) -> str:
    """Such as 2P-tp4."""
    return f"{workers or ''}{_ROLES[role]}-{layout}".rstrip("-")


def _layout(record: Record) -> list[str]:
    words = [word for key in _WORDS if (word := _word(record.get(key))) not in _OFF]
    for kind, keys in _SIZES.items():
        size = next(filter(None, (count(record.get(key)) for key in keys)), 1)
        if size > 1:
            words.append(f"{kind}{size}")
    if any(flag(record.get(key)) for key in _DP_ATTENTION):
        words.append("dpa")
    return words


def _tuning(info: Record) -> list[str]:
    pairs = [f"{key}=true" for key, value in info.items() if key not in _DP_ATTENTION and _is_on(key, value)]
    for key in _TUNING.intersection(info):
        value = _word(data_name(info[key]) if key.endswith("_path") else info[key])
        # One request at a time, or one step ahead, is a choice.
        if value not in _OFF or (value == "1" and key.startswith(("max_", "speculative_"))):
            pairs.append(f"{key}={value.replace(' ', '_')}")
    return pairs


def _is_on(key: str, value: Any) -> bool:
    return bool(_SWITCH.fullmatch(key) and flag(value))


def _word(value: Any) -> str:
    """One spelling for a scalar, whether it was written as a number or as text."""
    text = label_key(name(str(value)) or "") if isinstance(value, str | int | float) else ""
    return " ".join(text.removesuffix(".0").split()) if isinstance(value, float) else " ".join(text.split())
