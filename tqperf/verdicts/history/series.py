"""A series is one quantity, measured alike again and again."""

import hashlib
import json
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from tqperf.probe.inside import Inside
from tqperf.results.points import Point
from tqperf.results.run import Manifest
from tqperf.verdicts.comparing.environment import Build

Stages = Callable[[], dict[str, float]]

REFERENCE = "reference"  # a condition of a ratio
COUNTS = ("lines", "requests")  # the columns, and the units of their series


@dataclass(frozen=True, kw_only=True, slots=True)
class Reading:
    """What one run adds to one series."""

    name: str  # for people, such as "nightly/tcp/small/dense/put"
    value: float  # above zero
    # Readings of one name are one series only while these agree. Each value is JSON text or a plain word, and each
    # key completes "started anew, because its … changed".
    conditions: Mapping[str, str] = field(default_factory=dict)
    unit: str = "s"
    higher_is_better: bool = False
    version: str | None = None  # of what is under test
    commit: str | None = None
    code_digest: str | None = None  # of what the cell ran, if its work was counted
    # For a run that holds measurements of many days: when this one was made, in seconds since 1970, and by what.
    measured_at: float | None = None
    origin: str | None = None  # such as "job 1003"
    result: Point | None = None  # of a serving sweep
    read_at: float | None = None  # for a result that was stored without a date: when, which notes may know it by
    # The id that notes of earlier releases know the series by. It leaves out the method, and rests on the values of
    # variables that are hidden today.
    former_id: Callable[[], str] | None = None
    cell: tuple[str, ...] = ()  # variant, scale, payload and operation
    time_name: str | None = None  # for a ratio to a reference: the name of the series of the plain time
    reference_s: float | None = None  # and the reference's time, in which its `stages` and `parts` are an excess
    whole: bool = True  # it rests on every iteration that was asked for
    # These are called only for the points beside a change, since converting all of them is slow.
    stages: Stages = dict
    parts: Callable[[], Inside] = dict
    code_parts: Callable[[], dict[str, str]] = dict
    missing_stages: Callable[[], list[str] | None] = list  # None if the run did not record them


@dataclass(frozen=True, slots=True)
class SeriesPoint:
    reading: Reading
    index: int  # position in the series, from 0
    order: float  # what notes remember it by: the run's start in seconds since 1970, or `index` in a file
    run: Manifest | None = None

    @property
    def build(self) -> Build | None:
        reading = self.reading
        return Build(self.run, reading.cell[0], reading.version, reading.commit) if self.run and reading.cell else None

    @property
    def day(self) -> str | None:
        is_dated = self.run and (not self.reading.result or self.reading.result.measured_at)
        return time.strftime("%Y-%m-%d", time.gmtime(self.order)) if is_dated else None


@dataclass(frozen=True)
class Series:
    id: str  # a digest of name and conditions
    name: str  # unique within a history
    points: list[SeriesPoint]
    other_ids: Collection[str] = ()  # by which notes may know it

    @property
    def unit(self) -> str:
        return self.points[0].reading.unit

    @property
    def higher_is_better(self) -> bool:
        return self.points[0].reading.higher_is_better


def digest(*parts: Any) -> str:
    return hashlib.sha256(canonical(parts).encode()).hexdigest()[:16]


def canonical(value: Any) -> str:
    """One spelling for equal JSON-like data."""
    return json.dumps(value, sort_keys=True, default=str)
