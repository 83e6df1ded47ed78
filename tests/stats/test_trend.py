import random

import pytest

from tqperf.stats.trend import find_trend

MIB = 2**20
AT = range(0, 2000, 20)


def memory(shape, seed, noise=60_000):
    chance = random.Random(seed)
    return [300 * MIB + shape(at) + chance.gauss(0, noise) for at in AT]


def verdicts(shape, **more):
    return [find_trend(AT, memory(shape, seed, **more), MIB).verdict for seed in range(100)]


def test_a_steady_rise_is_growing_and_its_interval_holds_the_rate():
    found = [find_trend(AT, memory(lambda at: 4000 * at, seed), MIB) for seed in range(100)]
    assert {each.verdict for each in found} == {"growing"}
    assert sum(each.interval[0] <= 4000 <= each.interval[1] for each in found) >= 95
    assert all(each.interval[0] <= each.rate <= each.interval[1] for each in found)


@pytest.mark.parametrize(
    "shape",
    [lambda at: 0, lambda at: 50_000 * min(at, 500), lambda at: 50_000 * min(at, 1600)],
    ids=["nothing", "warm-up", "a cache that fills late"],
)
def test_what_levels_off_is_flat(shape):
    found = verdicts(shape)
    assert "growing" not in found and found.count("flat") >= 80


@pytest.mark.parametrize("moment", range(700, 2000, 130))
def test_one_step_of_the_allocator_is_no_leak(moment):
    assert "growing" not in verdicts(lambda at: 30 * MIB * (at > moment))


def test_a_leak_that_the_allocator_serves_in_steps_is_growing():
    assert set(verdicts(lambda at: at // 100 * MIB)) == {"growing"}


def test_a_wandering_level_is_seldom_growing():
    def wandering(seed):
        chance, level = random.Random(seed), 0
        return [level := level + chance.gauss(0, MIB) for _ in AT]

    assert sum(find_trend(AT, wandering(seed), MIB).verdict == "growing" for seed in range(400)) <= 20


def test_noise_that_hides_the_answer_is_inconclusive_and_too_few_readings_give_no_rate():
    assert verdicts(lambda at: 0, noise=20 * MIB).count("inconclusive") >= 90
    assert find_trend([1, 2, 3], [1, 2, 3], 0).rate is None
    assert find_trend([1] * 20, range(20), 0).rate is None
