"""The sessions that are alive together. Whatever goes wrong in one costs only its variant."""

import contextlib
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor

from tqperf.bench.plan import Group
from tqperf.bench.record import Record
from tqperf.bench.session import Session
from tqperf.errors import MeasurementError, PreflightError


class Lineup:
    def __init__(self) -> None:
        self.sessions: dict[str, Session] = {}  # by variant
        self.errors: dict[str, str] = {}  # by variant, in the current trial

    @contextlib.contextmanager
    def guarding(self, name: str, record: Record) -> Iterator[None]:
        """A failure inside is recorded, and ends that variant's session."""
        try:
            yield
        except (MeasurementError, PreflightError) as error:
            self.errors[name] = f"{record.activity[0].upper()}{record.activity[1:]}: {error}"
            record.errors.append(self.errors[name])
            record.failed.add(name)
            self._end([name], politely=False)

    def keep(self, names: Collection[str] = (), group: Group | None = None, politely: bool = True) -> None:
        """End every session but those of these variants for this group."""
        others = [name for name, session in self.sessions.items() if name not in names or session.group != group]
        self._end(others, politely)

    def _end(self, names: Collection[str], politely: bool) -> None:
        ending = [self.sessions.pop(name) for name in names if name in self.sessions]
        # Closing is mostly waiting.
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda session: session.stop(politely), ending))
