"""The time in which a consumer had asked for samples, had got none, and did nothing else.

A reply is empty if `get_meta` or `kv_list` finds no sample, or `check_production_status` says no. A consumer starves
from the start of an empty call to the start of the call that gets an answer to the same question: the same site,
partition, task and fields. If none does, or its thread first moves or clears other samples, only the time until it last
asked counts. Empty lists count only in a process that also reads.

`callers[].starved_s` is the time in which any of a process's consumers starved. `starved_s` and `calls[].starved_s` are
sums over processes. The most starved process is ranked among the bottlenecks, with the `kind` `starved`. Two kinds of
wait do not count: one for a tag in lists that are not empty, and one inside `get_meta` without `polling_mode`, which is
that call's own time.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from tqperf.probe.stages import moves_payload
from tqperf.profiling.format import Call


@dataclass
class _Streak:
    last: Call  # the latest empty reply
    start_ns: int
    end_ns: int


class Polls:
    """Takes one process's calls in the order in which they ended, and gives each streak's last poll, start and end.

    A streak of empty replies lasts until the call that gets an answer to the same question. One that gets none, or
    whose thread turns to other samples, lasts only as long as the consumer was seen to ask.
    """

    def __init__(self) -> None:
        self._streaks: dict[tuple[object, ...], _Streak] = {}

    def add(self, call: Call) -> Iterator[tuple[Call, int, int]]:
        if call.operation.failed:
            return
        question: tuple[object, ...] = call.name, call.site, call.partition, call.task, *call.fields
        end_ns = call.start_ns + call.total_ns
        if call.empty:
            streak = self._streaks.setdefault(question, _Streak(call, call.start_ns, end_ns))
            streak.last, streak.end_ns = call, end_ns
        elif question in self._streaks:
            streak = self._streaks.pop(question)
            yield streak.last, streak.start_ns, max(streak.end_ns, call.start_ns)
        if (thread := _blocked_thread(call)) is None:
            return
        kind = call.operation.kind
        for question, streak in list(self._streaks.items()):
            if _blocked_thread(streak.last) != thread:
                continue
            if moves_payload(kind) or kind == "clear":
                del self._streaks[question]
                yield streak.last, streak.start_ns, streak.end_ns
            elif kind == "status" and call.partition == streak.last.partition:
                streak.end_ns = end_ns

    def unanswered(self) -> list[tuple[Call, int, int]]:
        return [(streak.last, streak.start_ns, streak.end_ns) for streak in self._streaks.values()]


def _blocked_thread(call: Call) -> int | None:
    """An event loop's thread also makes the calls of other tasks."""
    return None if call.name.startswith("async_") else call.operation.spans[0].thread
