"""What `check` makes of nights on a drifting host, with a reference and without one.

    tqperf run nightly reference=installed
    python benchmarks/simulated_nights.py SERIES latest [ROUNDS]    # a run in TQPERF_RESULTS

A night of one cell is drawn from that run's rounds: as many as it had, or ROUNDS. The host's speed wanders with a
deviation of 15%, and takes about a week to forget itself. The cell's code changes on the night of a step in the code,
and on one in five of the others.
"""

import math
import random
import sys
import tempfile
from collections import defaultdict

from recorded_rounds import recorded_rounds

from tqperf.results.store import Store
from tqperf.stats.summary import middle_mean, variation
from tqperf.verdicts.changes import check
from tqperf.verdicts.history.runs import History
from tqperf.verdicts.history.series import Reading, Series, SeriesPoint

NIGHTS = 60
DRIFT, MEMORY, EDITED = 0.15, 0.85, 0.2


def nights(cell, rounds, chance, code=1.0, host=1.0):
    """The variant's time, the reference's and a mark of its code for each night, and the night of the step."""
    step, drift, times, edits = chance.randint(20, 45), chance.gauss(0, DRIFT), [], 0
    for night in range(NIGHTS):
        drift = MEMORY * drift + chance.gauss(0, DRIFT * math.sqrt(1 - MEMORY**2))
        drawn = [chance.sample(chance.choice(cell), 2) for _ in range(rounds)]
        own, reference = (middle_mean([time for sides in drawn for time in sides[at]]) for at in (0, 1))
        speed = math.exp(drift) * host ** (night >= step)
        edits += chance.random() < EDITED or (night == step and code != 1)
        times.append((own * speed * code ** (night >= step), reference * speed, str(edits)))
    return times, step


def regressions(store, times, with_reference):
    def series(name, values, **more):
        readings = (
            Reading(name=name, value=value, code_digest=times[at][2], **more) for at, value in enumerate(values)
        )
        return Series(name, name, [SeriesPoint(reading, at, at) for at, reading in enumerate(readings)])

    ratio = series("ratio", [own / reference for own, reference, _ in times], time_name="time")
    history = History("nights", [series("time", [own for own, *_ in times]), *[ratio] * with_reference])
    return check(store, history).regressions


def score(store, cells, rounds, count, with_reference):
    found = blamed = alarms = 0
    for seed in range(count):
        chance, cell = random.Random(seed), cells[seed % len(cells)]
        times, step = nights(cell, rounds, chance, code=1.05)
        found += any(abs(change.first.index - step) <= 3 for change in regressions(store, times, with_reference))
        blamed += bool(regressions(store, nights(cell, rounds, chance, host=1.2)[0], with_reference))
        times = nights(cell, rounds, chance)[0]
        alarms += any(regressions(store, times[:night], with_reference) for night in range(6, NIGHTS + 1))
    return f"5% in the code found {found}, 20% in the host blamed {blamed}, a false alarm on any night {alarms}"


def recorded_cells(name):
    """By scale, the cells of every variant. Each is a list of rounds, and each of those the times of two sides."""
    for scale, rounds in recorded_rounds([name]).items():
        cells = defaultdict(list)
        for sides in rounds:
            for op in sorted({row.op for row in sides[0]}):
                cells[sides[0][0].variant, op].append([[row.total_s for row in side if row.op == op] for side in sides])
        yield scale, list(cells.values())


def main(count, name, asked=None):
    with tempfile.TemporaryDirectory() as folder:
        for scale, cells in recorded_cells(name):
            rounds = asked or len(cells[0])
            noise = [variation([a / b for a, b, _ in nights(cell, rounds, random.Random(0))[0]]) for cell in cells]
            print(f"{scale}, {rounds} rounds a night: the ratio varies by {min(noise):.1%} to {max(noise):.1%}")
            for with_reference in (True, False):
                result = score(Store(folder), cells, rounds, count, with_reference)
                print(f"  {'with' if with_reference else 'without'} a reference, of {count}: {result}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:]))
