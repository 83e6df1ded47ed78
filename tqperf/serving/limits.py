"""Latency limits, such as ttft.p99<=2s."""

import re
from dataclasses import dataclass

from tqperf.durations import parse_duration
from tqperf.errors import InputError, suggest
from tqperf.serving.points import LATENCIES, Point
from tqperf.serving.tools import statistic_name

_LIMIT = re.compile(r"([a-z2]+)[._](mean|avg|median|max|p\d{1,2}(?:\.\d+)?)(<=?)(.+)")


@dataclass(frozen=True)
class Limit:
    metric: str
    statistic: str
    seconds: float
    inclusive: bool = True

    def __str__(self) -> str:
        value = f"{self.seconds:.12g}s" if self.seconds >= 1 else f"{self.seconds * 1000:.12g}ms"
        return f"{self.metric}.{self.statistic}{'<=' if self.inclusive else '<'}{value}"

    def value(self, point: Point) -> float | None:
        return point.latency(self.metric, self.statistic)

    def admits(self, point: Point) -> bool:
        """A point that lacks the statistic cannot show that it is within the limit."""
        value = self.value(point)
        if value is None:
            return False
        # Both sides were converted from other units, so equal values may differ in their last bit.
        excess = round(value - self.seconds, 12)
        return excess <= 0 if self.inclusive else excess < 0


def parse_limit(text: str) -> Limit:
    match = _LIMIT.fullmatch("".join(text.lower().replace("≤", "<=").split()))
    if not match:
        raise InputError(
            f"--slo takes METRIC.STATISTIC<=TIME in quotes, such as 'ttft.p99<=2s', not {text!r}. "
            f"The metrics are {', '.join(LATENCIES)}; a statistic is mean, median, max or a percentile."
        )
    metric = "e2e" if match[1] == "e2el" else match[1]
    if metric not in LATENCIES:
        raise InputError(f"--slo does not know the metric {metric!r}. {suggest(metric, LATENCIES)}")
    return Limit(metric, statistic_name(match[2]), parse_duration(match[4], "--slo", ""), match[3] == "<=")
