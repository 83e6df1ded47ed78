"""How long 10,000 generated result files take: to read and rank, and as the whole command with store and report."""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tqperf.serving import rank, read_sweep

JOBS = 500
WORKLOADS = ((128, 2048), (1024, 1024), (2048, 128), (8192, 1024))
CONCURRENCIES = (8, 16, 32, 64, 128)


def write_job(root: Path, number: int, chance: random.Random) -> None:
    folder = root / f"{number}_1P_{1 + number % 4}D_20250101_000000"
    folder.mkdir(parents=True)
    resources = {"gpu_type": "h200", "gpus_per_prefill": 2, "gpus_per_decode": 2}
    (folder / f"{number}.json").write_text(json.dumps({"version": "2.0", "resources": resources}))
    for isl, osl in WORKLOADS:
        results = folder / f"vllm_isl_{isl}_osl_{osl}"
        results.mkdir()
        for concurrency in CONCURRENCIES:
            record = {
                "date": "20250101-000000",
                "model_id": "example/model",
                "request_rate": "inf",
                "max_concurrency": concurrency,
                "num_prompts": 500,
                "completed": 500,
                "duration": chance.uniform(10, 100),
                "total_input_tokens": 500 * isl,
                "total_output_tokens": 500 * osl,
                "output_throughput": chance.uniform(60, 100) * concurrency,
            }
            for metric in ("ttft", "tpot", "itl", "e2el"):
                for statistic in ("mean", "median", "std", "p99"):
                    record[f"{statistic}_{metric}_ms"] = chance.uniform(6, 9) + concurrency / 20
            (results / f"concurrency_{concurrency}.json").write_text(json.dumps(record))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        jobs, chance = Path(folder, "jobs"), random.Random(0)
        for number in range(1000, 1000 + JOBS):
            write_job(jobs, number, chance)
        started = time.perf_counter()
        points = len(rank(read_sweep([jobs])).sweep.points)
        print(f"read and rank {points:,} files: {time.perf_counter() - started:.1f} s (target: under 10 s)")
        for label in ("into an empty store", "again"):
            started = time.perf_counter()
            command = [sys.executable, "-m", "tqperf", "serving", str(jobs), "--results", f"{folder}/store"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            print(f"tqperf serving, {label}: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
