"""Joins an existing Ray cluster, or starts a private one on loopback.

tqperf runs on Linux. Without an address it starts a private Ray on loopback and ends it afterwards. With `--ray-address
HOST:PORT` (or `auto`, or `RAY_ADDRESS`) it joins that cluster, from one of its nodes, and leaves it running. Every node
needs tqperf in Ray's Python environment, and the driver needs the cluster's token if Ray uses one. Ray must be 2.52 or
later.

Start Ray with `RAY_worker_niceness=0` if other work shares the nodes: its workers otherwise run at nice 15.
"""

import contextlib
import json
import logging
import math
import os
import secrets
import signal
import site
import sys
import threading
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from tqperf.cluster import head
from tqperf.cluster.child import Child, accepts
from tqperf.durations import STARTUP_DEADLINE_S
from tqperf.errors import InputError, MeasurementError, PreflightError
from tqperf.redaction import redact_text
from tqperf.results.files import replacing

_START_ATTEMPTS = 2  # on a loaded host Ray sometimes fails to start, and works when tried again
EMBEDDED_ENV = {
    "HOME": "{scratch}",
    "TMPDIR": "{scratch}",  # so that what a killed worker leaves there goes with Ray
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_worker_niceness": "0",
    # Idle workers would never be used, since every actor has an environment of its own.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
_AUTH_MODE = "RAY_AUTH_MODE"
_UNSEEN = (
    "tqperf cannot see any process of the Ray cluster at '{}', and that is how Ray finds the node to join. Run tqperf "
    "on one of the cluster's nodes. A container beside the node must share its /tmp/ray, its /dev/shm and its "
    "processes (Kubernetes: `shareProcessNamespace: true`; Docker: --pid container:NAME)."
)
_ahead: dict[int, Child] = {}


def resolve_address(address: str | None) -> str | None:
    """The cluster to join, or None for an embedded one."""
    chosen = address or os.environ.get("RAY_ADDRESS")
    return None if chosen in (None, "", "local") else chosen


@contextlib.contextmanager
def starting_ahead(cpus: int, deadline_s: float = STARTUP_DEADLINE_S) -> Iterator[None]:
    """Begin starting an embedded Ray while the caller does other things. The next `embedded_ray(cpus)` takes it."""
    with _spawn_head(cpus, {}, deadline_s) as child:
        _ahead[cpus] = child
        try:
            yield
        finally:
            _ahead.pop(cpus, None)


@contextlib.contextmanager
def embedded_ray(
    cpus: int = 8, resources: Mapping[str, float] | None = None, deadline_s: float = STARTUP_DEADLINE_S
) -> Iterator[str]:
    """Start a Ray head that nothing off this host can reach, and yield its address.

    `cpus` are logical: TransferQueue reserves one for each of its actors, whatever the host has.
    """
    for attempt in range(1, _START_ATTEMPTS + 1):
        started = None if resources else _ahead.pop(cpus, None)
        with started or _spawn_head(cpus, resources or {}, deadline_s) as child:
            address_file = child.scratch / "address"
            try:
                child.wait_until(address_file.exists, deadline_s)
            except MeasurementError:
                if attempt == _START_ATTEMPTS:
                    raise
                continue
            yield address_file.read_text()
            return


@contextlib.contextmanager
def connected(address: str | None = None, cpus: int = 8, deadline_s: float = STARTUP_DEADLINE_S) -> Iterator[None]:
    """Connect to the cluster at `address`, or to an embedded one if it is None. Ends only what it started."""
    with contextlib.ExitStack() as stack:
        embedded = address is None
        if address is None:
            address = stack.enter_context(embedded_ray(cpus, deadline_s=deadline_s))
        import ray

        if ray.is_initialized():
            raise PreflightError("This process is already connected to Ray. Call ray.shutdown() and pass its address.")
        if embedded:
            # What RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 sets at import: keep 127.0.0.1 as it is.
            constants: Any = ray._private.ray_constants
            stack.callback(setattr, constants, "ENABLE_RAY_CLUSTER", constants.ENABLE_RAY_CLUSTER)
            constants.ENABLE_RAY_CLUSTER = False
            stack.callback(_set_auth_mode, os.environ.get(_AUTH_MODE))
            _set_auth_mode("token")
        worker: Any = ray._private.worker
        stack.callback(setattr, worker, "print_to_stdstream", worker.print_to_stdstream)
        worker.print_to_stdstream = _tell_notice
        stack.callback(_leave)
        _join(address)
        yield


def _tell_notice(notice: Mapping[str, Any], ignore_prefix: bool = False) -> None:
    """Ray would print it to stdout, into a command's JSON. Its advice against starting many actors is left out."""
    for line in notice["lines"]:
        if "worker processes have been started" not in line:
            print(f"Ray: {redact_text(line)}", file=sys.stderr)


def _spawn_head(cpus: int, resources: Mapping[str, float], deadline_s: float) -> Child:
    command = [sys.executable, "-P", head.__file__, str(cpus), json.dumps(dict(resources))]
    # The private home folder must hide neither the token nor packages from `pip install --user`.
    env = EMBEDDED_ENV | {_AUTH_MODE: "token"} | _token_setting() | {"PYTHONUSERBASE": site.getuserbase()}
    waits = {
        "RAY_raylet_start_wait_time_s": deadline_s,
        "RAY_worker_register_timeout_seconds": deadline_s,
        "RAY_agent_register_timeout_ms": 1000 * deadline_s,
    }
    # Ray's own waits would otherwise end first. It keeps them in 32 bits.
    env |= {name: str(math.ceil(min(wait, 2**31 - 1))) for name, wait in waits.items() if name not in os.environ}
    return Child("The embedded Ray", command, env)


def _set_auth_mode(mode: str | None) -> None:
    import ray

    os.environ.pop(_AUTH_MODE, None)
    if mode is not None:
        os.environ[_AUTH_MODE] = mode
    native: Any = ray._raylet
    native.Config.initialize("")  # Ray read the variable when it was imported


def _token_setting() -> dict[str, str]:
    """The token that the driver will find: the user's, made as a plain `ray.init()` would if there is none."""
    if os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH"):
        return {}
    path = Path.home() / ".ray" / "auth_token"
    try:
        if not os.path.exists(path) or not os.path.getsize(path):  # a full disk can have left an empty one
            with replacing(path) as draft:
                draft.touch(mode=0o600)
                draft.write_text(secrets.token_hex(32))
    except InputError as error:
        raise PreflightError(f"{error} Ray needs that token, or RAY_AUTH_TOKEN.") from error
    return {"RAY_AUTH_TOKEN_PATH": str(path)}


def _join(address: str) -> None:
    import ray

    advice = "Check the address and `ray status`, or leave out --ray-address and RAY_ADDRESS for an embedded Ray."
    if address != "auto":
        try:
            parts = urlsplit(address if "://" in address else f"//{address}")
            host, port = parts.hostname, parts.port
        except ValueError:
            host = port = None
        # Ray itself would keep trying for minutes.
        if not host or not port or not accepts(host, port, timeout_s=5):
            raise PreflightError(f"No Ray cluster answers at '{address}' (HOST:PORT). {advice}")
        # Ray would look for a minute. Releases without this function go by the address instead.
        find_nodes = getattr(ray._private.services, "find_node_ids", None)
        if find_nodes and "://" not in address and not find_nodes():
            raise PreflightError(_UNSEEN.format(address))
    try:
        _init(address)
        # Among nodes that share a host, Ray may pick one in another network namespace. The driver would then give
        # out an address that is not its own, and any large object would wait for good.
        own = {entry.address for entries in psutil.net_if_addrs().values() for entry in entries}
        local = sorted(own & {node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]})
        if local and "://" not in address and ray.util.get_node_ip_address() not in own:
            _leave()
            _init(address, _node_ip_address=local[0])
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        if "No node info found" in str(error.__cause__):  # the nodes that it saw were another cluster's
            raise PreflightError(_UNSEEN.format(address)) from error
        raise PreflightError(f"Cannot join the Ray cluster at '{address}': {error} {advice}") from error


def _init(address: str, **options: Any) -> None:
    import ray

    # Ray puts the working folder first on every worker's path, where a checkout would hide the version under test.
    with contextlib.chdir("/"), _keeping_sigterm():
        namespace = f"tqperf-{uuid.uuid4().hex}"
        ray.init(address, namespace=namespace, log_to_driver=False, logging_level=logging.ERROR, **options)


def _leave() -> None:
    import ray

    with _keeping_sigterm():
        ray.shutdown()


@contextlib.contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray replaces the handler as it joins, and removes it as it leaves."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
