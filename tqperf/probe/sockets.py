"""Notes when a request waits for one of the client's pooled sockets, which TransferQueue has had since 0.1.11."""

import asyncio
import functools
import importlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from tqperf.probe.patches import Patches
from tqperf.probe.recorder import span
from tqperf.probe.stages import SOCKET_WAIT


def note_socket_waits(patches: Patches) -> None:
    """A request that finds a socket free gets no span."""
    try:
        pool = importlib.import_module("transfer_queue.utils.zmq_utils").ZMQSocketPool
        permit = pool._permit
    except (AttributeError, ImportError):
        return

    @functools.wraps(permit)
    def permitting(*args: Any, **kwargs: Any) -> Any:
        found = permit(*args, **kwargs)
        return _awaited(found) if isinstance(found, asyncio.Semaphore) and found.locked() else found

    patches.replace(pool, "_permit", permitting)


@asynccontextmanager
async def _awaited(permit: asyncio.Semaphore) -> AsyncIterator[None]:
    with span(SOCKET_WAIT, "ZMQSocketPool.alease"):
        await permit.acquire()
    try:
        yield
    finally:
        permit.release()
