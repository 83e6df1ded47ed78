"""The samples that TransferQueue held over a job, from the writes and clears of all its processes.

Live keys follow the controller's index of each sample through the recorded writes and clears, in the order of the
hosts' clocks. So they lack what a checkpoint or an unrecorded process wrote, and still hold what such a process
cleared. A call's bytes are shared equally among its samples. A call also slows when its payload grows or its host gets
busier, and Mooncake's master is not recorded.
"""

import pickle
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tqperf.profiling.format import Call

_NS = 1e9


@dataclass(frozen=True, kw_only=True)
class Live:
    keys: int  # at the end
    bytes: int
    most_keys: int
    most_bytes: int
    unsized: bool  # so the bytes are lower bounds


@dataclass(frozen=True, kw_only=True)
class UnclearedPartition:
    partition: int  # the CRC-32 of its name
    call: str  # its first write
    site: str | None
    fields: list[str]
    age_s: float  # from that write to the job's end
    keys: int | None
    bytes: int | None


class _Change(NamedTuple):
    call: str
    site: str | None
    clears: bool
    partition: int | None
    indexes: Sequence[int] | None
    bytes_each: dict[str, float]  # by field: the mean of the call's samples
    unsized: bool

    @property
    def drops_partition(self) -> bool:
        return self.call.endswith("clear_partition")


class Changes:
    """One file's writes and clears. They are pickled, which takes a fraction of the memory."""

    def __init__(self) -> None:
        self.moments = array("q")
        self.pickled: list[bytes] = []

    def add(self, call: Call) -> None:
        kind = call.operation.kind
        writes = kind == "put" or (kind == "tag" and "kv_" in call.name) or call.indexes is not None
        if call.operation.failed or not (writes or kind == "clear"):
            return
        count = len(call.indexes or ()) or 1
        sizes = {name: each["bytes"] / count for name, each in call.fields.items() if "bytes" in each}
        change = call.name, call.site, kind == "clear", call.partition, call.indexes, sizes, call.unsized
        self.pickled.append(pickle.dumps(change))
        self.moments.append(call.start_ns if kind == "clear" else _written_at(call))


def _written_at(call: Call) -> int:
    """When the controller's indexes came. A clear that freed them began earlier, and none can yet have taken them."""
    asked = (span.end_s for span in call.operation.spans if span.stage == "retrieve_meta")
    return call.start_ns + round(next(asked, 0) * _NS)


@dataclass
class _Partition:
    first: _Change
    written_ns: int
    cleared_ns: int | None = None
    fields: dict[str, None] = field(default_factory=dict)


class Holdings:
    """Plays the changes in the order of the hosts' clocks."""

    def __init__(self, files: Sequence[Changes]) -> None:
        moments = np.concatenate([np.asarray(each.moments, np.int64) for each in files])
        pickled, order = [change for each in files for change in each.pickled], np.argsort(moments, kind="stable")
        self.moments = moments[order]
        self.keys, self.bytes = np.zeros(len(order)), np.zeros(len(order))  # after each change
        self.strangers = 0  # samples that were cleared, and never seen to be written
        self._is_counted = self._knows_clears = True
        self._unsized = False
        self._partitions: dict[int, _Partition] = {}
        self._samples: dict[int | None, dict[int, dict[str, float]]] = defaultdict(dict)  # by partition and index
        self._homes: dict[int, int | None] = {}  # the latest partition of each index that was ever written
        self._keys, self._bytes = 0, 0.0
        for position, (moment, number) in enumerate(zip(self.moments.tolist(), order.tolist(), strict=True)):
            change = _Change(*pickle.loads(pickled[number]))
            self._is_counted &= change.indexes is not None or change.drops_partition
            (self._clear if change.clears else self._write)(change, moment)
            self.keys[position], self.bytes[position] = self._keys, max(0, round(self._bytes))

    def live(self) -> Live | None:
        """None unless every write and clear names its samples."""
        if not self._is_counted or not self._homes:
            return None
        last, most = (self.keys[-1], self.bytes[-1]), (self.keys.max(), self.bytes.max())
        return Live(
            keys=int(last[0]),
            bytes=int(last[1]),
            most_keys=int(most[0]),
            most_bytes=int(most[1]),
            unsized=self._unsized,
        )

    def uncleared(self, end_ns: int) -> list[UnclearedPartition] | None:
        """Those that no call cleared, though they are older than any other from their site was at its first clear."""
        if not self._knows_clears or not self._partitions:
            return None
        patience: dict[str | None, int] = defaultdict(int)
        for each in self._partitions.values():
            if each.cleared_ns is not None:
                patience[each.first.site] = max(patience[each.first.site], each.cleared_ns - each.written_ns)
        return [
            UnclearedPartition(
                partition=name,
                call=each.first.call,
                site=each.first.site,
                fields=list(each.fields),
                age_s=(end_ns - each.written_ns) / _NS,
                keys=len(self._samples[name]) if self._is_counted else None,
                bytes=round(sum(map(_size, self._samples[name].values()))) if self._is_counted else None,
            )
            for name, each in self._partitions.items()
            if each.cleared_ns is None and end_ns - each.written_ns >= patience[each.first.site]
        ]

    def _write(self, change: _Change, moment: int) -> None:
        self._unsized |= change.unsized
        if change.partition is not None:
            partition = self._partitions.setdefault(change.partition, _Partition(change, moment))
            partition.fields |= dict.fromkeys(change.bytes_each)
        size = _size(change.bytes_each)
        for index in change.indexes or ():
            home = self._homes.get(index)
            earlier = self._take(index)
            if change.partition not in (None, home):
                home, earlier = change.partition, None
            fields = earlier | change.bytes_each if earlier else change.bytes_each
            self._homes[index], self._samples[home][index] = home, fields
            self._keys += 1
            self._bytes += _size(fields) if earlier else size

    def _clear(self, change: _Change, moment: int) -> None:
        self._knows_clears &= change.indexes is not None or change.partition is not None
        indexes = list(self._samples.get(change.partition, ())) if change.drops_partition else change.indexes or ()
        touched = {change.partition} if change.indexes is None else set()
        for index in indexes:
            self.strangers += index not in self._homes
            if self._take(index) is not None:
                touched.add(self._homes[index])
        for name in touched:
            if name is not None and (partition := self._partitions.get(name)) and partition.cleared_ns is None:
                partition.cleared_ns = moment

    def _take(self, index: int) -> dict[str, float] | None:
        fields = self._samples[self._homes.get(index)].pop(index, None)
        if fields is not None:
            self._keys -= 1
            self._bytes -= _size(fields)
        return fields


def _size(fields: dict[str, float]) -> float:
    return sum(fields.values())
