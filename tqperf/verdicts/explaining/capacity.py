"""How many workers each server can serve: its own time for a step, against the time in which the workers make one.

That time is fitted as a fixed part and one for each worker, or as a power of the workers where it surely grows faster
than they do. With one number of workers, as in `tune`, all of it is taken to go with the workers, which errs towards
fewer. A job has the measured number of trajectories for each worker and step, and spreads its requests evenly over the
step.

Mooncake's master is judged by its CPU time against one core, though it has several threads. Mooncake's segments live in
the clients, and are not counted.
"""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tqperf.probe.stages import MASTER, STEP
from tqperf.results.rows import Cell, Iteration
from tqperf.results.run import Run
from tqperf.stats.ratio import student_quantile
from tqperf.stats.summary import fit_growth, grouped, mean_parts, middle_mean
from tqperf.suites.schema import PROMPTS, RL_STEP, STREAM, USUAL_PACE, WORKERS
from tqperf.suites.workload import split_load_label
from tqperf.verdicts.explaining.load import trajectories

_CONFIDENCE = 0.95

Loads = dict[int, list[Iteration]]  # the steps at each number of workers, ascending


@dataclass(frozen=True, kw_only=True)
class Capacity:
    """Of one server. `busy_s` is measured, and the rest follows from it and from `pace`."""

    variant: str
    scenario: str
    process: str  # the server
    busy_s: float  # in a step with the most workers that were measured
    busy_by_workers_s: dict[int, float]  # the same at each number of workers
    request: str | None  # that takes most of that time; None for a server whose requests are not timed
    request_share: float | None
    pace: float  # assumed: the trajectories that a worker writes in a second
    step_s: float  # in which a worker would write those of one step
    saturates_at_workers: float  # where its time for a step would be `step_s`
    interval: tuple[float, float] | None  # from how the rounds differ; it does not cover extrapolating
    extrapolated: bool  # that is more workers than were measured
    exponent: float | None  # of the workers, where the time surely grows faster than they do
    headroom: float | None  # how many times `job.workers` that is

    @property
    def measured_workers(self) -> int:
        return max(self.busy_by_workers_s)


def capacities(run: Run) -> list[Capacity]:
    """For each variant and scenario, the server that saturates first comes first."""
    suite = run.manifest.suite
    over = (suite.get("sweep") or {}).get("over")
    if over != WORKERS and not suite.get("job"):
        return []
    steps = (cell for cell in run.cells if cell.op == STEP and split_load_label(cell.scale)[0] in (RL_STEP, STREAM))
    found = []
    for cells in grouped(steps, lambda cell: (cell.variant, split_load_label(cell.scale)[0])).values():
        cells.sort(key=lambda cell: split_load_label(cell.scale)[1])
        own = _of_servers(run, cells[-1:] if over == PROMPTS else cells)
        found += sorted(own, key=lambda each: each.saturates_at_workers)
    return found


def _of_servers(run: Run, steps: Sequence[Cell]) -> Iterator[Capacity]:
    suite, job = run.manifest.suite, run.manifest.suite.get("job") or {}
    pace = job.get("pace") or suite["step"]["pace"] or USUAL_PACE
    step_s = trajectories(suite, steps[-1]) / steps[-1].writers / pace
    loads = {step.writers: run.measured[step.key] for step in steps}
    rows, heaviest = [row for own in loads.values() for row in own], loads[steps[-1].writers]
    # The master's time alone would pass for the whole answer.
    servers = [*dict.fromkeys(name for row in heaviest for name in row.served_s)]
    if servers and MASTER in steps[-1].cpu_by_process_s:
        servers.append(MASTER)
    for process in servers:
        timings = [[_busy_s(row, process) for row in own] for own in loads.values()]
        if not all(map(middle_mean, timings)):  # a unit that so light a load does not reach
            continue
        growth = fit_growth(list(loads), timings)
        exponent = growth.exponent if growth and growth.superlinear else None
        workers = _saturation(loads, process, step_s, exponent)
        rounds = (
            {count: [row for row in own if row.round == number] for count, own in loads.items()}
            for number in {row.round for row in rows}
        )
        by_round = [_saturation(own, process, step_s, exponent) for own in rounds if all(own.values())]
        requests = mean_parts([row.served_s.get(process, {}) for row in heaviest])
        request = max(requests, key=requests.__getitem__, default=None)
        yield Capacity(
            variant=steps[0].variant,
            scenario=split_load_label(steps[0].scale)[0],
            process=process,
            busy_s=middle_mean(timings[-1]),
            busy_by_workers_s=dict(zip(loads, map(middle_mean, timings), strict=True)),
            request=request,
            request_share=None if request is None else requests[request] / sum(requests.values()),
            pace=pace,
            step_s=step_s,
            saturates_at_workers=workers,
            interval=_interval(workers, by_round),
            extrapolated=workers > max(loads),
            exponent=exponent,
            headroom=workers / job["workers"] if job.get("workers") else None,
        )


def _busy_s(row: Iteration, process: str) -> float:
    return row.cpu_by_process_s.get(MASTER, 0.0) if process == MASTER else sum(row.served_s.get(process, {}).values())


def _saturation(loads: Loads, process: str, step_s: float, exponent: float | None) -> float:
    """The workers at which the server's time for a step is `step_s`.

    A fixed part and one for each worker are fitted by their relative errors. Where that cannot be done, or the fixed
    part alone would fill the step, all the time goes with the workers.
    """
    busy_s = {count: middle_mean([_busy_s(row, process) for row in rows]) for count, rows in loads.items()}
    most = max(busy_s)
    if len(busy_s) > 1 and not exponent and all(busy_s.values()):
        from scipy.optimize import nnls

        (fixed_s, each_s), _ = nnls([[1 / own, count / own] for count, own in busy_s.items()], [1.0] * len(busy_s))
        if each_s * most > fixed_s / 2 and fixed_s < step_s:
            return float((step_s - fixed_s) / each_s)
    return float(most * (step_s / max(busy_s[most], 1e-9)) ** (1 / (exponent or 1)))


def _interval(workers: float, by_round: Sequence[float]) -> tuple[float, float] | None:
    if len(by_round) < 2:
        return None
    error = statistics.stdev(map(math.log, by_round)) / math.sqrt(len(by_round))
    reach = math.exp(student_quantile(len(by_round) - 1, _CONFIDENCE) * error)
    return workers / reach, workers * reach
