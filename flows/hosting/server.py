"""The Prefect servers that tqperf starts on loopback, and which end when it does."""

import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
from prefect import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, PREFECT_UI_URL, get_current_settings, temporary_settings

from tqperf.bench.progress import follower
from tqperf.cluster.child import Child, accepts, free_ports
from tqperf.cluster.lock import holding_lock
from tqperf.errors import MeasurementError, PreflightError
from tqperf.tasks.named import ended_tasks

_HOST = "127.0.0.1"
_START_DEADLINE_S = 180
_STALL_S = 30  # how long a server that is to be stopped may make no progress
_HUNG_S = 120  # a busy server is slow, so only this long without an answer counts
_LOOK_EVERY_S = 2


@contextmanager
def prefect_server(meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Use the configured server, or else a temporary one on the user's Prefect database, which keeps its history.

    `meanwhile` runs while a temporary server starts, so that a refusal need not wait for it.
    """
    url = get_current_settings().api.url
    with ExitStack() as stack:
        if url:
            with get_client(sync_client=True) as client:
                if fault := client.api_healthcheck():
                    raise PreflightError(
                        f"No Prefect server answers at {url} ({fault}). Start it, or unset PREFECT_API_URL."
                    )
        else:
            url = stack.enter_context(temporary_server(get_current_settings().home, meanwhile))
            stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
            ended_tasks.clear()
            stack.callback(_await_task_runs, url)
        try:
            yield
        except httpx.HTTPError as error:
            raise MeasurementError(f"The Prefect server at {url} failed: {error}") from error


@contextmanager
def temporary_server(home: Path, meanwhile: Callable[[], object] = lambda: None) -> Iterator[str]:
    """Yields the URL of an API server on loopback, which has no UI and no scheduler. Its database is in `home`."""
    (port,) = free_ports(1)
    env = {"PREFECT_SERVER_UI_ENABLED": "false", "PREFECT__SERVER_EPHEMERAL": "1"}
    # A busy server keeps a second one out of its SQLite database for minutes.
    lock = holding_lock(home / "tqperf-server.lock", "another run, which has Prefect's database", follower().say)
    with lock, _launch("The temporary Prefect server", env, home, port) as server:
        meanwhile()
        _await_start(server, port)
        try:
            yield f"http://{_HOST}:{port}/api"
        finally:
            EventsWorker.drain_all(timeout=_STALL_S)
            APILogWorker.drain_all(timeout=_STALL_S)


@contextmanager
def server_with_ui(port: int, say: Callable[[str], None]) -> Iterator[None]:
    """Keep a server with its scheduler and UI running, and point this process at it. Port 0 takes any free port."""
    try:
        with socket.create_server((_HOST, port)) as listener:
            port = listener.getsockname()[1]
    except OSError as error:
        raise PreflightError(
            f"Cannot listen on {_HOST}:{port}: {os.strerror(error.errno or 0)}. If that is another `tqperf serve`, "
            "stop it first. Otherwise choose another --port, or if that is a Prefect server, use it: "
            f"export PREFECT_API_URL=http://{_HOST}:{port}/api"
        ) from error
    address = f"http://{_HOST}:{port}"
    env = {
        "PREFECT_API_URL": f"{address}/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # Relative, so that the UI also works through an SSH tunnel on another port.
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": "{scratch}/ui",
        # With leases in memory, a restart during a run would leave the measuring slot taken for good.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
    }
    with (
        _kept_running(partial(_launch, "The Prefect server", env, get_current_settings().home, port), port, say),
        temporary_settings({PREFECT_API_URL: f"{address}/api", PREFECT_UI_URL: address}),
    ):
        yield


@contextmanager
def _kept_running(launch: Callable[[], Child], port: int, say: Callable[[str], None]) -> Iterator[None]:
    """Prefect's clients try again for a minute, so a run in progress lives through a restart."""
    server, ending = launch(), threading.Event()

    def keep(client: httpx.Client) -> None:
        nonlocal server
        while not ending.wait(_LOOK_EVERY_S):
            if (hung := _is_hung(client)) or not server.alive:
                server.stop()
                if ending.is_set():
                    return
                say(f"The Prefect server {'hangs' if hung else 'has died'}, and is started again.")
                if last_words := server.output(600).strip():
                    say(f"Its last output: {last_words}")
                server = launch()
                with suppress(MeasurementError):  # the next look finds it dead, and says so
                    _await_start(server, port)
                    say("The Prefect server is back.")

    try:
        _await_start(server, port)
        client = httpx.Client(base_url=f"http://{_HOST}:{port}/api", timeout=_HUNG_S, trust_env=False)
        threading.Thread(target=keep, args=(client,), daemon=True).start()
        yield
    finally:
        ending.set()
        server.stop()


def _is_hung(client: httpx.Client) -> bool:
    try:
        client.get("health")
    except httpx.TransportError as error:
        return isinstance(error, httpx.TimeoutException)
    return False


def _launch(name: str, env: dict[str, str], home: Path, port: int) -> Child:
    """As a child of ours, since Prefect's own temporary server would outlive a killed command."""
    command = [sys.executable, "-m", "uvicorn", "--factory", "tqperf.flows.hosting.app:create_app"]
    command += ["--host", _HOST, "--port", str(port), "--log-level", "error"]
    settings = {
        "PREFECT_HOME": str(home.absolute()),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        # By default each of a task's three events is a transaction, and a busy host falls minutes behind.
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "200",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "200",
    }
    return Child(name, command, settings | env, grace_s=5)


def _await_start(server: Child, port: int) -> None:
    server.wait_until(lambda: accepts(_HOST, port), _START_DEADLINE_S)


def _await_task_runs(url: str) -> None:
    """Task runs reach the server as events, and those that it has not stored when it stops are lost."""
    ended = {"state": {"type": {"any_": ["COMPLETED", "FAILED"]}}}
    which = {"flow_runs": {"id": {"any_": [*map(str, ended_tasks)]}}, "task_runs": ended}
    stored, end = 0, time.monotonic() + _STALL_S
    with suppress(httpx.HTTPError):
        while stored < ended_tasks.total() and time.monotonic() < end:
            time.sleep(0.25)
            answer = httpx.post(f"{url}/task_runs/count", json=which, timeout=_STALL_S, trust_env=False)
            if (count := answer.raise_for_status().json()) > stored:
                stored, end = count, time.monotonic() + _STALL_S
