"""Step tables: one row for each interval of load, and the times at which its requests are due."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType

import numpy as np
from numpy.typing import NDArray

from tqperf.errors import InputError
from tqperf.replay.shaping import MissingSteps, Shaping, check_request_count
from tqperf.tables import Column, InputTable, Row, any_of, open_table

MAX_STEPS = 1_000_000
MAX_INJECTION_S = 3600
_NODE_COLUMN = re.compile(r"node(\d{1,9})(cpu|mem|io)")
_NO_NODES: Mapping[str, float] = MappingProxyType({})


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """None, or a node column that is left out, means that the table does not say."""

    number: int
    request_rate: float  # requests a second
    latency_injection_s: float | None = None  # a delay to apply
    p99_latency_s: float | None = None  # an observation to compare with
    nodes: Mapping[str, float] = field(default_factory=lambda: _NO_NODES)  # "node_0_cpu": utilisation from 0 to 1
    line: int | None = None  # None for a step that fills a gap


@dataclass(frozen=True)
class StepTable:
    steps: tuple[Step, ...]
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def step(self, position: int, offset: int = 0) -> Step:
        """The step at `position + offset`, starting again after the last one."""
        return self.steps[(position + offset) % len(self.steps)]


def read_step_table(path: str | os.PathLike[str], missing_steps: MissingSteps = "idle") -> StepTable:
    """The steps in order. Numbers that the `step` column skips are idle, or hold the step before them."""
    with open_table(path, any_of("request_rate"), "a 'request_rate' column", MAX_STEPS) as table:
        return steps_of(table, missing_steps)


def steps_of(table: InputTable, missing_steps: MissingSteps) -> StepTable:
    number, rate = table.find("step"), table.require("request_rate")
    injection, p99 = table.find("latency_injection"), table.find("p99_latency")
    nodes = {
        f"node_{match[1]}_{match[2]}": table.require(column.name)
        for column in table.columns
        if (match := _NODE_COLUMN.fullmatch(column.key))
    }
    by_number: dict[int, Step] = {}
    low = high = None
    for position, row in enumerate(table.rows()):
        index = row.required(number, Row.whole) if number else position
        if index in by_number:
            raise row.error(number, f"step {index} is already on line {by_number[index].line}.")
        low, high = (index, index) if low is None or high is None else (min(low, index), max(high, index))
        if high - low >= MAX_STEPS:
            raise row.error(number, f"steps {low} to {high} are more than the limit of {MAX_STEPS:,}.")
        used = {name: value for name, column in nodes.items() if (value := _amount(row, column)) is not None}
        by_number[index] = Step(
            number=index,
            request_rate=row.required(rate, _amount),
            latency_injection_s=_seconds(row, injection, MAX_INJECTION_S),
            p99_latency_s=_seconds(row, p99),
            nodes=MappingProxyType(used) if used else _NO_NODES,
            line=row.line,
        )
    steps = _filled(by_number, missing_steps)
    known = {number, rate, injection, p99, *nodes.values()}
    unused = [column.name for column in table.columns if column not in known and column.name]
    return StepTable(steps, (*table.warnings, *_doubts(table.source, steps, unused, missing_steps)))


def _amount(row: Row, column: Column | None) -> float | None:
    value = row.number(column)
    if value is not None and value < 0:
        raise row.error(column, f"{value:g} is negative.")
    return value


def _seconds(row: Row, column: Column | None, limit_s: float = math.inf) -> float | None:
    milliseconds = _amount(row, column)
    if milliseconds is not None and milliseconds > limit_s * 1000:
        raise row.error(column, f"{milliseconds:g} ms is above the limit of {limit_s:,} s.")
    return None if milliseconds is None else milliseconds / 1000


def _filled(by_number: Mapping[int, Step], missing_steps: MissingSteps) -> tuple[Step, ...]:
    steps: list[Step] = []
    for number in range(min(by_number), max(by_number) + 1):
        step = by_number.get(number) or Step(number=number, request_rate=0.0)
        if step.line is None and missing_steps == "hold":
            # The inputs hold. Observations do not: nobody made them.
            step = replace(step, request_rate=steps[-1].request_rate, latency_injection_s=steps[-1].latency_injection_s)
        steps.append(step)
    return tuple(steps)


def _doubts(source: str, steps: tuple[Step, ...], unused: list[str], missing_steps: MissingSteps) -> Iterator[str]:
    if unused:
        yield f"{source}: these columns are not used: {', '.join(map(repr, unused[:20]))}."
    if filled := [step.number for step in steps if step.line is None]:
        policy = "are idle" if missing_steps == "idle" else "hold the load of the step before"
        yield (
            f"{source}: a gap leaves {len(filled):,} of {len(steps):,} steps missing, from step {filled[0]}. "
            f"They {policy} (--missing-steps)."
        )
    above_one = {name: step for step in reversed(steps) for name, value in step.nodes.items() if value > 1}
    for name, step in above_one.items():
        yield (
            f"{source}, line {step.line}, column {name}: {step.nodes[name]:g} is above 1, so probably a percentage. "
            "It is shown as written."
        )


@dataclass(frozen=True)
class TimedSteps:
    steps: list[Step]  # of every lap
    edges_s: NDArray[np.float64]  # one more than there are steps
    due_s: NDArray[np.float64]
    counts: NDArray[np.int64]  # requests in each step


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
