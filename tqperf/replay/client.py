"""A client of a replay. It runs inside a Ray actor, where each operation is timed and its data verified."""

import contextlib
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict

from tqperf.bench.client import Client
from tqperf.bench.devices import located
from tqperf.errors import MeasurementError
from tqperf.probe.attribution import attribute
from tqperf.probe.recorder import Operation, span
from tqperf.replay.generator import Leg

_PARTITION = "tqperf_replay"
# Each request is a slice of one block of noise that every client has. A prime count of starting points keeps a
# request from passing for any of its million neighbours.
_STARTS = 1_048_573
_LONGEST_ERROR = 400


class ReplayClient(Client):
    """Any client can read what another wrote. A request is one sample with one field of bytes."""

    def load_noise(self, largest: int, seed: int) -> None:
        self._noise = torch.from_numpy(np.random.default_rng(seed).integers(0, 256, largest + _STARTS, np.uint8))
        self._field = f"payload{self.setup.field_suffix}"

    def write(self, request: int, size: int) -> Leg:
        return self._leg(self._write, request, size)

    def read(self, request: int, size: int) -> Leg:
        return self._leg(self._read, request, size)

    def count_leftovers(self, request: int) -> int:
        """How many values the controller or the storage still has after one more whole request."""
        self._operations: list[Operation] = []
        self._write(request, 1)
        count_stored = self.backend.storage_counter(*self._place(request), [self._field])
        self._read(request, 1)
        return max(len(self.backend.keys(_PARTITION)), count_stored())

    def _write(self, request: int, size: int) -> None:
        data = TensorDict({self._field: self._content(request, size).to(self.device.torch_name, copy=True)[None]}, [1])
        self._run("put", lambda: self.backend.put(*self._place(request), data))

    def _read(self, request: int, size: int) -> None:
        data = self._run("get", functools.partial(self._get, request))
        samples = [sample.cpu() for sample in data[self._field].unbind()]
        expected = self._content(request, size)
        if [(sample.dtype, sample.numel()) for sample in samples] != [(expected.dtype, size)]:
            got = " and ".join(f"{sample.numel():,} {sample.dtype} values" for sample in samples) or "nothing"
            raise MeasurementError(f"GET returned {got} in place of {size:,} bytes.")
        if not torch.equal(received := samples[0].reshape(-1), expected):
            wrong = (received != expected).nonzero()
            raise MeasurementError(f"GET returned {len(wrong):,} wrong bytes of {size:,}, from byte {int(wrong[0])}.")
        if located(data) != {self.device.name}:
            raise MeasurementError(f"GET did not return the data on the {self.device.name}.")
        self._run("clear", lambda: self.backend.clear(*self._place(request)))

    def _get(self, request: int) -> Any:
        data = self.backend.get(*self._place(request))
        if not self.device.is_accelerator or self.device.holds(data):
            return data
        with span("h2d", "copy to the device"):
            data = self.device.move(data)
            self.device.synchronize()
        return data

    def _leg(self, action: Callable[[int, int], None], request: int, size: int) -> Leg:
        started, error = time.perf_counter(), None
        self._operations = []
        try:
            action(request, size)
        except Exception as failure:  # whatever the stack under test raises is a result, to be counted
            error = self._explain(failure)
            with contextlib.suppress(Exception):
                self.backend.clear(*self._place(request))
        self.operation = None
        traces = [operation.trace() for operation in self._operations]
        ops_s = {trace.op: trace.total_s for trace in traces}
        stages_s = {trace.op: attribute(trace.spans).stages_s for trace in traces if self.setup.probes}
        return Leg(ops_s, stages_s, time.perf_counter() - started - sum(ops_s.values()), error)

    def _run(self, op: str, call: Callable[[], Any]) -> Any:
        self.device.synchronize()
        with self.recorder.operation(op) as self.operation:
            result = call()
            self.device.synchronize()
        self._operations.append(self.operation)
        self.operation = None
        return result

    def _explain(self, failure: Exception) -> str:
        if isinstance(failure, MeasurementError):
            return str(failure)
        text = self.backend.explain(str(failure)) or " ".join(f"{type(failure).__name__}: {failure}".split())
        return f"{self.operation.op if self.operation else 'verification'} failed: {text[:_LONGEST_ERROR]}"

    def _content(self, request: int, size: int) -> torch.Tensor:
        start = request % _STARTS
        return self._noise[start : start + size]

    def _place(self, request: int) -> tuple[list[str], str]:
        # The Ray reference holds one batch a partition.
        return [f"request-{request}"], _PARTITION if self.backend.uses_transferqueue else f"{_PARTITION}_{request}"
