"""`tqperf replay`."""

from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from tqperf.cli.common import RayAddress, ReportFormat, Results, show
from tqperf.durations import parse_duration
from tqperf.errors import InputError, exit_status

_ANY, _ARRIVALS, _STEPS, _SYSTEM = (
    Parameter(group=Group(title, sort_key=position), negative=())
    for position, title in enumerate(("Any trace", "Arrival traces", "Step tables", "System under test"), 1)
)


def command(
    *trace_and_overrides: Annotated[str, Parameter(name="TRACE key=value")],
    dry_run: Annotated[bool, _ANY] = False,
    start: Annotated[str, _ANY] = "0",
    duration: Annotated[str | None, _ANY] = None,
    speedup: Annotated[float, _ANY] = 1.0,
    loop: Annotated[int, _ANY] = 1,
    bytes_per_token: Annotated[int, _ANY] = 16,
    max_request_mib: Annotated[float, _ANY] = 256.0,
    max_gap: Annotated[str | None, _ARRIVALS] = None,
    spread_ties: Annotated[bool, _ARRIVALS] = False,
    columns: Annotated[str | None, _ARRIVALS] = None,
    time_unit: Annotated[Literal["ns", "us", "ms", "s", "d"] | None, _ARRIVALS] = None,
    keep_failed: Annotated[bool, _ARRIVALS] = False,
    step_length: Annotated[str, _STEPS] = "1s",
    missing_steps: Annotated[Literal["idle", "hold"], _STEPS] = "idle",
    poisson: Annotated[bool, _STEPS] = False,
    seed: Annotated[int, _STEPS] = 0,
    request_tokens: Annotated[int, _STEPS] = 1024,
    suite: Annotated[str, _SYSTEM] = "quick",
    variant: Annotated[str | None, _SYSTEM] = None,
    clients: Annotated[int, _SYSTEM] = 4,
    backlog: Annotated[int, _SYSTEM] = 2000,
    results: Results = None,
    ray_address: RayAddress = None,
    format: ReportFormat = "text",
) -> int:
    """Drive TransferQueue with a load trace: a PUT, a GET and a clear for each request, open-loop.

    Example: `tqperf replay trace.jsonl --duration 10m --speedup 5 --variant mooncake`

    Parameters
    ----------
    trace_and_overrides
        A step table, or a Mooncake, Qwen-Bailian, Azure, BurstGPT or Vidur trace, plain or gzipped (default: a
        generated table), then overrides of the suite.
    dry_run
        Only describe what would be sent.
    start
        Where the window starts in trace time: `90`, `10m`, `2h`.
    duration
        The window's length in trace time. Default: to the end.
    speedup
        How many times faster than recorded.
    loop
        How many times the window is played.
    bytes_per_token
        A request's size is its input and output tokens times this.
    max_request_mib
        Larger requests are cut to this size.
    max_gap
        The longest idle gap, in replay time.
    spread_ties
        Space the requests of one instant evenly up to the next.
    columns
        The columns or keys of any other trace: `time=NAME,input=NAME,output=NAME`. The last two count tokens, and
        `output` may be left out.
    time_unit
        The unit of numeric timestamps. Default: ms for Mooncake, and otherwise s, unless the column's name has one.
    keep_failed
        Also send BurstGPT's requests that have no response tokens.
    step_length
        The length of a step in trace time.
    missing_steps
        Whether skipped step numbers are idle, or hold the step before.
    poisson
        Draw Poisson arrivals instead of even ones.
    seed
        The seed of the Poisson arrivals.
    request_tokens
        The tokens of every request.
    suite
        The suite that defines the backend: a shipped one or a YAML file.
    variant
        Which of the suite's variants to drive, such as `mooncake`. Default: its first.
    clients
        How many client processes serve the requests.
    backlog
        How many requests may wait for a client before further ones are shed.
    """
    from tqperf.replay import Shaping, read_schedule
    from tqperf.replay.report import replay_json, replay_report, schedule_json, schedule_report
    from tqperf.suites.load import split_arguments

    seconds = {
        "start_s": parse_duration(start, "--start"),
        "duration_s": None if duration is None else parse_duration(duration, "--duration"),
        "max_gap_s": None if max_gap is None else parse_duration(max_gap, "--max-gap"),
        "step_s": parse_duration(step_length, "--step-length"),
    }
    shaping = Shaping.among(locals() | seconds)
    trace, overrides = split_arguments(trace_and_overrides)
    if dry_run and overrides:
        raise InputError(f"--dry-run takes one trace and no overrides, but got {overrides[0]!r}.")
    schedule = read_schedule(trace, shaping)
    if dry_run:
        show(schedule_report(schedule), schedule_json(schedule), format)
        return 0

    from tqperf.cli.progress import run_flow
    from tqperf.replay.job import ReplayJob

    system: dict[str, Any] = {"suite": suite, "variant": variant, "overrides": overrides, "clients": clients}
    system |= {"backlog": backlog, "results": results, "ray_address": ray_address}
    job = ReplayJob(lambda: schedule, **system)
    run = run_flow(job, trace=trace, **vars(shaping), **system)
    show(replay_report(run, job.summary), replay_json(run, job.summary), format)
    return exit_status(failed=run.outcome.status != "ok")
