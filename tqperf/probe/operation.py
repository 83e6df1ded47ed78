"""One finished call to TransferQueue, the instruments that describe it, and the attribution of its time to stages.

Mooncake moves batches on four threads and SimpleStorage overlaps coroutines, so summed spans would exceed the wall time
several times over. tqperf sweeps over the spans' edges and shares each instant equally among the innermost open spans;
a parent that waits for its children gets none. The plain sum is kept as `busy_s`, and busy over wall is the stage's
parallelism.

Equal shares are a convention. While one coroutine serialises and another awaits its reply, each stage gets half.
"""

import copyreg
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Protocol


@dataclass(frozen=True, slots=True)
class Span:
    """One probed call. Times are seconds from the start of its operation."""

    span_id: int
    parent_id: int | None  # null for the whole operation
    name: str  # the probed function
    stage: str
    thread: int
    start_s: float
    end_s: float


@dataclass(frozen=True, slots=True)
class Message:
    """A request while the client encoded it, or a reply while it decoded it."""

    id: str
    span_id: int
    start_s: float
    end_s: float


# A dataclass's own way to pickle slots takes several times as long, and each call sends dozens of these to the driver.
copyreg.pickle(Span, lambda span: (Span, attrgetter(*Span.__slots__)(span)))
copyreg.pickle(Message, lambda message: (Message, attrgetter(*Message.__slots__)(message)))


@dataclass(frozen=True, slots=True)
class Wait:
    """One part of a span's wait for a server."""

    span_id: int
    request: str
    kind: str  # of the request; in `server_queue`, of the one that it was behind
    part: str
    process: str  # the server
    thread: int  # the server's
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Usage:
    """What an operation cost its process and its node's link."""

    cpu_s: float
    minor_faults: int
    major_faults: int
    rss_bytes: int
    peak_rss_bytes: int | None
    link_bytes: int | None


@dataclass(frozen=True)
class Operation:
    """The store's tables, a profile's lines and Chrome's JSON are three encodings of this. None means "not known"."""

    kind: str  # put, get and so on
    started_at: float  # Unix time
    spans: Sequence[Span]  # the first is the whole call, and a parent comes before its children
    batches: int = 0  # calls that moved or removed data
    retries: int = 0  # further such calls, which failed
    failed: bool = False
    missing_stages: list[str] | None = None  # those that had no probe
    bytes: int | None = None
    device: str | None = None  # where the payload really was
    usage: Usage | None = None
    process: str = ""
    output: str = ""  # what that process printed meanwhile
    clock_s: float = 0  # its start, by that process's `perf_counter`
    messages: Sequence[Message] = ()
    waits: Sequence[Wait] = ()  # once it is joined to the servers' logs
    served: Sequence[tuple[str, str, float]] = ()  # likewise: each request's server and kind, and its own time there
    cpu_by_process_s: Mapping[str, float] = field(default_factory=dict)
    rss_by_process_bytes: Mapping[str, int] = field(default_factory=dict)
    gc_by_process_s: Mapping[str, float] = field(default_factory=dict)
    master_counts: Mapping[str, int] = field(default_factory=dict)  # by how much the counters of Mooncake's master rose
    # Once it is joined to the readings of Mooncake's client.
    part_shares: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by the name of a span, and part
    split_as_group: bool = False  # other calls have the same shares, since they were counted together
    path_shares: Mapping[str, float] = field(default_factory=dict)  # of its bytes

    @property
    def total_s(self) -> float:
        return self.spans[0].end_s


class Instrument(Protocol):
    """Watches the process that it was made in. It is started before an operation's timer, and stopped after."""

    def start(self, kind: str) -> None: ...

    def stop(self) -> None: ...

    def drain(self) -> dict[str, Any]:
        """What it saw between the two, as fields of an `Operation`."""


@dataclass(frozen=True)
class Attribution:
    stages_s: dict[str, float]  # shares of the wall time
    busy_s: dict[str, float]  # plain sums; busy over wall is a stage's parallelism


def attribute(spans: Sequence[Span]) -> Attribution:
    """Share each instant of the first span equally among the innermost spans at work.

    Summing spans would count four threads four times.
    """
    stages: dict[str, float] = defaultdict(float)
    busy: dict[str, float] = defaultdict(float)
    for start, end, at_work in slices(spans):
        for span in at_work:
            stages[span.stage] += (end - start) / len(at_work)
            busy[span.stage] += end - start
    return Attribution(dict(stages), dict(busy))


def slices(spans: Sequence[Span]) -> Iterator[tuple[float, float, list[Span]]]:
    """The first span, cut wherever another begins or ends. A span is at work while it is open and none below it is."""
    root = spans[0]
    by_id = {span.span_id: span for span in spans}
    edges = []
    for span in spans:
        start, end = max(span.start_s, root.start_s), min(span.end_s, root.end_s)
        if end > start:
            edges += [(start, 1, span.span_id), (end, -1, span.span_id)]
    edges.sort()

    opened: set[int] = set()
    open_below: Counter[int] = Counter()
    previous = root.start_s
    for moment, change, span_id in edges:
        if moment > previous:
            yield previous, moment, [by_id[other] for other in opened if not open_below[other]]
            previous = moment
        opened ^= {span_id}
        ancestor = by_id[span_id].parent_id
        while ancestor is not None:
            open_below[ancestor] += change
            ancestor = by_id[ancestor].parent_id
