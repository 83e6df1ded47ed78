"""A series: one quantity, measured alike again and again."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tqperf.results.run import Manifest

Stages = Callable[[], dict[str, float]]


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
    # For a run that holds measurements of many days: when this one was made, in seconds since 1970, and by what.
    measured_at: float | None = None
    origin: str | None = None  # such as "job 1003"
    stages: Stages = dict  # called only for the points beside a change, since converting all of them is slow


@dataclass(frozen=True, slots=True)
class Point:
    reading: Reading
    index: int  # position in the series, from 0
    order: float  # what notes remember it by: the run's start in seconds since 1970, or `index` in a file
    run: Manifest | None = None

    @property
    def day(self) -> str | None:
        return time.strftime("%Y-%m-%d", time.gmtime(self.order)) if self.run else None


@dataclass(frozen=True)
class Series:
    id: str  # a digest of name and conditions
    name: str  # unique within a history
    points: list[Point]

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
