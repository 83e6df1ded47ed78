"""What grows over a profiled job: the time of its calls, its live keys and bytes, and its processes.

- `total_s`: Each `call` and `site` with twelve calls or more, without failures and empty replies.
- `live_keys`, `live_bytes`: What is left at the end of each step.
- `memory_bytes`, `descriptors`, `threads`: Each `process`, the controller and the units included. Memory is what is
  resident and the process's own.

`per` says what an iteration is: a `step`, which ends where the job clears samples, or a `second` if the job's later two
thirds have no clear. Fewer than twelve steps are `inconclusive`. With `--output-dir`, `growth.png` draws every drift
over the job, from the table `growth`.

What a profile does not hold is null. One of format 1 has no empty replies and no partitions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tqperf.stats.trend import INCONCLUSIVE
from tqperf.verdicts.drifts import TIME, Drift, drift_of

LIVE_KEYS, LIVE_BYTES = LIVE = "live_keys", "live_bytes"
STEP, SECOND = "step", "second"
_NS = 1e9
_POINTS = 240
_FEWEST_CALLS = 12
_FEWEST_STEPS = 12  # in fewer, the rise within each step passes for growth, and a leak has had no time to show
_JUDGED_FROM = 1 / 3  # of the job


@dataclass(frozen=True, kw_only=True)
class JobDrift(Drift):
    per: str  # what an iteration is: a step or a second
    last: float  # at the last readings
    call: str | None = None
    site: str | None = None
    actor: str | None = None


@dataclass(frozen=True)
class Series:
    metric: str
    moments: NDArray[np.int64]  # ascending, in Unix nanoseconds
    values: NDArray[Any]
    names: dict[str, Any] = field(default_factory=dict)  # fields of its `JobDrift`

    def between(self, start_ns: int, end_ns: int) -> "Series":
        inside = (self.moments >= start_ns) & (self.moments <= end_ns)
        return replace(self, moments=self.moments[inside], values=self.values[inside])

    def held_at(self, moments: NDArray[Any]) -> NDArray[Any]:
        """Of a count that starts at 0: what it was just before each moment."""
        return np.concatenate([[0], self.values])[np.searchsorted(self.moments, moments)]


class JobClock:
    """Counts a job's iterations. They are its steps, which end with their clears, or else seconds."""

    def __init__(self, starts: NDArray[np.int64], clears: NDArray[np.bool_], end_ns: int) -> None:
        """Of every call, its start and whether it clears."""
        order = np.argsort(starts, kind="stable")
        starts, clears = starts[order], clears[order]
        self.start_ns, self.end_ns = int(starts[0]), end_ns
        # Offsets, since a float cannot hold the nanoseconds of Unix time.
        length = max(1, end_ns - self.start_ns)
        ends = np.append(starts[1:] - self.start_ns, length)[clears & ~np.append(clears[1:], False)]
        ends = np.unique(ends[ends > 0])
        self.unit = STEP if len(ends) and ends[-1] > _JUDGED_FROM * length else SECOND
        self.shows_growth = self.unit == SECOND or len(ends) >= _FEWEST_STEPS
        if self.unit == STEP:  # those after the last clear are as long as the others
            usual = max(1, ends[-1] // len(ends))
            self._edges = np.concatenate([[0], ends, np.arange(ends[-1] + usual, length + usual, usual)])
        self._length = length

    def iterations(self, moments: NDArray[np.int64]) -> NDArray[np.float64]:
        if self.unit == SECOND:
            return (moments - self.start_ns) / _NS
        return np.interp(moments - self.start_ns, self._edges, np.arange(len(self._edges)))

    def pauses(self) -> NDArray[np.int64]:
        """The moments at which what is left can be compared: the ends of the steps, if there are any."""
        if self.unit == SECOND:
            return self.start_ns + np.linspace(0, self._length, _POINTS + 1, dtype=np.int64)[1:]
        ends: NDArray[np.int64] = self._edges[1:]
        return self.start_ns + ends[ends <= self._length]


def job_growth(every: Sequence[Series], clock: JobClock) -> tuple[list[JobDrift], dict[str, list[Any]]]:
    """The drifts, and the columns of a table with at most 240 points of each."""
    drifts: list[JobDrift] = []
    columns: dict[str, list[Any]] = {name: [] for name in ("drift", "metric", "of", "at_s", "value")}
    for whole in every:
        series = whole.between(clock.start_ns, clock.end_ns)
        if len(series.values) < (_FEWEST_CALLS if series.metric == TIME else 1):
            continue
        drift = _drift(series, clock)
        for at_s, value in _points(series, clock):
            point = len(drifts), drift.metric, drift.call or drift.process, at_s, value
            for column, cell in zip(columns.values(), point, strict=True):
                column.append(cell)
        drifts.append(drift)
    return drifts, columns


def _drift(series: Series, clock: JobClock) -> JobDrift:
    moments, values = series.moments, series.values
    if series.metric in LIVE:
        moments = clock.pauses()
        values = series.held_at(moments)
    found = drift_of(series.metric, clock.iterations(moments).tolist(), values.tolist())
    if not clock.shows_growth:
        found = replace(found, verdict=INCONCLUSIVE)
    last = float(np.median(values[-max(1, len(values) // 10) :]))
    return JobDrift(**vars(found) | series.names, per=clock.unit, last=last)


def _points(series: Series, clock: JobClock) -> list[tuple[float, float]]:
    """In each of the job's equal parts, the median reading, or the most that was live."""
    edges = np.linspace(0, clock.end_ns - clock.start_ns, _POINTS + 1, dtype=np.int64)
    parts = np.split(series.values, np.searchsorted(series.moments - clock.start_ns, edges[1:-1]))
    middles = ((edges[:-1] + edges[1:]) / 2 / _NS).tolist()
    if series.metric in LIVE:
        held = series.held_at(clock.start_ns + edges[:-1])
        return [(at, float(part.max(initial=first))) for at, part, first in zip(middles, parts, held, strict=True)]
    return [(at, float(np.median(part))) for at, part in zip(middles, parts, strict=True) if len(part)]
