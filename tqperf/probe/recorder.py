"""An operation while it runs: its probed calls, kept in memory. Nothing is printed or computed until it has ended.

Before `tq.init`, tqperf wraps functions of the TransferQueue under test. A wrapped call appends a span to memory, with
its thread and its parent, which is carried across the event loop and thread pools.

`batches` counts the `transfer` calls that succeeded, and `retries` those that failed and were repeated unseen.
"""

import functools
import inspect
import os
import time
import types
from collections.abc import Callable, Coroutine, Generator, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, Token
from threading import get_native_id, local
from time import perf_counter
from typing import Any

from tqperf.probe.operation import Message, Span
from tqperf.probe.points import Probe
from tqperf.probe.stages import EVENT_LOOP, UNATTRIBUTED, in_order

Row = tuple[int | None, str, str, int, float, float]  # a `Span` without its id
MessageRow = tuple[str, int, float, float]  # a `Message`


class _Thread(local):
    """Asking for a thread's id is a system call, and was the dearest part of a span."""

    def __init__(self) -> None:
        self.id = get_native_id()


this_thread = _Thread()
os.register_at_fork(after_in_child=lambda: setattr(this_thread, "id", get_native_id()))


class OpenSpan:
    """A probed call. From its creation until `close`, it is the `current` one.

    A wrapper does the work of both methods itself, since each call in Python is a large part of what a span costs.
    """

    __slots__ = (
        "end",
        "operation",
        "parent",
        "pauses",
        "point",
        "raised",
        "result",
        "stage",
        "start",
        "thread",
        "token",
    )

    def __init__(self, point: Probe, stage: str, parent: "OpenSpan | None", operation: "OpenOperation") -> None:
        self.point = point
        self.stage = stage
        self.parent = parent
        self.operation = operation
        self.thread = this_thread.id
        self.end: float | None = None
        self.raised = False
        self.result: Any = None
        self.pauses: tuple[float, ...] = ()  # when it was suspended and when resumed, alternately
        self.token: Token[OpenSpan | None] = current.set(self)
        self.start = perf_counter()
        operation.calls.append(self)

    def close(self) -> None:
        self.end = perf_counter()
        if self.parent is None:
            self.operation.ended = True
        _leave(self.token)


# The innermost probed call of this thread or asyncio task.
current: ContextVar[OpenSpan | None] = ContextVar("tqperf_call", default=None)
_current, _make_current, _restore_current, _blank = current.get, current.set, current.reset, object.__new__


def _leave(token: Token[OpenSpan | None]) -> None:
    try:  # noqa: SIM105 (`suppress` would cost more than all the rest of a span)
        _restore_current(token)
    except ValueError:  # the garbage collector closes an abandoned coroutine outside its task
        pass


class OpenOperation:
    """The calls of an operation as they are made. `fields` turns them into an `Operation`."""

    def __init__(self, kind: str, missing: Sequence[Probe]) -> None:
        self.kind = kind
        self.started_at = time.time()
        self.calls: list[OpenSpan] = []
        self.messages: list[tuple[str, OpenSpan, float, float]] = []  # id, span, and when it was encoded or decoded
        self.ended = False
        self._missing = missing

    def open_stages(self) -> list[str]:
        """The innermost calls that have not returned, as `stage (function)`."""
        waiting = [call for call in list(self.calls) if call.end is None]
        parents = {call.parent for call in waiting}
        return sorted({f"{call.stage} ({call.point.name})" for call in waiting if call not in parents})

    def rows(self) -> tuple[list[Row], list[MessageRow]]:
        """Its spans and its messages. Spans that have not ended do so with the first, or else now."""
        calls = list(self.calls)
        origin, last = calls[0].start, calls[0].end or perf_counter()
        ids: dict[OpenSpan | None, int] = {call: index for index, call in enumerate(calls)}
        lost = self._lost_stages(calls)
        rows: list[Row] = []
        waits: list[Row] = []
        for index, call in enumerate(calls):
            name, stage = call.point.name, UNATTRIBUTED if call.stage in lost else call.stage
            if call.pauses or stage == EVENT_LOOP:
                below = [each for each in calls if each.parent is call]
                # Where no probe saw the work that was handed over, it cannot be told from the wait.
                if stage == EVENT_LOOP and call.end and not below:
                    stage = UNATTRIBUTED
                for start, end, seen in _idle(call, below, last) if call.pauses else ():
                    waited = EVENT_LOOP if seen and call.stage not in lost else UNATTRIBUTED
                    waits.append((index, name, waited, call.thread, start - origin, end - origin))
            end = call.end or last
            rows.append((ids.get(call.parent), name, stage, call.thread, call.start - origin, end - origin))
        messages = [
            (name, ids[span], start - origin, end - origin)
            for name, span, start, end in list(self.messages)
            if span in ids
        ]
        return rows + waits, messages

    def fields(self) -> dict[str, Any]:
        batches = [call for call in list(self.calls) if call.point.batch]
        retries = sum(
            call.raised
            or (call.result is not None and call.point.failed is not None and call.point.failed(call.result))
            for call in batches
        )
        counts = {"batches": len(batches) - retries, "retries": retries, "failed": self.calls[0].raised}
        rows, messages = self.rows()
        spans = [Span(index, *row) for index, row in enumerate(rows)]
        joinable = {"clock_s": self.calls[0].start, "messages": [Message(*row) for row in messages]}
        # A probe without known callers takes no other stage with it, and nothing shows whether it was called.
        unseen = {point.stage for point in self._missing if not point.under} - {span.stage for span in spans}
        missing = in_order((self._lost_stages(list(self.calls)) | unseen) - {UNATTRIBUTED})
        seen = {"kind": self.kind, "started_at": self.started_at, "spans": spans, "missing_stages": missing}
        return seen | counts | joinable

    def forget(self) -> None:
        """An operation and its spans refer to each other, and collecting them would fall into a later call."""
        self.calls, self.messages = [], []

    def _lost_stages(self, calls: Sequence[OpenSpan]) -> set[str]:
        """A stage is whole or absent. A missing probe would leave its own too small and its caller's too large."""
        lost: set[str] = set()
        for point in self._missing:
            callers = {call.stage for call in calls if call.point.name in point.under}
            if callers:
                lost |= callers | {point.stage}
        return lost


