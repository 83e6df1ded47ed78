"""What an analysis found. Field names are the JSON keys. None means "cannot be known from this trace"."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from tqperf.profiling.growth import JobDrift
from tqperf.profiling.live import Live, UnclearedPartition
from tqperf.profiling.summary import Caller, CallTotals, InFlight, OpenCall


@dataclass(frozen=True, kw_only=True)
class Totals:
    """A layer or sub-metric over the whole job. Times add up all threads unless their name says otherwise."""

    count: int
    bytes: int | None  # a lower bound if there are unsized_calls
    time_sum_s: float
    time_by_proc_s: float  # the slowest thread's, whose concurrent TransferQueue calls share its time
    time_by_time_range_s: float | None  # each bucket's slowest thread, summed
    threads: int
    files: int | None
    mean_transfer_bytes: float | None  # over the calls that moved bytes
    unsized_calls: int = 0  # reads and writes whose size the trace lacks
    parent: str | None = None
    asynchronous: bool = False
    busy_s: float | None = None  # nested and concurrent calls of one thread count once
    overhead_s: float | None = None
    overhead_by_proc_s: float | None = None
    unoverlapped_s: float | None = None
    unoverlapped_by_proc_s: float | None = None
    overlap: float | None = None  # the share of busy_s that compute hides
    call_time_s: dict[str, float | None] = field(default_factory=dict)  # p50, p90 and p99 of single calls
    sub_metrics: dict[str, "Totals"] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ViewTotals:
    """A layer as one view sees it."""

    time_s: float
    ops_per_s: float | None
    bytes_per_s: float | None
    heaviest: str | int  # the key of the row with the most time
    heaviest_time_s: float


@dataclass(frozen=True, kw_only=True)
class Bottleneck:
    layer: str
    kind: str  # time, unoverlapped, overhead or starved
    seconds: float  # on the thread that lost most
    share: float  # of the job's time
    score: int
    severity: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Dropped:
    rule: str
    events: int
    time_sum_s: float


@dataclass(frozen=True, kw_only=True)
class Analysis:
    readers: list[str]
    preset: str
    trace_files: int
    job_time_s: float
    events: int
    processes: int
    threads: int
    hosts: int
    files: int | None
    bad_lines: int
    time_granularity_s: float
    dropped: list[Dropped]
    layers: dict[str, Totals]
    views: dict[str, dict[str, ViewTotals]]
    bottlenecks: list[Bottleneck]
    warnings: list[str]
    tables: dict[str, Any]  # Arrow tables
    assumptions: list[str] = field(default_factory=list)  # what the files do not state and the figures rest on
    from_checkpoint: bool = False
    # These are about a profile's calls to TransferQueue.
    in_flight: InFlight | None = None
    calls: list[CallTotals] = field(default_factory=list)
    callers: list[Caller] = field(default_factory=list)
    open_calls: list[OpenCall] = field(default_factory=list)
    starved_s: float | None = None  # summed over the processes
    live: Live | None = None
    uncleared_partitions: list[UnclearedPartition] | None = None
    drifts: list[JobDrift] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        """Everything but the tables."""
        return {key: value for key, value in asdict(replace(self, tables={})).items() if key != "tables"}
