"""What the default `ab` says of small, innocent and real changes, and how long it takes.

    PYTHONPATH=tests python benchmarks/reviews.py CASE… [key=value…]
    PYTHONPATH=tests python benchmarks/reviews.py --repo REPOSITORY COMMIT… [key=value…]    # each against its parent

A plant costs `--share` of one call at `tiny`, as a first short run measures it, and is judged at a tolerance of 1%.
"""

import argparse
import tempfile
import time
from collections import Counter
from functools import cache

from support.scratch import CONTROLLER, MESSAGES, UNIT, UNITS, Scratch

from tqperf.bench.job import measure
from tqperf.experiments.versions import ab
from tqperf.suites.load import load_suite

BUSY = "import time as t\nend = t.perf_counter() + {0}\nwhile t.perf_counter() < end: pass"
WAITING = "import time as t; t.sleep({0})"
PLANTS = {
    "client-busy": ("put", UNITS, "_group_by_hash", BUSY),
    "client-waiting": ("get", UNITS, "_group_by_hash", WAITING),
    "controller-busy": ("put", CONTROLLER, "_handle_notify_data_update_request", BUSY),
    "controller-waiting": ("clear", CONTROLLER, "clear_meta", WAITING),
    "unit-busy": ("get", UNIT, "_handle_get", BUSY),
    "unit-waiting": ("put", UNIT, "_handle_put", WAITING),
}
OTHERS = {
    "itself": lambda copy: copy,
    "comments": lambda copy: copy.replace(MESSAGES, "import zmq\n", "# A comment.\n\nimport zmq\n"),
    "never-run": lambda copy: copy.plant(CONTROLLER, "reset_consumption", "import time; time.sleep(1)"),
    "refactoring": lambda copy: copy.replace(UNITS, "_pack_field_values", "_packed").plant(
        UNIT, "_handle_put", "_ = 0"
    ),
    "request": lambda copy: copy.plant("client.py", "async_clear_samples", "await self.async_get_partition_list()"),
    "config": lambda copy: copy.replace("config.yaml", "num_data_storage_units: 2", "num_data_storage_units: 3"),
}


@cache
def seconds_at_tiny():
    suite = load_suite("review", ["scenario=cycle", "scales=[tiny]", "iterations=20", "name=calibration"])
    return {cell.op: cell.total_s for cell in measure(suite).run.cells}


def review(title, base, new, overrides, repo=None):
    began = time.monotonic()
    assessment = ab(base, new, load_suite("review", overrides), repo)
    found = assessment.comparisons
    verdicts = Counter(each.verdict + f" by {each.basis}" * (each.verdict != "inconclusive") for each in found)
    print(f"{title}: {time.monotonic() - began:.0f} s, {dict(verdicts)} ({assessment.run.run_id})")
    for message in assessment.run.outcome.errors + assessment.run.outcome.warnings:
        print(f"  {message:.200}")
    for each in found:
        if each.verdict in ("slower", "faster"):
            names = [f"{one.function} in the {one.process}" for one in each.culprits]
            print(f"  {each.op} at {each.scale}: {each.judged_ratio:.3f} by {each.basis}, {names}", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("words", nargs="+", help=f"overrides, and commits or cases: {', '.join(PLANTS | OTHERS)}")
    parser.add_argument("--repo")
    parser.add_argument("--share", type=float, default=0.03)
    options = parser.parse_intermixed_args()
    overrides = [word for word in options.words if "=" in word]
    for case in (word for word in options.words if "=" not in word):
        if options.repo:
            review(case, f"{case}~1", case, overrides, options.repo)
            continue
        with tempfile.TemporaryDirectory() as folder:
            base, new = Scratch(f"{folder}/base"), Scratch(f"{folder}/new")
            if case in OTHERS:
                review(case, str(base.folder), str(OTHERS[case](new).folder), overrides)
                continue
            op, module, function, code = PLANTS[case]
            new.plant(module, function, code.format(seconds := options.share * seconds_at_tiny()[op]))
            title = f"{case}, {seconds * 1e3:.2f} ms in {function}"
            review(title, str(base.folder), str(new.folder), ["tolerance=0.01", *overrides])


if __name__ == "__main__":
    main()
