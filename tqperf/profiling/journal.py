"""One process's file of a profile, and the thread that notes the calls which do not return.

A call is appended as soon as it has ended, so memory is bounded and a worker that Ray kills has lost no finished one.
"""

import atexit
import fcntl
import os
import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any

from tqperf.probe.underway import OpenOperation
from tqperf.profiling.format import SUFFIX, alive_line, call_line, served_line

WATCH_S = 0.5  # how often open calls are looked at, and the age from which they are noted
_LOWEST_DESCRIPTOR = 512


class Journal:
    def __init__(self, folder: Path, header: bytes, on_error: Callable[[Exception], None]) -> None:
        self._process = {"host": socket.gethostname(), "pid": os.getpid()}
        self._path = folder / "{host}-{pid}{suffix}".format(**self._process, suffix=SUFFIX)
        self._on_error = on_error
        # The garbage collector or a signal's handler can end a call on a thread that is writing another.
        self._lock = threading.RLock()
        self._open: dict[OpenOperation, dict[str, Any]] = {}
        self._noted: dict[OpenOperation, list[bool]] = {}  # which of its spans had ended
        self._closed = threading.Event()
        folder.mkdir(parents=True, exist_ok=True)
        self._open_file()
        self._write(header)
        threading.Thread(target=self._watch, name="tqperf-open-calls", daemon=True).start()
        # The file stays open, since the program's own exit handlers may run later and make calls.
        atexit.register(self._note_open_calls)

    def begin(self, operation: OpenOperation, identity: dict[str, Any]) -> None:
        self._open[operation] = identity | self._process

    def end(self, operation: OpenOperation, details: Mapping[str, Any]) -> None:
        with self._lock:
            self._noted.pop(operation, None)
            self._write(call_line(operation, self._open.pop(operation) | dict(details)))

    def served(self, entry: Sequence[Any]) -> None:
        with self._lock:
            self._write(served_line(entry))

    def close(self) -> None:
        atexit.unregister(self._note_open_calls)
        if not self._inherited():
            self._note_open_calls()
            with self._lock:
                if not self._closed.is_set() and self._holds_file():
                    os.close(self._descriptor)
                self._closed.set()

    def _inherited(self) -> bool:
        """A forked child has its parent's journal and exit handlers, and must leave both alone."""
        return bool(self._process["pid"] != os.getpid())

    def _watch(self) -> None:
        while not self._closed.wait(WATCH_S):
            self._note_open_calls(WATCH_S)

    def _note_open_calls(self, least_age_s: float = 0) -> None:
        """A call is written again only when it has moved on. Otherwise one short line says that it is still open."""
        if self._inherited():
            return
        try:
            with self._lock:
                lines = []
                for operation, identity in self._open.copy().items():
                    spans = list(operation.calls)
                    state = [each.end is None for each in spans]
                    due = spans and state[0] and perf_counter() - spans[0].start >= least_age_s
                    if due and self._noted.get(operation) != state:
                        self._noted[operation] = state
                        lines.append(call_line(operation, identity | {"open": True}))
                if self._noted:
                    self._write(b"".join([*lines, alive_line()]))
        except Exception as error:
            self._closed.set()
            self._on_error(error)

    def _open_file(self) -> None:
        self._descriptor = first = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        # Low numbers are given out first, so another thread could get one between `_holds_file` and the write.
        with suppress(OSError):
            self._descriptor = fcntl.fcntl(first, fcntl.F_DUPFD_CLOEXEC, _LOWEST_DESCRIPTOR)
            os.close(first)
        self._identity = os.fstat(self._descriptor)

    def _holds_file(self) -> bool:
        """The program may have closed the descriptor, and have got its number again for a file of its own."""
        try:
            return os.path.samestat(os.fstat(self._descriptor), self._identity)
        except OSError:
            return False

    def _write(self, lines: bytes) -> None:
        if self._closed.is_set():
            return
        if not self._holds_file():
            self._open_file()
        while lines:
            lines = lines[os.write(self._descriptor, lines) :]
