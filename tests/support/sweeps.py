"""Made-up serving results, in the shapes that the tools write."""

import json


def vllm(concurrency=8, tps=1000.0, tpot_ms=10.0, ttft_p99_ms=500.0, **changes):
    return {
        "date": "20250101-120000",
        "model_id": "example/model",
        "num_prompts": 100,
        "request_rate": "inf",
        "max_concurrency": concurrency,
        "duration": 12.8,
        "completed": 100,
        "total_input_tokens": 51_200,
        "total_output_tokens": 12_800,
        "output_throughput": tps,
        "mean_ttft_ms": 100.0,
        "p99_ttft_ms": ttft_p99_ms,
        "mean_tpot_ms": tpot_ms,
        "mean_itl_ms": 9.0,
    } | changes


def aiperf(config, **changes):
    return {
        "request_count": {"unit": "requests", "avg": 50.0},
        "output_token_throughput": {"unit": "tokens/sec", "avg": 400.0},
        "time_to_first_token": {"unit": "sec", "avg": 0.25, "p99": 0.5},
        "inter_token_latency": {"unit": "ms", "avg": 20.0},
        "inter_chunk_latency": {"unit": "us", "avg": 40_000.0},
        "goodput": None,
        "was_cancelled": False,
        "error_summary": [],
        "input_config": config,
    } | changes


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def job(root, number, *records, day=1):
    """A job of one prefill and one decode worker on four GPUs each."""
    folder = root / f"{number}_1P_1D_202501{day:02}_120000"
    resources = {"gpu_type": "h100", "gpus_per_prefill": 4, "gpus_per_decode": 4}
    write(folder / f"{number}.json", {"version": "2.0", "resources": resources})
    for index, record in enumerate(records):
        write(folder / "vllm_isl_512_osl_128" / f"result_{index}.json", record)
    return folder
