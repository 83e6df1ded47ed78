"""A trace of any format, as the requests to send.

The format is told from column names or keys. An arrival trace is a table, which follows the rules for input files, or
JSON Lines. Any trace may be gzipped, and may come through a pipe.

- Step table. Columns or keys: `request_rate` (a second); optional `step`, `latency_injection` and `p99_latency` (ms),
  `node_N_cpu`, `node_N_mem`, `node_N_io` (0 to 1). Notes: Rows are ordered by `step`. Unused columns, gaps and
  utilisation above 1 give a warning.
- Mooncake. Columns or keys: `timestamp` (ms), `input_length`, `output_length`. Notes: `hash_ids` is not used: no data
  is shared between requests.
- Qwen-Bailian. Columns or keys: Mooncake's, with `chat_id` and `parent_chat_id`; `timestamp` is in s. Notes: Each turn
  of a chat is a request of its own.
- Azure LLM inference. Columns or keys: `TIMESTAMP` (a date), `ContextTokens`, `GeneratedTokens`. Notes: `NumImages` of
  the multimodal trace adds nothing to a request's size.
- BurstGPT. Columns or keys: `Timestamp` (s), `Request tokens`, `Response tokens`. Notes: Requests with 0 response
  tokens had failed, and are skipped and counted.
- Vidur. Columns or keys: `arrived_at` (s), `num_prefill_tokens`, `num_decode_tokens`.
- Any other. Columns or keys: `--columns time=NAME,input=NAME,output=NAME`, or the names alone in that order. Notes:
  `input` and `output` count tokens. Without `output`, a request's size counts its input only.

Arrival traces are streamed and must be in order of time. Rows before the window are checked for their time only, and
reading stops at the window's end. Damaged gzip data is an error, but gzip's checksum is only reached by a window that
runs to the end.

These are the limits:

- Rows of an arrival trace: 500,000,000.
- Steps, over all laps: 1,000,000.
- Requests: 2,000,000; 10,000,000 with `--dry-run`.
- Clients: 256.
- `latency_injection`: One hour.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, tee
from pathlib import Path

import numpy as np

from tqperf.errors import InputError
from tqperf.replay import arrivals
from tqperf.replay.arrivals import UNKNOWN, Arrivals, Seconds, Trace, Wholes
from tqperf.replay.json_lines import is_filler, json_trace
from tqperf.replay.layouts import choose_layout, header_of, named_layout
from tqperf.replay.rows import StepRow
from tqperf.replay.shaping import Shaping
from tqperf.replay.steps import StepTable, steps_of, time_steps
from tqperf.tables import InputTable, open_lines
from tqperf.units import MIB, format_bytes

GENERATED_TRACE = Path(__file__).with_name("generated_burst.csv")


@dataclass(frozen=True, kw_only=True)
class Description:
    """What `--dry-run` reports. Times are replay time, and the counts cover every lap."""

    trace: str
    format: str  # "steps", or the name of a Layout
    generated: bool = False  # the trace that ships with tqperf
    requests: int
    span_s: float  # from the first request to the last, or all the steps
    input_tokens: int | None = None  # None where the trace has none
    output_tokens: int | None = None
    bytes: int
    largest_request_bytes: int
    peak_per_s: int  # the most requests due in one whole second
    steps: int | None = None
    step_s: float | None = None  # in trace time
    skipped: int = 0  # requests of the window that the trace marks as failed
    size_capped: int = 0
    gaps_capped: int = 0  # in one lap
    time_unit: str | None = None  # of timestamps that are numbers
    time_unit_from: str | None = None  # a Clock's basis

    @property
    def offered_per_s(self) -> float | None:
        return self.requests / self.span_s if self.span_s else None


@dataclass(frozen=True)
class Schedule:
    """The arrays have one entry for each request, in the order in which they are due."""

    description: Description
    shaping: Shaping
    due_s: Seconds
    bytes: Wholes
    line: Wholes  # 0 in a step that fills a gap
    injection_s: Seconds
    warnings: list[str] = field(default_factory=list)
    observed: list[StepRow] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.due_s)


def read_schedule(trace: str | os.PathLike[str] | None = None, shaping: Shaping | None = None) -> Schedule:
    """Reads a trace, by default the generated one. Its format is told from its column names or keys."""
    shaping = shaping or Shaping()
    source = os.fspath(GENERATED_TRACE if trace is None else trace)
    named = None if shaping.columns is None else named_layout(shaping.columns)
    with open_lines(source, unpack=True) as stream:
        is_json, lines = _peek(stream)
        if is_json:
            return _from_arrivals(json_trace(lines, source, named, shaping.time_unit), shaping)
        table = InputTable(lines, source, *header_of(named), arrivals.MAX_ROWS)
        layout = choose_layout({column.key for column in table.columns}, named)
        if layout is None:
            return _from_steps(steps_of(table, shaping.missing_steps), source, shaping)
        return _from_arrivals(arrivals.table_trace(table, layout, shaping.time_unit), shaping)


def _peek(lines: Iterator[str]) -> tuple[bool, Iterator[str]]:
    """Whether the first line with content is JSON, and the lines again from the start."""
    ahead, again = tee(lines)
    start = next((line for line in islice(ahead, 101) if not is_filler(line)), "").replace(" ", "").strip()
    return start.startswith(("{", "[{")) or start == "[", again


def _from_arrivals(trace: Trace, shaping: Shaping) -> Schedule:
    source, name, clock = trace.source, trace.layout.name, trace.clock
    shaping.refuse(["step_s", "missing_steps", "poisson", "request_tokens"], "it applies to step tables")
    if not clock.unit:
        shaping.refuse(["time_unit"], "the trace's times are dates")
    if name != "burstgpt":
        shaping.refuse(["keep_failed"], "only BurstGPT marks failed requests")
    window, warnings = arrivals.select_window(trace, shaping), trace.warnings
    failed = (window.output_tokens == 0) & (name == "burstgpt" and not shaping.keep_failed)
    if failed.all():
        raise InputError(f"{source} marks every request of the window as failed. --keep-failed sends them anyway.")
    if skipped := int(failed.sum()):
        warnings.append(f"{skipped:,} requests with 0 response tokens had failed and are skipped (--keep-failed).")
        window = Arrivals(*(column[~failed] for column in vars(window).values()))
    if unknown := int((window.output_tokens == UNKNOWN).sum()):
        output = trace.layout.output or "output tokens"
        warnings.append(f"{unknown:,} requests have no {output}, so their size counts input tokens only.")
    due, gaps_capped = arrivals.time_arrivals(window.offset_s, shaping)
    tokens = np.tile(window.input_tokens + np.maximum(window.output_tokens, 0), shaping.loop)
    sizes, description = _sized(source, name, due, tokens, shaping, warnings)
    description = replace(
        description,
        input_tokens=int(window.input_tokens.sum()) * shaping.loop,
        output_tokens=None if unknown else int(window.output_tokens.sum()) * shaping.loop,
        skipped=skipped,
        gaps_capped=gaps_capped,
        time_unit=clock.unit,
        time_unit_from=clock.basis,
    )
    return Schedule(description, shaping, due, sizes, np.tile(window.line, shaping.loop), np.zeros(len(due)), warnings)


def _from_steps(table: StepTable, source: str, shaping: Shaping) -> Schedule:
    shaping.refuse(["max_gap_s", "spread_ties", "time_unit", "keep_failed"], "it applies to arrival traces")
    timed = time_steps(table, shaping, source)
    if not len(timed.due_s):
        raise InputError(f"The rates in {source} add up to no request at all in the chosen window.")
    lines = np.repeat([step.line or 0 for step in timed.steps], timed.counts)
    tokens, warnings, edges = np.full(len(lines), shaping.request_tokens), list(table.warnings), timed.edges_s.tolist()
    sizes, description = _sized(source, "steps", timed.due_s, tokens, shaping, warnings)
    description = replace(description, span_s=edges[-1], steps=len(timed.steps), step_s=shaping.step_s)
    injection_s = np.repeat([step.latency_injection_s or 0.0 for step in timed.steps], timed.counts)
    observed = [
        StepRow(start_s=start, end_s=end, p99_latency_s=step.p99_latency_s, nodes=dict(step.nodes))
        for step, start, end in zip(timed.steps, edges, edges[1:], strict=False)
        if step.nodes or step.p99_latency_s is not None
    ]
    return Schedule(description, shaping, timed.due_s, sizes, lines, injection_s, warnings, observed)


def _sized(
    source: str, name: str, due: Seconds, tokens: Wholes, shaping: Shaping, warnings: list[str]
) -> tuple[Wholes, Description]:
    """Each request's bytes, and what can be said of any format."""
    cap = int(shaping.max_request_mib * MIB)
    sizes = np.maximum(tokens, 1) * shaping.bytes_per_token
    if capped := int((sizes > cap).sum()):
        warnings.append(f"{capped:,} requests are cut to {format_bytes(cap)} (--max-request-mib).")
        sizes = np.minimum(sizes, cap)
    generated = source == os.fspath(GENERATED_TRACE)
    return sizes, Description(
        trace=GENERATED_TRACE.name if generated else source,
        format=name,
        generated=generated,
        requests=len(due),
        span_s=float(due[-1]),
        bytes=int(sizes.sum()),
        largest_request_bytes=int(sizes.max()),
        peak_per_s=int(np.unique(np.floor(due), return_counts=True)[1].max()),
        size_capped=capped,
    )
