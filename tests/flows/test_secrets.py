"""A secret that any flow is given is in no table of Prefect's database."""

import sqlite3
from contextlib import suppress

import pytest
from prefect import get_client
from prefect.events.worker import EventsWorker
from prefect.flow_engine import run_flow
from prefect.logging.handlers import APILogWorker
from support.interface import TESTS
from support.services import Api
from support.waiting import wait_for

from tqperf.errors import TqperfError
from tqperf.flows.analyze import analyze
from tqperf.flows.breakdown import breakdown
from tqperf.flows.replay import replay
from tqperf.flows.serving import serving
from tqperf.report.render.escape import markdown_text
from tqperf.tasks.named import named_task
from tqperf.tasks.redacting import redact_markdown, redacting_flow

URI = "s3://key:planted_8f3a@bucket"


@redacting_flow("unexpected")
def unexpected(path: str):
    named_task("open")(lambda: open(path))()  # noqa: SIM115


@pytest.mark.cluster
def test_no_flow_leaves_a_secret_in_the_database(on_prefect, tmp_path_factory):
    profile = str(TESTS / "fixtures" / "profile-format-1")
    calls = [
        (serving, {"paths": [URI], "results": URI}),
        (analyze, {"path": profile, "preset": URI}),
        (analyze, {"path": profile, "settings": [f"output.name={URI}"]}),
        (breakdown, {"overrides": [f"scales=[{URI}]"], "results": URI}),
        (replay, {"suite": URI, "results": URI}),
    ]
    for flow, parameters in calls:
        with suppress(TqperfError):
            flow(**parameters)
    with pytest.raises(RuntimeError, match="FileNotFoundError"):
        unexpected(URI)
    with get_client(sync_client=True) as client:  # as a deployment's run gets its parameters
        last = client.create_flow_run(serving, parameters=calls[0][1])
    with pytest.raises(TqperfError):
        run_flow(serving, last)

    EventsWorker.drain_all(timeout=30)
    APILogWorker.drain_all(timeout=30)
    (database,) = tmp_path_factory.getbasetemp().glob("prefect[0-9]/prefect.db")
    stored = sqlite3.connect(database, timeout=60)
    ended = "SELECT 1 FROM events WHERE event = 'prefect.task-run.Failed' AND related LIKE ?"
    wait_for(lambda: stored.execute(ended, (f"%{last.id}%",)).fetchone(), "the last task's event", 60)
    wait_for(lambda: Api(on_prefect).task_names({"id": str(last.id)}), "the last task's run", 60)
    rows = list(stored.iterdump())
    assert [row for row in rows if "planted" in row] == []
    hidden_in = {row.split('"')[1] for row in rows if "s3://***@" in row.replace("\\", "").replace("\u2060", "")}
    assert hidden_in >= {"flow_run", "flow_run_state", "task_run_state", "log", "events", "artifact"}


def test_a_page_loses_its_secrets_and_keeps_its_form():
    def page(text):
        return f"# {text}\n\n- {text}\n\n| **a\\|b** |{text}|\n\n![A chart](data:image/png;base64,secret=1)"

    assert redact_markdown(page(markdown_text(URI))) == page(markdown_text("s3://***@bucket"))
