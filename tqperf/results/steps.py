"""The calls of one step as rows: one for the whole step, and one for each kind of call.

The cell `step` is the time with any call in flight. Its stages are the kinds of call, and calls that overlap share each
moment equally. Each kind is also a cell, whose time and stages are those of its mean call, with percentiles and calls a
second. A kind is named for its function, with `.tags` for a write of tags alone. Spans are stored for the slowest call
of each kind.

All scenarios but the cycle need CPU data and a backend of TransferQueue's.
"""

import statistics
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from tqperf.probe.inside import apportioned, split, summed
from tqperf.probe.operation import Operation, Span, attribute
from tqperf.probe.stages import STEP, in_order
from tqperf.results.rows import Iteration
from tqperf.stats.summary import grouped, mean_parts, total_parts


def step_rows(operations: Sequence[Operation], probed: bool = True, **common: Any) -> list[Iteration]:
    """Operations of the kind `step` are no calls. They bring what the processes spent meanwhile."""
    phases, calls = ([each for each in operations if (each.kind == STEP) is wanted] for wanted in (True, False))
    kinds, shares = by_kind(calls), _in_flight(calls)

    def row(op: str, own: Sequence[Operation], **figures: Any) -> Iteration:
        return Iteration(
            **common,
            **figures,
            op=op,
            started_at=datetime.fromtimestamp(min(each.started_at for each in own), UTC),
            calls=len(own),
            moved_bytes=sum(each.bytes or 0 for each in own),
            calls_per_s=len(own) / sum(_in_flight(own).values()),
        )

    whole = row(
        STEP,
        calls,
        total_s=sum(shares.values()),
        stages_s=shares,
        missing_stages=[],
        busy_s={kind: sum(each.total_s for each in own) for kind, own in kinds.items()},
        cpu_by_process_s=total_parts(each.cpu_by_process_s for each in phases),
        gc_by_process_s=total_parts(each.gc_by_process_s for each in phases),
        rss_by_process_bytes=dict(phases[-1].rss_by_process_bytes) if phases else {},
        served_s=summed({server: {kind: own_s}} for each in calls for server, kind, own_s in each.served),
    )
    return [whole, *(row(kind, own, **_mean_call(own, probed)) for kind, own in kinds.items())]


def by_kind(operations: Iterable[Operation]) -> dict[str, list[Operation]]:
    return grouped(operations, lambda operation: operation.kind)


def _mean_call(calls: Sequence[Operation], probed: bool) -> dict[str, Any]:
    latencies = [each.total_s for each in calls]
    shares = [attribute(each.spans) for each in calls if probed]
    splits, stages_s = list(map(split, calls)), mean_parts([each.stages_s for each in shares])
    missing = [each.missing_stages for each in calls if each.missing_stages is not None]
    return {
        "missing_stages": in_order(name for own in missing for name in own) if missing else None,
        "total_s": statistics.fmean(latencies),
        "latencies_s": latencies,
        "stages_s": stages_s,
        "busy_s": mean_parts([each.busy_s for each in shares]),
        "inside_s": apportioned(stages_s, (each.inside_s for each in splits)),
        "split_as_group": any(each.split_as_group for each in calls),
        "behind_s": mean_parts([each.behind_s for each in splits]),
        "retries": sum(each.retries for each in calls),
    }


def _in_flight(calls: Sequence[Operation]) -> dict[str, float]:
    """The time with any of the calls in flight, by kind. Calls that overlap share it equally."""
    origin = min(each.started_at for each in calls)
    spans = [
        Span(number, 0, "", each.kind, 0, each.started_at - origin, each.started_at - origin + each.total_s)
        for number, each in enumerate(calls, 1)
    ]
    shares = attribute([Span(0, None, "", STEP, 0, 0, max(span.end_s for span in spans)), *spans]).stages_s
    return {kind: seconds for kind, seconds in shares.items() if kind != STEP}
