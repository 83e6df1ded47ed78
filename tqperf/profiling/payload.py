"""What a call moved, as numbers, names and shapes. No key and no value is kept."""

import functools
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from tensordict import NonTensorData, NonTensorStack, TensorDictBase
from torch.nested._internal.nested_tensor import NestedTensor

_FIXED_BYTES = {int: 8, float: 8, bool: 1, type(None): 0}
_COLLECTIONS, _BUFFERS = (list, tuple, set, frozenset), (bytes, bytearray, memoryview)
_ARRAYS, _WRAPPED = (np.ndarray, np.generic), (NonTensorStack, NonTensorData)
_dtype_name = functools.cache(str)


class _Sum:
    """The bytes of values, whatever containers they are in."""

    __slots__ = ("bytes", "tensors", "whole")

    def __init__(self, value: Any) -> None:
        self.bytes = self.tensors = 0
        self.whole = True
        try:
            self._add(value)
        except RecursionError:  # a container that holds itself
            self.bytes, self.whole = 0, False

    def _add(self, value: Any) -> None:
        if (size := _FIXED_BYTES.get(type(value))) is not None:
            self.bytes += size
        elif isinstance(value, str):
            self.bytes += len(value) if value.isascii() else len(value.encode(errors="replace"))
        elif isinstance(value, dict):
            for item in value.values():
                self._add(item)
        elif isinstance(value, _COLLECTIONS):
            for item in value:
                self._add(item)
        elif isinstance(value, torch.Tensor):
            self.bytes += _tensor_bytes(value)
            self.tensors += 1
        elif isinstance(value, _BUFFERS):
            self.bytes += memoryview(value).nbytes
        elif isinstance(value, _ARRAYS) and not value.dtype.hasobject:
            self.bytes += value.nbytes
        elif isinstance(value, (*_WRAPPED, np.ndarray)):
            self._add(value.tolist())
        elif isinstance(value, Mapping | TensorDictBase):
            self._add(list(value.values()))
        else:
            self.whole = False


def _tensor_bytes(tensor: Any) -> int:
    if isinstance(tensor, NestedTensor):
        # Its public methods go through Python's dispatch, which takes longer than all the rest of the recording.
        values: Any = tensor._values
        if tensor._lengths is None:
            return int(values.nbytes)
        return int(tensor._lengths.sum() * values.nbytes) // max(1, int(values.shape[tensor._ragged_idx - 1]))
    return int(tensor.numel() * tensor.element_size())


def _field(value: Any, single: bool) -> dict[str, Any]:
    """A column of a batch or, if `single`, one sample's value. A length that varies is None."""
    if isinstance(value, torch.Tensor):
        shape: list[int | None]
        if isinstance(value, NestedTensor):
            dtype, shape = value._values.dtype, [each if type(each) is int else None for each in value._size]
        elif value.is_nested:
            dtype, shape = value.dtype, [value.size(0), *[None] * (value.dim() - 1)]
        else:
            dtype, shape = value.dtype, [1, *value.shape] if single else [*value.shape]
        return {"type": _dtype_name(dtype), "shape": shape, "bytes": _tensor_bytes(value)}
    stacked = isinstance(value, _WRAPPED) and not single
    samples = value.tolist() if stacked and value.batch_size else [value]
    total = _Sum(samples)
    described = {
        "type": type(samples[0] if samples else None).__name__,
        "shape": [1] if single else [*value.batch_size],
        "bytes": total.bytes,
        "tensors": total.tensors,
    }
    return described if total.whole else described | {"unsized": True}


def describe(op: str, arguments: Mapping[str, Any], result: Any) -> dict[str, Any]:
    """The keys of a profile's line that say what a call asked for and moved. `result` is None if it failed."""
    found: dict[str, Any] = {}
    payload = result if op == "get" else arguments.get("fields", arguments.get("data"))
    if isinstance(payload, dict | TensorDictBase):
        single = isinstance(payload, dict)
        fields = found["fields"] = {str(name): _field(value, single) for name, value in payload.items()}
        if result is not None:
            found["bytes"] = sum(each["bytes"] for each in fields.values())
    elif names := arguments.get("data_fields") or arguments.get("select_fields"):
        found["fields"] = {str(name): {} for name in ([names] if isinstance(names, str) else names)}
    if (keys := _count_keys(op, arguments, payload, result)) is not None:
        found["keys"] = keys
    if (tags := arguments.get("tags", arguments.get("tag"))) is not None:
        found["tag_bytes"] = _Sum(tags).bytes
    if isinstance(partition := arguments.get("partition_id"), str) and arguments.get("metadata") is None:
        found["partition"] = zlib.crc32(partition.encode(errors="replace"))
    if isinstance(task := arguments.get("task_name"), str):
        found["task"] = zlib.crc32(task.encode(errors="replace"))
    if op == "status" and "data_fields" in arguments and isinstance(result, bool):
        found["ready"] = result
    return found


def changed_samples(op: str, arguments: Mapping[str, Any], result: Any, looked_up: Sequence[Any]) -> list[int] | None:
    """The controller's indexes of the samples that a call created, wrote or cleared. They say nothing of the keys.

    `looked_up` holds the metadata that the call got for its keys.
    """
    if op in ("put", "tag", "clear") and looked_up:
        metadata = looked_up[0]
    elif op == "put" or arguments.get("create") is True:
        metadata = result
    elif op == "clear":
        metadata = arguments.get("metadata")
    else:
        return None
    indexes = getattr(metadata, "global_indexes", None)
    return None if indexes is None else list(map(int, indexes))


def _count_keys(op: str, arguments: Mapping[str, Any], payload: Any, result: Any) -> int | None:
    if "key" in arguments:
        return 1
    if (keys := arguments.get("keys", arguments.get("global_indexes"))) is not None:
        return len(keys) if isinstance(keys, list | tuple) else 1
    if isinstance(payload, TensorDictBase) and payload.batch_size:
        return int(payload.batch_size[0])
    if op == "list" and result is not None:
        return sum(map(len, result.values()))
    size = getattr(result if op == "meta" else arguments.get("metadata"), "size", None)
    return size if isinstance(size, int) else None
