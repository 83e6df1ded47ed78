"""Probes this process's TransferQueue, and records each call that the program makes to it, once.

Every `kv_` function, client method and checkpoint, once, under its own name. Its `op` is `put`, `get`, `list`, `clear`,
`tag` (a write of tags alone), `meta`, `status` or `checkpoint`. Bytes are those of tensors, arrays, strings, bytes and
numbers, inside containers too; other values get a warning. Keys, data and the names of partitions are never recorded.

`tq.init` and `tq.close` are not recorded, so a job that hangs in `tq.init` leaves an empty folder. `tq.init` hangs
unless Ray has a free CPU for the controller and one for each storage unit.

- The program, and any Python that it starts: Through `PYTHONPATH`, which `python -I`, `-E` and `-S` bypass. It need not
  have tqperf, and its own `sitecustomize` still runs.
- Ray workers: Through the job's `runtime_env`. Every node must see the folder and tqperf under the same paths.
- One whose own `runtime_env` sets `PYTHONPATH`: Only if the value includes `${PYTHONPATH}`.

A call is written when it ends, and every half second once it is that old, so a kill hides only calls younger than a
second. If recording fails, the process says so on stderr and goes on.
"""

import atexit
import fcntl
import functools
import inspect
import itertools
import os
import socket
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from types import FrameType, MethodType
from typing import Any

from tqperf.probe.footprint import footprints
from tqperf.probe.install import Probes
from tqperf.probe.points import Probe
from tqperf.probe.recorder import OpenOperation, OpenSpan, Recorder, current
from tqperf.profiling.format import SUFFIX, alive_line, call_line, header_line, served_line
from tqperf.profiling.payload import changed_samples, describe

WATCH_S = 0.5  # how often open calls are looked at, and the age from which they are noted
_READINGS_AN_AGE = 500  # a process is read less often as it ages, so that days of idling add little to its file
_LOOKUP = "AsyncTransferQueueClient.async_kv_retrieve_meta"  # turns keys into the controller's indexes
_LOWEST_DESCRIPTOR = 512
_Begun = tuple["Journal", OpenSpan, dict[str, Any]]  # with the call's arguments by name


class Journal:
    """One process's file of a profile, and the thread that notes its size and the calls which do not return.

    A call is appended as soon as it has ended, so memory is bounded and a worker that Ray kills loses no finished one.
    """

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
        """No program runs in a server that could have taken the descriptor, so it is spared that check."""
        with self._lock:
            self._append(served_line(entry))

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
        began = due = perf_counter()
        while not self._closed.wait(WATCH_S):
            now = perf_counter()
            if with_size := now >= due:
                due = now + (now - began) / _READINGS_AN_AGE
            self._note_open_calls(WATCH_S, with_size)

    def _note_open_calls(self, least_age_s: float = 0, with_size: bool = False) -> None:
        """A call is written again only when it has moved on. Otherwise one short line says that it is still open."""
        if self._inherited():
            return
        try:
            size = _own_size() if with_size else {}
            with self._lock:
                lines = []
                for operation, identity in self._open.copy().items():
                    spans = list(operation.calls)
                    state = [each.end is None for each in spans]
                    due = spans and state[0] and perf_counter() - spans[0].start >= least_age_s
                    if due and self._noted.get(operation) != state:
                        self._noted[operation] = state
                        lines.append(call_line(operation, identity | {"open": True}))
                if self._noted or size:
                    self._write(b"".join([*lines, alive_line(size)]))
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
        if not self._closed.is_set() and not self._holds_file():
            self._open_file()
        self._append(lines)

    def _append(self, lines: bytes) -> None:
        while lines and not self._closed.is_set():
            lines = lines[os.write(self._descriptor, lines) :]


