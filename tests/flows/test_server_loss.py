"""`serve` without a Prefect server that answers. test_serve.py has the one of its own that dies during a run."""

import signal
from contextlib import ExitStack

import psutil
import pytest
from prefect import get_client
from prefect.settings import PREFECT_API_URL, PREFECT_HOME, temporary_settings
from support.services import TQPERF, Api, private_environment, service
from support.waiting import free_port, wait_for

from tqperf.flows import measuring
from tqperf.flows.hosting import server

pytestmark = pytest.mark.system


def server_at(port):
    # Other tests' Ray has ended children, whose command lines cannot be read.
    family = {each: each.as_dict(["cmdline"], [])["cmdline"] for each in psutil.Process().children(recursive=True)}
    (own,) = [each for each, words in family.items() if words[1:3] == ["-m", "uvicorn"] and str(port) in words]
    return own


def active_slots():
    with get_client(sync_client=True) as client:
        return client.read_global_concurrency_limit_by_name("restarting").active_slots


def test_a_run_that_ends_while_its_server_restarts_frees_the_cluster_and_does_not_fail(tmp_path, monkeypatch):
    # Prefect keeps one client for each limit's name. That of the usual name leads to the other tests' server.
    monkeypatch.setattr(measuring, "_limit_name", lambda: "restarting")
    port = free_port()
    settings = {PREFECT_API_URL: f"http://127.0.0.1:{port}/api"}
    with temporary_settings({PREFECT_HOME: tmp_path}), server.server_with_ui(port, print), temporary_settings(settings):
        with measuring._cluster_lock("auto"):
            assert active_slots() == 1
            server_at(port).kill()
        assert active_slots() == 0


def test_a_server_that_hangs_is_started_again(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "_HUNG_S", 10)
    port, said = free_port(), []
    with temporary_settings({PREFECT_HOME: tmp_path}), server.server_with_ui(port, said.append):
        own = server_at(port)
        own.send_signal(signal.SIGSTOP)
        wait_for(lambda: "The Prefect server is back." in said, "the restart", 240)
        assert said[0] == "The Prefect server hangs, and is started again."
        assert Api(f"http://127.0.0.1:{port}/api").is_up() and not own.is_running()


def test_serve_says_that_the_nights_have_stopped_when_the_users_server_is_gone(tmp_path):
    log = tmp_path / "serve.log"
    with ExitStack() as users_server:
        url = users_server.enter_context(server.temporary_server(tmp_path))
        # Each of Prefect's attempts would otherwise take a minute.
        env = private_environment(tmp_path, PREFECT_API_URL=url, PREFECT_CLIENT_MAX_RETRIES="0")
        with service([TQPERF, "serve", "--gdr-at", "off"], env, log) as process:
            wait_for(lambda: "Serving until" in log.read_text(), "tqperf serve", 240)
            wait_for(lambda: Api(url).deployment("tq-breakdown/nightly")["last_polled"], "the first poll")
            users_server.close()
            assert process.wait(240) == 2
    assert "follows nothing" in log.read_text()
    assert "No night runs until" in log.read_text().splitlines()[-1]
