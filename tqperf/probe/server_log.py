"""What a process notes of itself: the requests that it serves, and its garbage collections.

Times are `perf_counter`'s. Entries are plain tuples, which the garbage collector soon leaves alone.
"""

import gc
from collections import deque
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

from tqperf.probe.own_clock import OwnClock
from tqperf.probe.patches import Patches, message_class, note_messages

MOST_ENTRIES = 300_000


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
    own_s: float | None = None  # for which it kept its thread, less the thread's waits for a core


@dataclass(frozen=True)
class Log:
    served: list[tuple[Any, ...]] = field(default_factory=list)
    collections: list[tuple[float, float]] = field(default_factory=list)  # each one's start and end

    def extend(self, later: "Log") -> None:
        self.served.extend(later.served)
        self.collections.extend(later.collections)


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


class ServerLog:
    """Of the controller or a storage unit, from its creation until `remove`. It keeps the latest entries."""

    def __init__(self, with_own_time: bool = False) -> None:
        self._served: deque[tuple[Any, ...]] = deque(maxlen=MOST_ENTRIES)
        self._patches = Patches()
        if with_own_time:
            clock = OwnClock()
            note_messages(self._patches, lambda entry: self._served.append((*entry, clock.stop())), clock.start)
        else:
            note_messages(self._patches, self._served.append)
        self._collections = Collections()

    def taken(self) -> Log:
        return Log(_emptied(self._served), self._collections.taken())

    def remove(self) -> None:
        self._patches.remove()
        self._collections.remove()


def start_log(server: Any, with_own_time: bool = False) -> bool:
    """Run inside a server. False if its TransferQueue does not pass messages as the known releases do."""
    if found := message_class() is not None:
        server._tqperf_log = ServerLog(with_own_time)
    return found


def take_log(server: Any) -> Log:
    """Run inside a server. It is empty if none was started."""
    log: ServerLog | None = getattr(server, "_tqperf_log", None)
    return log.taken() if log else Log()


def _emptied(entries: deque[Any]) -> list[Any]:
    """Another thread may be adding to them."""
    return [entries.popleft() for _ in range(len(entries))]
