"""How often the changed code's time gives a false verdict, on the real timings of cells that a review left untouched.

    python benchmarks/changed_code_errors.py TRIALS RUN…    # runs of `ab`, in TQPERF_RESULTS

Each trial pretends that every such cell has an edit in one of its places, and swaps each round's sides at the toss of a
coin. It judges at a tolerance of 1%.
"""

import random
import sys
from dataclasses import replace

from tqperf.results.store import Store
from tqperf.stats.summary import grouped
from tqperf.verdicts.compare import compare_matches
from tqperf.verdicts.comparing.settling import rows_of
from tqperf.verdicts.comparing.work import Edit, compare_work

OTHER = {"base": "new", "new": "base"}


def is_false(run, untouched, places, toss):
    swapped = {number for number in {row.round for row in run.iterations} if toss.random() < 0.5}
    rows = [replace(row, variant=OTHER[row.variant]) if row.round in swapped else row for row in run.iterations]
    counted = {}
    for key, work in untouched.items():
        row = toss.choice(places[key])
        place = {name: getattr(row, name) for name in ("stage", "process", "file", "function")}
        counted[key] = replace(work, edits=[Edit(**place, line=0, code="", lines=0, callers=frozenset())])
    found = [match for match in rows_of([("base", "new")], rows) if match.a[0].key in counted]
    return any(each.verdict in ("slower", "faster") for each in compare_matches(found, 0.01, 300, counted=counted))


def main(trials, names):
    for run in map(Store().load, names):
        untouched = {key: work for key, work in compare_work(run).items() if not work.changed}
        places = grouped(run.work, lambda row: row.key)
        false = sum(is_false(run, untouched, places, random.Random(seed)) for seed in range(trials))
        rounds = 1 + max(row.round for row in run.iterations)
        print(f"{run.run_id}, {len(untouched)} cells in {rounds} rounds: a false verdict in {false} of {trials} trials")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
