import csv
import random
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tqperf.stats.steps import SHORTEST, find_steps, loss, partition


def series(*stretches, noise=0.02, seed=0):
    levels = np.concatenate([[level] * length for length, level in stretches])
    return levels * np.random.default_rng(seed).lognormal(0, noise, len(levels))


def indices(values):
    return [step.index for step in find_steps(values).steps]


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_step_is_placed_and_sized(noise):
    [step] = find_steps(series((20, 1), (10, 1.3), noise=noise)).steps
    assert (step.earliest, step.index, step.latest) == (20, 20, 20)
    assert step.after / step.before == pytest.approx(1.3, rel=0.02)


@pytest.mark.parametrize("history", [4, 30, 500])
def test_two_slow_nights_are_strays_and_the_third_makes_a_step(history):
    values = series((history, 1), (3, 1.5))
    assert [(indices(values[:-cut]), find_steps(values[:-cut]).strays) for cut in (2, 1)] == [([], 1), ([], 2)]
    assert indices(values) == [history]


def test_an_outlier_is_no_step_and_moves_no_level():
    shape = find_steps(series((15, 1), (1, 50), (15, 1)))
    assert shape.steps == []
    assert shape.levels == [(0, 31, pytest.approx(1, rel=0.02))]


def test_nights_that_are_all_slow_but_unlike_each_other_are_a_step():
    [step] = find_steps([*series((30, 1), noise=0.01), 1.5, 4.0, 2.4, 7.0]).steps
    assert step.earliest == 30


def test_a_step_is_undone_only_by_a_whole_return():
    assert [step.undone for step in find_steps(series((15, 1), (8, 2), (15, 1))).steps] == [True, False]
    assert [step.undone for step in find_steps(series((15, 1), (8, 2), (15, 1.2))).steps] == [False, False]


def test_small_steps_count_once_they_add_up():
    assert indices(series((20, 1), (20, 1.02), noise=0.001)) == []
    [step] = find_steps(series((20, 1), (20, 1.02), (20, 1.04), noise=0.001)).steps
    assert (step.earliest, step.index, round(step.after / step.before, 2)) == (20, 40, 1.04)


def test_a_series_that_flips_between_two_modes_has_no_steps():
    assert indices(series((200, 1)) * np.random.default_rng(1).choice([1, 3], 200)) == []


def test_the_smallest_change_that_is_stated_is_mostly_found():
    stated = find_steps(series((50, 1), noise=0.05)).smallest_change
    assert 0.05 < stated < 0.15
    assert sum(bool(indices(series((50, 1), (10, 1 + stated), noise=0.05, seed=seed))) for seed in range(50)) >= 30


def test_rechecking_a_flat_series_every_night_seldom_alarms():
    flat = [series((40, 1), noise=0.05, seed=seed) for seed in range(30)]
    assert (
        sum(
            any(step.after > step.before for end in range(1, 41) for step in find_steps(values[:end]).steps)
            for values in flat
        )
        <= 2
    )


def test_tigerbeetles_known_changes_are_found_and_its_one_off_is_not(samples):
    rows = csv.DictReader((samples / "series" / "tigerbeetle.csv").read_text().splitlines())
    found = indices([float(row["value"]) for row in rows])
    assert {15, 71, 95} <= set(found)
    assert min(found) == 15


@given(st.lists(st.floats(1e-9, 1e9), min_size=1, max_size=40))
def test_levels_cover_any_series_and_steps_lie_on_their_edges(values):
    shape = find_steps(values)
    starts, ends, _ = zip(*shape.levels, strict=True)
    assert (0, *ends) == (*starts, len(values))
    assert all(
        step.index in starts and 0 < step.earliest <= step.index <= step.latest < len(values) for step in shape.steps
    )


@given(st.lists(st.integers(0, 16), min_size=SHORTEST, max_size=10))
def test_the_partition_is_the_cheapest_there_is(halves):
    values = np.array(halves) / 2

    def cost(starts):
        stretches = [values[start:end] for start, end in pairwise([0, *starts, len(values)])]
        if min(map(len, stretches)) < SHORTEST:
            return np.inf
        return 4 * len(starts) + sum(min(loss(own, level).sum() for level in values) for own in stretches)

    every = [starts for count in range(3) for starts in combinations(range(1, len(values)), count)]
    assert cost(partition(values, 4)) == pytest.approx(min(map(cost, every)))


def test_a_small_step_is_placed_on_the_night_on_which_the_code_changed():
    def found(seed, likely, step=1.05):
        chance = random.Random(seed)
        values = [chance.lognormvariate(0, 0.035) * (step if night >= 30 else 1) for night in range(60)]
        return [each.index for each in find_steps(values, likely=likely).steps]

    edited = range(2, 60, 7)
    blind, told = (sum(found(seed, likely) == [30] for seed in range(100)) for likely in ((), edited))
    assert told >= 70 and told >= 1.5 * blind
    assert sum(bool(found(seed, edited, step=1)) for seed in range(200)) <= 4
