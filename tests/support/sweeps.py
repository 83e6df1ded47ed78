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


def guidellm(layout, *strategies, data="prompt_tokens=512,output_tokens=128", stream=True, **totals):
    """A report as 0.3, 0.4 or 0.7 lays it out, with a benchmark for each strategy."""

    def summary(mean, total=None):
        percentiles = {"p001": mean / 4, "p05": mean / 2, "p99": 2 * mean, "p999": 3 * mean}
        own = {"mean": mean, "median": mean, "variance": 7.0, "percentiles": percentiles}
        return {"successful": own, "errored": {"mean": 0.0}, "total": own | {"mean": total or mean}}

    counts = {"request_totals": {"successful": 90, "errored": 0, "incomplete": 4} | totals}
    metrics = {
        "requests_per_second": summary(3.0),
        "request_latency": summary(2.6),
        "prompt_token_count": summary(513.0),
        "output_token_count": summary(128.0),
        "time_to_first_token_ms": summary(60.0 * stream),
        "time_per_output_token_ms": summary(20.3),
        "inter_token_latency_ms": summary(20.0 * stream),
        "output_tokens_per_second": summary(384.0, total=392.0),
    }
    backend = {"model": "example/model", "target": "http://private-host"}

    def benchmark(strategy):
        if layout == "0.3":
            worker = {f"backend_{key}": value for key, value in backend.items()}
            own = {"args": {"strategy": strategy}, "worker": worker, "request_loader": {"data": data}, **counts}
        else:
            own = {"config": {"strategy": strategy, "backend": backend}, "metrics": metrics | counts}
        return {"start_time": 1_735_732_800.0, "duration": 30.0, "metrics": metrics} | own

    settings = {
        "0.3": {},
        "0.4": {"args": {"data": [data]}},
        "0.7": {"config": {"spec": {"data": [data], "backend": backend | {"stream": stream}}}},
    }
    return settings[layout] | {"benchmarks": list(map(benchmark, strategies))}


def sglang(tps=1000.0, tag=None, **server):
    record = vllm(tps=tps, tag=tag, total_output_tokens_retokenized=1, server_info={"model_path": "m"} | server)
    return {key: value for key, value in record.items() if key not in ("date", "model_id")}


def swept(day, *rates, folder="BENCH--max_concurrency=8-num_prompts=80", **changes):
    """The files, by path, that `vllm bench sweep` writes for one set of parameters."""
    runs = [
        vllm(tps=tps, date=f"202501{day:02}-12{number:02}00", run_number=number) | changes
        for number, tps in enumerate(rates)
    ]
    files = {f"run={number}.json": run for number, run in enumerate(runs)} | {"summary.json": runs}
    return {f"tp2/202501{day:02}_120000/{folder}/{name}": content for name, content in files.items()}


def write_all(root, files):
    for path, content in files.items():
        write(root / path, content)
    return root


def stored_by_0_2():
    """The files from which that release wrote its fixture. Each entry was one reading, with `--gpus 2`."""
    sweeps = {}
    for day in range(1, 9):
        sweeps |= swept(day, *((1000 if day <= 4 else 700) + day % 3 + repeat for repeat in range(2)))
    return {
        "tp2": sweeps,
        "mixed": {
            f"mixed/{day}.jsonl": sglang(tps + day, tag) | {"date": f"202501{day:02}-120000"}
            for day, (tag, tps) in enumerate([("big", 1000)] * 4 + [("small", 500)] * 4, 1)
        },
        "named": {
            f"named/2025-01-{day:02}.jsonl": sglang((2000 if day <= 4 else 1400) + day, quantization="fp8")
            for day in range(1, 9)
        },
    }
