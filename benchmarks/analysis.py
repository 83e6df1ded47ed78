"""CPU time and memory of `tqperf analyze`, against DFAnalyzer and at ten times the size.

    python benchmarks/analysis.py --peer PEER/bin/dfanalyzer [--preset posix]
    python benchmarks/analysis.py --scaling

PEER is a virtual environment with dftracer-analyzer==0.0.9 and dftracer-utils==0.0.12. It starts Dask.
"""

import argparse
import contextlib
import getpass
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
from trace_generator import generate

EVENTS = 2_000_000
GIB = 2**30


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    wall_s: float
    peak_bytes: int
    output: str

    def __str__(self) -> str:
        return f"CPU {self.cpu_s:.1f} s, wall {self.wall_s:.1f} s, peak {self.peak_bytes / GIB:.2f} GiB"


def cost_of(command: list[str], folder: Path) -> Cost:
    """What a command and all its descendants use. Sampling finds the descendants that nobody waits for."""
    env = os.environ | {"USER": getpass.getuser(), "COLUMNS": "120"}
    with tempfile.TemporaryFile("w+") as output:
        began, cpu, peak = time.monotonic(), {}, 0
        child = psutil.Popen(command, cwd=folder, env=env, stdout=output, stderr=subprocess.STDOUT)
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            with contextlib.suppress(psutil.Error):
                family = [child, *child.children(recursive=True)]
                cpu |= {process.pid: sum(process.cpu_times()[:2]) for process in family}
                peak = max(peak, sum(process.memory_info().rss for process in family))
            time.sleep(0.1)
        _, status, usage = ended
        output.seek(0)
        if status:
            sys.exit(f"{command[0]} failed:\n{output.read()[-2000:]}")
        cpu_s = max(usage.ru_utime + usage.ru_stime, sum(cpu.values()))
        return Cost(cpu_s, time.monotonic() - began, max(peak, usage.ru_maxrss * 1024), output.read())


def ours(traces: Path, preset: str) -> Cost:
    command = [sys.executable, "-m", "tqperf", "analyze", str(traces), "--preset", preset, "--ray-address", "local"]
    cost = cost_of([*command, "--format", "json"], traces)
    print(f"tqperf      {json.JSONDecoder().raw_decode(cost.output)[0]['events']:>11,} events  {cost}", flush=True)
    return cost


def theirs(program: str, traces: Path, preset: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        # It writes an index beside the traces, which a second run would find.
        copy = shutil.copytree(traces, Path(folder, "traces"))
        command = [program, "analyzer=dftracer", f"analyzer/preset={preset}", f"trace_path={copy}"]
        cost = cost_of([*command, "analyzer.checkpoint=false"], Path(folder))
    counted = re.search(r"Total Count\D+([\d,]+)", cost.output)
    print(f"DFAnalyzer  {counted[1] if counted else 'unknown':>11} events  {cost}", flush=True)
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer", type=os.path.abspath, help="the dfanalyzer program")
    parser.add_argument("--preset", default="dlio")
    parser.add_argument("--scaling", action="store_true", help="also analyse 20 million events")
    parser.add_argument("--traces", type=Path, help="keep the generated traces in this folder, and reuse them")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:

        def traces(events: int) -> Path:
            folder = (arguments.traces or Path(scratch)).absolute() / str(events)
            if not folder.exists():
                generate(folder, events)
            return folder

        small = ours(traces(EVENTS), arguments.preset)
        print(f"Memory: {small.peak_bytes / GIB:.2f} GiB (target: at most 1)")
        if arguments.peer:
            peer = theirs(arguments.peer, traces(EVENTS), arguments.preset)
            print(f"CPU time: DFAnalyzer uses {peer.cpu_s / small.cpu_s:.1f} times as much (target: at least 8)")
        if arguments.scaling:
            large = ours(traces(10 * EVENTS), arguments.preset)
            print(f"Ten times the events: {large.cpu_s / small.cpu_s:.1f} times the CPU time (target: about 10)")
            print(f"Memory: {large.peak_bytes / GIB:.2f} GiB (target: under 2)")


if __name__ == "__main__":
    main()
