"""What a probe leaves behind: the spans of one operation."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Span:
    """One probed call. Times are seconds from the start of its operation."""

    span_id: int
    parent_id: int | None
    name: str
    stage: str
    thread: int
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Trace:
    """A finished operation. Its first span is the whole call, and a parent comes before its children."""

    op: str
    started_at: float  # Unix time
    spans: list[Span]
    batches: int  # calls that moved or removed data
    retries: int  # of those, the ones that failed

    @property
    def total_s(self) -> float:
        return self.spans[0].end_s
