"""What `tqperf check` costs on a made-up store of nightly runs, and how that grows with the history.

python benchmarks/history_speed.py [FOLDER]                         # time; a folder keeps the stores and their pages
PYTHONPATH=tests python benchmarks/history_speed.py --bucket PARTS  # requests, with `weed` on PATH

PARTS is how many further files each run has. They stand for its iterations, which the check lists and never reads.
"""

import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tqperf.results.rows import CELLS, Cell
from tqperf.results.run import Manifest, Outcome
from tqperf.results.store import Store

NIGHTS, CELL_COUNT, TARGET_S, TARGET_REQUESTS = (275, 550, 1100), 50, 5.0, 50
STAGES = {"retrieve_meta": 4, "key_gen": 6, "alloc": 8, "register": 10, "transfer": 60, "notify": 9, "unattributed": 3}
MACHINE = {"cpu_model": "Made-up CPU", "cpu_count": 64, "memory_bytes": 2**39, "gpus": [], "adapters": []}


def made_up_cell(number: int, night: int, nights: int, noise: random.Random) -> Cell:
    """Every tenth cell's transfer gets slower for good, late in the history."""
    factor = noise.lognormvariate(0, 0.05) * (noise.uniform(1.3, 2) if noise.random() < 0.03 else 1) / 1000
    stages = {name: ms * factor for name, ms in STAGES.items()}
    stages["transfer"] *= 1.4 if number % 10 == 0 and night >= 0.8 * nights else 1
    total = sum(stages.values())
    return Cell(
        variant=f"variant{number // 8}",
        scale=("tiny", "small")[number // 4 % 2],
        payload="dense",
        op=("put", "list", "get", "clear")[number % 4],
        bytes=2**28,
        backend="MooncakeStore",
        transport="tcp",
        nodes={"writer": f"10.0.0.{night % 200}", "reader": f"10.0.1.{night % 200}", "controller": "10.0.2.1"},
        tq_version="0.1.11",
        tq_commit=random.Random(night).randbytes(20).hex(),
        n=30,
        total_s=total,
        median_s=total,
        stages_s=stages,
        busy_s=stages,
        totals_s=[[total * (1 + at / 100) for at in range(10)]] * 3,
    )


def fill(folder: Path | str, nights: int) -> None:
    store, noise = Store(folder), random.Random(nights)
    variants = {f"variant{number}": {"backend": "MooncakeStore", "config": {"protocol": "tcp"}} for number in range(7)}
    for night in range(len(store.run_ids()), nights):
        start = datetime(2024, 1, 1, 2, tzinfo=UTC) + timedelta(days=night)
        hardware = {f"10.0.{rack}.{night % 200}": MACHINE for rack in range(2)}
        writer = store.begin(
            Manifest(
                run_id=f"{start:%Y%m%d-%H%M%S}-nightly",
                kind="breakdown",
                name="nightly",
                started_at=start,
                suite={"warmup": 1, "iterations": 10, "rounds": 3, "variants": variants},
                environment={"hardware": hardware, "versions": {"torch": f"2.{night // 220}"}},
            )
        )
        writer.append(CELLS, [made_up_cell(number, night, nights, noise) for number in range(CELL_COUNT)])
        writer.write("report.html", b"<!doctype html><h1>A made-up night</h1>")
        writer.finish(Outcome(status="ok"))


def timed_check(folder: Path) -> tuple[float, float, int]:
    """Wall time and CPU time of the whole command, start-up and page included, and the regressions that it found."""
    command = [sys.executable, "-m", "tqperf", "check", "--results", str(folder), "--format", "json"]
    cpu, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    output = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
    wall = time.perf_counter() - start
    return wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu, json.loads(output)["regressions"]


def count_requests(scratch: Path, parts: int) -> None:
    from support.relay import relay
    from support.s3 import running_s3

    from tqperf.results.index import INDEX

    with running_s3(scratch) as server, relay(server.address) as counted:
        os.environ.update(server.environment)
        uri = f"s3://{server.new_bucket()}"
        store = Store(uri)
        command = [sys.executable, "-m", "tqperf", "check", "--results", uri, "--format", "json"]

        def grow(nights: int) -> None:
            known = len(store.run_ids())
            fill(uri, nights)
            runs = store.run_ids()[known:]
            names = (f"runs/{run}/iterations/part-{part:05}.parquet" for run in runs for part in range(parts))
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda name: store.location.write(name, b""), names))

        def check(label: str) -> bytes:
            counted.requests.clear()
            start, through = time.perf_counter(), os.environ | {"AWS_ENDPOINT_URL": counted.url}
            output = subprocess.run(command, stdout=subprocess.PIPE, env=through, check=False).stdout
            print(
                f"{label}: {len(counted.requests):,} requests, {time.perf_counter() - start:.1f} s, "
                f"{json.loads(output)['regressions']} regressions",
                flush=True,
            )
            return output

        grow(NIGHTS[-1])
        check(f"{NIGHTS[-1]:,} runs of {parts + 4} files, and no index yet")
        grow(NIGHTS[-1] + 1)
        nightly = check("one new run")
        print(f"the index has {len(store.location.read(INDEX) or b'') / 1e6:.1f} MB")
        store.location.delete(INDEX)
        print(f"the same result: {check('the index deleted') == nightly}")
    print(f"target: under {TARGET_REQUESTS} requests with one new run, and the same result without the index")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:2] == ["--bucket"]:
            count_requests(Path(scratch), int(sys.argv[2]))
            return
        for nights in NIGHTS:
            folder = Path(sys.argv[1] if len(sys.argv) > 1 else scratch, str(nights))
            fill(folder, nights)
            wall, cpu, found = min(timed_check(folder) for _ in range(3))
            print(
                f"{nights:5} runs of {CELL_COUNT} cells: {wall:.2f} s ({cpu:.2f} s CPU, {1000 * cpu / nights:.1f} ms a "
                f"run), best of 3; {found} regressions of {CELL_COUNT // 10} planted"
            )
    print(f"target: under {TARGET_S:g} s at {NIGHTS[-1]} runs, and no more time a run as the history grows")


if __name__ == "__main__":
    main()