def _idle(call: OpenSpan, below: Sequence[OpenSpan], last: float) -> Iterator[tuple[float, float, bool]]:
    """The parts of a call's pauses in which nothing below it was open, and whether a probe saw what it waited for."""
    edges = [call.start, *call.pauses, last]
    for since, moment, resumed in zip(edges[::2], edges[1::2], edges[2::2], strict=False):
        seen = False
        for start, end, thread in sorted((each.start, each.end or last, each.thread) for each in below):
            # A pool's thread may be done before its caller has come to wait for it.
            if start < resumed and end > (moment if thread == call.thread else since):
                if start > moment:
                    yield moment, start, True
                moment, seen = max(moment, end), True
        if resumed > moment:
            yield moment, resumed, seen


class Recorder:
    """The instrument that times. It wraps functions so that their calls become spans of the operation under way."""

    def __init__(self) -> None:
        self.missing: list[Probe] = []
        self.open: OpenOperation | None = None  # from `start` to `drain`

    def start(self, kind: str) -> None:
        self.open = OpenOperation(kind, self.missing)
        self._root = OpenSpan(Probe(f":{kind}", UNATTRIBUTED), UNATTRIBUTED, None, self.open)

    def stop(self) -> None:
        self._root.close()

    def drain(self) -> dict[str, Any]:
        self.open = None
        fields = self._root.operation.fields()
        self._root.operation.forget()
        return fields

    def reads_result(self, point: Probe) -> bool:
        """Whether a span keeps what its function returned."""
        return point.failed is not None

    def wrap(self, function: Callable[..., Any], point: Probe) -> Callable[..., Any]:
        keep_result = self.reads_result(point)

        @functools.wraps(function)
        def probed(*args: Any, **kwargs: Any) -> Any:
            call = _enter(point, args)
            if call is None:
                return function(*args, **kwargs)
            token = _make_current(call)
            try:
                result = function(*args, **kwargs)
                if keep_result:
                    call.result = result
                return result
            except BaseException:
                call.raised = True
                raise
            finally:
                call.end = perf_counter()
                _restore_current(token)

        @functools.wraps(function)
        async def probed_coroutine(*args: Any, **kwargs: Any) -> Any:
            call = _enter(point, args)
            if call is None:
                return await function(*args, **kwargs)
            token = _make_current(call)
            try:
                coroutine = function(*args, **kwargs)
                result = await (_noting_pauses(coroutine, call) if point.hands_over else coroutine)
                if keep_result:
                    call.result = result
                return result
            except BaseException:
                call.raised = True
                raise
            finally:
                call.end = perf_counter()
                _leave(token)

        return probed_coroutine if inspect.iscoroutinefunction(function) else probed


def _enter(point: Probe, arguments: tuple[Any, ...]) -> OpenSpan | None:
    parent = _current()
    if parent is None or (point.only_under and parent.point.name not in point.under):
        return None
    operation = parent.operation
    if operation.ended:
        return None
    call = _blank(OpenSpan)
    call.point = point
    call.stage = point.stage if point.stage_for is None else _stage(point.stage_for, arguments)
    call.parent = parent
    call.operation = operation
    call.thread = this_thread.id
    call.end = call.result = None
    call.raised = False
    call.pauses = ()
    call.start = perf_counter()
    operation.calls.append(call)
    return call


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
        if paused := _current() is call:
            call.pauses += (perf_counter(),)
        try:
            resume, answer = coroutine.send, (yield request)
        except BaseException as error:
            resume, answer = coroutine.throw, error
        if paused:
            call.pauses += (perf_counter(),)


def _stage(stage_for: Callable[[tuple[Any, ...]], str], arguments: tuple[Any, ...]) -> str:
    try:
        return stage_for(arguments)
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
