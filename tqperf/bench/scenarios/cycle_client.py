"""A writer or a reader of the cycle."""

import dataclasses
from typing import Any

from tqperf.bench.client import Client
from tqperf.bench.devices import located
from tqperf.bench.payloads.batch import Batch, VerificationError
from tqperf.bench.payloads.layout import layout
from tqperf.bench.scenarios.script_client import ScriptClient
from tqperf.probe.operation import Operation
from tqperf.probe.steady import LISTS
from tqperf.suites.workload import Workload


class CycleClient(Client):
    _work: Workload | None = None

    def expect(self, work: Workload, seed: int, writer: int, iteration: str, stamp: str) -> None:
        """Choose the batch that the next calls concern."""
        self._choose(work, seed, writer, iteration, stamp)
        self.trim()

    def _choose(self, work: Workload, seed: int, writer: int, iteration: str, stamp: str) -> None:
        if work != self._work:
            self._work = work
            self._buffers: Any = None
            self._data: Any = None
            suffix = self.setup.field_suffix
            self._fields = [dataclasses.replace(field, name=field.name + suffix) for field in layout(work, seed)]
            self._bytes = sum(field.nbytes for field in self._fields)
        partition = f"tqperf_{writer}{stamp if work.fresh_partitions else ''}"
        self._batch = Batch(self._fields, partition, f"{seed}/{iteration}/{writer}", stamp)
        self._place = self._batch.keys, partition
        self._listed: Any = []

    def prepare(self, work: Workload, seed: int, writer: int, iteration: str, stamp: str) -> None:
        self._choose(work, seed, writer, iteration, stamp)
        self._data = None
        self._buffers = self._buffers or self._batch.allocate()
        data = self._batch.build(self._buffers)
        self._data = self.device.move(data) if self.device.is_accelerator else data
        self.trim()

    def put(self, start_at: float | None) -> Operation:
        operation, _ = self.timed("put", lambda: self.backend.put(*self._place, self._data), self._bytes, start_at)
        return self._with_device(operation)

    def list(self, start_at: float | None) -> Operation:
        partition, backend = self._batch.partition, self.backend
        lists_all = self._work and self._work.fresh_partitions and backend.tq

        def keys() -> Any:
            return backend.tq.kv_list().get(partition, {}) if lists_all else backend.keys(partition)

        calls = []
        for _ in range(LISTS if self.setup.steady and start_at is None else 1):
            operation, listed = self.timed("list", keys, self._bytes, start_at)
            calls.append(operation)
            self._listed.append(listed)
        return sorted(calls, key=lambda each: each.total_s)[len(calls) // 2]

    def get(self, start_at: float | None) -> Operation:
        operation, self._data = self.timed("get", lambda: self.fetch(*self._place), self._bytes, start_at)
        return self._with_device(operation)

    def clear(self, start_at: float | None) -> Operation:
        return self.timed("clear", lambda: self.backend.clear(*self._place), self._bytes, start_at)[0]

    def note_stored(self) -> None:
        """After a PUT: prepare the check after clear."""
        self.count_stored = self.backend.storage_counter(*self._place, [field.name for field in self._fields])

    def verify_list(self) -> None:
        while self._listed:
            self._batch.verify_keys([*self._listed.pop()])

    def verify_get(self) -> None:
        data, self._data = self._data, None
        self._batch.verify(data)

    def verify_clear(self) -> int:
        """It gives the values that storage still holds, unless the servers are asked for those themselves."""
        if listed := [*self.backend.keys(self._batch.partition)]:
            raise VerificationError(f"The key '{listed[0]}' is still listed after clear ({len(listed)} in all).")
        return 0 if self.backend.actors_hold_values else self.count_stored()

    def _with_device(self, operation: Operation) -> Operation:
        return dataclasses.replace(operation, device="+".join(sorted(located(self._data))) or "cpu")


class SuiteClient(CycleClient, ScriptClient):
    """One session plays all of a suite's scenarios that need the same clients."""
