"""Real runs of `ab`, judged by time alone, with a planted slowdown or without. They are stored in TQPERF_RESULTS.

    PYTHONPATH=tests python benchmarks/settling.py planted RUNS [--old] [key=value…]
    PYTHONPATH=tests python benchmarks/settling.py same RUNS [--old] [--load] [key=value…]

The overrides are those of the suite `review`, whose cycle alone is measured. With --old, each run is followed by one
without pairing: fresh interpreters, one variant after another, and as many rounds as fit in the same time.
"""

import argparse
import contextlib
import dataclasses
import math
import subprocess
import sys
import tempfile
import time
from collections import Counter

from support.scratch import MANAGER, Scratch

from tqperf.bench.job import Job, measure
from tqperf.report.comparison import interval_text
from tqperf.suites.load import load_suite
from tqperf.suites.references import two_versions
from tqperf.verdicts.comparing.settling import rows_of, running_verdicts

PLANTS = {"tiny": 0.10, "256x4x4096": 0.20}  # shares of a PUT, spent in its stage notify
PLANT = """
import time as clock
end = clock.perf_counter() + {seconds}.get(len(global_indexes), 0)
while clock.perf_counter() < end:
    pass
"""
LOAD = """
import random, time
while True:
    end = time.time() + random.uniform(2, 15)
    while time.time() < end:
        bytes(2**24).count(1)
    time.sleep(random.uniform(2, 15))
"""


class ByTime(Job):
    """Counts no work, so that the whole call's time alone judges."""

    def __init__(self, suite):
        super().__init__(suite, kind="ab")

    def rounds_to_count(self):
        return ()


class UntilFound(ByTime):
    """As `ab`, but it ends once the planted cells are settled, where `ab` would go on for the others."""

    def __init__(self, suite, ops=("put",), sampled=False):
        super().__init__(suite)
        self.ops, self.sampled = ops, sampled

    def rounds_to_sample(self):
        return super().rounds_to_sample() if self.sampled else ()

    def strategy(self):
        rounds, plan = super().strategy(), self.plan

        def unsettled(rows, working):
            found = rows_of([("base", "new")], rows)
            verdicts = zip(found, running_verdicts(found, plan.suite.tolerance), strict=True)
            is_open = any(match.a[0].op in self.ops and verdict == "inconclusive" for match, (verdict, _) in verdicts)
            return rounds.unsettled(rows, working) if is_open else set()

        return dataclasses.replace(rounds, unsettled=unsettled)


class ForAsLong(ByTime):
    """Looks at no result."""

    def __init__(self, suite, seconds):
        super().__init__(suite)
        self.seconds = seconds

    def rounds(self):
        plan = self.plan
        works = {(each.name, work.scale, work.payload) for each in plan.variants for work in plan.groups[0].workloads}
        for trial in dataclasses.replace(self.strategy(), budget_s=self.seconds, unsettled=lambda *_: works).trials():
            trial.spare_s = 0
            yield from self.rounds_of(trial)

    def rounds_to_sample(self):
        return ()


def planted_copy(folder, overrides):
    cells = measure(load_suite("review", [*overrides, "rounds=2", "iterations=40", "name=calibration"])).run.cells
    seconds = {cell.samples: PLANTS[cell.scale] * cell.total_s for cell in cells if cell.op == "put"}
    print("planted seconds by samples:", seconds, flush=True)
    return str(Scratch(folder).plant(MANAGER, "notify_data_update", PLANT.format(seconds=seconds)).folder)


def timed(label, job, tally):
    began = time.monotonic()
    with job:
        job.run()
    assessment = job.assessment
    took, found = time.monotonic() - began, assessment.comparisons
    assert not assessment.run.outcome.errors, assessment.run.outcome.errors
    print(f"{label}: {assessment.run.run_id}, {took:.0f} s, {dict(Counter(each.verdict for each in found))}")
    moved = [
        f"{each.scale} {each.op} {stage} {own.verdict}"
        for each in found
        for stage, own in each.stage_verdicts.items()
        if own.verdict in ("slower", "faster")
    ]
    print("  stages:", ", ".join(moved) or "none changed")
    tally[label, "runs"] += 1
    tally[label, "runs with any change"] += bool(moved or any(each.verdict in ("slower", "faster") for each in found))
    for each in found:
        tally[label, each.scale, each.verdict] += 1
        if each.op == "put":
            tally[label, each.scale, "PUT slower in notify"] += (each.verdict, each.stage) == ("slower", "notify")
            print(
                f"  PUT at {each.scale}: {each.verdict} in {each.stage}, {each.ratio:.3f} ({interval_text(each)}), "
                f"{each.rounds[0]} rounds, {each.a.n} turns, base {each.a.total_s * 1e3:.1f} ms",
                flush=True,
            )
    return took


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("what", choices=["planted", "same"])
    parser.add_argument("runs", type=int)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--old", type=int, nargs="?", const=math.inf, default=0, help="after the first so many runs")
    parser.add_argument("--load", action="store_true", help="beside a process that works and rests")
    options, tally = parser.parse_intermixed_args(), Counter()
    options.overrides = ["scenario=cycle", "iterations=10", "rounds=3", "budget_s=300", *options.overrides]
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        base = str(Scratch(f"{folder}/base").folder)
        new = planted_copy(f"{folder}/new", options.overrides) if options.what == "planted" else base
        if options.load:
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", LOAD])).kill)
        for number in range(options.runs):
            suite = two_versions(load_suite("review", [*options.overrides, f"name={options.what}"]), base, new)
            took = timed("new", UntilFound(suite) if options.what == "planted" else ByTime(suite), tally)
            if number < options.old:
                plain = dataclasses.replace(suite, name="old", paired=False, fork=False, budget_s=None, rounds=2)
                timed("old", ForAsLong(plain, took), tally)
    for key, count in sorted(tally.items()):
        print(", ".join(key), count)


if __name__ == "__main__":
    main()
