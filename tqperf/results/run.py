"""A run as it is stored: the manifest written first, the outcome written last, and the tables between."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from tqperf import __version__
from tqperf.results.cells import summarise, with_counts
from tqperf.results.rows import (
    Ceiling,
    Cell,
    FunctionRow,
    Iteration,
    KeptMemory,
    RequestCount,
    Sample,
    SoakReading,
    WorkRow,
)
from tqperf.stats.summary import grouped

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Manifest:
    run_id: str  # begins with the time in UTC, so ids sort
    kind: str  # breakdown, ab, tune, bisect, import, replay or serving
    name: str  # of the suite, trace or file
    started_at: datetime
    suite: dict[str, Any] = field(default_factory=dict)  # the resolved settings
    # `hardware`, `load` and `topology` by node; the `method`; the `trigger` (`schedule`, `script` or `hand`);
    # `versions` and `variables` of the writer's node; the `commits`; and digests of the libraries' `contents`, of each
    # variant's own `libraries`, of each variant's TransferQueue (`under_test`) and of the `references`.
    environment: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION  # what wrote the run, with `tqperf_version`
    tqperf_version: str = __version__

    @classmethod
    def new(cls, kind: str, name: str, suite: dict[str, Any], environment: dict[str, Any]) -> "Manifest":
        """A manifest that starts now, under a new id that is safe as a folder name.

        The id ends in the fraction of its second, which tells apart and orders the runs that start within one.
        """
        now = datetime.now(UTC)
        slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-") or kind
        run_id = f"{now:%Y%m%d-%H%M%S}-{slug}-{now.microsecond * 16**4 // 10**6:04x}"
        return cls(run_id=run_id, kind=kind, name=name, started_at=now, suite=suite, environment=environment)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    status: str  # ok, partial or failed
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    finished_at: datetime | None = None
    # By Ctrl-C, SIGTERM or Prefect. The status then says what had been measured, and the run still has its charts and
    # page. A signal during the report waits for its end.
    cancelled: bool = False

    @property
    def word(self) -> str:
        """How the run ended, for people."""
        return "cancelled" if self.cancelled else self.status


UNFINISHED = Outcome(status="partial", errors=["The run has no status file: it is still running, or it was killed."])


@dataclass(frozen=True, kw_only=True)
class Run:
    manifest: Manifest
    outcome: Outcome
    iterations: list[Iteration] = field(default_factory=list)
    ceilings: list[Ceiling] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # full paths or URIs
    shapes: list[Iteration] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    functions: list[FunctionRow] = field(default_factory=list)
    work: list[WorkRow] = field(default_factory=list)
    request_counts: list[RequestCount] = field(default_factory=list)
    soak: list[SoakReading] = field(default_factory=list)
    kept_memory: list[KeptMemory] = field(default_factory=list)

    @property
    def run_id(self) -> str:
        return self.manifest.run_id

    @cached_property
    def cells(self) -> list[Cell]:
        """Variant by variant in the suite's order, whichever had the first turn."""
        cells = with_counts(summarise(self.iterations), self.work, self.request_counts)
        names = list(dict.fromkeys([*(self.manifest.suite.get("variants") or {}), *(cell.variant for cell in cells)]))
        return sorted(cells, key=lambda cell: names.index(cell.variant))

    @cached_property
    def measured(self) -> dict[tuple[str, ...], list[Iteration]]:
        """The iterations behind each cell, by its key."""
        return grouped((row for row in self.iterations if row.counts), lambda row: row.key)

    @property
    def variants(self) -> list[str]:
        """The variants that have results, in the suite's order."""
        return list(dict.fromkeys(cell.variant for cell in self.cells))
