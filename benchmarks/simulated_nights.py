"""What `check` makes of nights on a drifting host, with a reference and without one.

    python benchmarks/simulated_nights.py SERIES RUN…    # runs of a version against itself, in TQPERF_RESULTS

A night of one cell is drawn from the recorded rounds: ROUNDS of them, and of each the first ten iterations. The host's
speed wanders with a deviation of 15%, and takes about a week to forget itself.
"""

import math
import random
import sys
import tempfile

from recorded_rounds import recorded_rounds

from tqperf.results.store import Store
from tqperf.stats.summary import middle_mean, variation
from tqperf.verdicts.changes import check
from tqperf.verdicts.history import History
from tqperf.verdicts.series import Reading, Series, SeriesPoint

NIGHTS, ROUNDS, ITERATIONS = 60, 17, 10
DRIFT, MEMORY = 0.15, 0.85


def nights(cell, chance, code=1.0, host=1.0):
    """The variant's time and the reference's for each night, and the night of the step."""
    step, drift, times = chance.randint(20, 45), chance.gauss(0, DRIFT), []
    for night in range(NIGHTS):
        drift = MEMORY * drift + chance.gauss(0, DRIFT * math.sqrt(1 - MEMORY**2))
        drawn = [chance.sample(chance.choice(cell), 2) for _ in range(ROUNDS)]
        own, reference = (middle_mean([time for sides in drawn for time in sides[at]]) for at in (0, 1))
        speed = math.exp(drift) * host ** (night >= step)
        times.append((own * speed * code ** (night >= step), reference * speed))
    return times, step


def regressions(store, times, with_reference):
    def series(name, values, **more):
        points = [SeriesPoint(Reading(name=name, value=value, **more), at, at) for at, value in enumerate(values)]
        return Series(name, name, points)

    ratio = series("ratio", [own / reference for own, reference in times], time_name="time")
    history = History("nights", [series("time", [own for own, _ in times]), *[ratio] * with_reference])
    return check(store, history).regressions


def score(store, cells, count, with_reference):
    found = blamed = alarms = 0
    for seed in range(count):
        chance, cell = random.Random(seed), cells[seed % len(cells)]
        times, step = nights(cell, chance, code=1.05)
        found += any(abs(change.first.index - step) <= 3 for change in regressions(store, times, with_reference))
        blamed += bool(regressions(store, nights(cell, chance, host=1.2)[0], with_reference))
        times = nights(cell, chance)[0]
        alarms += any(regressions(store, times[:night], with_reference) for night in range(6, NIGHTS + 1))
    return f"5% in the code found {found}, 20% in the host blamed {blamed}, a false alarm on any night {alarms}"


def main(count, names):
    with tempfile.TemporaryDirectory() as folder:
        for scale, rounds in recorded_rounds(names).items():
            cells = [
                [[[row.total_s for row in side if row.op == op][:ITERATIONS] for side in sides] for sides in rounds]
                for op in ("put", "list", "get", "clear")
            ]
            noise = [variation([a / b for a, b in nights(cell, random.Random(0))[0]]) for cell in cells]
            print(f"{scale}, {len(rounds)} recorded rounds: the ratio varies by {min(noise):.1%} to {max(noise):.1%}")
            for with_reference in (True, False):
                result = score(Store(folder), cells, count, with_reference)
                print(f"  {'with' if with_reference else 'without'} a reference, of {count}: {result}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
