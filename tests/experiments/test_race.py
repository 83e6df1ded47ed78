"""Tuning's search, on made-up timings."""

import random
from collections import Counter

import pytest

from tqperf.experiments.race import Race, ranking
from tqperf.results.rows import Iteration


def raced(times, seed, fails=()):
    """A start of a variant takes ten seconds, and the host drifts by far more than the variants differ."""
    chance, rows, starts = random.Random(seed), [], Counter()

    def measure(trial):
        starts.update(trial.variants)
        own = {name: times[name] * chance.lognormvariate(0, 0.01) for name in trial.variants if name not in fails}
        place = {"scale": "rl-step", "payload": "rollout", "op": "step", "bytes": 1, "calls": 9, "round": trial.round}
        new = [
            Iteration(**place, variant=name, iteration=n, turn=5 * trial.round + n, total_s=seconds * drift * noise)
            for n in range(5)
            for drift in [chance.uniform(0.5, 2)]
            for name, seconds in own.items()
            for noise in [chance.lognormvariate(0, 0.03)]
        ]
        rows.extend(new)
        trial.rows, trial.errors = new, {name: "It died." for name in trial.variants if name in fails}

    race = Race(list(times), 540, 0.05, lambda: 10 * starts.total())
    for trial in race.trials():
        measure(trial)
    return {place.variant: place for place in ranking(rows, race.first_final, 0.05)}, starts


@pytest.mark.parametrize("seed", range(5))
def test_a_clear_loser_leaves_early_and_equals_tie(seed):
    places, starts = raced({"slow": 3, "a": 1, "b": 1, "near": 1.25}, seed)
    assert list(places)[2:] == ["near", "slow"] and starts["slow"] < starts["a"] and starts.total() <= 54
    assert {places[name].verdict for name in "ab"} == {"best", "same"}
    assert places["a"].confirmed and places["a"].rounds >= 3 and not places["slow"].confirmed
    assert (places["slow"].verdict, places["slow"].ratio) == ("slower", pytest.approx(3, rel=0.1))


@pytest.mark.parametrize("seed", range(10))
def test_among_equals_the_leader_has_the_lowest_time_that_is_shown(seed):
    first, *others = raced(dict.fromkeys("abcd", 1), seed)[0].values()
    assert all(first.total_s <= place.total_s for place in others if place.confirmed)


def test_a_lone_leader_meets_the_runner_up_again_and_a_failed_variant_is_left_out():
    places, starts = raced({"broken": 0.1, "second": 2, "first": 1}, 0, fails=["broken"])
    assert [(name, place.confirmed) for name, place in places.items()] == [("first", True), ("second", True)]
    assert starts["broken"] == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "from 2 to 32 combinations"),
        (["--try", "num_data_storage_units"], "has no values"),
        (["--try", "num_storage_units=1,2"], "Did you mean 'num_data_storage_units'"),
        (["--try", "backend=SimpleStorage,Moon"], "Bad value 'Moon'"),
        (["quick", "--try", "device=cpu,gpu"], "starts from one variant"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(tqperf, arguments, cause):
    done = tqperf("tune", *arguments)
    assert done.status == 2 and cause in done.err
