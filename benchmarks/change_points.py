"""Scores tqperf's step detector beside ruptures and asv, on seeded series and on real ones.

python benchmarks/change_points.py [SEEDS] [FOLDER_OF_REAL_SERIES]    # asv is scored if it can be imported

A seeded series has 60 nights and log-normal noise of 5%; 3% of its nights are 1.3 to 2 times slower; a step, if any,
lies between nights 20 and 45. The detector was tuned on seeds below 10,000.
"""

import csv
import importlib.util
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
import ruptures

from tqperf.stats.steps import FEWEST_POINTS, find_steps

FIRST_SEED, NIGHTS, NEAR = 1_000_000, 60, 3
# Apache Otava's authors sketch these in its tigerbeetle_test.py; Mozilla's file marks those of Perfherder.
TIGERBEETLE = [15, 71, 95]
Detector = Callable[[np.ndarray], list[tuple[int, float]]]  # the index and the ratio of each step


def with_tqperf(values: np.ndarray) -> list[tuple[int, float]]:
    return [(step.index, step.after / step.before) for step in find_steps(values).steps]


def with_ruptures(values: np.ndarray) -> list[tuple[int, float]]:
    """PELT with the rbf cost on logarithms, in its C form: segments of 3, penalty 3.5 and the same 3% floor."""
    edges = [0, *ruptures.KernelCPD("rbf", min_size=3).fit(np.log(values)).predict(pen=3.5)]
    levels = [np.median(values[start:end]) for start, end in pairwise(edges)]
    steps = [(int(index), new / old) for index, (old, new) in zip(edges[1:-1], pairwise(levels), strict=True)]
    return [(index, ratio) for index, ratio in steps if max(ratio, 1 / ratio) >= 1.03]


def with_asv(values: np.ndarray) -> list[tuple[int, float]]:
    from asv.step_detect import detect_steps

    return [(new[0], new[2] / old[2]) for old, new in pairwise(detect_steps(values.tolist()))]


def seeded(seed: int, step: float) -> tuple[np.ndarray, int]:
    random = np.random.default_rng(seed)
    values = random.lognormal(0, 0.05, NIGHTS)
    values *= np.where(random.random(NIGHTS) < 0.03, random.uniform(1.3, 2, NIGHTS), 1)
    night = int(random.integers(20, 46))
    values[night:] *= 1 + step
    return values, night


def finds(detect: Detector, values: np.ndarray, night: int) -> bool:
    return any(abs(index - night) <= NEAR and ratio > 1 for index, ratio in detect(values))


def ever_alarms(detect: Detector, values: np.ndarray) -> bool:
    return any(ratio > 1 for end in range(FEWEST_POINTS, NIGHTS + 1) for _, ratio in detect(values[:end]))


def nights_to_confirm(detect: Detector, values: np.ndarray, night: int) -> int:
    return next((end - night for end in range(night + 1, NIGHTS + 1) if finds(detect, values[:end], night)), NIGHTS)


def score_seeded(detectors: dict[str, Detector], count: int) -> None:
    seeds = range(FIRST_SEED, FIRST_SEED + count)
    print(f"{count} seeds  10% found  20% found  false alarm, nightly  nights to confirm 20% (median)")
    for name, detect in detectors.items():
        small, large = (np.mean([finds(detect, *seeded(seed, step)) for seed in seeds]) for step in (0.1, 0.2))
        alarms = np.mean([ever_alarms(detect, seeded(seed, 0)[0]) for seed in seeds])
        delay = np.median([nights_to_confirm(detect, *seeded(seed, 0.2)) for seed in seeds[:200]])
        print(f"{name:10} {small:10.1%} {large:10.1%} {alarms:21.1%} {delay:18g}", flush=True)
    print(f"{'target':10} {'>= 90%':>10} {'>= 99%':>10} {'<= 3%':>21}")


def score_real(detectors: dict[str, Detector], folder: Path) -> None:
    series, marked = defaultdict(list), defaultdict(list, tigerbeetle=TIGERBEETLE)
    for file in ("tigerbeetle.csv", "mozilla_talos.csv"):
        for row in csv.DictReader((folder / file).read_text().splitlines()):
            name = row.get("series", "tigerbeetle")
            marked[name] += [len(series[name])] * (row.get("perfherder_change", "0") != "0")
            series[name].append(float(row["value"]))
    print(f"\nreal series: marked changes found within {NEAR} points, and other steps reported")
    for detector, detect in detectors.items():
        start, cells = time.process_time(), []
        for name, values in series.items():
            found = [index for index, _ in detect(np.array(values))]
            hits = sum(any(abs(index - mark) <= NEAR for index in found) for mark in marked[name])
            cells.append((name, hits, len(marked[name]), len(found) - hits))
        cells.append(("all", *(sum(cell[column] for cell in cells) for column in (1, 2, 3))))
        scores = ", ".join("{} {}/{} +{}".format(*cell) for cell in cells)
        print(f"{detector:10} {scores}; {time.process_time() - start:.2f} s CPU", flush=True)


def main() -> None:
    detectors: dict[str, Detector] = {"tqperf": with_tqperf, "ruptures": with_ruptures}
    if importlib.util.find_spec("asv"):
        detectors["asv"] = with_asv
    score_seeded(detectors, int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
    if len(sys.argv) > 2:
        score_real(detectors, Path(sys.argv[2]))


if __name__ == "__main__":
    main()
