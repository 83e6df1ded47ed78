"""A writer or a reader of the cycle."""

import dataclasses
from typing import Any

from tqperf.bench.client import Client
from tqperf.bench.devices import located
from tqperf.bench.payloads.batch import Batch, VerificationError
from tqperf.bench.payloads.layout import layout
from tqperf.bench.scenarios.script_client import ScriptClient
from tqperf.probe.operation import Operation
from tqperf.suites.workload import Workload


class CycleClient(Client):
    _work: Workload | None = None

    def expect(self, work: Workload, seed: int, writer: int, iteration: str) -> None:
        """Choose the batch that the next calls concern."""
        if work != self._work:
            self._work = work
            self._buffers: Any = None
            self._data: Any = None
            suffix = self.setup.field_suffix
            self._fields = [dataclasses.replace(field, name=field.name + suffix) for field in layout(work, seed)]
            self._bytes = sum(field.nbytes for field in self._fields)
        self._batch = Batch(self._fields, f"tqperf_{writer}", f"{seed}/{iteration}/{writer}")
        self._place = self._batch.keys, self._batch.partition

    def prepare(self, work: Workload, seed: int, writer: int, iteration: str) -> None:
        self.expect(work, seed, writer, iteration)
        self._data = None
        self._buffers = self._buffers or self._batch.allocate()
        data = self._batch.build(self._buffers)
        self._data = self.device.move(data) if self.device.is_accelerator else data

    def put(self, start_at: float | None) -> Operation:
        operation, _ = self.timed("put", lambda: self.backend.put(*self._place, self._data), self._bytes, start_at)
        return self._with_device(operation)

    def list(self, start_at: float | None) -> Operation:
        operation, self._listed = self.timed(
            "list", lambda: self.backend.keys(self._batch.partition), self._bytes, start_at
        )
        return operation

    def get(self, start_at: float | None) -> Operation:
        operation, self._data = self.timed("get", lambda: self.fetch(*self._place), self._bytes, start_at)
        return self._with_device(operation)

    def clear(self, start_at: float | None) -> Operation:
        return self.timed("clear", lambda: self.backend.clear(*self._place), self._bytes, start_at)[0]

    def verify_stored(self, count: bool) -> int | None:
        """After a PUT: prepare the check after clear, and with `count` show that it can see stored data."""
        self._count_stored = self.backend.storage_counter(*self._place, [field.name for field in self._fields])
        return self._count_stored() if count else None

    def verify_list(self) -> None:
        listed, self._listed = self._listed, None
        self._batch.verify_keys([*listed])

    def verify_get(self) -> None:
        data, self._data = self._data, None
        self._batch.verify(data)

    def verify_clear(self) -> None:
        if listed := [*self.backend.keys(self._batch.partition)]:
            raise VerificationError(f"The key '{listed[0]}' is still listed after clear ({len(listed)} in all).")
        if left := self._count_stored():
            raise VerificationError(f"Storage still holds {left} values after clear, though the controller lists none.")

    def _with_device(self, operation: Operation) -> Operation:
        return dataclasses.replace(operation, device="+".join(sorted(located(self._data))) or "cpu")


class SuiteClient(CycleClient, ScriptClient):
    """One session plays all of a suite's scenarios that need the same clients."""
