"""The fields of each kind of payload. A new kind is one function here and its name in the suite schema.

Sizes and rates count the real bytes of the values, without padding or metadata. Each field holds:

- `dense`: One tensor of samples × length.
- `jagged`: A jagged tensor whose lengths are spread evenly from 1 to the length, in seeded order.
- `nontensor`: One ASCII string a sample, with the bytes of a dense sample.
- `mixed`: In turn dense, jagged and strings: a third each, as in TransferQueue's own test.
- `multimodal`: One dict a sample, with two tensors that together have the bytes of a dense sample.
- `rollout`: In turn int64 token ids, an int64 mask, float32 log-probabilities and one float32 reward a sample. Lengths
  are log-normal (sigma 1) with a median of an eighth of the length, and are cut off at it.

`dense`, `jagged` and `mixed` are float32 unless a dtype follows, as in `dense-bfloat16`: `float64`, `float16`,
`bfloat16`, `int64`, `int32`, `int16`, `int8`, `uint8` or `bool`. Values are random within a realistic range.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tqperf.suites.schema import ITEM_BYTES
from tqperf.suites.workload import Workload

Lengths = NDArray[np.int64]
Form = Literal["dense", "jagged", "scalar", "text", "dicts", "objects"]


@dataclass(frozen=True)
class Bits:
    """An item's bits are `random & free | fixed`, which keeps its values in a realistic range."""

    free: int
    fixed: int = 0


# Floats lose their top exponent bit, so that they are finite.
_ANY_VALUE = {
    "float64": Bits(0xBFFF_FFFF_FFFF_FFFF),
    "float32": Bits(0xBFFF_FFFF),
    "float16": Bits(0xBFFF),
    "bfloat16": Bits(0xBFFF),
    "bool": Bits(1),
}
_LETTERS = Bits(0x1F, 0x40)
TOKEN_IDS = Bits(0x1_FFFF)  # a vocabulary of 131,072
MASK = Bits(1)
LOG_PROBABILITIES = Bits(0x03FF_FFFF, 0xBC00_0000)  # from -2 to -1/128
REWARDS = Bits(0x01FF_FFFF, 0x3E00_0000)  # from 1/8 to 2


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    form: Form
    dtype: str
    lengths: Lengths  # items in each sample
    bits: Bits
    parts: int = 1  # the tensors in each dict
    template: Any = None  # of each of the objects

    @property
    def item_bytes(self) -> int:
        return ITEM_BYTES[self.dtype]

    @property
    def offsets(self) -> Lengths:
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @property
    def nbytes(self) -> int:
        return int(self.lengths.sum()) * self.item_bytes


def layout(work: Workload, seed: int) -> list[Field]:
    """Shapes depend on the seed alone, so every writer, iteration and variant moves the same number of bytes."""
    return _KINDS[work.kind](work, np.random.default_rng(seed))


def payload_bytes(work: Workload, seed: int) -> int:
    return sum(field.nbytes for field in layout(work, seed))


def numbers(name: str, form: Form, dtype: str, lengths: Lengths, parts: int = 1) -> Field:
    return Field(name, form, dtype, lengths, _ANY_VALUE.get(dtype, Bits(256 ** ITEM_BYTES[dtype] - 1)), parts)


def text(name: str, lengths: Lengths) -> Field:
    return Field(name, "text", "uint8", lengths, _LETTERS)


def objects(name: str, template: Any, lengths: Lengths) -> Field:
    """`template` is nested dicts and lists. An `int` or `float` in it takes 8 bytes, and each `str` shares the rest."""
    return Field(name, "objects", "uint8", lengths, _LETTERS, template=template)


def text_lengths(limit: int, count: int, random: np.random.Generator) -> Lengths:
    """Log-normal with a median of an eighth of the limit, at which about 2% are cut off."""
    return random.lognormal(np.log(limit / 8), 1.0, count).round().clip(1, limit).astype(np.int64)


def _dense(work: Workload, _: np.random.Generator) -> list[Field]:
    lengths = np.full(work.samples, work.length)
    return [numbers(f"field_{index}", "dense", work.dtype, lengths) for index in range(work.fields)]


def _jagged(work: Workload, random: np.random.Generator) -> list[Field]:
    lengths = random.permutation(np.linspace(1, work.length, work.samples).round().astype(np.int64))
    return [numbers(f"jagged_{index}", "jagged", work.dtype, lengths) for index in range(work.fields)]


def _nontensor(work: Workload, _: np.random.Generator) -> list[Field]:
    """Each string has as many bytes as a dense sample."""
    lengths = np.full(work.samples, work.length * ITEM_BYTES[work.dtype])
    return [text(f"text_{index}", lengths) for index in range(work.fields)]


def _multimodal(work: Workload, _: np.random.Generator) -> list[Field]:
    """Each dict has two tensors, together as long as a dense sample."""
    lengths = np.full(work.samples, work.length)
    return [numbers(f"inputs_{index}", "dicts", work.dtype, lengths, 2) for index in range(work.fields)]


def _mixed(work: Workload, random: np.random.Generator) -> list[Field]:
    kinds = [kind(work, random) for kind in (_dense, _jagged, _nontensor)]
    return [kinds[index % 3][index] for index in range(work.fields)]


def _rollout(work: Workload, random: np.random.Generator) -> list[Field]:
    lengths = text_lengths(work.length, work.samples, random)
    first = [
        Field("input_ids", "jagged", "int64", lengths, TOKEN_IDS),
        Field("attention_mask", "jagged", "int64", lengths, MASK),
        Field("log_probs", "jagged", "float32", lengths, LOG_PROBABILITIES),
        Field("rewards", "scalar", "float32", np.ones(work.samples, np.int64), REWARDS),
    ]
    further = islice(cycle(first), max(0, work.fields - len(first)))
    copies = [
        Field(f"{f.name}_{n // len(first) + 2}", f.form, f.dtype, f.lengths, f.bits) for n, f in enumerate(further)
    ]
    return first[: work.fields] + copies


_KINDS: dict[str, Callable[[Workload, np.random.Generator], list[Field]]] = {
    "dense": _dense,
    "jagged": _jagged,
    "nontensor": _nontensor,
    "mixed": _mixed,
    "rollout": _rollout,
    "multimodal": _multimodal,
}
