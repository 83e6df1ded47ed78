"""Probes this process's TransferQueue, and records each call that the program makes to it, once."""

import functools
import inspect
import itertools
import os
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FrameType, MethodType
from typing import Any

from tqperf.probe.install import Probes
from tqperf.probe.messages import message_class
from tqperf.probe.points import Probe
from tqperf.probe.recorder import Recorder
from tqperf.probe.server_log import note_requests
from tqperf.probe.underway import OpenOperation, OpenSpan, current
from tqperf.profiling.format import header_line
from tqperf.profiling.journal import Journal
from tqperf.profiling.payload import describe

_Begun = tuple[Journal, OpenSpan, dict[str, Any]]  # with the call's arguments by name


class Recording(Recorder):
    def __init__(self, folder: Path, complain: Callable[[str], None]) -> None:
        super().__init__()
        self._folder, self._complain = folder, complain
        self._journals: dict[int, Journal] = {}  # by process id, since a forked child inherits this object
        self._opening = threading.Lock()
        self._ids = itertools.count()
        self._pid = os.getpid()
        self._stopped = False
        self._probes = Probes(self)
        if message_class():
            note_requests(self._probes, self._served)
        _rebind_client()

    def remove(self) -> None:
        self._stopped = True
        self._probes.remove()
        _rebind_client()
        while self._journals:
            self._journals.popitem()[1].close()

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
            details = describe(operation.kind, arguments, result)
        except Exception:  # the program may pass anything, and a call without its size is still a call
            details = {}
        try:
            if not self._stopped:
                journal.end(operation, details | {"failed": failed})
        except Exception as error:
            self._stop(error)
        # An operation and its spans refer to each other, which would make the program collect garbage more often.
        operation.calls, operation.messages = [], []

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
