"""What `check` says when there is less to check than there should be."""

import re
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest
from support.made_history import FAILED, add_nights

from tqperf.results.run import Manifest, Outcome

GET = "nightly/tcp/small/dense/get"
CANCELLED = Outcome(status="partial", errors=["Stopped."], cancelled=True)
INTERRUPTED = Outcome(status="partial", errors=["The run stopped during measuring tcp: it was interrupted."])
PARTIAL = Outcome(status="partial", errors=["Measuring other: byte 9 differs"])


@pytest.fixture
def check(tqperf):
    def call(*arguments):
        done = tqperf("check", *arguments, "--format", "json")
        call.json = done.json
        return done.status, done.json["health"]

    return call


def points(check):
    return [series["points"] for series in check.json["series"]]


def test_sixty_failed_nights_come_first_and_exit_3(store, tqperf, check):
    good = add_nights(store, 12)[-1]
    assert check() == (0, "ok")
    failed = add_nights(store, 60, outcome=FAILED)
    assert check() == (3, "failing")
    [problem] = check.json["problems"]
    assert problem["run_ids"] == [failed[0], failed[-1], good]
    assert "no module named zmq" in problem["message"]
    page = Path(check.json["files"][0]).read_text()
    assert re.search(r'class="answer"><p><span class="bad">Failing: </span>The latest 60 runs of nightly', page)
    assert 'class="good"' not in page
    assert "No confirmed regression" not in page + tqperf("check").out
    add_nights(store, 1)
    assert check() == (0, "ok")


@pytest.mark.parametrize("outcome", [FAILED, PARTIAL, None], ids=["failed", "one variant failed", "killed"])
def test_a_failure_outranks_a_regression_until_its_run_is_excluded(store, tqperf, check, outcome):
    add_nights(store, 6)
    add_nights(store, 3, merge=2)
    add_nights(store, 1, merge=2, outcome=outcome)
    assert check() == (3, "failing")
    tqperf("exclude", "latest")
    assert check() == (1, "ok")


def test_a_suite_that_never_worked_fails_and_other_suites_do_not_cover_for_it(store, check):
    add_nights(store, 2, name="gdr", outcome=FAILED)
    assert check() == (3, "failing")
    assert Path(check.json["files"][0]).exists()
    add_nights(store, 10)
    assert (check(), check("nightly/")) == ((3, "failing"), (0, "ok"))
    add_nights(store, 21)
    assert check() == (0, "ok")


@pytest.mark.parametrize(
    ("name", "trigger", "suite", "health"),
    [
        ("nightly", "hand", {"check": True}, "ok"),
        ("quick", "script", {}, "ok"),
        ("nightly", "script", {}, "failing"),
        ("gdr", "script", {"check": True}, "failing"),
        ("quick", "schedule", {}, "failing"),
    ],
)
def test_only_a_night_can_fail_a_night(store, check, name, trigger, suite, health):
    add_nights(store, 6)
    for day, outcome in enumerate((CANCELLED, FAILED), 7):
        when = {"run_id": f"2026010{day}-000000-{name}", "started_at": datetime(2026, 1, day, tzinfo=UTC)}
        store.begin(replace(Manifest.new("breakdown", name, suite, {"trigger": trigger}), **when)).finish(outcome)
    assert check()[1] == health


def test_a_run_that_may_still_be_going_is_no_failure_and_hides_none(store, check):
    add_nights(store, 3)
    store.begin(Manifest.new("breakdown", "nightly", {}, {}))
    assert check() == (0, "ok")
    add_nights(store, 1, outcome=FAILED)
    assert check() == (3, "failing")


@pytest.mark.parametrize("outcome", [CANCELLED, INTERRUPTED])
def test_an_interrupted_run_is_no_point_and_two_in_a_row_are_a_failure(store, check, outcome):
    add_nights(store, 6)
    add_nights(store, 1, merge=3, outcome=outcome)
    assert (check(), points(check), check.json["changes"]) == ((0, "stale"), [6, 6], [])
    add_nights(store, 1, outcome=outcome)
    assert check() == (3, "failing")


def test_a_partial_run_gives_only_the_cells_that_have_all_their_iterations(store, check):
    add_nights(store, 2)
    add_nights(store, 1, outcome=PARTIAL)
    add_nights(store, 1, outcome=PARTIAL, n=4)
    add_nights(store, 1, outcome=PARTIAL, n=8, client_s=[0.1, 0.1])
    assert (check(), points(check)) == ((3, "failing"), [3, 3])


def test_a_series_that_the_suite_still_asks_for_is_stale_from_its_first_missing_point(store, check):
    last = add_nights(store, 6)[-1]
    add_nights(store, 1, ops=["put"])
    assert (check(), check("*/put")) == ((0, "stale"), (0, "ok"))
    add_nights(store, 35, ops=["put"])
    assert check() == (0, "stale")
    assert check.json["problems"][0]["message"].startswith(f"{GET} stopped getting points after run {last}")


def test_a_regression_ends_with_its_series_but_not_through_one_smaller_run(store, check):
    add_nights(store, 6)
    add_nights(store, 3, merge=2)
    smaller = {"suite": {"scales": ["tiny"]}, "scale": "tiny"}
    add_nights(store, 1, **smaller)
    assert check() == (1, "ok")
    add_nights(store, 2, **smaller)
    assert (check(), [change["state"] for change in check.json["changes"]]) == ((0, "stale"), ["ended"])
    add_nights(store, 28, **smaller)
    assert check() == (0, "ok")


@pytest.mark.parametrize(("later", "health"), [({"suite": {"seed": 1}}, "ok"), ({"name": "renamed"}, "stale")])
def test_a_regression_ends_when_other_series_have_taken_over(store, check, later, health):
    add_nights(store, 6)
    add_nights(store, 3, merge=2)
    add_nights(store, 8, **later)
    assert (check(), check.json["regressions"]) == ((0, health), 0)


def test_a_series_that_is_measured_weekly_does_not_end_between_its_runs(store, check):
    for week in range(9):
        add_nights(store, 1, merge=1 + (week >= 6), transport="rdma")
        add_nights(store, 6)
    assert check() == (1, "ok")


def test_a_jump_on_the_night_that_a_setting_changed_stays_visible(store, tqperf, check):
    last = add_nights(store, 8)[-1]
    first = add_nights(store, 1, merge=3, suite={"iterations": 4})[0]
    assert f"from run {last} to run {first}, when its suite settings changed (iterations 5 → 4)" in tqperf("check").out
    add_nights(store, 30, merge=3, suite={"iterations": 4})
    assert check() == (0, "ok")
    [jump] = check.json["jumps"]
    assert (jump["series"], jump["run_id"], jump["ratio"]) == (f"{GET}#2", first, pytest.approx(2, rel=0.02))
    assert "iterations 5 → 4" in Path(check.json["files"][0]).read_text()


def test_a_maximum_age_fails_a_quiet_nightly_whatever_else_runs(store, check, monkeypatch):
    assert check("--max-age", "36h") == (3, "stale")
    add_nights(store, 3, suite={"check": True})
    latest = add_nights(store, 2, name="quick")[-1]
    now = store.manifest(latest).started_at.timestamp()
    monkeypatch.setattr(time, "time", lambda: now)
    assert (check("--max-age", "3d"), check("--max-age", "36h", "quick/")) == ((0, "ok"), (0, "ok"))
    assert check("--max-age", "36h") == (3, "stale")
    assert "nightly has gone quiet: its latest point is from 2026-01-03" in check.json["problems"][0]["message"]
