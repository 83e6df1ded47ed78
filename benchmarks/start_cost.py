"""What a start costs with and without forking, and whether forking or taking turns moves the times themselves.

Usage: start_cost.py [REPEATS]
"""

import json
import math
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from tqperf.bench.job import measure
from tqperf.suites.load import load_suite

METHODS = {"old": ["fork=false", "paired=false"], "new": []}
SUITE = ["scales=[tiny,256x4x4096]", "rounds=2", "iterations=10", "ceilings=false"]


def main(repeats):
    starts, times = defaultdict(list), defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as results:
        for repeat in range(repeats):
            for method in sorted(METHODS, reverse=repeat % 2 == 1):
                run = measure(load_suite("quick", [*SUITE, *METHODS[method]]), results).run
                for start in json.loads(Path(results, "runs", run.run_id, "starts.json").read_text())["starts"]:
                    starts[start["variant"], method].append(start["start_s"])
                for cell in run.cells:
                    times[cell.variant, cell.scale, cell.op][method].append(math.log(cell.total_s))
    for key, seconds in sorted(starts.items()):
        print(*key, f"starts in {statistics.median(seconds):.1f} s (median of {len(seconds)})")
    for key, own in times.items():
        changes = [new - old for old, new in zip(own["old"], own["new"], strict=True)]
        error = statistics.stdev(changes) / math.sqrt(repeats)
        print(*key, f"new over old: {math.exp(statistics.fmean(changes)):.2f}, with a standard error of {error:.2f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 4)
