"""A session's client actors as the generator's pool."""

import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from tqperf.bench.session import Session
from tqperf.errors import MeasurementError, TqperfError
from tqperf.replay.generator import WRITE, Leg

# A call this old gets a closer look, which finds a dead process long before the deadline would.
_WATCHED_AFTER_S = 0.5


@dataclass(frozen=True)
class _SentLeg:
    client: int
    what: str
    sent: float
    reference: Any
    answer: "Future[Leg]"


class ActorPool:
    def __init__(self, session: Session) -> None:
        self._session, self._clients = session, session.clients
        self._calls: dict[int, _SentLeg] = {}  # by client; whoever takes a call out answers it
        self._closed = threading.Event()
        self._watch = threading.Thread(target=self._watch_calls, name="replay-watch", daemon=True)

    def __enter__(self) -> Self:
        self._watch.start()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._closed.set()
        if failure:
            self._session.kill_clients()  # ends the call that is being watched
        self._watch.join()

    def __len__(self) -> int:
        return len(self._clients)

    def submit(self, client: int, leg: str, request: int, size: int) -> "Future[Leg]":
        reference = self._clients[client].actor.call.remote(leg, request, size)
        what = f"The {'PUT' if leg == WRITE else 'GET and clear'} of request {request}"
        call = self._calls[client] = _SentLeg(client, what, time.monotonic(), reference, Future())
        reference.future().add_done_callback(partial(self._replied, call))
        return call.answer

    def _replied(self, call: _SentLeg, reply: "Future[Any]") -> None:
        # A call that went wrong is left for the watch, which can say why.
        if reply.exception() is not None or reply.result().error is not None:
            return
        if self._calls.pop(call.client, None) is not None:
            call.answer.set_result(reply.result().value)

    def _watch_calls(self) -> None:
        while not self._closed.wait(_WATCHED_AFTER_S / 2):
            call = min(self._calls.copy().values(), key=lambda call: call.sent, default=None)
            if call is None or time.monotonic() - call.sent < _WATCHED_AFTER_S:
                continue
            try:
                self._session.wait(call.what, {self._clients[call.client]: call.reference})
            except Exception as error:  # were this thread to die, the generator would wait for good
                if lost := self._calls.pop(call.client, None):
                    lost.answer.set_exception(
                        error if isinstance(error, TqperfError) else MeasurementError(repr(error))
                    )
