"""One writer's payload in one iteration: builds it, and checks every byte of what a GET returned.

After each operation, warm-up included and outside the timer, tqperf checks:

- list: Exactly the written keys.
- GET: Exactly the written fields, and each sample's type, dtype, shape and bytes. A scalar may gain one dimension.
- clear: The controller lists nothing, and storage itself holds nothing: both backends only log a failed removal.

Content is derived from the seed, variant, scale, turn, writer, field and position. The reader computes it again 256 KiB
at a time, so it needs no second copy, and data from another place, variant or iteration does not pass. The check after
clear is first shown to see data after a PUT; if it cannot, a warning says so. A mismatch exits 3 and names the key, the
field and the byte.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from tensordict import NonTensorStack, TensorDict

from tqperf.bench.payloads.content import BLOCK_BYTES, Bytes, Content
from tqperf.bench.payloads.layout import Field
from tqperf.bench.payloads.templates import filled
from tqperf.errors import MeasurementError

# Data on an accelerator is brought to the host this much at a time.
_WINDOW_BYTES = 16 * BLOCK_BYTES


class VerificationError(MeasurementError):
    """What came back is not what was sent."""


@dataclass(frozen=True)
class Batch:
    fields: Sequence[Field]
    partition: str
    identity: str  # decides the content: seed, round, iteration and writer
    stamp: str = ""  # ends every key

    @property
    def keys(self) -> list[str]:
        return [f"sample_{index}{self.stamp}" for index in range(len(self.fields[0].lengths))]

    def allocate(self) -> list[torch.Tensor]:
        return [torch.empty(field.nbytes, dtype=torch.uint8) for field in self.fields]

    def build(self, buffers: Sequence[torch.Tensor] | None = None) -> Any:
        """A TensorDict in host memory. Its tensors are views of `buffers`, which are overwritten."""
        columns = {}
        for field, buffer in zip(self.fields, buffers or self.allocate(), strict=True):
            Content(field, self.identity).fill(buffer.numpy())
            columns[field.name] = _shaped(field, buffer)
        return TensorDict(columns, batch_size=len(self.fields[0].lengths))

    def verify_keys(self, listed: Sequence[str]) -> None:
        _same_names("key", self.keys, listed, "The list of keys")

    def verify(self, result: Any) -> None:
        _same_names("field", [field.name for field in self.fields], list(result.keys()), "The result")
        for field in self.fields:
            content = Content(field, self.identity)
            for start, data in self._pieces(field, result.get(field.name)):
                wrong = content.first_difference(data, start)
                if wrong is not None:
                    starts = field.offsets * field.item_bytes
                    sample = int(np.searchsorted(starts, wrong, side="right")) - 1
                    raise self._wrong(field, sample, f"byte {wrong - starts[sample]} differs from what was written")

    def _pieces(self, field: Field, column: Any) -> Iterator[tuple[int, Bytes]]:
        """The column's bytes with their place in the field, once shapes and types have been checked."""
        count = column.size(0) if isinstance(column, torch.Tensor) else len(column)
        if count != len(field.lengths):
            raise self._wrong(
                field, min(count, len(field.lengths) - 1), f"{count} of {len(field.lengths)} samples came"
            )
        flat = _packed(field, column)
        if flat is not None:
            yield from _windows(flat, 0)
            return
        values = column.unbind() if isinstance(column, torch.Tensor) else column.tolist()
        for sample, (value, offset) in enumerate(zip(values, field.offsets.tolist(), strict=False)):
            if field.form == "dicts":
                value = self._joined(field, sample, value)
            fault = _fault(field, value, int(field.lengths[sample]))
            if fault:
                raise self._wrong(field, sample, fault)
            if isinstance(value, str):
                yield offset, np.frombuffer(value.encode("ascii", errors="replace"), np.uint8)
            else:
                yield from _windows(value, offset * field.item_bytes)

    def _joined(self, field: Field, sample: int, value: Any) -> torch.Tensor:
        """A dict's tensors as one."""
        template = torch.empty(int(field.lengths[sample]), dtype=getattr(torch, field.dtype), device="meta")
        expected = {name: (part.dtype, part.shape) for name, part in _as_dict(field, template).items()}
        items = value.items() if isinstance(value, dict) else ()
        if {name: isinstance(part, torch.Tensor) and (part.dtype, part.shape) for name, part in items} != expected:
            raise self._wrong(field, sample, f"expected a dict with the tensors {', '.join(expected)} as written")
        return torch.cat([value[name] for name in expected])

    def _wrong(self, field: Field, sample: int, fault: str) -> VerificationError:
        return VerificationError(f"Wrong data in key '{self.keys[sample]}', field '{field.name}': {fault}.")


