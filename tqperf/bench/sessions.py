"""A job's sessions, alive or stopping. They start and stop together, since both are mostly waiting."""

from collections.abc import Callable, Collection, Sequence
from concurrent import futures
from typing import TypeVar

from tqperf.bench.session import Session

Result = TypeVar("Result")

_MOST_AT_ONCE = 4


class Sessions:
    """A session stops in the background. Nothing may be timed until `wait` has returned."""

    def __init__(self) -> None:
        self.alive: dict[str, Session] = {}  # by variant
        self._stopping: list[futures.Future[None]] = []

    def start(self, new: Sequence[Session]) -> dict[str, "futures.Future[Session]"]:
        """Their clients load while the earlier sessions stop. Those that start are then alive."""
        starts = together(new, lambda session: session.start(self._stopping))
        self.alive |= {name: start.result() for name, start in starts.items() if not start.exception()}
        return starts

    def stop(self, variants: Collection[str], politely: bool = True) -> None:
        pool = futures.ThreadPoolExecutor()
        ended = [self.alive.pop(name) for name in list(variants) if name in self.alive]
        self._stopping += [pool.submit(session.stop, politely) for session in ended]
        pool.shutdown(wait=False)

    def wait(self) -> None:
        """Until those that are stopping have ended."""
        futures.wait(self._stopping)
        while self._stopping:
            self._stopping.pop().result()


def together(sessions: Sequence[Session], action: Callable[[Session], Result]) -> dict[str, "futures.Future[Result]"]:
    """For what is not timed and is mostly waiting. Returns, by variant, once each is done or has failed."""
    with futures.ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        try:
            begun = {session.variant.name: pool.submit(action, session) for session in sessions}
            futures.wait(begun.values())
        except BaseException:  # a thread that outlived the job would start another Ray by its next call
            pool.shutdown(wait=False, cancel_futures=True)
            for session in sessions:
                session.kill_clients()
            raise
    return begun
