"""The host's lock, strategies and scenarios."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import polling
from support.suites import measure_with, write_suite

from tqperf.bench.job import Job, measure
from tqperf.bench.progress import Follower, followed_by
from tqperf.bench.strategy import SuiteRounds
from tqperf.cluster import lock
from tqperf.errors import PreflightError
from tqperf.results.store import Store
from tqperf.suites.load import load_suite


@given(st.integers(1, 6), st.dictionaries(st.sampled_from("abc"), st.integers(0, 5)))
def test_rounds_alternate_the_order_and_leave_out_what_has_failed(rounds, fails_in):
    trials = []

    for trial in SuiteRounds(list("abc"), rounds).trials():
        trials.append("".join(trial.variants))
        trial.errors = {name: "It died." for name in trial.variants if fails_in.get(name) == trial.round}
    assert trials == [
        "".join(name for name in ("cba" if number % 2 else "abc") if fails_in.get(name, rounds) >= number)
        for number in range(rounds)
    ]


def test_measure_waits_for_the_host_and_gives_up_with_a_message(monkeypatch):
    monkeypatch.setattr(lock, "LONGEST_WAIT_S", 0)
    lines, listener = [], Follower()
    listener.say = lines.append
    with Job(load_suite()), followed_by(listener), pytest.raises(PreflightError, match=r"measuring\.lock"):
        measure(load_suite())
    assert lines == ["Waiting for another measuring run on this host"]


def test_a_refusal_unlocks_the_host(monkeypatch):
    monkeypatch.setattr(lock, "LONGEST_WAIT_S", 0)
    suite = load_suite("legacy", ["scales=[8192x18x100000000]"])
    for _ in range(2):
        with pytest.raises(PreflightError, match="of memory"):
            measure(suite)


def test_an_unwritable_home_is_named(monkeypatch):
    monkeypatch.setenv("TQPERF_HOME", "/proc/tqperf")
    with pytest.raises(PreflightError, match="Cannot create /proc/tqperf/"):
        measure(load_suite())


@pytest.mark.system
def test_a_scenario_of_one_module_is_measured_stored_and_drawn(tmp_path, ray_address):
    tests = Path(__file__).parents[1]
    variants = {"ray": {"backend": "Ray", "env": {"PYTHONPATH": f"{tests}:{tests.parent}"}}}
    job = Job(load_suite(write_suite(tmp_path, variants)), ray_address=ray_address)
    job.client_class = "support.polling:client"
    measure_with(polling.play, job)
    (cell,) = Store().load().cells
    assert (cell.op, cell.n, list(cell.stages_s)) == ("poll", 2, ["retrieve_meta", "back_off", "unattributed"])
    assert cell.stages_s["back_off"] >= 0.02 and sum(cell.stages_s.values()) == pytest.approx(cell.total_s)
    assert "breakdown.png" in job.files and b"back_off" in job.files["report.html"]