def _shaped(field: Field, buffer: torch.Tensor) -> Any:
    if field.form == "text":
        data = buffer.numpy().data
        return NonTensorStack(*(str(data[start:end], "ascii") for start, end in pairwise(field.offsets.tolist())))
    if field.form == "objects":
        raw = buffer.numpy().tobytes()
        return NonTensorStack(*(filled(field.template, raw[start:end]) for start, end in pairwise(field.offsets)))
    values = buffer.view(getattr(torch, field.dtype))
    if field.form == "dicts":
        return NonTensorStack(*(_as_dict(field, own) for own in values.split(field.lengths.tolist())))
    if field.form == "jagged":
        return torch.nested.nested_tensor_from_jagged(values, torch.from_numpy(field.offsets))
    return values if field.form == "scalar" else values.view(len(field.lengths), -1)


def _as_dict(field: Field, values: torch.Tensor) -> dict[str, torch.Tensor]:
    """Copies, since pickling a view takes its whole buffer along."""
    return {f"tensor_{number}": part.clone() for number, part in enumerate(values.tensor_split(field.parts))}


def _packed(field: Field, column: Any) -> torch.Tensor | None:
    """The column as one tensor, if it lies in one piece and has the right dtype and shapes."""
    if field.form in ("text", "dicts") or not isinstance(column, torch.Tensor):
        return None
    if column.dtype != getattr(torch, field.dtype):
        return None
    if not column.is_nested:
        right = column.dim() == 2 and bool((field.lengths == column.shape[1]).all())
        return column if right else None
    nested: Any = column
    if column.layout != torch.jagged or column.dim() != 2 or nested.lengths() is not None:
        return None
    values = column.values()
    whole = np.array_equal(nested.offsets().cpu().numpy(), field.offsets) and len(values) == field.offsets[-1]
    return values if whole else None


def _fault(field: Field, value: Any, length: int) -> str | None:
    expected = str if field.form == "text" else torch.Tensor
    if not isinstance(value, expected):
        return f"expected a {expected.__name__}, got {type(value).__name__}"
    if not isinstance(value, torch.Tensor):
        return None if len(value) == length else f"expected {length} characters, got {len(value)}"
    if value.dtype != getattr(torch, field.dtype):
        return f"expected dtype {field.dtype}, got {str(value.dtype).removeprefix('torch.')}"
    # Key-value backends may give a scalar one dimension.
    if tuple(value.shape) != (length,) and not (field.form == "scalar" and value.dim() == 0):
        return f"expected shape ({length},), got {tuple(value.shape)}"
    return None


def _windows(tensor: torch.Tensor, start: int) -> Iterator[tuple[int, Bytes]]:
    data = tensor.detach().reshape(-1).view(torch.uint8)
    for offset in range(0, len(data), _WINDOW_BYTES):
        yield start + offset, data[offset : offset + _WINDOW_BYTES].cpu().numpy()


def _same_names(noun: str, expected: Sequence[str], found: Sequence[str], where: str) -> None:
    if missing := set(expected) - set(found):
        raise VerificationError(
            f"{where} lacks the {noun} '{min(missing)}' ({len(missing)} of {len(expected)} missing)."
        )
    if extra := set(found) - set(expected):
        raise VerificationError(f"{where} has the {noun} '{min(extra)}', which was not written.")
