"""Made-up timings in place of a job's rounds: starts that differ, a host that drifts, and noise in each iteration."""

import itertools
import math
import random

from tqperf.results.rows import Iteration


class Host:
    """`stages(variant, scale, op)` gives the true seconds, or None for a variant that does not run."""

    def __init__(self, stages, scales=("s",), noise=0.05, starts=0.01, drift=0.1, turns=12, seed=0):
        self.stages, self.scales, self.turns = stages, scales, turns
        self.noise, self.starts, self.drift = noise, starts, drift
        self.random, self.counter = random.Random(seed), itertools.count()
        self.now, self.trials, self.rows, self.started, self._kept = 0.0, [], [], [], {}

    def clock(self):
        return self.now

    def measure(self, trial):
        self.trials.append(trial)
        errors = {name: "It does not import." for name in trial.variants if not self.stages(name, "s", "put")}
        alive = {name: level for name, level in self._kept.items() if trial.reuse and name in trial.variants}
        for name in trial.variants:
            if name not in alive and name not in errors:
                alive[name] = {op: self.random.lognormvariate(0, self.starts) for op in ("put", "get")}
                self.started.append(name)
        host, rows = self.random.lognormvariate(0, self.drift), []
        for scale, index in itertools.product(self.scales, range(self.turns)):
            turn = next(self.counter)
            for name, op in itertools.product(alive, ("put", "get")):
                if trial.wants(name, scale, "dense"):
                    stages = {
                        stage: seconds * host * alive[name][op] * self.random.lognormvariate(0, self.noise)
                        for stage, seconds in self.stages(name, scale, op).items()
                    }
                    place = {"variant": name, "scale": scale, "payload": "dense", "op": op, "round": trial.round}
                    times = {"total_s": math.fsum(stages.values()), "stages_s": stages}
                    rows.append(Iteration(**place, **times, bytes=1, iteration=index, turn=turn))
        self._kept = {name: level for name, level in alive.items() if name in trial.keep}
        self.now += 10
        self.rows += rows
        trial.rows, trial.errors = rows, errors

    def follow(self, strategy):
        for trial in strategy.trials():
            self.measure(trial)
        return strategy
