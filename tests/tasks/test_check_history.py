import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support.made_history import FAILED, add_nights
from support.suites import write_suite
from support.waiting import wait_for

from tqperf.errors import TqperfError
from tqperf.results.store import Store

pytestmark = pytest.mark.cluster


@pytest.fixture
def webhook(on_prefect):
    """The messages that the automation of docs/nightly.md delivers to a local server."""
    from prefect.automations import Automation, CallWebhook, EventTrigger
    from prefect.blocks.webhook import Webhook

    messages = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hook = Webhook(url=f"http://127.0.0.1:{server.server_port}/", headers={"Content-Type": "application/json"})
        automation = Automation(
            name="tqperf-regressions",
            trigger=EventTrigger(expect={"tqperf.*"}, for_each={"prefect.resource.id"}),
            actions=[
                CallWebhook(
                    block_document_id=hook.save("tqperf-regressions", overwrite=True),
                    payload='{"text": {{ event.payload.message | tojson }}}',
                )
            ],
        ).create()
        yield messages
        automation.delete()
        server.shutdown()


def checked_nights(store, nights):
    """Add each night, and check the history after it as a flow does."""
    from prefect import flow

    from tqperf.tasks.check import check_history

    @flow
    def run():
        return [check_history(store, store.manifest(add_nights(store, 1, **night)[0])) for night in nights]

    return run()


def test_each_regression_reaches_the_webhook_once_though_a_note_is_empty(webhook):
    store, name = Store(), 'the "nightly"'
    add_nights(store, 10, name=name)
    store.location.write("notes/empty.json", b"")
    checked = checked_nights(store, [{"merge": merge, "name": name} for merge in (2, 2, 2, 2, 2, 5, 5, 5, 5)])
    assert [one.exit_status for one in checked] == [0] * 2 + [1] * 7
    wait_for(lambda: len(webhook) >= 3, "three alarms", seconds=90)
    note, first, second = sorted(webhook, key=lambda message: ("confirmed" in message, "night15x" in message))
    assert "notes/empty.json is passed over" in note
    series = f"{name}/tcp/small/dense/get"
    assert re.match(rf"Slower: {series} by \d\d\.\d% in c9\.\.c10\. {series}: confirmed", first)
    assert ("c9..c10" in first, "c14..c15" in second) == (True, True)
    assert len(store.location.files("notes")) == 1 + 3


def test_failed_nights_refused_nights_and_checks_that_cannot_run_reach_the_webhook(webhook, tmp_path):
    from tqperf.flows.breakdown import breakdown

    store = Store()
    add_nights(store, 6)
    assert [one.exit_status for one in checked_nights(store, [{"outcome": FAILED}] * 2)] == [3, 3]
    store.location.write("runs/20990101-later/manifest.json", b'{"format_version": 2}')
    assert checked_nights(store, [{}])[0].exit_status == 2
    for suite in ("quick", "nightly"):
        with pytest.raises(TqperfError, match="Cannot write to the store"):
            breakdown(suite, results="/proc/tqperf")
    wait_for(lambda: len(webhook) >= 4, "four alarms", seconds=90)
    starts = ["A run of nightly ended before", "The history was not checked", "The latest 2 runs", "The latest run of"]
    assert [message[: len(start)] for message, start in zip(sorted(webhook), starts, strict=True)] == starts


@pytest.mark.system
def test_run_shows_the_flows_one_check_and_can_fail_on_it(tqperf, tmp_path, ray_address, on_prefect, monkeypatch):
    from tqperf.tasks import check as task

    checks, real = [], task.check
    monkeypatch.setattr(task, "check", lambda store: checks.append(store) or real(store))
    add_nights(Store(), 6)
    add_nights(Store(), 3, merge=2)
    suite = write_suite(tmp_path, {"simple": {"backend": "SimpleStorage"}})
    done = tqperf("run", suite, "--ray-address", ray_address, "--fail-on-regression")
    assert (done.status, len(checks)) == (1, 1), done.err
    assert "follows nothing" in done.out and "Slower: nightly/tcp/small/dense/get by" in done.out
    assert ": ok" not in done.out
    assert "1 confirmed regression in 14 series" in done.out
    assert "- nightly/tcp/small/dense/get: confirmed" in done.out
