"""Spans to stages, such that the stages add up to the wall time."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tqperf.probe.spans import Span


@dataclass(frozen=True)
class Attribution:
    stages_s: dict[str, float]  # shares of the wall time
    busy_s: dict[str, float]  # plain sums; busy over wall is a stage's parallelism


def attribute(spans: Sequence[Span]) -> Attribution:
    """Share each instant of the first span equally among the innermost spans at work.

    Summing spans would count four threads four times. A span is at work while it is open and no span below it is.
    """
    root = spans[0]
    by_id = {span.span_id: span for span in spans}
    edges = []
    for span in spans:
        start, end = max(span.start_s, root.start_s), min(span.end_s, root.end_s)
        if end > start:
            edges += [(start, 1, span.span_id), (end, -1, span.span_id)]
    edges.sort()

    stages: dict[str, float] = defaultdict(float)
    busy: dict[str, float] = defaultdict(float)
    opened: set[int] = set()
    open_below: Counter[int] = Counter()
    previous = root.start_s
    for moment, change, span_id in edges:
        if moment > previous:
            at_work = [by_id[other].stage for other in opened if not open_below[other]]
            for stage in at_work:
                stages[stage] += (moment - previous) / len(at_work)
                busy[stage] += moment - previous
            previous = moment
        opened ^= {span_id}
        ancestor = by_id[span_id].parent_id
        while ancestor is not None:
            open_below[ancestor] += change
            ancestor = by_id[ancestor].parent_id
    return Attribution(dict(stages), dict(busy))
