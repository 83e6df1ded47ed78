"""Keeps spans in memory while an operation runs. Nothing is printed or computed until it has ended."""

import functools
import inspect
import types
from collections.abc import Callable, Coroutine, Generator, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from tqperf.probe.points import Probe
from tqperf.probe.stages import UNATTRIBUTED
from tqperf.probe.underway import OpenOperation, OpenSpan, current

__all__ = ["OpenOperation", "Recorder", "carrying_submit", "span"]


class Recorder:
    """The instrument that times. It wraps functions so that their calls become spans of the operation under way.

    With `on_finished`, a call to TransferQueue's public functions starts an operation by itself, which is handed
    over when it ends. Without it, only calls between `start` and `stop` are recorded.
    """

    def __init__(self, on_finished: Callable[[OpenOperation], None] | None = None) -> None:
        self.missing: list[Probe] = []
        self.open: OpenOperation | None = None  # from `start` to `drain`
        self._on_finished = on_finished

    def start(self, kind: str) -> None:
        self.open = OpenOperation(kind, self.missing)
        self._root = OpenSpan(Probe(f":{kind}", UNATTRIBUTED), UNATTRIBUTED, None, self.open)

    def stop(self) -> None:
        self._root.close()

    def drain(self) -> dict[str, Any]:
        self.open = None
        return self._root.operation.fields()

    def wrap(self, function: Callable[..., Any], point: Probe) -> Callable[..., Any]:
        enter, leave = self._enter, self._leave
        keep_result = point.failed is not None

        @functools.wraps(function)
        def probed(*args: Any, **kwargs: Any) -> Any:
            call = enter(point, args)
            if call is None:
                return function(*args, **kwargs)
            try:
                result = function(*args, **kwargs)
                if keep_result:
                    call.result = result
                return result
            except BaseException:
                call.raised = True
                raise
            finally:
                leave(call)

        @functools.wraps(function)
        async def probed_coroutine(*args: Any, **kwargs: Any) -> Any:
            call = enter(point, args)
            if call is None:
                return await function(*args, **kwargs)
            try:
                if point.hands_over:
                    return await _noting_pauses(function(*args, **kwargs), call)
                return await function(*args, **kwargs)
            except BaseException:
                call.raised = True
                raise
            finally:
                leave(call)

        return probed_coroutine if inspect.iscoroutinefunction(function) else probed

    def _enter(self, point: Probe, arguments: tuple[Any, ...]) -> OpenSpan | None:
        parent = current.get()
        if parent is None or parent.operation.ended:
            if point.op is None or self._on_finished is None:
                return None
            return OpenSpan(point, point.stage, None, OpenOperation(point.op, self.missing))
        if point.only_under and parent.point.name not in point.under:
            return None
        return OpenSpan(point, _stage(point, arguments), parent, parent.operation)

    def _leave(self, call: OpenSpan) -> None:
        call.close()
        if call.parent is None and self._on_finished is not None:
            self._on_finished(call.operation)


@types.coroutine
def _noting_pauses(coroutine: Coroutine[Any, Any, Any], call: OpenSpan) -> Generator[Any, Any, Any]:
    """Await the coroutine, and note when it is suspended other than inside a probed call that it awaits."""
    resume: Callable[[Any], Any] = coroutine.send
    answer = None
    while True:
        try:
            request = resume(answer)
        except StopIteration as done:
            return done.value
        if paused := current.get() is call:
            call.pauses += (perf_counter(),)
        try:
            resume, answer = coroutine.send, (yield request)
        except BaseException as error:
            resume, answer = coroutine.throw, error
        if paused:
            call.pauses += (perf_counter(),)


def _stage(point: Probe, arguments: tuple[Any, ...]) -> str:
    if point.stage_for is None:
        return point.stage
    try:
        return point.stage_for(arguments)
    except (AttributeError, LookupError, RuntimeError, TypeError):  # another release may pass other arguments
        return UNATTRIBUTED


@contextmanager
def span(stage: str, name: str) -> Iterator[None]:
    """Count the block as a stage of the operation under way, if there is one."""
    parent = current.get()
    if parent is None:
        yield
        return
    call = OpenSpan(Probe(f":{name}", stage), stage, parent, parent.operation)
    try:
        yield
    finally:
        call.close()


def carrying_submit(submit: Callable[..., Any]) -> Callable[..., Any]:
    """A `ThreadPoolExecutor.submit` whose tasks stay part of the operation that submitted them."""

    @functools.wraps(submit)
    def carrying(executor: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        parent = current.get()
        if parent is None:
            return submit(executor, function, *args, **kwargs)

        def inside_operation() -> Any:
            token = current.set(parent)
            try:
                return function(*args, **kwargs)
            finally:
                current.reset(token)

        return submit(executor, inside_operation)

    return carrying
