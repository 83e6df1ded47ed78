"""What a replay's requests add up to: rates and latency, overall and over time, and where the slowest waited.

Latency runs from the time a request was due to the end of its clear. It is the sum of these parts:

- `lateness`: By the generator, before it noticed that the request was due. Above 10 ms at p99 gives a warning.
- `queue`: Waiting for a free client, before the PUT and before the GET.
- `handoff`: In Ray's two calls to the clients and back. This is tqperf's cost, not TransferQueue's.
- `put`, `get`, `clear`: In TransferQueue, each split into stages.
- `injected`: In the step's `latency_injection`.

Preparing and verifying data (`check_s`) is taken out of the latency, but it does occupy a client. Percentiles are by
nearest rank over completed requests. The offered rate is requests over `span_s`, and the achieved rate is completed
requests over that span or the time to the last completion, whichever is longer. After an early stop, both cover only
the time until then.

A run of kind `replay` holds a row for each request in `requests/`, the table's observations in `steps/`, `report.html`
and two charts. One shows rates and p50, p90 and p99 over time, beside the trace's `p99_latency` and node columns. The
other shows the parts and stages in which the slowest 1% spent their time. `tqperf report` renders them again.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tqperf.probe.inside import Inside, apportioned
from tqperf.probe.stages import in_order
from tqperf.replay.rows import COMPLETED, FAILED, PARTS, SHED, InsideRow, StepRow
from tqperf.replay.schedule import Description
from tqperf.stats.summary import mean_parts, percentiles
from tqperf.units import format_seconds

OPERATIONS = ("put", "get", "clear")
LATE_S = 0.010
_MOST_INTERVALS = 120
_FEWEST_INSTANTS_AN_INTERVAL = 5
_MOST_ROWS_A_GROUP = 5_000

Values = NDArray[np.float64]
Percentiles = dict[str, float | None]


@dataclass(frozen=True, kw_only=True)
class Interval:
    """From `start_s` up to the next interval. A request counts where it was due, but in `achieved` where it ended."""

    start_s: float
    offered_per_s: float
    achieved_per_s: float
    lost_per_s: float  # shed or failed
    latency_s: Percentiles


@dataclass(frozen=True, kw_only=True)
class Cohort:
    """Means over some of the completed requests. The parts add up to the latency, and stages to their part."""

    requests: int
    latency_s: float
    parts_s: dict[str, float]
    stages_s: dict[str, dict[str, float]]  # by operation
    inside_s: dict[str, Inside] = field(default_factory=dict)  # by operation, in the shares of those that were split
    behind_s: dict[str, float] = field(default_factory=dict)

    @cached_property
    def largest_first(self) -> dict[tuple[str, str | None], float]:
        """The latency split as finely as is known, by part and stage."""
        split: dict[tuple[str, str | None], float] = {}
        for part, seconds in self.parts_s.items():
            stages = self.stages_s.get(part)
            split |= {(part, stage): own for stage, own in stages.items()} if stages else {(part, None): seconds}
        return {cause: seconds for cause, seconds in sorted(split.items(), key=lambda item: -item[1]) if seconds}


@dataclass(frozen=True, kw_only=True)
class ReplaySummary:
    schedule: Description
    completed: int
    failed: int
    shed: int
    unsent: int  # not yet due when the replay stopped
    offered_per_s: float | None  # of a replay that stopped early, up to its stop
    achieved_per_s: float | None
    latency_s: Percentiles
    parts_s: dict[str, Percentiles]
    interval_s: float
    timeline: list[Interval]
    slowest: Cohort | None  # the slowest 1%
    typical: Cohort | None  # the middle half
    observed: list[StepRow] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def summarise(
    schedule: Description, requests: Any, observed: Sequence[StepRow] = (), inside: Sequence[InsideRow] = ()
) -> ReplaySummary:
    """`requests` is the Arrow table of the stored rows."""
    status = requests["status"].to_numpy()
    completed, failed, shed = (status == name for name in (COMPLETED, FAILED, SHED))
    done = requests.filter(completed)
    latency, ended = _column(done, "latency_s"), _column(done, "ended_s")
    ranked = np.argsort(latency)
    unsent = schedule.requests - len(status)
    due = _column(requests, "due_s")
    elapsed_s = max(float(due.max(initial=0)) if unsent else schedule.span_s, float(ended.max(initial=0)))
    interval_s = _interval_s(schedule, elapsed_s, len(np.unique(due)))
    summary = ReplaySummary(
        schedule=schedule,
        completed=len(latency),
        failed=int(failed.sum()),
        shed=int(shed.sum()),
        unsent=unsent,
        offered_per_s=len(status) / elapsed_s if unsent and elapsed_s else schedule.offered_per_s,
        achieved_per_s=len(latency) / elapsed_s if elapsed_s else None,
        latency_s=percentiles(latency),
        parts_s={part: percentiles(_column(requests if part == "lateness" else done, f"{part}_s")) for part in PARTS},
        interval_s=interval_s,
        timeline=_timeline(due, completed, ended, latency, interval_s, elapsed_s),
        slowest=_group(done, ranked[len(ranked) - math.ceil(len(ranked) / 100) :], inside),
        typical=_group(done, ranked[len(ranked) // 4 : len(ranked) - len(ranked) // 4], inside),
        observed=list(observed),
    )
    if summary.failed:
        first = requests.filter(failed).slice(0, 1).to_pylist()[0]
        summary.errors.append(
            f"{summary.failed:,} requests failed. The first, request {first['request']}: {first['error']}"
        )
    summary.warnings.extend(_doubts(summary, done))
    return summary


def _column(table: Any, name: str) -> Values:
    return np.asarray(table[name].to_numpy(), np.float64)


def _interval_s(schedule: Description, elapsed_s: float, instants: int) -> float:
    """A round width, and for a step table a whole number of steps. Coarse timestamps get wide intervals."""
    least = elapsed_s / max(1, min(_MOST_INTERVALS, instants / _FEWEST_INSTANTS_AN_INTERVAL))
    unit = schedule.span_s / schedule.steps if schedule.steps else 0.1
    return next(width for power in count() for digit in (1, 2, 5) if (width := unit * digit * 10.0**power) >= least)


def _timeline(
    due: Values, completed: NDArray[np.bool_], ended: Values, latency: Values, width: float, elapsed_s: float
) -> list[Interval]:
    def slot(times: Values) -> NDArray[np.int64]:
        # The allowance keeps a request that is due on an edge out of the interval before.
        return np.floor(times / width + 1e-9).astype(np.int64)

    if not len(due):
        return []
    size = max(math.ceil(elapsed_s / width - 1e-9), int(slot(np.append(due, ended)).max()) + 1)
    offered, achieved, lost = (np.bincount(slot(at), minlength=size) / width for at in (due, ended, due[~completed]))
    slots = slot(due[completed])
    return [
        Interval(
            start_s=round(index * width, 9),
            offered_per_s=float(offered[index]),
            achieved_per_s=float(achieved[index]),
            lost_per_s=float(lost[index]),
            latency_s=percentiles(latency[slots == index]),
        )
        for index in range(size)
    ]


def _group(done: Any, positions: NDArray[np.int64], inside: Sequence[InsideRow]) -> Cohort | None:
    if not len(positions):
        return None
    rows = done.take(positions[:: math.ceil(len(positions) / _MOST_ROWS_A_GROUP)])
    stages = {op: mean_parts([dict(own) for own in rows[f"{op}_stages_s"].to_pylist()]) for op in OPERATIONS}
    members = set(done["request"].take(positions).to_pylist())
    split = [row for row in inside if row.request in members]
    return Cohort(
        requests=len(positions),
        latency_s=float(_column(rows, "latency_s").mean()),
        parts_s={part: float(_column(rows, f"{part}_s").mean()) for part in PARTS},
        stages_s={op: {name: own[name] for name in in_order(own)} for op, own in stages.items()},
        inside_s={op: apportioned(own, (row.inside_s for row in split if row.op == op)) for op, own in stages.items()},
        behind_s={name: len(OPERATIONS) * own for name, own in mean_parts([row.behind_s for row in split]).items()},
    )


def _doubts(summary: ReplaySummary, done: Any) -> Iterator[str]:
    if summary.shed:
        yield (
            f"{summary.shed:,} requests were shed because the backlog was full, and are in no latency figure. "
            "Add --clients or lower --speedup."
        )
    if summary.unsent:
        yield f"The replay ended before {summary.unsent:,} of its requests were sent."
    known = [(seconds, name) for name, seconds in summary.parts_s["lateness"].items() if seconds is not None]
    lateness, rank = max(known, default=(0, ""))
    if lateness > LATE_S:
        yield f"The generator itself ran late, by {format_seconds(lateness)} at {rank}. Give its host more free cores."
    if not (typical := summary.typical):
        return
    if typical.parts_s["queue"] > typical.latency_s / 2:
        yield "A typical request spent most of its latency waiting for a free client. See whether more --clients help."
    checking = _column(done, "check_s").sum()
    share = checking / (checking + sum(_column(done, f"{op}_s").sum() for op in OPERATIONS) or 1)
    if share > 0.2 and typical.parts_s["queue"] > typical.latency_s / 10:
        yield f"Verifying took {share:.0%} of the clients' time. It is in no latency, but it lengthens the queue."
