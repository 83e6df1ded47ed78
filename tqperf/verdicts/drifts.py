"""What grows over a long job: a process's memory, descriptors or threads, or a call's time.

- `growing`: The rate's 95% interval is above zero, the rate matters, and it has not levelled off at the end.
- `flat`: The whole interval is below what matters.
- `inconclusive`: Neither. A longer soak settles it.

What matters is a rise of 1 MiB and of 1 KiB a step, four descriptors or threads, or a fifth of a call's time, over the
part that is judged. So a longer soak finds slower growth.

These are no leaks, and are left out as follows:

- Warm-up: The first third is not judged.
- The allocator's steps: The rest is cut into eight stretches. The rate is the mean slope between them, without the
  largest and the smallest.
- A cache that fills: The last slopes must keep a third of the rate. A cache that is still filling at the end looks like
  a leak.
- Garbage: Each reading follows a collection and a `malloc_trim`. Memory is what is resident, less files and shared
  segments.
- The host's drift: A call must also slow beside fixed work that the clients do in each step.
- tqperf's records: They leave the processes after each step.
"""

import dataclasses
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tqperf.stats.trend import GROWING, Trend, find_trend
from tqperf.units import MIB

MEMORY, DESCRIPTORS, THREADS, TIME = METRICS = "memory_bytes", "descriptors", "threads", "total_s"
# Allocators take memory in steps, and pools open a few connections and threads when they first need them.
_LEAST_RISE = {MEMORY: MIB, DESCRIPTORS: 4, THREADS: 4, "live_keys": 4, "live_bytes": MIB}
_LEAST_BYTES_EACH_ITERATION = 1024  # Ray's workers gain about half of that from the calls that drive them
_LEAST_SLOWING = 0.2


@dataclass(frozen=True, kw_only=True)
class DriftCulprit:
    function: str
    file: str
    line: int
    code: str | None = None
    process: str | None = None
    # The bytes that it keeps, or the further lines that it runs; null for a function that is only named as changed.
    per_iteration: float | None = None


@dataclass(frozen=True, kw_only=True)
class Drift:
    variant: str | None = None
    scale: str | None = None
    payload: str | None = None
    process: str | None = None
    op: str | None = None  # for a time
    metric: str  # `memory_bytes`, `descriptors` or `threads` of a process, or `total_s` of an operation
    per_iteration: float | None  # None if there were too few readings
    interval: tuple[float, float] | None  # of that rate, at 95%
    verdict: str  # growing, flat or inconclusive
    level: float  # at the first readings
    iterations: int  # the steps of the soak
    stage: str | None = None  # in which a growing time grows most
    new: bool | None = None  # it grows, and faster than in the reference; None without one
    culprits: list[DriftCulprit] = field(default_factory=list)

    @property
    def is_growing(self) -> bool:
        return self.verdict == GROWING

    def json(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"interval": self.interval and list(self.interval)}


def trend_of(metric: str, at: Sequence[float], values: Sequence[float]) -> Trend:
    """`at` counts iterations."""
    if metric == TIME:
        return find_trend(at, values, _LEAST_SLOWING * statistics.median(values), wanders=False)
    return find_trend(at, values, _LEAST_RISE[metric], _LEAST_BYTES_EACH_ITERATION if metric == MEMORY else 0)


def drift_of(metric: str, at: Sequence[float], values: Sequence[float], **names: Any) -> Drift:
    """Of at least one reading. `names` are the drift's variant, process and so on."""
    trend = trend_of(metric, at, values)
    return Drift(
        metric=metric,
        per_iteration=trend.rate,
        interval=trend.interval,
        verdict=trend.verdict,
        level=statistics.median(values[: max(1, len(values) // 10)]),
        iterations=round(at[-1]),
        **names,
    )
