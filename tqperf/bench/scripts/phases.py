"""Puts a profile's calls into phases, without the time in which the job did something else."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tqperf.bench.scripts.script import Call, Phase
from tqperf.profiling import format


def in_phases(
    recorded: Sequence[format.Call], processes: Sequence[int], cast: Sequence[tuple[Call, set[int]]]
) -> list[Phase]:
    """All three go by the calls' starts. `cast` has each call with those that must have ended.

    Within a phase, a call follows the one of its process that had ended last. So a faster TransferQueue gets its
    calls sooner, as it would from the job.
    """
    phases: list[_Phase] = []
    for number, (own, process, (call, needs)) in enumerate(zip(recorded, processes, cast, strict=True)):
        if not phases or not phases[-1].admits(own.start_ns, process, call, needs):
            phases.append(_Phase(own.start_ns))
        phases[-1].add(number, own, process, call, needs)
    return [{process: part.calls for process, part in phase.parts.items()} for phase in phases]


@dataclass
class _Part:
    calls: list[Call] = field(default_factory=list)
    rows: dict[int, int] = field(default_factory=dict)  # of the calls, by their number in the profile
    flying: list[tuple[int, int]] = field(default_factory=list)  # a heap of each call's end and row
    landed: tuple[int, int] | None = None  # the call that had ended last
    delay_s: float = 0


class _Phase:
    def __init__(self, start_ns: int) -> None:
        self.parts: dict[int, _Part] = {}
        self._began = self._busy_until = start_ns  # `_began` moves on by the time in which no call was in flight

    def admits(self, start_ns: int, process: int, call: Call, needs: set[int]) -> bool:
        """Processes cannot wait for each other within a phase, and metadata is fetched before it."""
        waits_for = {other for other, part in self.parts.items() if any(each in part.rows for each in needs)}
        if start_ns >= self._busy_until and self.parts.keys() != {process}:
            return False
        return not waits_for - {process} and not (waits_for and call.needs_meta)

    def add(self, number: int, own: format.Call, process: int, call: Call, needs: set[int]) -> None:
        part = self.parts.setdefault(process, _Part())
        while part.flying and part.flying[0][0] <= own.start_ns:
            part.landed, part.delay_s = heapq.heappop(part.flying), 0
        # While its process has calls in flight, a gap is their work, which the replay does again.
        if own.start_ns >= self._busy_until:
            self._began, part.delay_s = self._began + own.start_ns - self._busy_until, 0
        elif not part.flying:
            part.delay_s = (own.start_ns - (part.landed[0] if part.landed else self._began)) / 1e9
        after = {part.rows[other] for other in needs if other in part.rows} | set((part.landed or ())[1:])
        part.rows[number], end_ns = len(part.calls), own.start_ns + own.total_ns
        heapq.heappush(part.flying, (end_ns, len(part.calls)))
        part.calls.append(replace(call, after=sorted(after), delay_s=part.delay_s))
        self._busy_until = max(self._busy_until, end_ns)
