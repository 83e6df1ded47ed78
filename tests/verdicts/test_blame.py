"""Only a change can be blamed, and each figure is told once."""

import dataclasses
import random
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.made_runs import iterations, run_of

from tqperf.results.cells import summarise
from tqperf.results.rows import CELLS, ITERATIONS
from tqperf.results.run import Manifest, Outcome
from tqperf.stats.summary import percentiles
from tqperf.verdicts.assessment import assess
from tqperf.verdicts.history.runs import stored_history

VARIANT = {"backend": "MooncakeStore", "device": "cpu"}
SUITE = {"iterations": 4, "rounds": 3, "fork": True, "paired": True, "variants": {"tcp": VARIANT}}
VERSIONS = {"torch": "2.13", "kernel": "6.1", "yuanrong": "0.8"}
# As release 0.2.0 recorded it, and with the contents.
NAMED = {"versions": VERSIONS, "variables": {}, "method": "forked, in turns"}
KNOWN = NAMED | {"contents": {"torch": "t1"}, "under_test": {"tcp": "q1", "tcp@reference": "q0"}}
FOLDER = {"variants": {"tcp": VARIANT | {"transferqueue": "/src/TransferQueue"}}}
WITH_TWIN = {"variants": {"tcp": VARIANT, "tcp@reference": VARIANT | {"reference_of": "tcp"}}}


@pytest.fixture(autouse=True)
def no_charts(monkeypatch):
    monkeypatch.setattr("tqperf.report.comparison_charts.comparison_charts", lambda comparisons: {})


def add_night(store, rows, environment=KNOWN, suite=(), cells=summarise, **manifest):
    start = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=len(store.run_ids()))
    named = {"run_id": f"{start:%Y%m%d-%H%M%S}-nightly", "kind": "breakdown", "name": "nightly", "started_at": start}
    writer = store.begin(Manifest(**named, suite=SUITE | dict(suite), environment=environment, **manifest))
    writer.append(ITERATIONS, rows)
    writer.append(CELLS, cells(rows))
    writer.finish(Outcome(status="ok"))


def add_nights(store, count, slower=1.0, environment=KNOWN, suite=(), manifest=(), **seen):
    for _ in range(count):
        factor = slower * random.Random(len(store.run_ids())).uniform(0.99, 1.01)
        names = (SUITE | dict(suite))["variants"]
        rows = [row for name in names for row in iterations(name, slower=factor, rounds=3, noise=0.02, **seen)]
        add_night(store, rows, environment, suite, **dict(manifest))


def judged(tqperf):
    """The exit status and the states of `check`, then the status and the verdicts of `compare`."""
    checked = tqperf("check", "--format", "json")
    compared = tqperf("compare", "latest~5", "latest", "--fail-on-regression", "--format", "json")
    verdicts = {each["verdict"] for each in compared.json["comparisons"]}
    return checked.status, {each["state"] for each in checked.json["changes"]}, compared.status, verdicts


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {}),
        ({"environment": NAMED}, {"environment": NAMED}),
        ({"suite": FOLDER}, {"suite": FOLDER}),
        ({"tq_commit": "a1"}, {"tq_commit": "b2"}),  # a commit that leaves the package as it was
        ({}, {"environment": KNOWN | {"versions": VERSIONS | {"kernel": "6.2", "yuanrong": "0.9"}}}),
    ],
)
def test_slower_nights_of_the_same_code_libraries_and_settings_are_the_hosts(tqperf, store, before, after):
    add_nights(store, 10, **before)
    add_nights(store, 4, 1.5, **after)
    assert judged(tqperf) == (0, {"host"}, 0, {"host"})
    assert "is the host's" in " ".join(tqperf("check").out.split())


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"environment": KNOWN | {"under_test": {"tcp": "q2"}}}),
        ({}, {"environment": KNOWN | {"contents": {"torch": "t2"}}}),
        ({}, {"environment": KNOWN | {"versions": VERSIONS | {"torch": "2.14"}}}),
        ({}, {"environment": KNOWN | {"variables": {"MC_SLICE_SIZE": "4096"}}}),
        ({"environment": NAMED}, {"environment": NAMED, "tq_version": "0.1.12"}),
        ({"environment": NAMED, "suite": FOLDER},) * 2,  # nobody knows what the folder held
        ({"environment": NAMED, "tq_commit": "a1-dirty"},) * 2,
        # It slows the reference too.
        ({"suite": WITH_TWIN}, {"suite": WITH_TWIN, "environment": KNOWN | {"contents": {"torch": "t2"}}}),
    ],
)
def test_a_change_in_the_code_a_library_or_a_setting_is_confirmed(tqperf, store, before, after):
    add_nights(store, 10, **before)
    add_nights(store, 4, 1.5, **after)
    assert judged(tqperf) == (1, {"confirmed"}, 1, {"slower"})


def test_a_slow_night_just_before_a_change_does_not_clear_it(tqperf, store):
    add_nights(store, 9)
    add_nights(store, 1, 1.5)
    add_nights(store, 4, 1.5, KNOWN | {"under_test": {"tcp": "q2"}})
    checked = tqperf("check", "/get", "--format", "json").json
    assert [(each["state"], each["bad"]["index"]) for each in checked["changes"]] == [("confirmed", 10)]


