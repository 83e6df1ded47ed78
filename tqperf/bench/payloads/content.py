"""The bytes of a field, computed from a seed so that the reader needs no second copy to check them."""

from functools import cache
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from tqperf.bench.payloads.layout import Bits, Field

Bytes = NDArray[np.uint8]
_BLOCK_WORDS = 32_768  # small enough to stay in a core's cache
BLOCK_BYTES = _BLOCK_WORDS * 8


class Content:
    """Each block is a window on one pool of random words, shifted and XORed by a hash of `identity` and its place.

    That runs at memory speed, and data from another block, field, writer or iteration does not match.
    """

    def __init__(self, field: Field, identity: str) -> None:
        self._identity = f"{identity}/{field.name}"
        self._free = _word(field.bits.free, field.item_bytes)
        self._pool = _pool(field.bits, field.item_bytes)
        self._scratch: NDArray[np.uint64] | None = None

    def fill(self, target: Bytes) -> None:
        whole = len(target) // BLOCK_BYTES
        for index in range(whole):
            self._block(index, target[index * BLOCK_BYTES : (index + 1) * BLOCK_BYTES].view(np.uint64))
        target[whole * BLOCK_BYTES :] = self._expected(whole * BLOCK_BYTES, len(target) % BLOCK_BYTES)

    def first_difference(self, data: Bytes, start: int) -> int | None:
        """Where `data`, which should begin at byte `start` of the field, first differs."""
        done = 0
        while done < len(data):
            piece = data[done : done + BLOCK_BYTES - (start + done) % BLOCK_BYTES]
            expected = self._expected(start + done, len(piece))
            if not (piece == expected).all():
                return start + done + int((piece != expected).argmax())
            done += len(piece)
        return None

    def _expected(self, start: int, count: int) -> Bytes:
        """`count` bytes from within one block; valid until the next call."""
        if self._scratch is None:
            self._scratch = np.empty(_BLOCK_WORDS, np.uint64)
        index, skip = divmod(start, BLOCK_BYTES)
        first, last = skip // 8, (skip + count + 7) // 8
        self._block(index, self._scratch[first:last], first)
        return self._scratch.view(np.uint8)[skip : skip + count]

    def _block(self, index: int, target: NDArray[np.uint64], first_word: int = 0) -> None:
        digest = blake2b(f"{self._identity}/{index}".encode(), digest_size=12).digest()
        shift = int.from_bytes(digest[8:]) % _BLOCK_WORDS + first_word
        key = np.uint64(int.from_bytes(digest[:8]) & self._free)
        np.bitwise_xor(self._pool[shift : shift + len(target)], key, out=target)


def _word(pattern: int, item_bytes: int) -> int:
    return int.from_bytes(pattern.to_bytes(item_bytes) * (8 // item_bytes))


@cache
def _pool(bits: Bits, item_bytes: int) -> NDArray[np.uint64]:
    # A bit generator's raw stream is the same in every numpy release, so nodes with different ones agree.
    words = np.random.PCG64(0).random_raw(2 * _BLOCK_WORDS)
    return words & np.uint64(_word(bits.free, item_bytes)) | np.uint64(_word(bits.fixed, item_bytes))