class Recording(Recorder):
    def __init__(self, folder: Path, complain: Callable[[str], None]) -> None:
        super().__init__()
        self._folder, self._complain = folder, complain
        self._journals: dict[int, Journal] = {}  # by process id, since a forked child inherits this object
        self._opening = threading.Lock()
        self._ids = itertools.count()
        self._pid = os.getpid()
        self._stopped = False
        self._probes = Probes(self, served=self._served)
        _rebind_client()

    def remove(self) -> None:
        self._stopped = True
        self._probes.remove()
        _rebind_client()
        while self._journals:
            self._journals.popitem()[1].close()

    def reads_result(self, point: Probe) -> bool:
        return point.name == _LOOKUP

    def wrap(self, function: Callable[..., Any], point: Probe) -> Callable[..., Any]:
        probed = super().wrap(function, point)
        if point.op is None:
            return probed
        names = list(inspect.signature(function).parameters)

        @functools.wraps(function)
        def blocking(*args: Any, **kwargs: Any) -> Any:
            if _inside_call() or not (begun := self._begin(point, _site(sys._getframe()), names, args, kwargs)):
                return probed(*args, **kwargs)
            try:
                result = function(*args, **kwargs)
            except BaseException:
                self._end(begun, None, failed=True)
                raise
            self._end(begun, result)
            return result

        async def recorded(site: str | None, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
            if not (begun := self._begin(point, site, names, args, kwargs)):
                return await function(*args, **kwargs)
            try:
                result = await function(*args, **kwargs)
            except BaseException:
                self._end(begun, None, failed=True)
                raise
            self._end(begun, result)
            return result

        if inspect.iscoroutinefunction(function):
            return _CoroutineFunction(function, probed, recorded)
        return blocking

    def _begin(
        self, point: Probe, site: str | None, names: Sequence[str], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> _Begun | None:
        if self._stopped:
            return None
        try:
            journal = self._journals.get(os.getpid()) or self._open_journal()
        except Exception as error:
            self._stop(error)
            return None
        arguments = dict(zip(names, args, strict=False), **kwargs)
        tags_only = point.op == "put" and "data" not in names and arguments.get("fields") is None
        operation = OpenOperation("tag" if tags_only else str(point.op), self.missing)
        journal.begin(operation, {"id": next(self._ids), "call": point.name.rpartition(".")[2], "site": site})
        return journal, OpenSpan(point, point.stage, None, operation), arguments

    def _end(self, begun: _Begun, result: Any, failed: bool = False) -> None:
        journal, root, arguments = begun
        root.close()
        operation = root.operation
        try:
            looked_up = [span.result for span in operation.calls if span.result is not None]
            details = describe(operation.kind, arguments, result)
            if not failed and (indexes := changed_samples(operation.kind, arguments, result, looked_up)) is not None:
                details["indexes"] = indexes
        except Exception:  # the program may pass anything, and a call without its size is still a call
            details = {}
        try:
            if not self._stopped:
                journal.end(operation, details | {"failed": failed})
        except Exception as error:
            self._stop(error)
        operation.forget()

    def _served(self, entry: tuple[Any, ...]) -> None:
        try:
            if not self._stopped:
                (self._journals.get(os.getpid()) or self._open_journal()).served(entry)
        except Exception as error:
            self._stop(error)

    def _open_journal(self) -> Journal:
        pid = os.getpid()
        with self._opening:
            if pid not in self._journals:
                # Ray must not be called in a forked child.
                actor = _actor_name() if pid == self._pid else None
                header = header_line(self._probes.version, self._probes.warnings, actor)
                self._journals[pid] = Journal(self._folder, header, self._stop)
        return self._journals[pid]

    def _stop(self, error: Exception) -> None:
        if not self._stopped:
            self._stopped = True
            self._complain(f"recording stopped, and the job goes on: {error!r}")
            # Left open, its thread would report the calls that are no longer followed as hanging.
            if journal := self._journals.get(os.getpid()):
                journal.close()


class _CoroutineFunction:
    """Stands in for a coroutine function, and sees where it is called.

    An `async def` could not: under `gather` or `create_task`, its body starts when the caller's frame has gone.
    """

    def __init__(self, function: Any, probed: Callable[..., Any], recorded: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        # With these, `inspect.iscoroutinefunction` still holds.
        self.__code__, self.__defaults__, self.__kwdefaults__ = function.__code__, None, None
        self._name, self._probed, self._recorded = function.__qualname__, probed, recorded

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _inside_call():
            return self._probed(*args, **kwargs)
        return self._recorded(_site(sys._getframe()), args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        """Pickled by name, as a function is."""
        return str(self._name)


def _own_size() -> dict[str, int]:
    with suppress(OSError, KeyError):  # a program that has run out of descriptors is still recorded
        return footprints({"own": os.getpid()}, None)["own"]._asdict()
    return {}


def _inside_call() -> bool:
    span = current.get()
    return span is not None and not span.operation.ended


def _site(wrapper: FrameType) -> str | None:
    caller = wrapper.f_back
    return None if caller is None else f"{caller.f_code.co_filename}:{caller.f_lineno}"


def _actor_name() -> str | None:
    """The name of the Ray actor that this process is, or else that of its class."""
    import ray

    # Asking for the context would start a Ray.
    if not ray.is_initialized() or (context := ray.get_runtime_context()).worker.actor_id.is_nil():
        return None
    return context.get_actor_name() or str(context.current_actor._ray_actor_creation_function_descriptor.class_name)


def _rebind_client() -> None:
    """A client that already exists holds bound methods from before the probes came, or went."""
    client = getattr(sys.modules.get("transfer_queue.interface"), "_TQ_CLIENT", None)
    if hasattr(client, "_bind_sync_methods"):
        client._bind_sync_methods()  # type: ignore[union-attr]
