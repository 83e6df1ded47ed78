"""The row that a serving run stores: one measured point of an LLM serving sweep. None means unknown, never zero."""

import math
import os
import re
from dataclasses import dataclass, field
from datetime import datetime

from tqperf.results.schema import StoredTable

LATENCIES = {
    "ttft": "time to first token",
    "ttfo": "time to first output token, after any reasoning",
    "tpot": "time per output token",
    "itl": "gap between streamed chunks",
    "e2e": "end-to-end latency",
}
SWEEP_FOLDER = re.compile(r"(?<![^/])(?:SERVE|BENCH|SLA|WL)--[^/]*")  # of `vllm bench sweep`, in a path
_NUMBERED_REPEAT = re.compile(r"(?<![^/])(?:run=|profile_runs/(?:run|trial)_)(\d{1,9})(?:\.json$|/)")
_FASTEST_TOKEN_S, _SLOWEST_TOKEN_S = 1e-4, 5


@dataclass(frozen=True, kw_only=True)
class Result:
    """What one record of a benchmark tool says."""

    tool: str  # vllm, sa-bench, sglang, genai-perf, aiperf, guidellm or inferencex
    model: str | None = None
    measured_at: datetime | None = None
    isl: int | None = None  # nominal lengths, in tokens
    osl: int | None = None
    dataset: str | None = None  # what else sets the workload apart
    streaming: bool | None = None  # whether answers came token by token
    assumed_unit: str | None = None  # of latencies for which the file names none
    measured_isl: float | None = None  # tokens over completed requests
    measured_osl: float | None = None
    concurrency: int | None = None  # the cap
    request_rate: float | None = None  # offered requests a second
    arrivals: str | None = None  # rate, unlimited or trace
    status: str  # ok, partial or failed
    completed: int | None = None
    failed: int | None = None
    duration_s: float | None = None
    requests_per_s: float | None = None
    goodput_per_s: float | None = None
    output_tps: float | None = None
    total_tps: float | None = None  # input and output tokens
    reported_tps_per_user: float | None = None  # NVIDIA's mean of each request's speed
    tp_size: int | None = None  # as an SGLang server reports them
    dp_size: int | None = None
    # Each maps the statistics that exist (mean, std, min, max, p50, p99…) to seconds.
    ttft_s: dict[str, float] = field(default_factory=dict)
    ttfo_s: dict[str, float] = field(default_factory=dict)
    tpot_s: dict[str, float] = field(default_factory=dict)
    itl_s: dict[str, float] = field(default_factory=dict)
    e2e_s: dict[str, float] = field(default_factory=dict)

    def latency(self, metric: str, statistic: str) -> float | None:
        statistics: dict[str, float] = getattr(self, f"{metric}_s")
        return statistics.get(statistic)

    @property
    def traits(self) -> tuple[str, ...]:
        """What sets its workload apart from others of the same lengths."""
        return tuple(filter(None, (self.dataset, "not streamed" if self.streaming is False else None)))

    @property
    def came_at_once(self) -> bool:
        """Whether answers of several tokens evidently came in one piece."""
        first, whole = self.ttft_s.get("p50"), self.e2e_s.get("p50")
        no_gaps = not self.itl_s and self.tpot_s.get("p50", 0) < _FASTEST_TOKEN_S
        return bool(first and whole and first >= 0.99 * whole and no_gaps and (self.measured_osl or 0) >= 2)

    @property
    def is_implausible(self) -> bool:
        """Whether, in the assumed unit, a request outlasts the whole run or a token takes absurdly long."""
        if not self.assumed_unit:
            return False
        ttft, tpot, e2e = (one.get("p50", one.get("mean", 0)) for one in (self.ttft_s, self.tpot_s, self.e2e_s))
        request = max(e2e, ttft + tpot * ((self.measured_osl or 1) - 1))
        return tpot > _SLOWEST_TOKEN_S or request > 2 * (self.duration_s or math.inf)

    @property
    def load(self) -> str:
        """The load in words."""
        cap = [f"concurrency {self.concurrency}"] if self.concurrency else []
        rate = [f"{self.request_rate:g} requests/s"] if self.request_rate else []
        words = {"unlimited": "unlimited load", "trace": "trace load"}
        return ", ".join(cap + rate) or words.get(self.arrivals or "", "unknown load")


