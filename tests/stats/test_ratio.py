import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_ind

from tqperf.stats.ratio import estimate_ratio, joint_confidence, judge, rounds_to_settle

sides = st.lists(st.lists(st.floats(1e-6, 1e3), min_size=1, max_size=9), min_size=1, max_size=4)


def timings(random, factor, rounds=5):
    return (factor * random.lognormal(0, 0.05, (rounds, 1)) * random.lognormal(0, 0.1, (rounds, 10))).tolist()


def verdicts(factor, cells=1, trials=1000):
    random = np.random.default_rng(7)
    for _ in range(trials):
        estimates = [estimate_ratio(timings(random, 1), timings(random, factor)) for _ in range(cells)]
        confidence = joint_confidence(estimates)
        yield {judge(estimate, confidence, 0.05) for estimate in estimates}


def test_a_variant_against_itself_is_seldom_called_changed():
    assert sum(bool(found & {"faster", "slower"}) for found in verdicts(1)) <= 50


def test_many_cells_do_not_multiply_false_verdicts():
    assert sum(bool(found & {"faster", "slower"}) for found in verdicts(1, cells=8, trials=200)) <= 16


def test_a_fifth_slower_is_nearly_always_called_slower():
    assert sum(found == {"slower"} for found in verdicts(1.2, trials=300)) >= 270


def test_the_interval_is_welchs_on_the_logarithms_of_rounds():
    a, b = [1.0, 1.1, 0.95], [1.3, 1.5, 1.2, 1.45]
    low, high = estimate_ratio([[time] for time in a], [[time] for time in b]).interval(0.95)
    peer = ttest_ind(np.log(b), np.log(a), equal_var=False).confidence_interval()
    assert np.log(high / low) == pytest.approx(peer.high - peer.low)


def test_more_iterations_do_not_stand_in_for_rounds():
    assert judge(estimate_ratio([[1.0] * 500, [1.2] * 500], [[1.15] * 500, [1.35] * 500]), 0.95, 0.05) == "inconclusive"


@pytest.mark.parametrize(("factor", "verdict"), [(1.0, "same"), (1.03, "same"), (1.2, "slower"), (0.8, "faster")])
def test_a_sure_change_counts_only_beyond_the_tolerance(factor, verdict):
    a = [[1.0], [1.001], [0.999]]
    assert judge(estimate_ratio(a, [[factor * time] for [time] in a]), 0.95, 0.05) == verdict


def test_single_timings_give_no_interval_and_no_verdict():
    estimate = estimate_ratio([[1.0]], [[9.0]])
    assert (estimate.ratio, estimate.interval(0.95), judge(estimate, 0.95, 0.05)) == (9, None, "inconclusive")


def test_one_stall_does_not_hide_a_change_within_one_round():
    a = [1 + step / 200 for step in range(10)]
    assert judge(estimate_ratio([[*a, 40.0]], [[1.3 * time for time in a]]), 0.95, 0.05) == "slower"


def test_the_rounds_that_are_asked_for_do_settle_it():
    a, b = [[1.0], [1.12]], [[1.15], [1.29]]
    needed = rounds_to_settle(estimate_ratio(a, b), 0.95, 0.05)
    assert judge(estimate_ratio(a, b), 0.95, 0.05) == "inconclusive"
    assert needed < 10
    assert judge(estimate_ratio((a * 9)[:needed], (b * 9)[:needed]), 0.95, 0.05) == "slower"


@given(sides, sides)
def test_swapping_the_sides_inverts_the_answer(a, b):
    forth, back = estimate_ratio(a, b), estimate_ratio(b, a)
    opposite = {"slower": "faster", "faster": "slower"}
    assert forth.ratio * back.ratio == pytest.approx(1)
    assert judge(back, 0.95, 0.05) == opposite.get(verdict := judge(forth, 0.95, 0.05), verdict)
    assert forth.error is None or forth.interval(0.95)[0] <= forth.ratio <= forth.interval(0.95)[1]
