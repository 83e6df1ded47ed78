"""Patches that can be taken back, and those that look into TransferQueue's use of ZeroMQ.

They note each message that an operation sends or gets, so that client and server can be joined, and each wait for
one of the client's pooled sockets, which TransferQueue has had since 0.1.11.
"""

import asyncio
import functools
import importlib
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from time import perf_counter
from typing import Any

from tqperf.probe.recorder import current, span
from tqperf.probe.stages import SOCKET_WAIT

_FIELDS = {"request_id", "request_type"}


class Patches:
    def __init__(self) -> None:
        self._originals: list[tuple[Any, str, Any]] = []

    def replace(self, owner: Any, attribute: str, value: Any) -> None:
        self._originals.append((owner, attribute, inspect.getattr_static(owner, attribute)))
        setattr(owner, attribute, value)

    def remove(self) -> None:
        while self._originals:
            setattr(*self._originals.pop())


def message_class() -> Any:
    """The class through which every process encodes and decodes, or None if this TransferQueue has none like it."""
    try:
        found = importlib.import_module("transfer_queue.utils.zmq_utils").ZMQMessage
        is_alike = callable(found.serialize) and inspect.ismethod(found.deserialize)
    except (AttributeError, ImportError):
        return None
    return found if is_alike and inspect.signature(found).parameters.keys() >= _FIELDS else None


def note_messages(patches: Patches) -> None:
    """After the other probes, so that a message belongs to the span that waits and not to the one that encodes."""
    if not (messages := message_class()):
        return
    patches.replace(messages, "serialize", _noted(messages.serialize, decodes=False))
    patches.replace(messages, "deserialize", classmethod(_noted(messages.deserialize.__func__, decodes=True)))


def _noted(convert: Callable[..., Any], decodes: bool) -> Callable[..., Any]:
    @functools.wraps(convert)
    def noting(owner: Any, *args: Any, **kwargs: Any) -> Any:
        start = perf_counter()
        result = convert(owner, *args, **kwargs)
        if call := current.get():
            call.operation.messages.append(((result if decodes else owner).request_id, call, start, perf_counter()))
        return result

    return noting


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
