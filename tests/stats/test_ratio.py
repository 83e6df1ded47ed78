from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import t, ttest_ind, ttest_rel

from tqperf.stats.ratio import (
    estimate_ratio,
    joint_confidence,
    judge,
    own_confidence,
    pooled,
    rounds_to_settle,
    running_p_value,
    running_quantile,
)

sides = st.lists(st.lists(st.floats(1e-6, 1e3), min_size=1, max_size=9), min_size=1, max_size=4)


def timings(random, factor, rounds=5):
    return (factor * random.lognormal(0, 0.05, (rounds, 1)) * random.lognormal(0, 0.1, (rounds, 10))).tolist()


def verdicts(factor, cells=1, trials=1000):
    random = np.random.default_rng(7)
    for _ in range(trials):
        estimates = [estimate_ratio(timings(random, 1), timings(random, factor)) for _ in range(cells)]
        confidence = joint_confidence(estimates)
        yield {judge(estimate, own_confidence(estimate, confidence, 0.05), 0.05) for estimate in estimates}


def test_a_variant_against_itself_is_seldom_called_changed():
    assert sum(bool(found & {"faster", "slower"}) for found in verdicts(1)) <= 50


def test_other_cells_make_same_no_harder_and_a_change_at_the_tolerance_seldom_gets_it():
    random = np.random.default_rng(7)

    def called_same(factor):
        estimates = (estimate_ratio(timings(random, 1, 25), timings(random, factor, 25)) for _ in range(400))
        return sum(judge(each, own_confidence(each, 0.9999, 0.05), 0.05) == "same" for each in estimates)

    assert called_same(1.05) <= 20 and called_same(1) >= 200


def test_many_cells_do_not_multiply_false_verdicts():
    assert sum(bool(found & {"faster", "slower"}) for found in verdicts(1, cells=8, trials=200)) <= 16


def test_a_fifth_slower_is_nearly_always_called_slower():
    assert sum(found == {"slower"} for found in verdicts(1.2, trials=300)) >= 270


def test_with_little_spread_the_interval_is_students_on_the_logarithms_of_rounds():
    a, b = [1.0, 1.02, 0.99], [1.3, 1.35, 1.29]
    for paired, test in ((False, partial(ttest_ind, equal_var=False)), (True, ttest_rel)):
        low, high = estimate_ratio([[time] for time in a], [[time] for time in b], paired).interval(0.95)
        peer = test(np.log(b), np.log(a)).confidence_interval()
        assert np.log(high / low) == pytest.approx(peer.high - peer.low, rel=0.02)


def test_the_width_belongs_to_the_trimmed_centre():
    a = [[1 + number / 1000] for number in range(12)]
    widths = [np.ptp(estimate_ratio(a, [*a[:-1], [stall]]).interval(0.95)) for stall in (2.0, 200.0)]
    assert widths[0] == pytest.approx(widths[1]) and widths[0] < 0.02


def test_turns_cancel_the_hosts_drift_but_not_the_spread_between_starts():
    random = np.random.default_rng(3)

    def verdict(paired, between):
        host = random.lognormal(0, 0.3, (8, 1))
        a, b = (
            (factor * host * random.lognormal(0, between, (8, 1)) * random.lognormal(0, 0.05, (8, 40))).tolist()
            for factor in (1, 1.1)
        )
        return judge(estimate_ratio(a, b, paired), 0.96, 0.05)

    assert [verdict(True, 0.005), verdict(False, 0.005), verdict(True, 0.3)] == ["slower", *["inconclusive"] * 2]


def test_few_rounds_borrow_the_spread_between_starts_from_other_cells():
    random = np.random.default_rng(5)
    estimates = [estimate_ratio(timings(random, 1, 2), timings(random, 2, 2), paired=True) for _ in range(8)]
    assert max(high / low for low, high in (each.interval(0.995) for each in estimates)) > 100
    assert max(high / low for low, high in (each.interval(0.995) for each in pooled(estimates))) < 3
    assert [each.freedom for each in pooled(estimates[:1])] == [1]


@given(st.floats(0.5, 0.9999), st.floats(1, 200), st.integers(1, 500))
def test_the_running_bound_is_wider_than_students_and_inverts_its_p_value(confidence, freedom, rounds):
    bound = running_quantile(confidence, freedom, rounds)
    assert bound > t.ppf((1 + confidence) / 2, freedom)
    assert bound == np.inf or running_p_value(bound, freedom, rounds) == pytest.approx(1 - confidence)


def test_looking_after_every_round_keeps_the_running_error_rate_and_not_students():
    draws, counts = np.random.default_rng(11).normal(size=(4000, 60)), np.arange(2, 61)
    scores = np.array([abs(draws[:, :n].mean(1)) / draws[:, :n].std(1, ddof=1) * n**0.5 for n in counts]).T
    running = [running_quantile(0.95, n - 1, n) for n in counts]
    assert (scores > running).any(1).mean() < 0.05 < 0.25 < (scores > t.ppf(0.975, counts - 1)).any(1).mean()


def test_more_iterations_do_not_stand_in_for_rounds():
    assert judge(estimate_ratio([[1.0] * 500, [1.2] * 500], [[1.15] * 500, [1.35] * 500]), 0.95, 0.05) == "inconclusive"


@pytest.mark.parametrize(("factor", "verdict"), [(1.0, "same"), (1.03, "same"), (1.2, "slower"), (0.8, "faster")])
def test_a_sure_change_counts_only_beyond_the_tolerance(factor, verdict):
    a = [[1.0], [1.001], [0.999]]
    assert judge(estimate_ratio(a, [[factor * time] for [time] in a]), 0.95, 0.05) == verdict


def test_single_timings_give_no_interval_and_no_verdict():
    estimate = estimate_ratio([[1.0]], [[9.0]])
    assert (estimate.ratio, estimate.interval(0.95), judge(estimate, 0.95, 0.05)) == (9, None, "inconclusive")


def test_one_stall_does_not_widen_the_interval_of_one_round():
    a = [1 + step / 200 for step in range(10)]
    assert estimate_ratio([[*a, 40.0]], [[1.3 * time for time in a]]).interval(0.95) == pytest.approx((1.3, 1.3), 0.05)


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
