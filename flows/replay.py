"""The flow `tq-replay`."""

from functools import partial
from typing import Any

from tqperf.flows.measuring import measuring_flow, prepared_job, unattended
from tqperf.replay.job import ReplayJob
from tqperf.replay.report import replay_json
from tqperf.replay.schedule import read_schedule
from tqperf.replay.shaping import MissingSteps, Shaping, TimeUnit
from tqperf.tasks.measure import report, set_up_cluster, start_variant
from tqperf.tasks.replay import read_trace, send_requests, show_replay, warm_up


@measuring_flow("tq-replay", subject="trace")
def replay(
    trace: str | None = None,
    start_s: float = Shaping.start_s,
    duration_s: float | None = None,
    speedup: float = Shaping.speedup,
    loop: int = Shaping.loop,
    bytes_per_token: int = Shaping.bytes_per_token,
    max_request_mib: float = Shaping.max_request_mib,
    max_gap_s: float | None = None,
    spread_ties: bool = False,
    time_unit: TimeUnit | None = None,
    keep_failed: bool = False,
    step_s: float = Shaping.step_s,
    missing_steps: MissingSteps = Shaping.missing_steps,
    poisson: bool = False,
    seed: int = Shaping.seed,
    request_tokens: int = Shaping.request_tokens,
    suite: str = "quick",
    variant: str | None = None,
    overrides: list[str] | None = None,
    clients: int = 4,
    backlog: int = 2000,
    results: str | None = None,
    ray_address: str | None = None,
    columns: str | None = None,
) -> dict[str, Any]:
    """Drive TransferQueue with a load trace: a PUT, a GET and a clear for each request, open-loop.

    Args:
        trace: The path of a step table, or of an arrival trace, plain or gzipped. Default: a generated table.
        start_s: Where the window starts, in seconds of trace time.
        duration_s: The window's length in trace time. Default: to the end.
        speedup: How many times faster than recorded.
        loop: How many times the window is played.
        bytes_per_token: A request's size is its input and output tokens times this.
        max_request_mib: Larger requests are cut to this size.
        max_gap_s: Arrival traces: the longest idle gap, in replay time.
        spread_ties: Arrival traces: space the requests of one instant evenly up to the next.
        time_unit: Arrival traces: the unit of numeric timestamps, if it is not the format's own.
        keep_failed: BurstGPT: also send the requests that have no response tokens.
        step_s: Step tables: the length of a step in seconds.
        missing_steps: Step tables: whether skipped step numbers are idle or hold the step before.
        poisson: Step tables: draw Poisson arrivals instead of even ones.
        seed: Step tables: the seed of the Poisson arrivals.
        request_tokens: Step tables: the tokens of every request.
        suite: The suite that defines the backend, by name or path.
        variant: Which of the suite's variants to drive. Default: its first.
        overrides: Changes to the suite, each as key=value, such as deadline_s=30.
        clients: How many client processes serve the requests.
        backlog: How many requests may wait for a client before further ones are shed.
        results: The store: a folder, s3://… or gs://…. Default: TQPERF_RESULTS.
        ray_address: The Ray cluster to measure on. Default: RAY_ADDRESS, else an embedded Ray.
        columns: Arrival traces of any other format: its columns or keys, as time=NAME,input=NAME,output=NAME.
    """
    read = partial(read_schedule, trace, Shaping.among(locals()))
    job = prepared_job() or ReplayJob(read, suite, variant, overrides or [], clients, backlog, results, ray_address)
    with unattended(job, show_replay):
        read_trace(job)
        set_up_cluster(job)
        for round in job.rounds():
            session = start_variant(round, job.variant)
            job.begin_with(session)
            with round.guarding(job.variant):
                warm_up(job, session)
                send_requests(job, session)
        report(job)
    assert job.result is not None
    return replay_json(job.result, job.summary)
