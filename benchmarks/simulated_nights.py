"""What `check` makes of nights on a drifting host, with a reference and without one.

    tqperf run nightly reference=installed
    python benchmarks/simulated_nights.py SERIES latest [ROUNDS]    # a run in TQPERF_RESULTS

A night of one cell is drawn from that run's rounds: as many as it had, or ROUNDS. The host's speed wanders with a
deviation of 15%, and takes about a week to forget itself. A step in the code falls into any one of the parts in which
the cell runs code. On one in five of the other nights, the code of any two parts changes at no cost.
"""

import math
import random
import sys
import tempfile
from collections import Counter, defaultdict
from functools import partial

import numpy as np
from recorded_rounds import recorded_rounds

from tqperf.probe.stages import OTHER, UNATTRIBUTED
from tqperf.results.store import Store
from tqperf.stats.summary import middle_half, variation
from tqperf.verdicts.changes import check
from tqperf.verdicts.history.edits import part_seconds
from tqperf.verdicts.history.runs import History
from tqperf.verdicts.history.series import Reading, Series, SeriesPoint

NIGHTS = 60
DRIFT, MEMORY, EDITED = 0.15, 0.85, 0.2


class RecordedCell:
    """`rounds` has the rows of two sides for each round. They become a row of seconds by part for each iteration."""

    def __init__(self, rounds, work):
        seconds = [[[part_seconds(row.stages_s, row.inside_s) for row in side] for side in sides] for sides in rounds]
        self.parts = sorted({name for sides in seconds for side in sides for row in side for name in row})
        self.rounds = [
            [np.array([[row.get(name, 0.0) for name in self.parts] for row in side]) for side in sides]
            for sides in seconds
        ]
        self.with_code = sorted(name for name in work if self.timed(name) in self.parts) or [UNATTRIBUTED]
        self.usual_s = np.median(np.concatenate([side.sum(1) for sides in self.rounds for side in sides]))

    def timed(self, part):
        return part if part in self.parts else part.partition("/")[0]

    def night(self, rounds, chance):
        """The seconds by part of two sides."""
        drawn = [chance.sample(chance.choice(self.rounds), 2) for _ in range(rounds)]
        sides = (np.concatenate([own[at] for own in drawn]) for at in (0, 1))
        return [side[middle_half(side.sum(1))].mean(0) for side in sides]


def nights(cell, rounds, chance, code=1.0, host=1.0):
    """The seconds by part of the variant and of the reference, and the edits so far; and the night of the step."""
    step, drift, found, edits = chance.randint(20, 45), chance.gauss(0, DRIFT), [], Counter(cell.with_code)
    slowed = chance.choice(cell.with_code)
    added = (code - 1) * cell.usual_s * np.array([name == cell.timed(slowed) for name in cell.parts])
    for night in range(NIGHTS):
        drift = MEMORY * drift + chance.gauss(0, DRIFT * math.sqrt(1 - MEMORY**2))
        (own, reference), speed = cell.night(rounds, chance), math.exp(drift) * host ** (night >= step)
        if chance.random() < EDITED:
            edits.update(chance.choices(cell.with_code, k=2))
        if night == step and code != 1:
            edits[slowed] += 1
        found.append(((own + added * (night >= step)) * speed, reference * speed, dict(edits)))
    return found, step


def readings(cell, own, reference, edits):
    """Of the plain time and of the ratio."""
    stages, inside = defaultdict(float), defaultdict(dict)
    for name, seconds in zip(cell.parts, own - reference, strict=True):
        stage, _, side = name.partition("/")
        stages[stage] += seconds
        if side:
            inside[stage][OTHER if side == "client" else "server_work"] = seconds
    parts = {"stages": partial(dict, stages), "parts": partial(dict, inside), "code_parts": partial(dict, edits)}
    ratio = {"value": own.sum() / reference.sum(), "time_name": "time", "reference_s": reference.sum(), **parts}
    return Reading(name="time", value=own.sum(), code_digest=str(edits)), Reading(
        name="ratio", code_digest=str(edits), **ratio
    )


def regressions(store, pairs, with_reference):
    sides = list(zip(*pairs, strict=True))[: 2 if with_reference else 1]
    series = [
        Series(own[0].name, own[0].name, [SeriesPoint(each, at, at) for at, each in enumerate(own)]) for own in sides
    ]
    return check(store, History("nights", series)).regressions


def score(store, cells, rounds, count, with_reference):
    def simulated(cell, chance, **steps):
        found, step = nights(cell, rounds, chance, **steps)
        return [readings(cell, *night) for night in found], step

    found = blamed = alarms = 0
    for seed in range(count):
        chance, cell = random.Random(seed), cells[seed % len(cells)]
        pairs, step = simulated(cell, chance, code=1.05)
        found += any(abs(change.first.index - step) <= 3 for change in regressions(store, pairs, with_reference))
        blamed += bool(regressions(store, simulated(cell, chance, host=1.2)[0], with_reference))
        pairs = simulated(cell, chance)[0]
        alarms += any(regressions(store, pairs[:night], with_reference) for night in range(6, NIGHTS + 1))
    return f"5% in the code found {found}, 20% in the host blamed {blamed}, a false alarm on any night {alarms}"


def recorded_cells(name):
    """By scale, the cells of every variant."""
    parts = {cell.key[1:]: cell.code_parts for cell in Store().load(name).cells}
    for scale, rounds in recorded_rounds([name]).items():
        cells = defaultdict(list)
        for sides in rounds:
            for key in sorted({row.key for row in sides[0]}):
                cells[key].append([[row for row in side if row.op == key[3]] for side in sides])
        yield scale, [RecordedCell(own, parts[key[1:]]) for key, own in cells.items()]


def main(count, name, asked=None):
    with tempfile.TemporaryDirectory() as folder:
        for scale, cells in recorded_cells(name):
            rounds = asked or len(cells[0].rounds)
            series = (nights(cell, rounds, random.Random(0))[0] for cell in cells)
            noise = [variation([a.sum() / b.sum() for a, b, _ in own]) for own in series]
            print(f"{scale}, {rounds} rounds a night: the ratio varies by {min(noise):.1%} to {max(noise):.1%}")
            for with_reference in (True, False):
                result = score(Store(folder), cells, rounds, count, with_reference)
                print(f"  {'with' if with_reference else 'without'} a reference, of {count}: {result}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:]))
