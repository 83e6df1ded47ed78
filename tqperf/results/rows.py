"""The rows that a measuring run stores. None means "not measured" and is never shown as zero."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from tqperf.probe.operation import Span, Wait
from tqperf.probe.stages import is_client
from tqperf.probe.statements import Function
from tqperf.results.schema import StoredTable


@dataclass(frozen=True, kw_only=True)
class OfCell:
    """Belongs to one operation of one variant, at one scale and payload."""

    variant: str  # the configuration under test
    scale: str  # the size, or the name of a scenario of many calls
    payload: str  # the kind of data
    op: str  # `put`, `list`, `get` or `clear`; in other scenarios `step` or a kind of call

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.variant, self.scale, self.payload, self.op

    @property
    def cell_names(self) -> dict[str, Any]:
        return {"variant": self.variant, "scale": self.scale, "payload": self.payload, "op": self.op}


@dataclass(frozen=True, kw_only=True)
class Subject(OfCell):
    """What was measured, as it was observed. Iterations and cells both carry it."""

    bytes: int  # one client's payload; list and clear carry it too, though they do not move it
    samples: int | None = None  # the shape of that payload
    fields: int | None = None
    length: int | None = None
    writers: int = 1  # the number of clients
    readers: int = 1
    backend: str | None = None  # this and the following, up to the commit, are as observed
    transport: str | None = None  # tcp, rdma, zmq, shm or ray
    gdr: bool | None = None  # whether the data took the GDR path
    metadata: str | None = None  # how Mooncake's clients learn of each other's buffers: p2p, http or etcd
    adapter_gbit_per_s: float | None = None  # the stated rate of the RDMA ports in use, at the slowest client
    device: str | None = None
    fallback: str | None = None  # how what ran differs from what was asked for, in words
    nodes: dict[str, str] = field(default_factory=dict)  # process (writer, reader, controller…) to node address
    tq_version: str | None = None
    tq_commit: str | None = None
    # In a scenario of many calls: those of this kind in one step. `bytes`, `samples` and `fields` are then what the
    # whole step writes.
    calls: int | None = None
    moved_bytes: int | None = None  # by those calls
    missing_stages: list[str] | None = None  # those that had no probe, and whose time is in `unattributed`

    @property
    def placement(self) -> str | None:
        """Whether the clients shared a node."""
        used = {node for process, node in self.nodes.items() if is_client(process)}
        return None if not used else "one node" if len(used) == 1 else f"{len(used)} nodes"


@dataclass(frozen=True, kw_only=True)
class Iteration(Subject):
    """One call by one client, or the mean call of one kind in a step, or that whole step."""

    round: int  # from 0
    iteration: int  # from 0 within a round, warm-up included
    warmup: bool = False
    client: int = 0  # its number among the writers or the readers
    started_at: datetime | None = None
    total_s: float  # the call's wall time
    window_s: float | None = None  # with several clients: from their common start to the last one's end
    stages_s: dict[str, float] = field(default_factory=dict)  # adds up to total_s; empty without probes
    busy_s: dict[str, float] = field(default_factory=dict)  # each stage's own time, summed over threads and tasks
    batches: int | None = None  # the `transfer` calls that succeeded
    retries: int | None = None  # those that failed and were repeated unseen
    verified: bool | None = None  # an iteration is stored once all its operations have passed
    cpu_s: float | None = None  # of the calling process, like the faults and the memory
    minor_faults: int | None = None
    major_faults: int | None = None
    rss_bytes: int | None = None
    peak_rss_bytes: int | None = None
    link_bytes: int | None = None  # sent and received by the client's node, loopback left out
    turn: int | None = None  # from 0 within the run; variants that took turns share it
    # By stage and part; parts add up to their stage.
    inside_s: dict[str, dict[str, float]] = field(default_factory=dict)
    behind_s: dict[str, float] = field(default_factory=dict)  # `server_queue`, by the request that was being served
    cpu_by_process_s: dict[str, float] = field(default_factory=dict)  # during the call, whoever it was for
    rss_by_process_bytes: dict[str, int] = field(default_factory=dict)  # after it
    gc_by_process_s: dict[str, float] = field(default_factory=dict)  # in the caller, and in the servers that it asked
    master_counts: dict[str, int] = field(default_factory=dict)  # only at the other shapes
    split_as_group: bool = False  # Mooncake's `transfer` has the shares of several calls that were counted together
    path_shares: dict[str, float] = field(default_factory=dict)  # of Mooncake's bytes: process, host and link
    latencies_s: list[float] = field(default_factory=list)  # of each of the `calls`
    calls_per_s: float | None = None  # while any of them was in flight
    # Of a whole step, in a run with `job` or a sweep of the load: the servers' own time, by server and request.
    served_s: dict[str, dict[str, float]] = field(default_factory=dict)
    # With `steady`: the full collections that followed its iteration, by process. All calls of that have the same.
    deferred_gc_s: dict[str, float] = field(default_factory=dict)

    @property
    def counts(self) -> bool:
        return not self.warmup and self.verified is not False


@dataclass(frozen=True, kw_only=True)
class Cell(Subject):
    """The measured iterations of one variant, scale, payload and operation. Columns mean what they do in those."""

    n: int  # measured calls, over all rounds and clients
    total_s: float  # a mean over the middle half, ranked by total, like the stages
    median_s: float  # the plain median
    gbit_per_s: float | None = None  # one client's rate; PUT and GET only
    aggregate_gbit_per_s: float | None = None  # all clients together, when there are several
    client_s: list[float] = field(default_factory=list)  # each client's own total_s, when there are several
    stages_s: dict[str, float] = field(default_factory=dict)
    busy_s: dict[str, float] = field(default_factory=dict)
    totals_s: list[list[float]] = field(default_factory=list)  # every measured total, one list a round
    first_turns: list[int] = field(default_factory=list)  # of each of those lists; sides that took turns share them
    variation: float | None = None  # sample deviation of the totals over their mean
    batches: int | None = None
    retried: int = 0  # iterations with hidden retries
    cpu_s: float | None = None
    page_faults: float | None = None  # minor and major
    peak_rss_bytes: int | None = None
    link_bytes: int | None = None
    inside_s: dict[str, dict[str, float]] = field(default_factory=dict)
    split_as_group: bool = False
    path_shares: dict[str, float] = field(default_factory=dict)
    cpu_by_process_s: dict[str, float] = field(default_factory=dict)
    rss_by_process_bytes: dict[str, int] = field(default_factory=dict)  # the most
    p99_s: float | None = None  # that of `latency_s`
    # In garbage collections. This and the next two are means over all iterations, since pauses and queues are what
    # makes the slowest.
    gc_s: float | None = None
    gc_by_process_s: dict[str, float] = field(default_factory=dict)
    behind_s: dict[str, float] = field(default_factory=dict)
    latency_s: dict[str, float] = field(default_factory=dict)  # the percentiles of single calls, or of whole steps
    calls_per_s: float | None = None
    lines: float | None = None  # of TransferQueue that one call runs, if its work was counted
    requests: float | None = None  # likewise
    code_digest: str | None = None  # of the statements that it runs, and of what runs at import
    code_parts: dict[str, str] = field(default_factory=dict)  # such digests by STAGE/client and STAGE/server


@dataclass(frozen=True, kw_only=True)
class OfIteration(OfCell):
    round: int
    iteration: int
    client: int


@dataclass(frozen=True, kw_only=True)
class SpanRow(OfIteration, Span):
    """The span without a parent is the whole operation."""


@dataclass(frozen=True, kw_only=True)
class WaitRow(OfIteration, Wait):
    pass


@dataclass(frozen=True, kw_only=True)
class Sample(OfCell):
    """One stack.

    Each stage also has a row with a `count` of 0. It names the function to which the time in no stack belongs, and its
    `seconds` are what a single sample stands for.
    """

    stage: str
    process: str  # without its number
    stack: list[str]  # outermost first
    function: str  # the innermost of TransferQueue's, if there is one
    file: str
    line: int
    code: str | None
    seconds: float  # for each call, summed over threads, and lengthened by the sampling
    count: int


@dataclass(frozen=True, kw_only=True)
class FunctionRow(Function):
    variant: str


@dataclass(frozen=True, kw_only=True)
class WorkRow(OfCell):
    """What one function of TransferQueue ran for one call. Without an `op`, it is what ran outside every call."""

    stage: str = ""
    process: str = ""  # without its number
    file: str
    function: str
    lines: float = 0  # that it ran, in the iteration with the fewest
    most_lines: float = 0
    added_lines: float = 0  # from one iteration of the cycle to the next
    callers: list[str] = field(default_factory=list)  # each as `function (file)`
    digests: list[str]  # of the statements that ran, in their order in the file
    at: list[int]  # their line numbers
    code: list[str]  # their first lines


@dataclass(frozen=True, kw_only=True)
class RequestCount(OfCell):
    """The requests of one kind that one call makes."""

    stage: str
    process: str  # the server, without its number
    kind: str
    requests: float
    bytes: float  # theirs and their replies'


@dataclass(frozen=True, kw_only=True)
class OfSoak:
    """Belongs to the soak of one variant at one scale and payload."""

    variant: str
    scale: str
    payload: str

    @property
    def key(self) -> tuple[str, str, str]:
        return self.variant, self.scale, self.payload


@dataclass(frozen=True, kw_only=True)
class SoakReading(OfSoak):
    """The processes at one moment, and the calls since the reading before."""

    iterations: int  # so far
    memory_bytes: dict[str, int]  # by process: resident and its own, after a collection and a trim
    descriptors: dict[str, int]
    threads: dict[str, int]
    total_s: dict[str, float]  # by operation
    stages_s: dict[str, dict[str, float]]
    yardstick_s: float  # of fixed work in the clients, which follows the host's speed


@dataclass(frozen=True, kw_only=True)
class KeptMemory(OfSoak):
    """What one line of TransferQueue allocates in an iteration, and nothing frees."""

    process: str
    file: str
    function: str
    line: int
    code: str | None
    bytes: float


@dataclass(frozen=True, kw_only=True)
class Ceiling:
    """The best rate that the hardware gave a plain copy in the same run."""

    kind: str  # memcpy, tcp, d2h or h2d
    bytes: int
    gbit_per_s: float
    source: str
    target: str


ITERATIONS = StoredTable("iterations", Iteration)
CELLS = StoredTable("cells", Cell)
SPANS = StoredTable("spans", SpanRow)
CEILINGS = StoredTable("ceilings", Ceiling)
WAITS = StoredTable("waits", WaitRow)
SHAPES = StoredTable("shapes", Iteration)  # under the name of the scale that they explain
SAMPLES = StoredTable("samples", Sample)
FUNCTIONS = StoredTable("functions", FunctionRow)
WORK = StoredTable("work", WorkRow)
REQUEST_COUNTS = StoredTable("request_counts", RequestCount)
SOAK = StoredTable("soak", SoakReading)
KEPT_MEMORY = StoredTable("kept_memory", KeptMemory)
