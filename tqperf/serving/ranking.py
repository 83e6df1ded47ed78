"""Pareto fronts of throughput per GPU against speed per user, and the best point within limits such as ttft.p99<=2s.

A front holds the points that no other beats in both throughput per GPU and speed per user, within one model and
workload. A workload is the nominal lengths, the data set and whether answers were streamed; points without nominal
lengths share one when their measured lengths are within 10%. Limits apply first, and a point that lacks the limited
statistic does not pass. The *best* configuration has the most throughput per GPU within the limits. Ranking needs a GPU
count and a TPOT.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from tqperf.durations import parse_duration
from tqperf.errors import InputError, suggest
from tqperf.results.points import LATENCIES, Point, statistic_name
from tqperf.serving.sweep import Sweep

_LIMIT = re.compile(r"([a-z2]+)[._](mean|avg|median|max|p\d{1,2}(?:\.\d+)?)(<=?)(.+)")

# Points without nominal lengths share a workload if their measured ones lie this close.
LENGTH_TOLERANCE = 0.1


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


@dataclass(frozen=True)
class Front:
    model: str | None
    workload: str
    points: list[Point]  # all of this model and workload
    pareto: list[Point]  # by rising speed per user

    @property
    def title(self) -> str:
        return f"{self.model or 'Unknown model'}, {self.workload}"

    @property
    def best(self) -> Point | None:
        """The most throughput per GPU within the limits."""
        return self.pareto[0] if self.pareto else None


@dataclass(frozen=True)
class Ranking:
    sweep: Sweep
    limits: list[Limit]
    fronts: list[Front]

    @cached_property
    def _pareto_ids(self) -> set[str]:
        return {point.point_id for front in self.fronts for point in front.pareto}

    def on_front(self, point: Point) -> bool:
        return point.point_id in self._pareto_ids

    def within_limits(self, point: Point) -> bool:
        return _admitted(point, self.limits)

    @cached_property
    def warnings(self) -> list[str]:
        return [*self.sweep.warnings, *_doubts(self)]


def rank(sweep: Sweep, limits: Iterable[Limit | str] = ()) -> Ranking:
    parsed = [parse_limit(limit) if isinstance(limit, str) else limit for limit in limits]
    fronts = []
    for (model, workload), points in by_workload(sweep.points).items():
        ranked = [point for point in points if can_rank(point) and _admitted(point, parsed)]
        fronts.append(Front(model, workload, points, pareto_front(ranked)))
    return Ranking(sweep, parsed, fronts)


def can_rank(point: Point) -> bool:
    return point.output_tps_per_gpu is not None and point.tps_per_user is not None and not point.is_implausible


def position(point: Point) -> tuple[float, float]:
    """Speed per user and throughput per GPU, of a point that can rank."""
    return point.tps_per_user or 0.0, point.output_tps_per_gpu or 0.0


def pareto_front(points: Iterable[Point]) -> list[Point]:
    """The points that no other beats on one axis while at least matching on the other. Equal points all stay."""
    front: list[Point] = []
    most = -math.inf
    for (_, per_gpu), equal in groupby(sorted(points, key=position, reverse=True), key=position):
        if per_gpu > most:
            front.extend(equal)
            most = per_gpu
    return front[::-1]


def by_workload(points: Iterable[Point]) -> dict[tuple[str | None, str], list[Point]]:
    groups = defaultdict(list)
    founders: dict[tuple[object, ...], list[Point]] = defaultdict(list)
    for point in points:
        founder = point
        if not (point.isl and point.osl):
            alike = founders[point.model, point.traits, point.isl, point.osl]
            founder = next((other for other in alike if _close(point, other)), point)
            if founder is point:
                alike.append(point)
        groups[point.model, _workload(founder)].append(point)
    return groups


def _close(one: Point, other: Point) -> bool:
    lengths = ((one.isl, one.measured_isl, other.measured_isl), (one.osl, one.measured_osl, other.measured_osl))
    return all(nominal or math.isclose(a or 0, b or 0, rel_tol=LENGTH_TOLERANCE) for nominal, a, b in lengths)


def _workload(point: Point) -> str:
    def length(nominal: int | None, measured: float | None) -> str:
        return str(nominal) if nominal else f"about {measured:.0f}" if measured else "unknown"

    lengths = f"ISL {length(point.isl, point.measured_isl)}, OSL {length(point.osl, point.measured_osl)}"
    return ", ".join((lengths, *point.traits))


def _admitted(point: Point, limits: Sequence[Limit]) -> bool:
    return point.status != "failed" and all(limit.admits(point) for limit in limits)


def _doubts(ranking: Ranking) -> Iterator[str]:
    points = ranking.sweep.points
    ran = [point for point in points if point.status != "failed"]
    findings = {
        "failed, and not ranked": [point for point in points if point.status == "failed"],
        "partly failed or cancelled": [point for point in points if point.status == "partial"],
        "not ranked for lack of a GPU count, which --gpus gives": [point for point in ran if not point.gpus],
        "not ranked for lack of a TPOT": [p for p in ran if p.tps_per_user is None and p.streaming is not False],
        "not streamed, so without a TTFT or a TPOT, and not ranked": [p for p in ran if p.streaming is False],
        "with latencies that have no unit, which are taken as seconds": [
            point for point in ran if point.assumed_unit and not point.is_implausible
        ],
        "with latencies that have no unit and are implausible as seconds, so neither ranked nor added to the history "
        "until --time-unit gives it": [point for point in ran if point.is_implausible],
        "ranked as one model, though their files name none": [p for p in ran if not p.model and can_rank(p)],
        "with speed per user from the median TPOT, for lack of a mean": [
            point for point in ran if point.tps_per_user_from == "p50"
        ],
    }
    for limit in ranking.limits:
        findings[f"unable to pass {limit}, for lack of that statistic"] = [p for p in ran if limit.value(p) is None]
    for finding, concerned in findings.items():
        if concerned:
            first = concerned[0]
            place = f"{'such as ' if len(concerned) > 1 else ''}{first.source}, line {first.line}"
            yield f"{len(concerned):,} of {len(points):,} points {finding} ({place})."
