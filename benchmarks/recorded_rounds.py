"""Real rounds of a version against itself, as material for simulations."""

import statistics
from collections import defaultdict

from tqperf.results.rows import Iteration
from tqperf.results.store import Store
from tqperf.verdicts.comparing.turns import references


def recorded_rounds(names):
    """By scale, a list of rounds. Each is the measured rows of two sides that took turns."""
    rounds, store = defaultdict(list), Store()
    for name in names:
        run = store.load(name)
        for pair in references(run.manifest.suite).items():
            own = defaultdict(lambda: ([], []))
            for row in run.iterations:
                if row.counts and row.variant in pair:
                    own[row.scale, row.round][pair.index(row.variant)].append(row)
            for (scale, _), sides in own.items():
                rounds[scale].append(sides)
    return rounds


def start_seconds(names):
    """The median time from one round's last call to the next one's first."""
    gaps = []
    for name in names:
        times = defaultdict(list)
        for row in Store().load(name).iterations:
            times[row.round].append(row.started_at.timestamp())
        gaps += [min(times[number + 1]) - max(times[number]) for number in range(len(times) - 1)]
    return statistics.median(gaps)


def duration_s(sides):
    times = [row.started_at for side in sides for row in side]
    return (max(times) - min(times)).total_seconds()


def changed(row, **values):
    """`dataclasses.replace` would take most of a simulation's time."""
    copy = object.__new__(Iteration)
    vars(copy).update(vars(row), **values)
    return copy
