"""What a process holds on to, and which of TransferQueue's lines allocated it. All of it runs in the processes."""

import contextlib
import gc
import tracemalloc
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import psutil

from tqperf.probe.code import PACKAGE, short_path
from tqperf.probe.usage import trim_heap

_FRAMES = 16  # enough to get from inside torch or tensordict back to TransferQueue


class Footprint(NamedTuple):
    memory_bytes: int
    descriptors: int
    threads: int


def spare_old_objects(_: object) -> None:
    """So that `shed_garbage` takes a millisecond, and not half a second."""
    gc.freeze()


def shed_garbage(process: object) -> None:
    """What only waits for the collector or the allocator would pass for a leak."""
    gc.collect()
    trim_heap(process)


def footprints(pids: Mapping[str, int], _: object) -> dict[str, Footprint]:
    """Memory leaves out files and shared segments, whose pages come and go. A process that has ended is left out."""
    found = {}
    for name, pid in pids.items():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            memory = process.memory_info()
            found[name] = Footprint(memory.rss - memory.shared, process.num_fds(), process.num_threads())
    return found


def trace_allocations(_: object) -> None:
    tracemalloc.start(_FRAMES)


def stop_tracing(_: object) -> None:
    tracemalloc.stop()


def held_by_line(_: object) -> Counter[tuple[str, int]]:
    """The bytes that are still held of those allocated since tracing began, by TransferQueue's innermost line."""
    gc.collect()
    held = Counter[tuple[str, int]]()
    for each in tracemalloc.take_snapshot().statistics("traceback"):
        lines = ((short_path(frame.filename), frame.lineno) for frame in reversed(each.traceback))
        if line := next((line for line in lines if line[0].startswith(f"{PACKAGE}/")), None):
            held[line] += each.size
    return held
