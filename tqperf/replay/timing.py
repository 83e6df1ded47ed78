"""From trace time to replay time: when each request is due."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tqperf.errors import InputError
from tqperf.replay.shaping import Shaping, check_request_count
from tqperf.replay.steps import MAX_STEPS, Step, StepTable

Seconds = NDArray[np.float64]


@dataclass(frozen=True)
class TimedSteps:
    steps: list[Step]  # of every lap
    edges_s: Seconds  # one more than there are steps
    due_s: Seconds
    counts: NDArray[np.int64]  # requests in each step


def time_arrivals(offset_s: Seconds, shaping: Shaping) -> tuple[Seconds, int]:
    """The due times of every lap, from 0, and how many idle gaps were capped in a lap."""
    check_request_count(len(offset_s) * shaping.loop)
    # Rounding to the trace's own resolution undoes the error of subtracting two large offsets.
    due = np.round(offset_s - offset_s[0], 6)
    due = (_spread(due) if shaping.spread_ties else due) / shaping.speedup
    capped = 0
    if shaping.max_gap_s is not None:
        gaps = np.diff(due, prepend=0.0)
        capped = int((gaps > shaping.max_gap_s).sum())
        due = np.cumsum(np.minimum(gaps, shaping.max_gap_s))
    if shaping.loop > 1:
        pauses = np.count_nonzero(np.diff(due))
        between_laps = due[-1] / pauses if pauses else min(1 / shaping.speedup, shaping.max_gap_s or np.inf)
        due = (np.arange(shaping.loop)[:, None] * (due[-1] + between_laps) + due).ravel()
    return due, capped


def _spread(times: Seconds) -> Seconds:
    """Requests of one instant, spaced evenly up to the next instant. The last instant gets the gap before it."""
    instants, firsts, counts = np.unique(times, return_index=True, return_counts=True)
    if len(instants) == 1:
        return times
    gaps = np.diff(instants)
    spacing = np.append(gaps, gaps[-1]) / counts
    return times + (np.arange(len(times)) - np.repeat(firsts, counts)) * np.repeat(spacing, counts)


def time_steps(table: StepTable, shaping: Shaping, source: str) -> TimedSteps:
    edges = np.clip(np.round(np.arange(len(table) + 1) * shaping.step_s, 9), shaping.start_s, round(shaping.end_s, 9))
    inside = np.flatnonzero(np.diff(edges) > 0)
    if not len(inside):
        raise InputError(f"{source} ends at {len(table) * shaping.step_s:,.10g} s, before the window starts.")
    if len(inside) * shaping.loop > MAX_STEPS:
        raise InputError(f"The replay would have more than {MAX_STEPS:,} steps, which is the limit.")
    steps = [table.steps[position] for position in inside] * shaping.loop
    lengths = np.tile(np.diff(edges)[inside], shaping.loop)
    rates = np.array([step.request_rate for step in steps])
    with np.errstate(over="ignore"):
        expected = rates * lengths
        check_request_count(expected.sum())
    random = np.random.default_rng(shaping.seed)
    if shaping.poisson:
        counts = random.poisson(expected)
        within = random.random(counts.sum())
    else:
        # The allowance keeps ten steps of 0.1 from adding up to just under one request.
        counts = np.diff(np.floor(np.cumsum(expected) + 1e-6), prepend=0).astype(np.int64)
        within = (np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)) / np.repeat(counts, counts)
    starts = np.round(np.cumsum(np.append(0.0, lengths)), 9)
    due = np.sort(np.repeat(starts[:-1], counts) + within * np.repeat(lengths, counts))
    return TimedSteps(steps, starts / shaping.speedup, due / shaping.speedup, counts)
