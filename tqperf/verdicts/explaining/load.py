"""Throughput and latency along a sweep of the load, the knee at which throughput stops following it, and why.

A step lasts while any call is in flight, or for as long as the workers' pace gives it if that is longer. A load is
behind if its throughput is under 80% of what the pace offers, or without a pace, of the lightest load's in proportion.
If the heaviest is behind, the knee is the load that would offer the most that was reached. Its limit is a server that
was busy for 70% of the step, or else a host that was,
or else the clients, if their CPU time together was that much.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tqperf.probe.stages import STEP, is_client
from tqperf.results.rows import Cell
from tqperf.results.run import Run
from tqperf.stats.summary import grouped, mean_parts, total_parts
from tqperf.suites.schema import PROMPTS, RL_STEP, STREAM
from tqperf.suites.workload import split_load_label

HOST, CLIENTS = "host", "clients"
_WRITES = {RL_STEP: "async_kv_batch_put", STREAM: "client.put"}
_KEEPS_UP = 0.8  # of the throughput that the load calls for
_SATURATED = 0.7  # of a step's time, in whose other phases a process waits for its turn


@dataclass(frozen=True, kw_only=True)
class LoadPoint:
    load: int  # the workers, prompts or copies
    scale: str
    per_s: float  # the throughput
    ideal_per_s: float  # what the pace offers, or else the lightest load's throughput in proportion
    latency_s: dict[str, float]  # the percentiles of `op`
    # As shares of the step: each server's own time, the CPU time of all `clients`, and the busiest `host`.
    busy: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class LoadCurve:
    """One variant and scenario. All of it is measured."""

    variant: str
    scenario: str
    over: str  # workers, prompts or copies
    unit: str  # of the throughput: trajectories, or a profile's calls
    op: str  # whose latency is followed
    paced: bool
    points: list[LoadPoint]
    knee: float | None  # the load whose ideal throughput is the most that was reached; None if all loads kept up
    limit: str | None  # beyond the knee: a server, `clients` or `host`; None if nothing was busy enough


def load_curves(run: Run) -> list[LoadCurve]:
    steps = (cell for cell in run.cells if cell.op == STEP and split_load_label(cell.scale)[1])
    lines = grouped(steps, lambda cell: (cell.variant, split_load_label(cell.scale)[0])).values()
    return [_curve(run, sorted(cells, key=_load)) for cells in lines if len(cells) > 1]


def trajectories(suite: Mapping[str, Any], cell: Cell) -> int:
    """Of one step of `rl-step` or `stream`."""
    step, prompts = suite["step"], suite["step"]["prompts"]
    if load := _load(cell):
        prompts = load if suite["sweep"]["over"] == PROMPTS else prompts // step["workers"] * load
    return int(prompts * step["trajectories"])


def _load(cell: Cell) -> int:
    return split_load_label(cell.scale)[1]


def _curve(run: Run, steps: Sequence[Cell]) -> LoadCurve:
    suite, scenario = run.manifest.suite, split_load_label(steps[0].scale)[0]
    is_shipped, over = scenario in _WRITES, suite["sweep"]["over"]
    pace = suite["step"]["pace"] if is_shipped else None
    op = _WRITES.get(scenario) or max(steps[0].stages_s, key=steps[0].stages_s.__getitem__)
    cells, points = {cell.key: cell for cell in run.cells}, list[LoadPoint]()
    for step in steps:
        done = trajectories(suite, step) if is_shipped else step.calls or 0
        period_s = max(step.total_s, done / (pace * step.writers) if pace else 0)
        in_proportion = points[0].per_s * _load(step) / points[0].load if points else done / period_s
        point = LoadPoint(
            load=_load(step),
            scale=step.scale,
            per_s=done / period_s,
            ideal_per_s=pace * step.writers if pace else in_proportion,
            latency_s=cells[*step.key[:3], op].latency_s,
            busy={name: seconds / period_s for name, seconds in _busy_s(run, step).items()},
        )
        points.append(point)
    knee = _knee(points)
    return LoadCurve(
        variant=steps[0].variant,
        scenario=scenario,
        over=over,
        unit="trajectories" if is_shipped else "calls",
        op=op,
        paced=bool(pace),
        points=points,
        knee=knee,
        limit=None if knee is None else _limit(points[-1].busy),
    )


def _knee(points: Sequence[LoadPoint]) -> float | None:
    """Where the two asymptotes meet (Lazowska and others, "Quantitative System Performance", 1984)."""
    behind = [point for point in points if point.per_s < _KEEPS_UP * point.ideal_per_s]
    if points[-1] not in behind:
        return None
    if points[0].ideal_per_s == points[-1].ideal_per_s:  # more prompts at one pace offer no more
        return behind[0].load
    return points[0].load * max(point.per_s for point in points) / points[0].ideal_per_s


def _busy_s(run: Run, step: Cell) -> dict[str, float]:
    served = mean_parts(
        [{name: sum(own.values()) for name, own in row.served_s.items()} for row in run.measured[step.key]]
    )
    cpu_s, hardware = step.cpu_by_process_s, run.manifest.environment.get("hardware") or {}
    by_node = total_parts({step.nodes[name]: seconds} for name, seconds in cpu_s.items() if name in step.nodes)
    hosts = [seconds / hardware[node]["cpu_count"] for node, seconds in by_node.items() if node in hardware]
    clients = [seconds for name, seconds in cpu_s.items() if is_client(name)]
    return served | ({HOST: max(hosts)} if hosts else {}) | ({CLIENTS: sum(clients)} if clients else {})


def _limit(busy: Mapping[str, float]) -> str | None:
    """A server's own time leaves out its waits for a core, so a busy one would be the limit on any host."""
    saturated = sorted((name for name in busy if busy[name] >= _SATURATED), key=lambda name: -busy[name])
    return min(saturated, key=lambda name: (name == CLIENTS, name == HOST), default=None)
