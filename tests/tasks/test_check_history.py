import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support.made_history import add_nights
from support.waiting import wait_for

from tqperf.results.store import Store

pytestmark = pytest.mark.cluster


@pytest.fixture
def webhook(on_prefect):
    """The messages that the automation of docs/verdicts.md delivers to a local server."""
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
            trigger=EventTrigger(expect={"tqperf.regression.confirmed"}, for_each={"prefect.resource.id"}),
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


def test_each_regression_reaches_the_webhook_once(webhook):
    from prefect import flow

    from tqperf.tasks.check import check_history

    store, name = Store(), 'the "nightly"'

    @flow
    def nights():
        add_nights(store, 10, name=name)
        return [check_history(None, add_nights(store, 1, merge, name)[0]) for merge in (2, 2, 2, 2, 2, 5, 5, 5, 5)]

    artifacts = nights()
    assert ["confirmed," in artifact for artifact in artifacts] == [False] * 2 + [True] * 7
    wait_for(lambda: any("night15x" in message for message in webhook), "the second alarm", seconds=90)
    first, second = sorted(webhook, key=lambda message: "night15x" in message)
    assert first.startswith(f"{name}/tcp/small/dense/get: confirmed")
    assert ("c9..c10" in first, "c14..c15" in second) == (True, True)
    assert len(store.location.files("notes")) == 2
