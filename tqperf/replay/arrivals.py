"""Arrival traces: one row for each request. They are streamed, and only the window is kept."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from tqperf.durations import SECONDS_PER
from tqperf.errors import InputError
from tqperf.replay.layouts import LOOKS_LIKE_A_DATE, UNIT_NAMES, Clock, Layout, clock_of
from tqperf.replay.shaping import Shaping, check_request_count
from tqperf.tables import Column, InputTable, Row, RowBatch

MAX_ROWS = 500_000_000
MAX_TOKENS = 10**9
UNKNOWN = -1  # an output length that the trace leaves out

Seconds = NDArray[np.float64]
Wholes = NDArray[np.int64]


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows. Their tokens are parsed on demand, since most rows of a long trace lie outside the window."""

    microseconds: Wholes
    requests: Callable[[int, int], Wholes]  # of rows start to stop: an array of [lines, input tokens, output tokens]
    time_error: Callable[[int, str], InputError]  # about the time in one row


@dataclass(frozen=True)
class Trace:
    """An arrival trace that is open. Its chunks can be read once."""

    source: str
    layout: Layout
    clock: Clock
    chunks: Iterable[Chunk]
    warnings: list[str]  # grows while the chunks are read


@dataclass(frozen=True)
class Arrivals:
    offset_s: Seconds  # from the trace's first row
    line: Wholes
    input_tokens: Wholes
    output_tokens: Wholes


def select_window(trace: Trace, shaping: Shaping) -> Arrivals:
    """The requests from `start_s` up to, but not including, the window's end. Reading stops there."""
    start, end = (round(min(seconds, 1e12) * 1e6) for seconds in (shaping.start_s, shaping.end_s))
    offsets, requests = [], []
    origin, latest, count, rows, whole = None, 0, 0, 0, True
    for chunk in trace.chunks:
        origin = int(chunk.microseconds[0]) if origin is None else origin
        since = chunk.microseconds - origin
        gaps = np.diff(since, prepend=latest)
        if gaps.min() < 0:
            position = int(np.argmax(gaps < 0))
            raise chunk.time_error(position, f"time goes back by {-gaps[position] / 1e6:g} s. Sort the trace by time.")
        latest, rows = int(since[-1]), rows + len(since)
        first, stop = map(int, np.searchsorted(since, [start, end]))
        if first < stop:
            check_request_count(count := count + stop - first)
            offsets.append(since[first:stop] / 1e6)
            requests.append(chunk.requests(first, stop))
        if stop < len(since):
            whole = False
            break
    if not offsets:
        extent = f"The trace ends at {latest / 1e6:,.10g} s." if latest < start else "The trace is idle there."
        unit = f" Its times were read in {trace.clock.unit} (--time-unit)." if trace.clock.open_to_doubt else ""
        raise InputError(
            f"{trace.source} has no request in the window that starts at {shaping.start_s:,.10g} s. {extent}{unit}"
        )
    if trace.clock.unit and (oddity := trace.clock.oddity(rows, latest / 1e6, whole)):
        unit = UNIT_NAMES[trace.clock.unit]
        trace.warnings.append(f"{trace.source} is read in {unit}, but {oddity}. --time-unit sets the unit.")
    return Arrivals(np.concatenate(offsets), *np.concatenate(requests, axis=1))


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


def table_trace(table: InputTable, layout: Layout, time_unit: str | None) -> Trace:
    time = table.require(layout.time)
    tokens = [table.require(name) for name in (layout.input, layout.output) if name]
    batches = table.batches()
    row = (first := next(batches)).row(0)
    number = None if LOOKS_LIKE_A_DATE.search(row.text(time) or "") else row.required(time, Row.number)
    clock = clock_of(layout, time.name, number, time_unit, partial(row.error, time))

    def chunk(batch: RowBatch) -> Chunk:
        def error(position: int, problem: str) -> InputError:
            return batch.row(position).error(time, problem)

        times = to_microseconds(batch.numbers(time), clock.unit, error) if clock.unit else batch.microseconds(time)
        return Chunk(times, partial(_requests, batch, tokens), error)

    return Trace(table.source, layout, clock, map(chunk, chain([first], batches)), table.warnings)


def to_microseconds(times: NDArray[np.float64], unit: str, error: Callable[[int, str], InputError]) -> Wholes:
    seconds = times * SECONDS_PER[unit]
    if (absurd := np.abs(seconds) > 1e11).any():
        raise error(int(absurd.argmax()), f"this is too large for a time in {unit}. Give --time-unit.")
    return np.rint(times * (SECONDS_PER[unit] * 1e6)).astype(np.int64)


def _requests(batch: RowBatch, columns: Sequence[Column], start: int, stop: int) -> Wholes:
    part = batch.part(start, stop)
    counts = [part.wholes(column) for column in columns]
    for column, tokens in zip(columns, counts, strict=True):
        if (wrong := (tokens < 0) | (tokens > MAX_TOKENS)).any():
            raise part.row(int(wrong.argmax())).error(column, f"a token count lies between 0 and {MAX_TOKENS:,}.")
    unknown = [np.full(stop - start, UNKNOWN)] * (2 - len(counts))
    return np.array([np.fromiter(part.lines, np.int64), *counts, *unknown])
