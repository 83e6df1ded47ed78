"""A process that plays its part of a script. Data and metadata are made ready before the phase, and checked after."""

import asyncio
import dataclasses
import struct
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch.nested._internal.nested_tensor import NestedTensor

from tqperf.bench.actor import Liveness
from tqperf.bench.backends.base import KeyValueBackend
from tqperf.bench.client import Client
from tqperf.bench.payloads.batch import Batch, VerificationError
from tqperf.bench.payloads.layout import text
from tqperf.bench.scenarios.script import KEYLESS, Done, ScriptCall
from tqperf.probe.operation import Operation
from tqperf.probe.points import Probe
from tqperf.probe.recorder import OpenOperation, OpenSpan
from tqperf.probe.stages import EMPTY, STEP, UNATTRIBUTED

_MOST_THREADS = 256  # blocking calls in flight
_TOO_FEW = "Timeout while waiting for sufficient data"


@dataclass
class _Cue:
    call: ScriptCall
    data: Any = None
    meta: Any = None
    result: Any = None
    operation: OpenOperation | None = None
    tries: list[OpenOperation] = dataclasses.field(default_factory=list)  # that found too few samples


class ScriptClient(Client):
    _cues: Sequence[_Cue] = ()

    def rehearse(self, part: Sequence[ScriptCall], identity: str, indexes: Mapping[str, int]) -> None:
        """`identity` decides the data, and `indexes` are those of the samples without a key."""
        self._cues = [_Cue(self._suffixed(call)) for call in part]
        for number, cue in enumerate(self._cues):
            call = cue.call
            if call.written:
                cue.data = Batch(call.written, "", f"{identity}/{number}").build()
            if call.needs_meta:
                cue.meta = self._meta(call, indexes)
            if call.of_tags_alone:
                self._make_clearable(list(call.samples), str(call.partition))

    def perform(self, start_at: float | None) -> Operation:
        self._phase, _ = self.timed(STEP, lambda: self._loop.run_until_complete(self._perform()), 0, start_at)
        return self._phase

    def take(self) -> list[Done]:
        """The calls of the phase, with times from its start."""
        cues, self._cues = self._cues, ()
        return [self._done(cue) for cue in cues]

    def tidy(self, partitions: Sequence[str]) -> Mapping[tuple[str, str | int], Mapping[str, Any]]:
        """The keys that were left, before these partitions are cleared."""
        left = _listed(self.backend.tq.kv_list())
        for partition in partitions:
            self._make_clearable([key for own, key in left if own == partition], partition)
            self.backend.tq.get_client().clear_partition(partition)
        return left

    def liveness(self) -> Liveness:
        liveness, running = super().liveness(), [cue.operation for cue in self._cues if cue.operation]
        stages = sorted({stage for operation in running for stage in operation.open_stages()})
        return dataclasses.replace(liveness, open_stages=stages or liveness.open_stages)

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
        return loop

    def _make_clearable(self, keys: Sequence[str | int], partition: str) -> None:
        """A key-value backend cannot clear a key without fields."""
        if keys and isinstance(self.backend, KeyValueBackend):
            field = text(f"tidy{self.setup.field_suffix}", np.ones(len(keys), np.int64))
            self.backend.tq.kv_batch_put(keys=keys, partition_id=partition, fields=Batch([field], "", "").build())

    def _suffixed(self, call: ScriptCall) -> ScriptCall:
        suffix = self.setup.field_suffix
        written = [dataclasses.replace(field, name=field.name + suffix) for field in call.written]
        return dataclasses.replace(call, written=written, wanted=[name + suffix for name in call.wanted])

    def _meta(self, call: ScriptCall, indexes: Mapping[str, int]) -> Any:
        client = self.backend.tq.get_client()
        if call.samples[0].startswith(KEYLESS):
            meta = client.get_meta(list(call.wanted), 0, call.partition, mode="force_fetch")
            rows = {index: row for row, index in enumerate(meta.global_indexes)}
            return meta.select_samples([rows[indexes[sample]] for sample in call.samples])
        meta = client.kv_retrieve_meta(list(call.samples), call.partition)
        return meta.select_fields(list(call.wanted)) if call.wanted else meta

    async def _perform(self) -> None:
        tasks: list[asyncio.Task[None]] = []

        async def make(cue: _Cue) -> None:
            for number in cue.call.after:
                await tasks[number]
            if cue.call.delay_s:
                await asyncio.sleep(cue.call.delay_s)
            function, arguments = self._bound(cue)
            if "async_" in cue.call.function:
                root = self._begin(cue)
                cue.result = await function(**arguments)
                root.close()
            else:
                await self._loop.run_in_executor(None, self._blocking, cue, function, arguments)

        tasks += [asyncio.create_task(make(cue)) for cue in self._cues]
        await asyncio.gather(*tasks)

    def _blocking(self, cue: _Cue, function: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
        while not self._is_answered(cue, function, arguments):
            assert cue.operation
            cue.tries.append(cue.operation)
            time.sleep(cue.call.retry_s or 0)

    def _is_answered(self, cue: _Cue, function: Callable[..., Any], arguments: Mapping[str, Any]) -> bool:
        """A request for too many samples gets none with `polling_mode`, and without it waits and then fails."""
        root, may_retry = self._begin(cue), cue.call.retry_s is not None
        try:
            cue.result = function(**arguments)
        except RuntimeError as error:
            if not may_retry or _TOO_FEW not in str(error):
                raise
            return False
        finally:
            root.close()
        return not may_retry or cue.result.size > 0

    def _begin(self, cue: _Cue) -> OpenSpan:
        cue.operation = OpenOperation(cue.call.kind, self.recorder.missing)
        return OpenSpan(Probe(f":{cue.call.kind}", UNATTRIBUTED), UNATTRIBUTED, None, cue.operation)

    def _bound(self, cue: _Cue) -> tuple[Callable[..., Any], dict[str, Any]]:
        call, tq = cue.call, self.backend.tq
        owner, _, name = call.function.rpartition(".")
        if call.meta_of is not None:
            cue.meta = self._cues[call.meta_of].result
        keys, wanted = list(call.samples), list(call.wanted)
        tags = None if call.tags is None else [dict(tag) for tag in call.tags]
        if cue.meta is not None and tags:
            cue.meta.update_custom_meta(tags)
        arguments: dict[str, Any] = {"partition_id": call.partition}
        match call.bare:
            case "kv_put":
                arguments |= {"key": keys[0], "fields": cue.data, "tag": tags and tags[0]}
            case "kv_batch_put":
                arguments |= {"keys": keys, "fields": cue.data, "tags": tags}
            case "kv_batch_get":
                arguments |= {"keys": keys, "select_fields": wanted}
            case "kv_batch_get_by_meta":
                arguments = {"meta": tq.KVBatchMeta(keys=keys, tags=[{}] * len(keys), fields=wanted, **arguments)}
            case "kv_clear" | "kv_retrieve_meta":
                arguments |= {"keys": keys}
            case "kv_retrieve_keys":
                arguments |= {"global_indexes": cue.meta.global_indexes}
            case "put":
                arguments = {"data": cue.data} | (arguments if cue.meta is None else {"metadata": cue.meta})
            case "get_data" | "clear_samples" | "set_custom_meta":
                arguments = {"metadata": cue.meta}
            case "get_meta" | "get_production_status" | "check_production_status":
                arguments |= {"data_fields": wanted}
            case "get_partition_list":
                arguments = {}
        return getattr(tq.get_client() if owner else tq, name), arguments | dict(call.options)

    def _done(self, cue: _Cue) -> Done:
        call, result, partition = cue.call, cue.result, str(cue.call.partition)
        samples: Sequence[str | int] = call.samples
        if call.bare == "get_meta" or call.inserts:
            samples = result.global_indexes
        elif call.meta_of is not None:
            samples = cue.meta.global_indexes
        reads = call.bare in ("kv_batch_get", "kv_batch_get_by_meta", "get_data")
        moved = result if reads else {} if cue.data is None else cue.data
        columns = {name: _values(column) for name, column in moved.items()}
        _check(call, result, len(samples), columns if reads else None)
        tags = _listed(result) if call.bare == "kv_list" else None
        if call.bare == "kv_retrieve_meta" or call.checks_tags:
            tags = {(partition, each): tag for each, tag in zip(samples, result.get_all_custom_meta(), strict=True)}
        assert cue.operation
        size = sum(len(piece) for values in columns.values() for value in values for _, piece in value)
        digests = {name: list(map(_digest, values)) for name, values in columns.items()}
        tries = [dataclasses.replace(self._finished(each, 0), kind=call.kind + EMPTY) for each in cue.tries]
        return Done(self._finished(cue.operation, size), samples, digests, tags, tries)

    def _finished(self, operation: OpenOperation, size: int) -> Operation:
        seen = operation.fields()
        seen["started_at"] -= self._phase.started_at
        operation.forget()
        return Operation(**seen, bytes=size)


Value = list[tuple[str, memoryview]]  # one sample's pieces, each with its type


def _check(call: ScriptCall, result: Any, count: int, read: Mapping[str, list[Value]] | None) -> None:
    """What can be told without knowing what other processes wrote."""
    expected = {
        "answer": call.answer,
        "number of samples": call.options.get("batch_size"),
        "keys": list(call.samples) if call.bare == "kv_retrieve_keys" else None,
        "fields and their lengths": None if read is None else dict.fromkeys(call.wanted, count),
    }
    found = result, count, result, {name: len(values) for name, values in (read or {}).items()}
    for (what, wanted), got in zip(expected.items(), found, strict=True):
        if wanted is not None and got != wanted:
            raise VerificationError(f"{call.function} gave the wrong {what}: {got!r:.100}, not {wanted!r:.100}.")


def _listed(listing: Mapping[str, Mapping[str, Any]]) -> dict[tuple[str, str | int], Mapping[str, Any]]:
    return {(partition, key): tag for partition, tags in listing.items() for key, tag in tags.items()}


def _values(column: Any) -> list[Value]:
    if not isinstance(column, torch.Tensor):
        return [_pieces(value) for value in column.tolist()]
    # Each of torch's methods takes as long as checking a small value, and those of a nested tensor far longer.
    if isinstance(column, NestedTensor):
        values, offsets = column._values, column._offsets.tolist()
    elif column.is_nested:
        return [_pieces(value) for value in column.unbind()]
    else:
        values, offsets = column, list(range(len(column) + 1))
    ((kind, data),), width = _pieces(values), values.nbytes // max(1, len(values))
    return [[(kind, data[start * width : end * width])] for start, end in pairwise(offsets)]


def _pieces(value: Any) -> Value:
    if isinstance(value, torch.Tensor):
        flat = value.contiguous().as_strided([value.numel()], [1])  # `reshape` may keep a stride
        return [(str(value.dtype), flat.view(torch.uint8).numpy().data)]
    if isinstance(value, dict):
        return [(f"{name} {kind}", piece) for name in sorted(value) for kind, piece in _pieces(value[name])]
    if isinstance(value, list):
        return [(f"{place} {kind}", piece) for place, item in enumerate(value) for kind, piece in _pieces(item)]
    if type(value) in (int, float):
        return [(type(value).__name__, memoryview(struct.pack("d", value)))]
    return [(type(value).__name__, memoryview(str(value).encode()))]


def _digest(value: Value) -> int:
    digest = 0
    for kind, piece in value:
        digest = zlib.crc32(piece, zlib.crc32(kind.encode(), digest))
    return digest
