"""Where the time of `tqperf ab` goes, and whether it keeps its budget. Targets: 45% in timed calls, and within 10%.

    PYTHONPATH=tests python benchmarks/review_time.py BUDGET_S… [--before CHECKOUT]

The change is a refactoring that touches most cells. It is judged at a tolerance of 1%, so it needs the whole budget.
With `--before`, another checkout makes the same review after each. A soak's calls do not count as timed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from reviews import OTHERS
from support.scratch import Scratch

from tqperf.results.store import Store

HERE = Path(__file__).parent.parent


def review(checkout, sides, budget_s):
    command = [sys.executable, "-P", "-m", "tqperf", "ab", *sides, "--budget", f"{budget_s}s", "--tolerance", "0.01"]
    began = time.time()
    own = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    answer = json.loads(subprocess.run([*command, "--format", "json"], env=own, capture_output=True, check=True).stdout)
    took_s, store = time.time() - began, Store()
    rounds = defaultdict(list)
    for row in store.load(answer["run_id"]).iterations:
        if row.op == "step" or not row.calls:
            rounds[row.round].append(row)
    edges = [
        (min(row.started_at for row in rows).timestamp(), max(row.started_at.timestamp() + row.total_s for row in rows))
        for rows in rounds.values()
    ]
    timed_s = sum(row.total_s for rows in rounds.values() for row in rows)
    turns_s, (first, _), (_, last) = sum(end - start for start, end in edges), edges[0], edges[-1]
    between_s = last - first - turns_s
    print(f"{checkout}, budget {budget_s} s: took {took_s:.0f} s, {timed_s / took_s:.0%} in timed calls")
    print(f"  before the first round {first - began:.0f} s, timed calls {timed_s:.0f} s, the rest of the turns")
    print(
        f"  {turns_s - timed_s:.0f} s, between rounds {between_s:.0f} s, after the last {began + took_s - last:.0f} s"
    )
    print(f"  {len(rounds)} rounds, each after {between_s / (len(rounds) - 1):.1f} s of stopping and starting")
    print(f"  {dict(Counter(each['verdict'] for each in answer['comparisons']))} ({answer['run_id']})", flush=True)


def main(budgets, before):
    with tempfile.TemporaryDirectory() as folder:
        base, new = Scratch(f"{folder}/base"), Scratch(f"{folder}/new")
        OTHERS["refactoring"](new)
        for budget_s in budgets:
            for checkout in filter(None, (HERE, before)):
                review(checkout, [str(base.folder), str(new.folder)], budget_s)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("budgets", type=int, nargs="+")
    parser.add_argument("--before", type=Path)
    main(**vars(parser.parse_args()))
