"""How often a comparison is wrong: on seeded timings, and on real repeats of one variant.

python benchmarks/verdict_accuracy.py [RUN]    # RUN is in the store TQPERF_RESULTS, and has 4 rounds or more

Such a run: tqperf run quick 'scales=[tiny]' rounds=10 iterations=10
"""

import dataclasses
import itertools
import sys

import numpy as np

from tqperf.results.rows import Cell
from tqperf.results.store import Store
from tqperf.verdicts.compare import compare_cells

SEEDS = range(1_000_000, 1_002_000)
ROUNDS, ITERATIONS, WITHIN, BETWEEN = 5, 10, 0.10, 0.05
MOST_SPLITS = 500


def seeded_cells(random: np.random.Generator, factors: list[float]) -> list[Cell]:
    cells = []
    for number, factor in enumerate(factors):
        times = factor * random.lognormal(0, BETWEEN, (ROUNDS, 1)) * random.lognormal(0, WITHIN, (ROUNDS, ITERATIONS))
        names = {"variant": "v", "scale": str(number), "payload": "dense", "op": "put"}
        cells.append(Cell(**names, bytes=1, n=times.size, total_s=1, median_s=1, totals_s=times.tolist()))
    return cells


def seeded_verdicts(factors: list[float]) -> list[list[str]]:
    found = []
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        comparisons = compare_cells(seeded_cells(random, [1] * len(factors)), seeded_cells(random, factors))
        found.append([comparison.verdict for comparison in comparisons])
    return found


def false_share(outcomes: list[list[str]]) -> float:
    return float(np.mean([not {"faster", "slower"}.isdisjoint(verdicts) for verdicts in outcomes]))


def score_seeded() -> None:
    print(
        f"{len(SEEDS)} seeds, {ROUNDS} rounds of {ITERATIONS}, {WITHIN:.0%} noise within a round, {BETWEEN:.0%} between"
    )
    for cells in (1, 4, 8):
        one, every = (
            np.mean([verdicts[0] == "slower" for verdicts in seeded_verdicts([1.2] + [rest] * (cells - 1))])
            for rest in (1, 1.2)
        )
        false = false_share(seeded_verdicts([1] * cells))
        print(
            f"{cells} cell(s): against itself, any called faster or slower {false:.1%}; "
            f"20% slower is called slower {every:.1%} if all cells are, {one:.1%} if only that one is"
        )
    print("target for one cell: at most 5%, and at least 90%")


def some_rounds(cells: list[Cell], rounds: tuple[int, ...], factor: float = 1) -> list[Cell]:
    return [
        dataclasses.replace(cell, totals_s=[[factor * time for time in cell.totals_s[at]] for at in rounds])
        for cell in cells
    ]


def score_real(name: str) -> None:
    """Every round is a fresh start of the same code, so two disjoint sets of rounds are a variant against itself."""
    run = Store().load(name)
    for variant in run.variants:
        cells = [cell for cell in run.cells if cell.variant == variant]
        count = min(len(cell.totals_s) for cell in cells)
        print(f"\n{run.run_id}, {variant}: {count} real rounds, {len(cells)} cells, iterations vary by ", end="")
        print(f"{min(cell.variation for cell in cells):.0%} to {max(cell.variation for cell in cells):.0%}")
        for size in sorted({1, min(count // 2, ROUNDS)}):
            sides = itertools.permutations(itertools.combinations(range(count), size), 2)
            splits = list(itertools.islice(((a, b) for a, b in sides if set(a).isdisjoint(b)), MOST_SPLITS))
            same, slowed = (
                [
                    [c.verdict for c in compare_cells(some_rounds(cells, a), some_rounds(cells, b, factor))]
                    for a, b in splits
                ]
                for factor in (1, 1.2)
            )
            caught = np.mean([verdict == "slower" for verdicts in slowed for verdict in verdicts])
            print(
                f"{size} round(s) a side, {len(splits)} overlapping splits: any cell called faster or slower "
                f"{false_share(same):.1%}; times scaled by 1.2 are called slower {caught:.1%}"
            )


if __name__ == "__main__":
    score_seeded()
    if len(sys.argv) > 1:
        score_real(sys.argv[1])
