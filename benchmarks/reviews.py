"""What the default `ab` says of small, innocent, leaking and real changes, and how long it takes.

    PYTHONPATH=tests python benchmarks/reviews.py CASE… [key=value…]    # CASE+CASE makes both changes
    PYTHONPATH=tests python benchmarks/reviews.py --repo REPOSITORY COMMIT… [key=value…]    # each against its parent

A plant costs `--share` of one call at `tiny`, and is judged at a tolerance of 1%. A first short run measures the calls,
unless `--calls` gives the seconds of a PUT and a GET. Leaks are in clear, so that they add nothing to a plant.
"""

import argparse
import json
import os
import tempfile
import time
from collections import Counter

from support.scratch import CONTROLLER, MESSAGES, UNIT, UNITS, Scratch

from tqperf.bench.job import measure
from tqperf.experiments.versions import ab
from tqperf.report.headline import headline
from tqperf.results.store import Store
from tqperf.suites.load import load_suite

BUSY = "import time as t\nend = t.perf_counter() + {0}\nwhile t.perf_counter() < end: pass"
WAITING = "import time as t; t.sleep(max(0, {0} - 6e-5))"  # a sleep overshoots by the kernel's timer slack
PLANTS = {
    "client-busy": ("put", UNITS, "_group_by_hash", BUSY),
    "client-waiting": ("get", UNITS, "_group_by_hash", WAITING),
    "client-request": ("get", "client.py", "async_get_data", "await self.async_get_partition_list()"),
    "controller-busy": ("put", CONTROLLER, "_handle_notify_data_update_request", BUSY),
    "controller-waiting": ("get", CONTROLLER, "_handle_kv_retrieve_meta_request", WAITING),
    "unit-busy": ("get", UNIT, "_handle_get", BUSY),
    "unit-waiting": ("put", UNIT, "_handle_put", WAITING),
}
KEEP = "import builtins, threading; vars(builtins).setdefault('kept', []).append({})"
IN_CLEAR = {
    "client": ("client.py", "async_clear_samples"),
    "controller": (CONTROLLER, "clear_meta"),
    "unit": (UNIT, "_handle_clear"),
}
KEPT = {
    "memory": "b'x' * 128_000",  # 2 kB a key
    "descriptors": "open('/dev/null')",
    "threads": "threading.Thread(target=threading.Event().wait, daemon=True).start()",
}
SCAN = "import builtins; seen = vars(builtins).setdefault('seen', []); seen += keys\n[key in seen for key in keys[:8]]"
CACHE = "import builtins, collections as c; vars(builtins).setdefault('kept', c.deque((), 100)).append(b'x' * 128_000)"
LATER = "import threading; threading.Timer(0.016, sum, [range(500_000)]).start()"  # holds the GIL, in no line
OTHERS = {
    "itself": lambda copy: copy,
    "comments": lambda copy: copy.replace(MESSAGES, "import zmq\n", "# A comment.\n\nimport zmq\n"),
    "never-run": lambda copy: copy.plant(CONTROLLER, "reset_consumption", "import time; time.sleep(1)"),
    "refactoring": lambda copy: copy.replace(UNITS, "_pack_field_values", "_packed").plant(
        UNIT, "_handle_put", "_ = 0"
    ),
    "cache": lambda copy: copy.plant(UNIT, "_handle_put", CACHE),
    "scan": lambda copy: copy.plant(CONTROLLER, "kv_retrieve_meta", SCAN),
    # No line that a call runs shows these.
    "constant": lambda copy: copy.replace(UNITS, "PAUSE_S = 0", "PAUSE_S = 0.002"),
    "config": lambda copy: copy.replace("config.yaml", "num_data_storage_units: 2", "num_data_storage_units: 4"),
    "left-for-get": lambda copy: copy.plant(UNIT, "_handle_put", LATER),
}
OTHERS |= {
    f"{process}-{what}": lambda copy, place=place, value=value: copy.plant(*place, KEEP.format(value))
    for process, place in IN_CLEAR.items()
    for what, value in KEPT.items()
}


def seconds_at_tiny():
    suite = load_suite("review", ["scenario=cycle", "scales=[tiny]", "iterations=60", "soak_s=null"])
    seconds = {cell.op: cell.total_s for cell in measure(suite).run.cells}
    print(f"--calls {seconds['put']:.5f} {seconds['get']:.5f}")
    return seconds


def review(title, base, new, overrides, repo=None):
    began = time.monotonic()
    assessment = ab(base, new, load_suite("review", overrides), repo)
    run, found, took_s = assessment.run, assessment.comparisons, time.monotonic() - began
    verdicts = Counter(each.verdict + f" by {each.basis}" * (each.verdict != "inconclusive") for each in found)
    print(f"{title}: {headline(assessment).verdict} in {took_s:.0f} s, {dict(verdicts)} ({run.run_id})")
    timed_s = sum(row.total_s for row in run.iterations if row.op == "step" or not row.calls)
    starts = json.loads(Store().read(run.run_id, "starts.json"))["starts"]
    rounds, start_s = 1 + max(row.round for row in run.iterations), starts[-1]["start_s"]
    share, load = timed_s / took_s, os.getloadavg()[1]
    print(f"  {rounds} rounds, {share:.0%} in their calls, last start {start_s:.1f} s, load {load:.1f}")
    for message in run.outcome.errors + run.outcome.warnings:
        print(f"  {message:.200}")
    for each in found:
        if each.verdict in ("slower", "faster"):
            names = [f"{one.function} in the {one.process}" for one in each.culprits]
            print(f"  {each.op} at {each.scale}: {each.judged_ratio:.3f} by {each.basis}, {names}")
    for each in assessment.drifts:
        if each.new:
            names = [one.function for one in each.culprits]
            print(f"  new growth in {each.metric} of {each.op or each.process}: {each.per_iteration:.3g}, {names}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("words", nargs="+", help=f"overrides, and commits or cases: {', '.join(PLANTS | OTHERS)}")
    parser.add_argument("--repo")
    parser.add_argument("--share", type=float, default=0.03)
    parser.add_argument("--calls", type=float, nargs=2)
    options = parser.parse_intermixed_args()
    overrides = [word for word in options.words if "=" in word]
    calls_s = options.calls and dict(zip(("put", "get"), options.calls, strict=True))
    for case in (word for word in options.words if "=" not in word):
        if options.repo:
            review(case, f"{case}~1", case, overrides, options.repo)
            continue
        with tempfile.TemporaryDirectory() as folder:
            base, new, finer = Scratch(f"{folder}/base"), Scratch(f"{folder}/new"), []
            for copy in (base, new) if case == "constant" else ():
                copy.append(UNITS, "PAUSE_S = 0").plant(UNITS, "_group_by_hash", "import time; time.sleep(PAUSE_S)")
            for change in case.split("+"):
                if change in OTHERS:
                    OTHERS[change](new)
                else:
                    op, module, function, code = PLANTS[change]
                    calls_s, finer = calls_s or seconds_at_tiny(), ["tolerance=0.01"]
                    new.plant(module, function, code.format(options.share * calls_s[op]))
            review(case, str(base.folder), str(new.folder), [*finer, *overrides])


if __name__ == "__main__":
    main()