def test_two_runs_are_allowed_the_drift_that_their_history_shows_or_else_the_usual(tqperf, store):
    def verdicts():
        found = tqperf("compare", "latest~1", "latest", "--format", "json").json["comparisons"]
        return {(each["verdict"], each["drift"] < 0.03) for each in found}

    changed = KNOWN | {"under_test": {"tcp": "q2"}}
    add_nights(store, 1)
    add_nights(store, 1, 1.15, changed)
    assert verdicts() == {("inconclusive", False)}
    add_nights(store, 10)
    add_nights(store, 1, 1.15, changed)
    assert verdicts() == {("slower", True)}


def test_identical_variants_of_one_run_are_never_slower():
    run = run_of(iterations("a", rounds=3) + iterations("b", rounds=3, slower=2), variants=dict.fromkeys("ab", VARIANT))
    assert {each.verdict for each in assess(run).comparisons} == {"host"}


@pytest.mark.parametrize(
    "later",
    [
        {"manifest": {"tqperf_version": "9.9.0"}},
        {"suite": {"fork": False}},
        {"suite": {"paired": False}},
        {"environment": KNOWN | {"method": "forked, one variant at a time"}},
        {"suite": {"step": {"prompts": 64}}},
    ],
)
def test_a_change_of_method_starts_a_new_series(tqperf, store, later):
    add_nights(store, 8, scale="rl-step", tq_commit="a1")
    add_nights(store, 4, 1.5, scale="rl-step", tq_commit="b2", **later)
    checked = tqperf("check", "/get", "--format", "json")
    assert (checked.status, checked.json["changes"]) == (0, [])
    assert [jump["changed"] for jump in checked.json["jumps"]] == ["method"]


@pytest.mark.parametrize("names_its_turns", [True, False])
def test_the_historys_ratio_is_the_runs_own_over_the_rounds_that_both_sides_had(store, names_its_turns):
    def cells(rows):
        return [cell if names_its_turns else dataclasses.replace(cell, first_turns=[]) for cell in summarise(rows)]

    rows = iterations("tcp@reference", rounds=3, noise=0.02) + iterations("tcp", rounds=3, noise=0.02, slower=1.1)
    rows += [row for row in iterations("tcp", rounds=8, slower=2) if row.round > 2]  # the host has slowed
    add_night(
        store, [dataclasses.replace(row, turn=5 * row.round + row.iteration) for row in rows], KNOWN, WITH_TWIN, cells
    )
    followed = [series.points[0].reading.value for series in stored_history(store).series if series.unit == "×"]
    assert followed == pytest.approx([each.ratio for each in assess(store.load("latest")).comparisons])
    assert followed == pytest.approx([1.1] * 4, rel=0.04)


def without_merge(rows, recorded):
    def blind(row):
        stages_s = dict(row.stages_s)
        stages_s["unattributed"] += stages_s.pop("merge", 0)
        return dataclasses.replace(row, stages_s=stages_s, missing_stages=["merge"] if recorded else None)

    return list(map(blind, rows))


@pytest.mark.parametrize("recorded", [True, False])
def test_a_stage_that_lost_its_probe_is_unattributed_on_both_sides(tqperf, store, recorded):
    steady = {"rounds": 3, "noise": 0.01, "missing_stages": [] if recorded else None}
    slower = without_merge(iterations("tcp", stages={"alloc": 2.5}, **steady), recorded)
    (get,) = [each for each in assess(run_of(iterations("a", **steady) + slower)).comparisons if each.op == "get"]
    assert (get.verdict, get.stage, get.stage_verdicts["unattributed"].verdict) == ("slower", "alloc", "same")
    assert "merge" not in get.stage_verdicts | get.stage_deltas_s

    add_nights(store, 8, missing_stages=steady["missing_stages"])
    for _ in range(4):
        add_night(store, slower, KNOWN | {"under_test": {"tcp": "q2"}})
    (change,) = tqperf("check", "--format", "json").json["changes"]
    assert change["stage"] == "alloc" and "merge" not in change["stage_deltas_s"]


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.integers(1, 4), st.booleans())
def test_a_stage_has_one_figure_which_lies_inside_its_interval(seed, rounds, paired):
    dice, rows = random.Random(seed), []
    for row in iterations("a", rounds=rounds) + iterations("b", rounds=rounds, stages={"retrieve_meta": 2}):
        stages_s = {name: seconds * dice.lognormvariate(0, 0.6) for name, seconds in row.stages_s.items()}
        turn = 5 * row.round + row.iteration if paired else None
        rows.append(dataclasses.replace(row, stages_s=stages_s, total_s=sum(stages_s.values()), turn=turn))
    for found in assess(run_of(rows)).comparisons:
        assert found.ratio == pytest.approx(found.b.total_s / found.a.total_s)
        for name, stage in found.stage_verdicts.items():
            assert stage.b_s - stage.a_s == found.stage_deltas_s[name]
            low_s, high_s = stage.interval_s or (stage.b_s - stage.a_s,) * 2
            assert -stage.a_s <= low_s <= stage.b_s - stage.a_s <= high_s <= max(map(max, found.b.totals_s))


@pytest.mark.parametrize(
    ("count", "expected"), [(0, [None] * 3), (5, [3, None, None]), (99, [50, 90, None]), (200, [100, 180, 198])]
)
def test_a_percentile_is_a_measured_value_and_needs_one_beyond_it(count, expected):
    assert list(percentiles(range(count, 0, -1)).values()) == expected
