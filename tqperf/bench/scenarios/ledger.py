"""Checks that every read of a step returned what had been written, though calls overlapped.

Every value and tag that is read must be that of the last write before the read, or of one that overlapped it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tqperf.bench.scenarios.script import KEYLESS, Done, ScriptCall
from tqperf.errors import MeasurementError

_CLEARS = ("kv_clear", "clear_samples", "clear_partition")
_TAG = None  # in place of a field

Place = tuple[str, str, str | None]  # partition, sample and field


class _Write(NamedTuple):
    start: float
    end: float
    value: Any  # a digest or a tag; None removes the sample


class Ledger:
    def __init__(self) -> None:
        self.indexes: dict[str, int] = {}  # of the samples without a key
        self._names: dict[int, str] = {}
        self._writes: dict[Place, list[_Write]] = defaultdict(list)
        self._fields: dict[tuple[str, str], set[str | None]] = defaultdict(set)

    def enter(self, calls: Sequence[tuple[ScriptCall, Done]]) -> None:
        """The calls of one phase. Raises if a read is wrong."""
        for call, done in calls:
            if call.inserts:
                self.indexes.update(zip(call.samples, map(int, done.samples), strict=True))
                self._names.update(zip(map(int, done.samples), call.samples, strict=True))
        for call, done in sorted(calls, key=lambda each: each[1].operation.started_at):
            for place, value in list(self._changes(call, done)):
                self._fields[place[:2]].add(place[2])
                self._writes[place].append(_Write(*_window(done), value))
        for call, done in calls:
            if not call.written:
                self._check_data(call, done)
            if done.tags is not None:
                self.check_tags(call.function, done.tags, *_window(done), call.bare == "kv_list", call.partition)

    def check_tags(
        self,
        function: str,
        told: Mapping[tuple[str, str | int], Mapping[str, Any]],
        start: float = math.inf,
        end: float = math.inf,
        whole: bool = True,
        partition: str | None = None,
    ) -> None:
        """A `whole` listing must also name every key that exists."""
        tags = {(own, self._name(sample)): tag for (own, sample), tag in told.items()}
        keyed = [each for each in self._fields if partition in (None, each[0]) and not each[1].startswith(KEYLESS)]
        for own, key in dict.fromkeys([*tags, *(keyed if whole else ())]):
            before, meanwhile = self._candidates((own, key, _TAG), start, end)
            tag = tags.get((own, key))
            if not meanwhile and not any(_has(tag, expected) for expected in before):
                raise MeasurementError(
                    f"{function} gave the wrong tag for the key '{key}': {_said(tag)}, not {_said(before[-1])}."
                )

    def occupied(self) -> list[str]:
        """The partitions that still hold samples."""
        return sorted({each[0] for each in self._fields if self._writes[*each, _TAG][-1].value is not None})

    def _changes(self, call: ScriptCall, done: Done) -> Iterator[tuple[Place, Any]]:
        partition, samples = str(call.partition), list(map(self._name, done.samples))
        if call.bare == "clear_partition":
            samples = [sample for own, sample in self._fields if own == partition]
        for row, sample in enumerate(samples):
            if call.bare in _CLEARS:
                yield from (((partition, sample, field), None) for field in self._fields[partition, sample] | {_TAG})
            elif call.tags is not None:
                yield (partition, sample, _TAG), call.tags[row]
            elif call.written and (partition, sample) not in self._fields:
                yield (partition, sample, _TAG), {}
            for field in done.digests if call.written else ():
                yield (partition, sample, field), done.digests[field][row]

    def _check_data(self, call: ScriptCall, done: Done) -> None:
        for field, digests in done.digests.items():
            for sample, digest in zip(map(self._name, done.samples), digests, strict=True):
                before, meanwhile = self._candidates((str(call.partition), sample, field), *_window(done))
                if digest not in before + meanwhile:
                    raise MeasurementError(f"{call.function} gave wrong data in key '{sample}', field '{field}'.")

    def _candidates(self, place: Place, start: float, end: float) -> tuple[list[Any], list[Any]]:
        """The values of the writes that nothing had replaced when a read began, and of those that overlapped it."""
        writes = self._writes.get(place, [])
        ended = [each for each in writes if each.end < start]
        latest = max((each.start for each in ended), default=0)
        before = [each.value for each in ended if each.end >= latest] or [None]
        return before, [each.value for each in writes if each.end >= start and each.start <= end]

    def _name(self, sample: str | int) -> str:
        return sample if isinstance(sample, str) else self._names.get(sample, f"{KEYLESS}index {sample}")


def _window(done: Done) -> tuple[float, float]:
    return done.operation.started_at, done.operation.started_at + done.operation.total_s


def _has(tag: Mapping[str, Any] | None, expected: Mapping[str, Any] | None) -> bool:
    """TransferQueue merges a new tag into the old one."""
    return tag is expected if tag is None or expected is None else expected.items() <= tag.items()


def _said(tag: Mapping[str, Any] | None) -> str:
    return "no such key" if tag is None else f"{tag!r:.100}"
