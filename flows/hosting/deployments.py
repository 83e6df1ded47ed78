"""The deployments, and serving them from this process. A test keeps `deployments/prefect.yaml` equal to them."""

import asyncio
import os
import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from zoneinfo import available_timezones

import httpx
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.flows import load_flow_from_entrypoint
from prefect.runner import Runner
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType

import tqperf
from tqperf.bench import preflight
from tqperf.cluster.connection import resolve_address
from tqperf.errors import InputError, PreflightError, suggest
from tqperf.flows.hosting.server import prefect_server, server_with_ui
from tqperf.redaction import redact_text
from tqperf.report.escape import markdown_text
from tqperf.results.store import Store
from tqperf.suites.load import load_suite
from tqperf.suites.schema import INSTALLED

_POLL_S = 3
BREAKDOWN = "tqperf.flows.breakdown:breakdown"
REPLAY = "tqperf.flows.replay:replay"
SCHEDULE_SLUG = "nightly"


@dataclass(frozen=True)
class Deployment:
    name: str
    entrypoint: str
    description: str
    suite: str | None = None
    cron: str | None = None
    base: str | None = None

    @property
    def parameters(self) -> dict[str, str]:
        return ({"suite": self.suite} if self.suite else {}) | ({"base": self.base} if self.base else {})


DEPLOYMENTS = (
    Deployment("quick", BREAKDOWN, "Both CPU backends at two scales, in a few minutes.", "quick"),
    Deployment(
        "nightly", BREAKDOWN, "Five rounds of the CPU backends, then a check of the history.", "nightly", "0 2 * * *"
    ),
    Deployment("baseline", BREAKDOWN, "GPU data over RDMA, by way of the host.", "baseline"),
    Deployment(
        "gdr", BREAKDOWN, "The host path against GPUDirect RDMA, then a check of the history.", "gdr", "0 4 * * *"
    ),
    Deployment("review", BREAKDOWN, "Is the version `new` slower than `base`, and where?", "review", base=INSTALLED),
    Deployment("replay", REPLAY, "Drive TransferQueue with a load trace."),
)


def cron_schedule(when: str, timezone: str) -> CronSchedule | None:
    """The schedule that a time of day (`02:30`) or a cron expression means, or None for `off`."""
    zones = {zone.lower(): zone for zone in sorted({"UTC", *available_timezones()})}
    if timezone.lower() not in zones:
        raise InputError(f"There is no time zone '{timezone}'. {suggest(timezone, zones.values())[:200]}")
    when = when.strip()
    if when.lower() == "off":
        return None
    time = re.fullmatch(r"(\d\d?):(\d\d)", when)
    try:
        return CronSchedule(
            cron=f"{int(time[2])} {int(time[1])} * * *" if time else when, timezone=zones[timezone.lower()]
        )
    except ValueError:
        raise InputError(
            f"'{when}' is not a time such as 02:30, a cron expression such as '30 2 * * 1-5', or off."
        ) from None


@dataclass(frozen=True)
class Night:
    """What a scheduled deployment runs, and when."""

    suite: str
    schedule: CronSchedule | None
    obstacle: str | None = None  # why this cluster cannot run it


def serve(
    nights: Mapping[str, Night], results: str | None, ray_address: str | None, port: int, say: Callable[[str], None]
) -> None:
    """Block until Ctrl-C or SIGTERM. `nights` is by deployment name, and `say` gets the lines for the user."""
    store = Store(results)
    store.check_writable()
    # Runs inherit these. Unlike parameters they never reach Prefect's database, so a URI may hold keys.
    os.environ["TQPERF_RESULTS"] = store.location.uri
    if ray_address:
        os.environ["RAY_ADDRESS"] = ray_address
    _keep_checkout_importable()
    nights = _examined(nights, resolve_address(ray_address))
    with ExitStack() as stack:
        if get_current_settings().api.url:
            stack.enter_context(prefect_server())
        else:
            say("Starting a Prefect server on loopback…")
            stack.enter_context(server_with_ui(port))
        settings = get_current_settings()
        os.environ["PREFECT_API_URL"] = str(settings.api.url)
        served = [runner_deployment(deployment, nights.get(deployment.name)) for deployment in DEPLOYMENTS]
        # One at a time: even a run that only waits for its turn would take CPU from the one that measures.
        runner = Runner(name="tqperf", limit=1, query_seconds=_POLL_S)
        try:
            for deployment in served:
                runner.add_deployment(deployment)
                say(f"  {deployment.full_name:<22} {_when(nights.get(deployment.name))}")
            say(f"Results: {store.location.label}\nUI: {settings.ui_url}\nIn another shell:")
            say(f"  export PREFECT_API_URL={settings.api.url}\n  prefect deployment run tq-breakdown/quick --watch")
            say("Serving until Ctrl-C.")
            with suppress(KeyboardInterrupt):
                asyncio.run(runner.start())
        except* (httpx.HTTPError, RuntimeError) as group:
            raise PreflightError(f"Cannot serve on {settings.api.url}: {_first(group)}") from group


def _keep_checkout_importable() -> None:
    """Runs search the working folder first, where any folder named `tqperf` would hide an editable install."""
    checkout = Path(tqperf.__file__).parents[1]
    if (checkout / "pyproject.toml").is_file():
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), str(checkout))))


def _examined(nights: Mapping[str, Night], ray_address: str | None) -> dict[str, Night]:
    suites = {name: load_suite(night.suite) for name, night in nights.items()}
    site = preflight.visit(list(suites.values()), ray_address)
    examined = {}
    for name, night in nights.items():
        problems = preflight.describe(preflight.examine(suites[name], site)[1])
        # The absolute path tells a reader of the UI which file it is.
        suite = os.path.abspath(night.suite) if Path(night.suite).is_file() else night.suite
        examined[name] = replace(night, suite=suite, obstacle=redact_text(" ".join(problems)) or None)
    return examined


def runner_deployment(deployment: Deployment, night: Night | None) -> RunnerDeployment:
    schedules, description = [], deployment.description
    if night:
        # A schedule that is off is sent too, as inactive: the server would keep one that is merely left out.
        schedule = night.schedule or CronSchedule(cron=str(deployment.cron))
        active = bool(night.schedule and not night.obstacle)
        schedules = [DeploymentScheduleCreate(schedule=schedule, slug=SCHEDULE_SLUG, active=active)]
        if night.schedule and night.obstacle:
            description += f"\n\n**The schedule started paused.** {markdown_text(night.obstacle)}"
    served = RunnerDeployment.from_flow(
        load_flow_from_entrypoint(deployment.entrypoint, use_placeholder_flow=False),
        deployment.name,
        description=description,
        parameters={"suite": night.suite} if night else deployment.parameters,
        schedules=schedules,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    # Said outright, so that a deployment last made for a work pool comes back to this process.
    served.work_pool_name = served.work_queue_name = None
    return served


def _when(night: Night | None) -> str:
    if night is None or night.schedule is None:
        return "on demand"
    when = f"cron '{night.schedule.cron}' in {night.schedule.timezone}"
    return f"{when}, PAUSED. {night.obstacle}" if night.obstacle else when


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
