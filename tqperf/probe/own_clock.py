"""For how long a request keeps a server's thread, as if the server had a core to itself.

Wall time would count the clients' turns on a small host's cores, and CPU time would miss a handler that waits. So this
is wall time less the time in the kernel's run queue, with the CPU time that it took to receive the request.
"""

import contextlib
import os
from pathlib import Path
from threading import local
from time import perf_counter, thread_time

_SCHEDULED = Path("/proc/thread-self/schedstat")


class OwnClock(local):
    def __init__(self) -> None:
        self._file = None
        with contextlib.suppress(OSError):  # some sandboxes do not tell it, and then wall time must do
            self._file = _SCHEDULED.open("rb", buffering=0)
        self._cpu_s, self._began = thread_time(), 0.0

    def start(self) -> None:
        receiving_s = thread_time() - self._cpu_s
        self._began = self._now() - receiving_s

    def stop(self) -> float:
        ended, self._cpu_s = self._now(), thread_time()
        return ended - self._began

    def _now(self) -> float:
        """A clock that stands while the thread waits for a core."""
        while True:
            queued_ns, moment = self._queued_ns(), perf_counter()
            if self._queued_ns() == queued_ns:  # or the thread lost its core between the two readings
                return moment - queued_ns / 1e9

    def _queued_ns(self) -> int:
        return int(os.pread(self._file.fileno(), 128, 0).split()[1]) if self._file else 0
