"""A client of a replay. It runs inside a Ray actor, where each operation is timed and its data verified."""

import contextlib
import pickle
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict

from tqperf.bench.client import Client
from tqperf.bench.devices import located
from tqperf.errors import MeasurementError
from tqperf.probe.operation import Operation, attribute
from tqperf.replay.generator import Leg

_PARTITION = "tqperf_replay"
# Each request is a slice of one block of noise that every client has. A prime count of starting points keeps a
# request from passing for any of its million neighbours.
_STARTS = 1_048_573
_LONGEST_ERROR = 400
_VERIFYING = "verification"


class ReplayClient(Client):
    """Any client can read what another wrote. A request is one sample with one field of bytes."""

    def load_noise(self, largest: int, seed: int, most_kept: int) -> None:
        # As bytes, which do not lengthen this process's garbage collections.
        self._kept: deque[tuple[int, bytes]] = deque(maxlen=most_kept if self.setup.probes else 0)
        self.instruments = []  # nothing stores a request's usage, and reading it would lower the rate
        self.splits_each_call = False  # and so would reading Mooncake's counters
        self._noise = torch.from_numpy(np.random.default_rng(seed).integers(0, 256, largest + _STARTS, np.uint8))
        self._field = f"payload{self.setup.field_suffix}"

    def write(self, request: int, size: int) -> Leg:
        return self._leg(self._write, request, size)

    def read(self, request: int, size: int) -> Leg:
        return self._leg(self._read, request, size)

    def kept(self) -> list[tuple[int, bytes]]:
        """The operations of its latest legs, pickled, with their requests."""
        return [entry for entry in self._kept if entry[0] >= 0]

    def count_leftovers(self, request: int) -> int:
        """How many values the controller or the storage still has after one more whole request."""
        self._operations: list[Operation] = []
        self._write(request, 1)
        count_stored = self.backend.storage_counter(*self._place(request), [self._field])
        self._read(request, 1)
        return max(len(self.backend.keys(_PARTITION)), count_stored())

    def _write(self, request: int, size: int) -> None:
        data = TensorDict({self._field: self._content(request, size).to(self.device.torch_name, copy=True)[None]}, [1])
        self._run("put", lambda: self.backend.put(*self._place(request), data), size)

    def _read(self, request: int, size: int) -> None:
        data = self._run("get", lambda: self.fetch(*self._place(request)), size)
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
        self._run("clear", lambda: self.backend.clear(*self._place(request)), size)

    def _leg(self, action: Callable[[int, int], None], request: int, size: int) -> Leg:
        started, error = time.perf_counter(), None
        self._operations, self._doing = [], _VERIFYING
        try:
            action(request, size)
        except Exception as failure:  # whatever the stack under test raises is a result, to be counted
            error = self._explain(failure)
            with contextlib.suppress(Exception):
                self.backend.clear(*self._place(request))
        ops_s = {each.kind: each.total_s for each in self._operations}
        stages_s = {each.kind: attribute(each.spans).stages_s for each in self._operations if self.setup.probes}
        self._kept.append((request, pickle.dumps(self._operations)))
        return Leg(ops_s, stages_s, time.perf_counter() - started - sum(ops_s.values()), error)

    def _run(self, kind: str, call: Callable[[], Any], size: int) -> Any:
        self._doing = kind
        operation, result = self.timed(kind, call, size)
        self._doing = _VERIFYING
        self._operations.append(operation)
        return result

    def _explain(self, failure: Exception) -> str:
        if isinstance(failure, MeasurementError):
            return str(failure)
        text = self.backend.explain(str(failure)) or " ".join(f"{type(failure).__name__}: {failure}".split())
        return f"{self._doing} failed: {text[:_LONGEST_ERROR]}"

    def _content(self, request: int, size: int) -> torch.Tensor:
        start = request % _STARTS
        return self._noise[start : start + size]

    def _place(self, request: int) -> tuple[list[str], str]:
        # The Ray reference holds one batch a partition.
        return [f"request-{request}"], _PARTITION if self.backend.uses_transferqueue else f"{_PARTITION}_{request}"
