"""The Ray actor around a client, and what passes between it and the driver. No payload does.

The driver imports this module and not the clients, and so never imports torch.
"""

import gc
import pkgutil
import sys
import time
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ray

from tqperf.bench.backends.base import Path, Process
from tqperf.cluster.capture import OutputCapture
from tqperf.durations import STARTUP_DEADLINE_S
from tqperf.errors import PreflightError, TqperfError
from tqperf.probe.counter import trace_this_thread

_LONGEST_ERROR = 400


@dataclass(frozen=True)
class ClientSetup:
    backend: str
    device: str
    probes: bool
    token: str = ""  # of the session
    field_suffix: str = ""  # keeps our objects apart from other jobs' in a shared store
    startup_deadline_s: float = STARTUP_DEADLINE_S
    trims_heap: bool = False
    steady: bool = False


@dataclass(frozen=True)
class Opened:
    process: Process
    path: Path
    variables: dict[str, str]
    warnings: list[str]
    forked: bool = False


@dataclass(frozen=True)
class Reply:
    value: Any = None
    error: str | None = None
    refused: bool = False  # the error is a reason not to start, rather than a failed measurement
    output: str = ""  # what the process printed since its last reply


@dataclass(frozen=True)
class Liveness:
    open_stages: list[str]
    dead_servers: list[str]


class _ClientHost:
    def __init__(self) -> None:
        self._capture = OutputCapture().__enter__()
        self._client: Any = None

    def load(self, client_class: str, setup: ClientSetup) -> Reply:
        def build() -> None:
            has_torch = "torch" in sys.modules
            gc.disable()  # importing torch makes many objects and no garbage
            try:
                self._client = pkgutil.resolve_name(client_class)(setup)
            finally:
                gc.enable()
            gc.collect(1 if has_torch else 2)  # or the overdue collection would fall into a timed call

        return self._reply(build)

    def call(self, method: str, *arguments: Any) -> Reply:
        return self._reply(lambda: getattr(self._client, method)(*arguments))

    def call_in_turn(self, calls: Sequence[Sequence[Any]]) -> Reply:
        """Several methods with their arguments, in one round trip, until one fails. The value is their replies."""
        replies = []
        for call in calls:
            replies.append(self.call(*call))
            if replies[-1].error is not None:
                break
        return Reply(replies)

    @ray.method(concurrency_group="watch")
    def liveness(self) -> Liveness:
        """Answers while a call is blocked."""
        return self._client.liveness() if self._client else Liveness([], [])

    def clock(self) -> float:
        return time.time()

    def _reply(self, action: Any) -> Reply:
        trace_this_thread()
        try:
            return Reply(action(), output=self._capture.drain())
        except TqperfError as error:
            return Reply(error=str(error), refused=isinstance(error, PreflightError), output=self._capture.drain())
        except Exception as error:  # whatever the stack under test raises is a result, to be reported
            known = self._client.backend.explain(str(error)) if self._client else None
            text = " ".join(f"{type(error).__name__}: {error}".split())
            if len(text) > _LONGEST_ERROR:
                text = f"{text[: _LONGEST_ERROR // 2]} … {text[-_LONGEST_ERROR // 2 :]}"
            return Reply(error=known or text, output=self._capture.drain() + traceback.format_exc())


_remote: Any = ray.remote
# Ray would keep a record of every call, which costs time and would pass for a leak.
ClientActor = _remote(num_cpus=0, enable_task_events=False, concurrency_groups={"watch": 1})(_ClientHost)
