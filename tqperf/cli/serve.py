"""`tqperf serve`."""

import signal
from contextlib import suppress
from typing import Annotated

from cyclopts import Parameter, validators

from tqperf.cli.common import Results
from tqperf.redaction import redact_text


def command(
    *,
    follow: str | None = None,
    nightly_at: str = "02:00",
    gdr_at: str = "04:00",
    timezone: str = "UTC",
    nightly_suite: str = "nightly",
    gdr_suite: str = "gdr",
    results: Results = None,
    ray_address: str | None = None,
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 4200,
) -> int:
    """Serve the Prefect deployments and their schedules, until Ctrl-C.

    Uses the server in PREFECT_API_URL or the Prefect profile, or else starts one on loopback. A schedule that this
    host or cluster cannot run starts paused. What was changed in the UI stays, until the flag that sets it changes.

    Parameters
    ----------
    follow
        The TransferQueue that the scheduled suites measure beside their reference: `git+URL@BRANCH` or a folder.
        Default: `TQPERF_FOLLOW`, else only the installed one.
    nightly_at
        When tq-breakdown/nightly runs: a time of day, a cron expression, or `off`.
    gdr_at
        The same for tq-breakdown/gdr.
    timezone
        The zone of both schedules, such as `Europe/Berlin`.
    nightly_suite
        The suite of tq-breakdown/nightly: a shipped one, or a YAML file with `check: true`.
    gdr_suite
        The same for tq-breakdown/gdr.
    ray_address
        The Ray cluster to measure on. Default: `RAY_ADDRESS`, else an embedded Ray for each run.
    port
        The port of the server that this command starts; 0 takes a free one.
    """
    from tqperf.flows.hosting.deployments import Night, cron_schedule
    from tqperf.flows.hosting.serve import serve

    nights = {
        "nightly": Night(nightly_suite, cron_schedule(nightly_at, timezone)),
        "gdr": Night(gdr_suite, cron_schedule(gdr_at, timezone)),
    }
    # Prefect's runner handles SIGTERM only once it is polling.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serve(nights, follow, results, ray_address, port, say=lambda line: print(redact_text(line), flush=True))
    return 0
