"""What tqperf's own Prefect servers keep, and what they drop."""

import os
import sqlite3
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from prefect import flow
from prefect.settings import get_current_settings
from support.services import Api

from tqperf.tasks.flow_runs import forget_old_runs

pytestmark = pytest.mark.system

BURST = """
import os, sqlite3
from prefect import flow, get_client
from prefect.states import Completed
from tqperf.flows.hosting.server import prefect_server
from tqperf.tasks.flow_runs import forget_old_runs
from tqperf.tasks.named import named_task

@named_task("PUT", "PUT {title}")
def put(title):
    pass

@flow
def burst():
    for number in range(571):
        put(f"{{{number}}}")

with prefect_server():
    burst()
    old = get_client(sync_client=True).create_flow_run(flow(name="tq-breakdown")(lambda: None), state=Completed())
    with sqlite3.connect(os.environ["PREFECT_HOME"] + "/prefect.db", timeout=60) as stored:
        stored.execute("UPDATE flow_run SET end_time = '2001-01-01 00:00:00.000000' WHERE id = ?", (str(old.id),))
    flow(forget_old_runs)()
"""


def test_a_temporary_server_stores_every_task_run_before_it_stops_and_keeps_old_runs(tmp_path):
    env = os.environ | {"PREFECT_HOME": str(tmp_path), "PREFECT_LOGGING_LEVEL": "ERROR"}
    subprocess.run([sys.executable, "-c", BURST], env=env, check=True, timeout=400)
    stored = sqlite3.connect(tmp_path / "prefect.db")
    names = stored.execute("SELECT name FROM task_run WHERE state_type = 'COMPLETED'")
    assert sorted(names) == sorted((f"PUT {{{number}}}",) for number in range(571))
    assert stored.execute("SELECT count(*) FROM flow_run WHERE end_time LIKE '2001%'").fetchone() == (1,)


def test_prefects_own_vacuum_deletes_no_run():
    assert get_current_settings().server.services.db_vacuum.enabled_vacuum_types == {"events"}


def test_only_our_runs_are_deleted_and_only_when_they_are_old(on_prefect, monkeypatch, tmp_path_factory):
    api = Api(on_prefect)
    (database,) = tmp_path_factory.getbasetemp().glob("prefect[0-9]/prefect.db")

    def ended(flow_name, days_ago):
        flow_id = api.call("POST", "flows/", name=flow_name)["id"]
        run = api.call("POST", "flow_runs/", flow_id=flow_id, state={"type": "COMPLETED"})
        # The server dates every state itself.
        with sqlite3.connect(database, timeout=60) as stored:
            then = f"{datetime.now(UTC) - timedelta(days=days_ago):%Y-%m-%d %H:%M:%S.%f}"
            stored.execute("UPDATE flow_run SET end_time = ? WHERE id = ?", (then, run["id"]))
        api.call("POST", "artifacts/", type="markdown", data="A page", flow_run_id=run["id"])
        return run

    def kept(days):
        monkeypatch.setenv("TQPERF_PREFECT_DAYS", days)
        flow(forget_old_runs)()
        found = {run["id"] for run in api.call("POST", "flow_runs/filter")}
        return [(run["id"] in found, len(api.artifacts(run, "markdown"))) for run in runs]

    runs = [ended("tq-breakdown", 31), ended("tq-breakdown", 29), ended("somebody-elses", 31)]
    assert kept("off") == kept("soon") == [(True, 1)] * 3
    assert kept("30") == [(False, 0), (True, 1), (True, 1)]
