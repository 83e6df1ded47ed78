"""A run whose entry in Prefect is deleted, or whose `serve` is killed, is out of everybody's reach. It stops itself.

So does one that is suspended, which Prefect would later start from its beginning.
"""

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from pathlib import Path

import httpx
import psutil
from prefect import get_client, get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import Abort, ObjectNotFound, Pause, TerminationSignal
from prefect.states import Cancelled, Crashed

from tqperf.errors import MeasurementError, StoreError
from tqperf.results.store import Store
from tqperf.tasks.flow_runs import optional, read_runs, this_run, without_retries

SERVED_BY = "TQPERF_SERVED_BY"  # a variable of the runs that `serve` starts, and their label in Prefect
_SERVE_GONE = "`tqperf serve` died during this run."
_SUSPENDED = (
    "A measuring run cannot be suspended and resumed, since its processes and their state would be gone. It is "
    "cancelled, and what it had measured is stored. Retry starts a new run."
)
# Each look makes the server work, and it may share a host with the measurement.
_LOOK_EVERY_S = 3
# By then `serve` or a worker would have killed the run, so there is none.
_LONGEST_CANCELLING_S = 35


def process_name(pid: int) -> str:
    """With the boot, since after the next one another process may have that id."""
    return f"{socket.gethostname()} {pid} {Path('/proc/sys/kernel/random/boot_id').read_text().strip()}"


@contextmanager
def until_abandoned() -> Iterator[None]:
    """Interrupt the block as a cancellation does, and end the flow run as cancelled."""
    run, over = this_run(), threading.Event()
    served_by = os.environ.get(SERVED_BY) if run.deployment_id else None
    reasons: list[str] = []

    def orphaned() -> str | None:
        if not (served_by and _has_ended(served_by)):
            return None
        for descriptor in (1, 2):  # pipes to `serve`, and Prefect's log exits the process on a broken one
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        return _SERVE_GONE

    def watch() -> None:
        # One client for all looks: making one takes 50 ms of CPU time, which would fall into timed calls.
        with without_retries(), get_client(sync_client=True) as client:
            while not over.wait(_LOOK_EVERY_S):
                if (reason := orphaned() or _reason_in_prefect(client)) and not over.is_set():
                    reasons.append(reason)
                    os.kill(os.getpid(), signal.SIGTERM)
                    return

    if served_by:
        # Ctrl-C in its terminal reaches this process too, but is for `serve`, which cancels the run in order.
        signal.signal(signal.SIGINT, lambda *_: None)
        with optional() as client:
            client.update_flow_run_labels(run.id, {SERVED_BY: served_by})
    if threading.current_thread() is threading.main_thread():  # elsewhere Prefect does not handle SIGTERM
        threading.Thread(target=copy_context().run, args=(watch,), daemon=True).start()
    try:
        yield
    except (TerminationSignal, SystemExit, Pause) as signalled:
        over.set()
        if isinstance(signalled, Pause):
            reasons.append(_SUSPENDED)
        if not (reason := reasons[0] if reasons else orphaned()):
            raise
        get_run_logger().warning(reason, extra={"send_to_api": False})
        try:
            with without_retries(), get_client(sync_client=True) as client, suppress(ObjectNotFound):
                client.set_flow_run_state(run.id, Cancelled(message=reason), force=True)
        except httpx.TransportError:
            # The server has ended with `serve`, and Prefect would try it for minutes. The next `serve` sets the state.
            os._exit(MeasurementError.exit_status)
        raise Abort(reason) from None
    finally:
        over.set()


def end_orphans(store: Store) -> Iterator[str]:
    """End in Prefect the runs that a killed `serve` on this host has left running there, and yield their names."""
    with get_client(sync_client=True) as client:
        for run in read_runs(client, {"state": {"type": {"any_": ["RUNNING", "CANCELLING"]}}}):
            if SERVED_BY in run.labels and _has_ended(str(run.labels[SERVED_BY])):
                state = Crashed
                with suppress(StoreError):
                    if any(store.outcome(run_id).cancelled for run_id in set(run.tags) & set(store.run_ids())):
                        state = Cancelled
                client.set_flow_run_state(run.id, state(message=_SERVE_GONE), force=True)
                yield run.name


def _has_ended(name: str) -> bool:
    """False for a process on another host."""
    host, pid, _ = name.split()
    try:
        ended = process_name(int(pid)) != name or psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        ended = True
    return ended and host == socket.gethostname()


def _reason_in_prefect(client: SyncPrefectClient) -> str | None:
    try:
        state = client.read_flow_run(this_run().id).state
    except ObjectNotFound:
        return "This run was deleted."
    except httpx.HTTPError:  # a server that restarts must not cost the night's measurement
        return None
    if state and state.name == "Suspended":
        return _SUSPENDED
    stopped = state and (state.is_cancelling() or state.is_cancelled())
    if state and stopped and time.time() - state.timestamp.timestamp() > _LONGEST_CANCELLING_S:
        return "This run was cancelled."
    return None
