"""A refused night fails the check and is announced. No other run is either."""

import os
import pty
import signal
from dataclasses import asdict
from datetime import UTC, datetime

import pytest
from prefect import tags
from prefect.events.worker import EventsWorker
from prefect.settings import PREFECT_API_URL, temporary_settings
from support.made_history import add_nights
from support.services import Api
from support.suites import write_suite
from support.waiting import wait_for

from tqperf.bench.follow import followed, following
from tqperf.bench.nights import store_refusal
from tqperf.errors import InputError, TqperfError
from tqperf.flows.breakdown import breakdown
from tqperf.suites.load import load_suite
from tqperf.suites.references import with_references

NO_RAY = ["--ray-address", "127.0.0.1:1"]


@pytest.fixture
def alarms(on_prefect):
    """The new events, once there are so many."""
    api, start = Api(on_prefect), datetime.now(UTC)

    def arrived(count):
        EventsWorker.drain_all(timeout=30)
        return wait_for(lambda: len(new := api.failing_nights(start)) >= count and new, "the events", 60)

    return arrived


@pytest.mark.cluster
def test_of_refused_commands_only_the_night_is_stored_and_announced(tqperf, store, alarms):
    add_nights(store, 6)
    for mistake in (["nightly", "iteratons=3"], ["nightly", "variants.simple.transferqueue=nowhere"]):
        assert tqperf("run", *mistake).status == 2
    assert tqperf("run", "gdr", *NO_RAY).status == tqperf("run", "quick", *NO_RAY).status == 2
    terminal, stdin = pty.openpty(), os.dup(0)
    os.dup2(terminal[1], 0)
    try:
        assert tqperf("run", "nightly", *NO_RAY).status == 2
    finally:
        os.dup2(stdin, 0)
    assert len(store.run_ids()) == 6

    assert tqperf("run", "nightly", *NO_RAY).status == 2
    done = tqperf("check", "--format", "json")
    assert (done.status, done.json["health"], len(store.run_ids())) == (3, "failing", 7)
    assert alarms(1) == [done.json["problems"][0]["message"]]
    assert "No Ray cluster answers" in alarms(1)[0]
    assert "No Ray cluster answers" in tqperf("report").out
    assert b"No Ray cluster answers" in store.read(store.run_ids()[-1], "report.html")


def test_a_night_is_stored_though_prefect_is_down(tqperf, store, tmp_path):
    path = write_suite(tmp_path, {"simple": {"backend": "SimpleStorage"}}, check=True)
    with temporary_settings({PREFECT_API_URL: "http://127.0.0.1:1/api"}):
        assert tqperf("run", path, *NO_RAY).status == 2
        assert store.run_ids() == []
        add_nights(store, 1, name="suite", suite={"check": True})
        assert tqperf("run", path, *NO_RAY).status == 2
    assert "No Prefect server answers" in store.load().outcome.errors[0]


@pytest.mark.cluster
def test_bad_input_fails_a_night_whose_settings_once_ran(tqperf, store, tmp_path, alarms):
    gone = {"simple": {"backend": "SimpleStorage", "transferqueue": f"git+file://{tmp_path}/gone@main"}}
    path = write_suite(tmp_path, gone, check=True, reference="auto")
    store_refusal(store, asdict(with_references(load_suite(path))), InputError("An earlier night."))
    assert tqperf("run", path, "variants.simple.transferqueue=typo").status == tqperf("run", path).status == 2
    assert len(store.run_ids()) == 2 and "git fetch failed" in alarms(1)[0]


@pytest.mark.cluster
def test_a_scheduled_suite_that_cannot_be_read_fails_under_its_own_name(store, tmp_path, alarms):
    path = write_suite(tmp_path, {"simple": {"backend": "SimpleStorage"}}, name="mine")
    for _ in range(2):
        with tags("night"), pytest.raises(TqperfError):
            breakdown(str(path), ray_address=NO_RAY[1])
        path.write_text("{")
    assert [store.manifest(run_id).name for run_id in store.run_ids()] == ["mine", "mine"]
    assert "The latest 2 runs of mine failed" in alarms(2)[1]


def test_only_checked_suites_follow_and_only_in_variants_without_a_source(monkeypatch, tmp_path):
    assert followed(following(load_suite("nightly"))) == []
    monkeypatch.chdir(tmp_path.parent)
    monkeypatch.setenv("TQPERF_FOLLOW", tmp_path.name)
    assert followed(following(load_suite("quick"))) == []
    suite = with_references(following(load_suite("quick", ["check=true", "variants.mooncake.transferqueue=0.1.9"])))
    assert {name: variant.transferqueue for name, variant in suite.variants.items()} == {
        "simple": str(tmp_path),
        "mooncake": "0.1.9",
        "simple@reference": "installed",
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--follow", "0.1.9"], "Give git+URL@BRANCH, or a folder"),
        (["--follow", "git+file:///repository@0123abc"], "a commit never changes"),
        (["--follow", "git+file:///repository@main", "--nightly-suite", "quick"], "takes `check: true`"),
    ],
)
def test_serve_refuses_what_cannot_be_followed(tqperf, monkeypatch, flags, message):
    # `serve` takes over its process's variables and SIGTERM.
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    done = tqperf("serve", *flags)
    assert done.status == 2 and message in done.err
