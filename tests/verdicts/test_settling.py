"""The stopping rule and the verdicts of runs whose variants took turns, on made-up timings."""

from dataclasses import replace
from functools import partial

import pytest
from support.made_runs import run_of, stored
from support.simulation import Host

from tqperf.bench.strategy import SuiteRounds
from tqperf.report.comparison import comparison_json, verdict_lines
from tqperf.verdicts.assessment import assess
from tqperf.verdicts.compare import compare_matches
from tqperf.verdicts.comparing.settling import compared_pairs, rows_of, seeming_slower, unsettled
from tqperf.verdicts.comparing.work import Work


def settle(host, budget_s=300, variants=None, rounds=3):
    suite = {"variants": variants or {"a": {}, "b": {}}, "budget_s": budget_s}
    host.follow(
        SuiteRounds(list(suite["variants"]), rounds, budget_s, partial(unsettled, suite, "breakdown"), host.clock)
    )
    return assess(run_of(host.rows, **suite))


def slowed(factor, where=None):
    return lambda name, scale, op: {"transfer": factor if name == "b" and where in (None, scale) else 1.0}


def test_a_clear_answer_ends_the_run_early_but_never_before_its_rounds():
    host = Host(slowed(2), noise=0.01, starts=0.002)
    found = settle(host, rounds=6).comparisons
    assert [(each.verdict, each.paired, each.rounds) for each in found] == [("slower", True, (6, 6))] * 2


def test_the_time_goes_to_the_cells_that_are_not_settled_and_ends_with_the_budget():
    host = Host(lambda name, scale, op: {"transfer": {"clear": 2, "near": 1.05}.get(scale, 1) ** (name == "b")})
    host.scales, host.starts = ("clear", "near"), 0.08
    found = {each.scale: each for each in settle(host, budget_s=205).comparisons}
    assert found["clear"].verdict == "slower" and found["clear"].rounds[0] < 10
    assert found["near"].rounds == (20, 20) and host.now == 200


def test_an_unsettled_verdict_names_the_budget_that_would_settle_it():
    found = settle(Host(slowed(1.15), starts=0.1), budget_s=40).comparisons[:1]
    needed = comparison_json(found[0])["budget_needed_s"]
    assert found[0].verdict == "inconclusive" and needed == 10 * found[0].rounds_needed > 40
    assert "budget_s=" in verdict_lines(found)[1]


def test_a_version_against_itself_mostly_ends_as_same_and_seldom_as_changed():
    def verdicts(starts, budget_s):
        return [
            [each.verdict for each in settle(Host(slowed(1), starts=starts, turns=6, seed=seed), budget_s).comparisons]
            for seed in range(60)
        ]

    assert sum(own == ["same", "same"] for own in verdicts(0.01, 300)) > 50
    assert sum(bool({"slower", "faster"} & set(own)) for own in verdicts(0.15, 120)) <= 3


def test_a_stage_that_fell_inside_a_noisy_total_is_reported():
    host = Host(lambda name, scale, op: {"merge": 0.007 if name == "b" else 0.049})
    settle(host, budget_s=0, rounds=4)
    starts = {}
    for row in host.rows:
        noisy = starts.setdefault((row.variant, row.round), host.random.uniform(0.2, 0.7))
        row.stages_s.update(transfer=noisy, key_gen=0.0002 if row.variant == "b" else 0.0001)
        object.__setattr__(row, "total_s", sum(row.stages_s.values()))
    found = assess(run_of(host.rows)).comparisons
    for each in found:
        stages = each.stage_verdicts
        assert (each.verdict, stages["transfer"].verdict) == ("inconclusive", "inconclusive")
        assert stages["merge"].verdict == "faster" and stages["key_gen"].verdict != "slower"
        assert stages["merge"].interval_s[0] < -0.042 < stages["merge"].interval_s[1] < 0
    assert any(str(line).startswith("Within GET at s, merge is faster in b than in a") for line in verdict_lines(found))


