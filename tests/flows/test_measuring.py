import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest
from prefect.runtime import flow_run
from support.services import Api

from tqperf.bench import job
from tqperf.errors import PreflightError
from tqperf.flows.measuring import measuring_flow, unattended
from tqperf.folders import home
from tqperf.suites.load import load_suite

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize("ray_address", [None, "127.0.0.1:1"], ids=["one host", "two hosts of one cluster"])
@pytest.mark.system
def test_measuring_runs_never_overlap(on_prefect, monkeypatch, ray_address):
    if ray_address:
        monkeypatch.setattr(job, "home", lambda name: home(flow_run.id, name))

    @measuring_flow("one-at-a-time", "suite")
    def measure(suite: str, results: str | None = None):
        with unattended(job.Job(load_suite(suite), results, ray_address), show=None):
            start = time.monotonic()
            time.sleep(1)
            return {"span": (start, time.monotonic())}

    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(copy_context().run, measure, suite) for suite in ("nightly", "gdr")]
    first, second = sorted(run.result()["span"] for run in runs)
    assert first[1] <= second[0]


def test_a_run_that_is_stopped_before_it_measures_is_headed_cancelled(on_prefect):
    seen = {}

    @measuring_flow("stopped", "suite")
    def measure(suite: str, results: str | None = None):
        seen.update(id=flow_run.id)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        measure("night")
    api = Api(on_prefect)
    run = api.call("GET", f"flow_runs/{seen['id']}")
    assert api.artifacts(run, "markdown")[0]["data"].startswith("# night: cancelled")
    assert run["tags"] == ["night (name)"]


def test_a_refused_run_shows_its_message_and_no_secret(on_prefect, caplog):
    seen = {}

    @measuring_flow("refused", "suite")
    def measure(suite: str, results: str | None = None):
        seen.update(id=flow_run.id, results=results)
        raise PreflightError(f"Cannot use {results}")

    with caplog.at_level(logging.INFO), pytest.raises(PreflightError):
        measure("suites/mine.yaml", "s3://key:hunter2hunter2@bucket")
    api = Api(on_prefect)
    run = api.ended({"name": "refused"} | seen)
    (artifact,) = api.artifacts(run, "markdown")
    assert seen["results"] == "s3://key:hunter2hunter2@bucket"
    assert (run["state_type"], run["name"].split()[0], artifact["key"]) == ("FAILED", "mine", "tqperf-mine")
    assert all("Cannot use s3" in text for text in (run["state"]["message"], artifact["data"], caplog.text))
    assert "hunter2" not in f"{run}{artifact}{caplog.text}"
    assert "Traceback" not in caplog.text
