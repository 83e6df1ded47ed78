"""The settings that turn a trace into requests.

Times are written like `90`, `500ms`, `10m` or `2h`. An option that does not apply to the trace is refused.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

from tqperf.errors import InputError

MAX_REQUESTS = 10_000_000
MAX_LAPS = 1_000_000
_FLAGS = {"max_gap_s": "--max-gap", "step_s": "--step-length"}  # where the name does not tell

TimeUnit = Literal["ns", "us", "ms", "s", "d"]
MissingSteps = Literal["idle", "hold"]


@dataclass(frozen=True, kw_only=True)
class Shaping:
    """The window is cut first, then sped up, then its idle gaps are capped, and then it is looped."""

    start_s: float = 0.0  # the window, in trace time from the first row; its end is excluded
    duration_s: float | None = None
    speedup: float = 1.0  # divides all times but injected delays
    loop: int = 1  # laps; those of an arrival trace lie one mean gap apart
    bytes_per_token: int = 16  # a request is one tensor of (input + output tokens) × this many bytes
    max_request_mib: float = 256.0  # larger requests are cut to this, and counted
    max_gap_s: float | None = None  # arrivals: the longest idle gap, in replay time
    # Arrivals: space the requests of one instant evenly up to the next. Mooncake's timestamps are about 3 s apart, so
    # without this its requests come in bursts.
    spread_ties: bool = False
    time_unit: TimeUnit | None = None  # arrivals: the unit of numeric timestamps
    keep_failed: bool = False  # BurstGPT: send failed requests too
    columns: str | None = None  # arrivals: the columns or keys to read, as `time=…,input=…,output=…`
    step_s: float = 1.0  # steps: the length of one, which the table does not state
    missing_steps: MissingSteps = "idle"  # steps: a skipped number is idle, or with `hold` repeats the load before it
    poisson: bool = False  # steps: draw Poisson arrivals. Otherwise they are even, and fractions carry to the next step
    seed: int = 0
    request_tokens: int = 1024  # steps: the tokens of every request

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        """From those of a command's, a flow's or a stored run's values that have a setting's name."""
        return cls(**{each.name: values[each.name] for each in fields(cls) if each.name in values})

    def __post_init__(self) -> None:
        check_range("--start", self.start_s, 0, 1e10)
        check_range("--duration", self.duration_s, 1e-6, 1e10)
        check_range("--speedup", self.speedup, 1e-6, 1e9)
        check_range("--loop", self.loop, 1, MAX_LAPS)
        check_range("--bytes-per-token", self.bytes_per_token, 1, 2**30)
        check_range("--max-request-mib", self.max_request_mib, 1e-3, 2**14)
        check_range("--max-gap", self.max_gap_s, 1e-6, 1e10)
        check_range("--step-length", self.step_s, 1e-6, 1e7)
        check_range("--seed", self.seed, 0, 2**32)
        check_range("--request-tokens", self.request_tokens, 1, 10**9)
        if not self.poisson:
            self.refuse(["seed"], "it draws the arrivals of --poisson. The override seed=N decides the content")

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """For settings that can have no effect."""
        for name in names:
            if getattr(self, name) != getattr(Shaping, name):
                flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
                raise InputError(f"{flag} has no effect here: {reason}.")

    @property
    def end_s(self) -> float:
        return math.inf if self.duration_s is None else self.start_s + self.duration_s


def check_range(flag: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise InputError(f"{flag} must lie between {low:,.12g} and {high:,.12g}, not {value}.")


def check_request_count(count: float, limit: int = MAX_REQUESTS) -> None:
    if count > limit:
        raise InputError(
            f"The replay would have more than {limit:,} requests, which is the limit. "
            "Choose a window with --start and --duration, or fewer laps."
        )