def test_a_side_that_failed_is_compared_over_the_turns_that_both_had():
    host = Host(lambda name, scale, op: (name == "a" or len(host.trials) < 4) and {"transfer": 1.0})
    (found, _) = settle(host, rounds=6).comparisons
    assert (found.a.n, found.b.n, found.rounds, len(host.trials)) == (36, 36, (3, 3), 6)


def test_turns_pair_the_variants_of_one_run_and_never_two_runs(tqperf, store):
    host = Host(slowed(1.2))
    run = settle(host, budget_s=0).run
    first = stored(store, run)
    object.__setattr__(run.manifest, "run_id", "20260103-000000-second-ab12")
    second = stored(store, run)
    for sides, paired in (
        ([first], True),
        ([f"{first}:a", f"{first}:b"], True),
        ([f"{first}:a", f"{second}:b"], False),
    ):
        assert {each["paired"] for each in tqperf("compare", *sides, "--format", "json").json["comparisons"]} == {
            paired
        }


def test_each_variant_is_compared_with_its_reference_and_only_a_suite_compares_across():
    suite = {"variants": {"x": {}, "y": {}, "x@r": {"reference_of": "x"}, "y@r": {"reference_of": "y"}}}
    assert compared_pairs(suite, "ab", list(suite["variants"])) == [("x@r", "x"), ("y@r", "y")]
    assert compared_pairs(suite, "breakdown", ["x", "y", "y@r"]) == [("y@r", "y"), ("x", "y")]


def test_the_suites_rounds_end_with_the_budget_but_the_fewest_are_always_measured():
    for budget_s, rounds in ((45, 4), (5, 2)):
        host = Host(slowed(1))
        settle(host, budget_s, rounds=30)
        assert len(host.trials) == rounds


def test_what_is_kept_back_for_sampling_is_not_spent_on_rounds():
    host = Host(slowed(1))
    everything = {(name, "s", "dense") for name in "ab"}
    host.follow(SuiteRounds(["a", "b"], 2, 100, lambda *_: everything, host.clock, kept_back_s=lambda rows: 30))
    assert host.now == 70


@pytest.mark.parametrize(
    ("backend", "tolerance", "expected"),
    [
        ("MooncakeStore", 0.05, ("same", 0.15)),
        ("SimpleStorage", 0.05, ("inconclusive", 0.05)),
        ("MooncakeStore", 0.02, ("inconclusive", 0.02)),
    ],
)
def test_two_backends_that_are_surely_close_are_within_15_percent(backend, tolerance, expected):
    host = Host(lambda name, scale, op: {"transfer": 1}, starts=0.05, seed=3)
    host.follow(SuiteRounds(["a", "b"], 6))
    rows = [replace(row, backend=backend if row.variant == "b" else "SimpleStorage") for row in host.rows]
    found = compare_matches(rows_of([("a", "b")], rows), tolerance)
    assert {(each.verdict, each.tolerance) for each in found} == {expected}
    assert ("Within 15% of each other: PUT at s, GET at s." in verdict_lines(found)) == (expected[0] == "same")


def test_untouched_cells_are_sampled_for_a_real_slowdown_and_seldom_by_chance():
    suite = {"variants": {"a": {"reference_of": "b"}, "b": {}}, "tolerance": 0.01}
    untouched = Work(lines=(1, 1), requests=(1, 1), request_bytes=(1, 1))

    def sampled(seed, factor, work):
        host = Host(slowed(factor, "0"), seed=seed)
        host.scales = tuple(map(str, range(20)))
        host.follow(SuiteRounds(["a", "b"], 8))
        return {match.a[0].scale for match in seeming_slower(suite, host.rows, {row.key: work for row in host.rows})}

    assert all("0" in sampled(seed, 1.5, untouched) for seed in range(2))
    by_chance = [
        sum(bool(sampled(seed, 1, work)) for seed in range(12)) for work in (untouched, replace(untouched, doubt="x"))
    ]
    assert by_chance[0] <= 1 < by_chance[1]
