"""How often `ab` and `bisect` err, and the smallest change that `ab` finds, on timings drawn from real runs.

    python benchmarks/simulated_verdicts.py TRIALS RUN…    # runs of `settling.py same`, in TQPERF_RESULTS

Each simulated round is a recorded one, with its duration, whose sides are swapped at the toss of a coin.
"""

import random
import sys
from functools import partial

from recorded_rounds import changed, duration_s, recorded_rounds, start_seconds

from tqperf.bench.strategy import SuiteRounds
from tqperf.experiments.search import Search
from tqperf.verdicts.compare import compare_matches
from tqperf.verdicts.comparing.settling import rows_of, unsettled

BUDGET_S = 300
CHANGES = (0.03, 0.05, 0.07, 0.10, 0.15, 0.20)
CHANGED = {"slower", "faster"}


class Replayed:
    def __init__(self, rounds, start_s, seed, factor=1.0):
        self.rounds, self.start_s, self.factor = rounds, start_s, factor
        self.random, self.now, self.rows = random.Random(seed), 0.0, []

    def measure(self, trial):
        rows, self.now = [], self.now + self.start_s
        for scale, recorded in self.rounds.items():
            if trial.wants(trial.variants[0], scale, "dense"):
                sides = self.random.sample(self.random.choice(recorded), 2)
                self.now += duration_s(sides)
                for name, side, factor in zip(sorted(trial.variants), sides, (1, self.factor), strict=True):
                    for row in side:
                        place = {"variant": name, "round": trial.round, "turn": (trial.round, row.iteration)}
                        rows.append(changed(row, **place, total_s=row.total_s * factor ** (row.op == "put")))
        self.rows += rows
        trial.rows = rows

    def follow(self, strategy):
        for trial in strategy.trials():
            self.measure(trial)
        return strategy

    def ab(self, tolerance=0.05):
        suite = {"variants": {"base": {"reference_of": "new"}, "new": {}}, "tolerance": tolerance}
        self.follow(SuiteRounds(["base", "new"], 3, BUDGET_S, partial(unsettled, suite, "ab"), lambda: self.now))
        return compare_matches(rows_of([("base", "new")], self.rows), tolerance, BUDGET_S)

    def blames(self):
        return bool(self.follow(Search("0", ["1"], ["v"], 8)).bisection.candidates)


def main(trials, names):
    rounds, start_s = recorded_rounds(names), start_seconds(names)
    print({scale: len(own) for scale, own in rounds.items()}, f"recorded rounds; {start_s:.1f} s between two")
    outcomes = [Replayed(rounds, start_s, seed).ab() for seed in range(trials)]
    totals = [{each.verdict for each in found} for found in outcomes]
    stages = [{own.verdict for each in found for own in each.stage_verdicts.values()} for found in outcomes]
    either = sum(bool(CHANGED & (a | b)) for a, b in zip(totals, stages, strict=True))
    print(
        f"ab, of {trials}: a false verdict on a total {sum(bool(CHANGED & own) for own in totals)}, or a stage {either}"
    )
    for scale in rounds:
        verdicts = [each.verdict for found in outcomes for each in found if each.scale == scale]
        print(f"  cells at {scale} that end as same: {verdicts.count('same') / len(verdicts):.0%}")
    print(f"bisect, of {trials}: blames {sum(Replayed(rounds, start_s, seed).blames() for seed in range(trials))}")
    print(f"a slower PUT is called slower, of {trials // 10}, at that scale alone and with a tolerance of 1%:")
    for scale, own in rounds.items():
        for change in CHANGES:
            runs = (Replayed({scale: own}, start_s, seed, 1 + change).ab(0.01) for seed in range(trials // 10))
            found = sum(each.verdict == "slower" for run in runs for each in run if each.op == "put")
            print(f"  {scale} {change:.0%}: {found}", flush=True)
            if found >= 0.9 * (trials // 10):
                break


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
