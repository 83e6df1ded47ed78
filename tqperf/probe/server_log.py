"""What a process notes of itself: the requests that it serves, and its garbage collections.

Times are `perf_counter`'s. Entries are plain tuples, which the garbage collector soon leaves alone.
"""

import functools
import gc
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import local
from time import perf_counter
from typing import Any, NamedTuple

from tqperf.probe.patches import Patches, message_class
from tqperf.probe.recorder import current, this_thread

MOST_ENTRIES = 300_000
_NOT_CALLS = ("HANDSHAKE", "ACK", "RESPONSE", "ERROR")


class Served(NamedTuple):
    request: str
    reply: str
    kind: str  # TransferQueue's name for the request
    thread: int
    arrived: float
    decoded: float
    worked: float
    encoded: float
    sent: float


@dataclass(frozen=True)
class Log:
    served: list[tuple[Any, ...]] = field(default_factory=list)
    collections: list[tuple[float, float]] = field(default_factory=list)  # each one's start and end


class Collections:
    """An instrument. A collection holds up every Python thread of its process."""

    def __init__(self, process: str = "") -> None:
        self._process = process
        self._spans: deque[tuple[float, float]] = deque(maxlen=MOST_ENTRIES)
        self._began = self._since = self._until = 0.0
        gc.callbacks.append(self._note)

    def _note(self, phase: str, _: object) -> None:
        if phase == "start":
            self._began = perf_counter()
        else:
            self._spans.append((self._began, perf_counter()))

    def taken(self) -> list[tuple[float, float]]:
        return _emptied(self._spans)

    def remove(self) -> None:
        gc.callbacks.remove(self._note)

    def start(self, kind: str) -> None:
        self._since = perf_counter()

    def stop(self) -> None:
        self._until = perf_counter()

    def drain(self) -> dict[str, Any]:
        seconds = sum(end - start for start, end in self.taken() if self._since <= start < self._until)
        return {"gc_by_process_s": {self._process: seconds}}


class _InHand(local):
    request: tuple[str, str, float, float] | None = None
    answered: tuple[Any, ...] | None = None


def note_requests(patches: Patches, record: Callable[[tuple[Any, ...]], None]) -> None:
    """A server's thread decodes a request, encodes the reply and sends it, so no handler needs a probe."""
    import zmq

    messages = message_class()
    decode, encode, send = messages.deserialize.__func__, messages.serialize, zmq.Socket.send_multipart
    in_hand = _InHand()

    @functools.wraps(decode)
    def decoding(cls: Any, *args: Any, **kwargs: Any) -> Any:
        arrived = perf_counter()
        message = decode(cls, *args, **kwargs)
        # An enum's `name` is a property in Python, and costs as much as the rest of this function.
        if current.get() is None and not (kind := message.request_type._name_).endswith(_NOT_CALLS):
            in_hand.request = message.request_id, kind, arrived, perf_counter()
        return message

    @functools.wraps(encode)
    def encoding(message: Any, *args: Any, **kwargs: Any) -> Any:
        worked = perf_counter()
        frames = encode(message, *args, **kwargs)
        if in_hand.request and current.get() is None:
            (request, kind, arrived, decoded), in_hand.request = in_hand.request, None
            in_hand.answered = (
                request,
                message.request_id,
                kind,
                this_thread.id,
                arrived,
                decoded,
                worked,
                perf_counter(),
            )
        return frames

    @functools.wraps(send)
    def sending(*args: Any, **kwargs: Any) -> Any:
        result = send(*args, **kwargs)
        if answered := in_hand.answered:
            in_hand.answered = None
            record((*answered, perf_counter()))
        return result

    patches.replace(messages, "deserialize", classmethod(decoding))
    patches.replace(messages, "serialize", encoding)
    patches.replace(zmq.Socket, "send_multipart", sending)


class ServerLog:
    """Of the controller or a storage unit, from its creation until `remove`. It keeps the latest entries."""

    def __init__(self) -> None:
        self._served: deque[tuple[Any, ...]] = deque(maxlen=MOST_ENTRIES)
        self._patches = Patches()
        note_requests(self._patches, self._served.append)
        self._collections = Collections()

    def taken(self) -> Log:
        return Log(_emptied(self._served), self._collections.taken())

    def remove(self) -> None:
        self._patches.remove()
        self._collections.remove()


def start_log(server: Any) -> bool:
    """Run inside a server. False if its TransferQueue does not pass messages as the known releases do."""
    if found := message_class() is not None:
        server._tqperf_log = ServerLog()
    return found


def take_log(server: Any) -> Log:
    log: ServerLog = server._tqperf_log
    return log.taken()


def _emptied(entries: deque[Any]) -> list[Any]:
    """Another thread may be adding to them."""
    return [entries.popleft() for _ in range(len(entries))]
