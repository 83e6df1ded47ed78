"""Patches that can be taken back, and those that look into TransferQueue's use of ZeroMQ.

They note each message that an operation or a server sends or gets, so that the two can be joined, and each wait for
one of the client's pooled sockets, which TransferQueue has had since 0.1.11.
"""

import asyncio
import functools
import importlib
import inspect
from collections.abc import Callable
from threading import local
from time import perf_counter
from typing import Any

from tqperf.probe.points import Probe
from tqperf.probe.recorder import OpenSpan, current, this_thread
from tqperf.probe.stages import SOCKET_WAIT

_FIELDS = {"request_id", "request_type"}
_NOT_CALLS = ("HANDSHAKE", "ACK", "RESPONSE", "ERROR")
_LEASE = Probe(":ZMQSocketPool.alease", SOCKET_WAIT)
OnServed = Callable[[tuple[Any, ...]], None]  # takes the fields of a `Served`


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


class _InHand(local):
    request: tuple[str, str, float, float] | None = None
    answered: tuple[Any, ...] | None = None


def note_messages(patches: Patches, served: OnServed | None = None, arriving: Callable[[], None] | None = None) -> None:
    """Place this after the other probes, so that a message belongs to the span that waits, not to one that encodes.

    A server's thread decodes a request, encodes the reply and sends it, so no handler needs a probe. Each such request
    is passed to `served`. `arriving` is called before each message is decoded.
    """
    import zmq

    if not (messages := message_class()):
        return
    decode, encode, send = messages.deserialize.__func__, messages.serialize, zmq.Socket.send_multipart
    in_hand, current_call = _InHand(), current.get

    @functools.wraps(decode)
    def decoding(*args: Any, **kwargs: Any) -> Any:
        if arriving:
            arriving()
        start = perf_counter()
        message = decode(*args, **kwargs)
        if call := current_call():
            call.operation.messages.append((message.request_id, call, start, perf_counter()))
        # An enum's `name` is a property in Python, and costs as much as the rest of this function.
        elif served and not (kind := message.request_type._name_).endswith(_NOT_CALLS):
            in_hand.request = message.request_id, kind, start, perf_counter()
        return message

    @functools.wraps(encode)
    def encoding(*args: Any, **kwargs: Any) -> Any:
        start = perf_counter()
        frames = encode(*args, **kwargs)
        if call := current_call():
            call.operation.messages.append((args[0].request_id, call, start, perf_counter()))
        elif in_hand.request:
            (request, kind, arrived, decoded), in_hand.request = in_hand.request, None
            reply = args[0].request_id
            in_hand.answered = request, reply, kind, this_thread.id, arrived, decoded, start, perf_counter()
        return frames

    @functools.wraps(send)
    def sending(*args: Any, **kwargs: Any) -> Any:
        result = send(*args, **kwargs)
        if (answered := in_hand.answered) and served:
            in_hand.answered = None
            served((*answered, perf_counter()))
        return result

    patches.replace(messages, "deserialize", classmethod(decoding))
    patches.replace(messages, "serialize", encoding)
    if served:
        patches.replace(zmq.Socket, "send_multipart", sending)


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
        return _Awaited(found) if isinstance(found, asyncio.Semaphore) and found.locked() else found

    patches.replace(pool, "_permit", permitting)


class _Awaited:
    """In a burst, most requests wait, so this does without the generators of `span` and `asynccontextmanager`."""

    __slots__ = ("_permit",)

    def __init__(self, permit: asyncio.Semaphore) -> None:
        self._permit = permit

    async def __aenter__(self) -> None:
        parent = current.get()
        call = parent and OpenSpan(_LEASE, SOCKET_WAIT, parent, parent.operation)
        try:
            await self._permit.acquire()
        finally:
            if call:
                call.close()

    async def __aexit__(self, *_: object) -> None:
        self._permit.release()