@dataclass(frozen=True, kw_only=True)
class Point(Result):
    """A result, with what its job and its place in the job add."""

    point_id: str  # the same wherever and whenever the job is read
    source: str
    line: int
    job: str | None = None
    job_folder: str | None = None
    result_folder: str | None = None
    folder: str | None = None  # names the deployment of a result that belongs to no job
    prefill_workers: int | None = None
    decode_workers: int | None = None
    agg_workers: int | None = None
    frontends: int | None = None
    gpu_type: str | None = None
    gpus: int | None = None
    gpus_source: str | None = None  # option, result, workers, file name or nodes
    prefill_gpus: int | None = None  # of all the role's workers
    decode_gpus: int | None = None
    output_tps_per_gpu: float | None = None  # output tokens over all GPUs
    tps_per_user: float | None = None  # 1 / TPOT
    tps_per_user_from: str | None = None  # the TPOT statistic: mean, or p50 where the tool gives no mean
    server: str | None = None  # what the result itself says of its deployment
    server_settings: str | None = None  # the tuning that `server` spells out or abbreviates
    repeat: int | None = None  # its number among the repeats of a sweep
    date_source: str | None = None  # result, job, name or option

    @property
    def topology(self) -> str | None:
        """Such as 1P3D or 4A."""
        roles = ((self.prefill_workers, "P"), (self.decode_workers, "D"), (self.agg_workers, "A"))
        return "".join(f"{count}{letter}" for count, letter in roles if count) or None

    @property
    def configuration(self) -> str:
        """The deployment in words."""
        kind = self.gpu_type or ("GPU" if self.gpus == 1 else "GPUs")
        hardware = f"{self.gpus} {kind}" if self.gpus else self.gpu_type
        own = " ".join(filter(None, (self.topology or self.folder, self.server)))
        return " on ".join(filter(None, (own, hardware))) or "unknown deployment"

    @property
    def is_numbered(self) -> bool:
        """Slurm numbers jobs in order, which separates points that have one date or none."""
        return bool(self.job and self.job.isdecimal())

    @property
    def sweep_folder(self) -> str | None:
        """The name that `vllm bench sweep` gave to its parameters."""
        found = SWEEP_FOLDER.search(os.path.dirname(self.source))
        return found[0] if found else None

    @property
    def occasion(self) -> tuple[str | None, str]:
        """The job or sweep in which it was measured, if any, and which of its members it is."""
        member = f"{self.source}:{self.line}"
        if self.job:
            return f"job {self.job}", member
        if found := SWEEP_FOLDER.search(self.source) or _NUMBERED_REPEAT.search(self.source):
            return f"sweep {self.source[: found.start()]}", member
        return None if self.repeat is None else f"sweep {os.path.dirname(self.source)}", str(self.repeat)


POINTS = StoredTable("points", Point)


def status_of(completed: int | None, failed: int | None, *output: float | None, cancelled: bool = False) -> str:
    if completed == 0 or 0 in output:
        return "failed"
    return "partial" if failed or cancelled else "ok"


def measured(statistics: dict[str, float]) -> dict[str, float]:
    """Without streaming, or with one output token, the tools write zeros for what they could not measure."""
    return statistics if any(statistics.values()) else {}


def statistic_name(spelled: str) -> str:
    """One name for each statistic: avg is mean, median is p50, p99.0 is p99."""
    name = {"avg": "mean", "median": "p50"}.get(spelled, spelled)
    return name.rstrip("0").rstrip(".") if "." in name else name
