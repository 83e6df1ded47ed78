"""The rows that a replay stores. Times count from the replay's start, and None means "not measured"."""

from dataclasses import dataclass, field

from tqperf.results.schema import StoredTable

COMPLETED, FAILED, SHED = "completed", "failed", "shed"
# The parts of a request's latency, which add up to it.
PARTS = ("lateness", "queue", "handoff", "put", "injected", "get", "clear")


@dataclass(frozen=True, kw_only=True, slots=True)
class RequestRow:
    request: int  # position in the schedule
    line: int | None  # in the trace
    due_s: float
    bytes: int
    status: str  # completed, failed or shed
    error: str | None = None
    latency_s: float | None = None  # from due_s to the end of clear, less check_s; completed requests only
    lateness_s: float  # of the generator
    queue_s: float | None = None  # waiting for a free client, before PUT and before GET
    handoff_s: float | None = None  # Ray's calls to the clients and back
    put_s: float | None = None
    injected_s: float | None = None
    get_s: float | None = None
    clear_s: float | None = None
    check_s: float | None = None  # tqperf's own work in the clients: verification and attribution
    ended_s: float | None = None
    writer: int | None = None
    reader: int | None = None
    put_stages_s: dict[str, float] = field(default_factory=dict)
    get_stages_s: dict[str, float] = field(default_factory=dict)
    clear_stages_s: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True, slots=True)
class InsideRow:
    """One operation of one of the last requests, joined to the servers' logs."""

    request: int
    op: str
    inside_s: dict[str, dict[str, float]]
    behind_s: dict[str, float]


@dataclass(frozen=True, kw_only=True, slots=True)
class StepRow:
    """What a step table observed during one step of the replay."""

    start_s: float
    end_s: float
    p99_latency_s: float | None = None
    nodes: dict[str, float] = field(default_factory=dict)


REQUESTS = StoredTable("requests", RequestRow)
INSIDE = StoredTable("inside", InsideRow)
STEPS = StoredTable("steps", StepRow)
