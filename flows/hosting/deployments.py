"""The deployments of `deployments/prefect.yaml`, registered for `serve` without undoing what was done in the UI."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

import yaml
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.objects import DeploymentStatus
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.flows import load_flow_from_entrypoint
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType
from prefect.variables import Variable

from tqperf.errors import InputError, PreflightError, suggest
from tqperf.report.render.escape import markdown_text
from tqperf.verdicts.history.series import digest

POLL_S = 3
_SLUG = "nightly"
# A Prefect variable with digests of what `serve` last set. Whatever differs from that on the server is a user's doing.
_LAST_SET = "tqperf-serve"


@dataclass(frozen=True)
class Night:
    """What a scheduled deployment runs, and when."""

    suite: str
    schedule: CronSchedule | None
    obstacle: str | None = None  # why this cluster cannot run it
    follows: str = ""  # a sentence


def cron_schedule(when: str, timezone: str) -> CronSchedule | None:
    """The schedule that a time of day (`02:30`) or a cron expression means, or None for `off`."""
    zones = {zone.lower(): zone for zone in sorted({"UTC", *available_timezones()})}
    if timezone.lower() not in zones:
        raise InputError(f"There is no time zone '{timezone}'. {suggest(timezone, zones.values())[:200]}")
    when = when.strip()
    if when.lower() == "off":
        return None
    clock = re.fullmatch(r"(\d\d?):(\d\d)", when)
    try:
        return CronSchedule(
            cron=f"{int(clock[2])} {int(clock[1])} * * *" if clock else when, timezone=zones[timezone.lower()]
        )
    except ValueError:
        raise InputError(
            f"'{when}' is not a time such as 02:30, a cron expression such as '30 2 * * 1-5', or off."
        ) from None


def definitions() -> list[dict[str, Any]]:
    """The link beside this file puts them in a wheel."""
    return list(yaml.safe_load(Path(__file__).with_name("prefect.yaml").read_text())["deployments"])


def register(
    client: SyncPrefectClient, runner: Runner, nights: Mapping[str, Night], site: object
) -> dict[str, DeploymentResponse]:
    """Set only what differs from the last `serve`, and return the deployments as they then are, by full name.

    `site` is what else two that serve at once must agree on.
    """
    last: Any = Variable.get(_LAST_SET, default={})
    served = [(entry, _as_served(entry), _asked(entry, nights.get(entry["name"]))) for entry in definitions()]
    now: dict[str, Any] = {"all": digest(site, [repr(replace(night, obstacle=None)) for night in nights.values()])}
    if last.get("all") != now["all"] and _is_being_served(client, served[0][1].full_name):
        raise PreflightError(
            "Another `tqperf serve` has this Prefect server's deployments, with other settings, and each night would "
            "go to whichever asks first. Stop it, or give this one a server of its own with PREFECT_HOME and --port."
        )
    for entry, deployment, asked in served:
        found, name = _read(client, deployment.full_name), entry["name"]
        before = last.get(name, {}) if found else {}
        changed = {key: value for key, value in asked.items() if before.get(key) != digest(value)}
        own = next((each for each in found.schedules if each.slug == _SLUG), None) if found else None
        if own and before and not own.active and changed.get("active") is False:
            del changed["active"]  # a user has paused it, so it is not ours to resume
        now[name] = before | {key: digest(value) for key, value in changed.items()}

        schedule, active = changed.pop("schedule", None), changed.pop("active", None)
        deployment.description = changed.pop("description", found and found.description)
        deployment.parameters = (found.parameters if found else {}) | changed
        deployment.paused = bool(found and before and found.paused)
        deployment_id: Any = runner.add_deployment(deployment)
        if own and (schedule or active is not None):
            client.update_deployment_schedule(deployment_id, own.id, active, schedule and CronSchedule(**schedule))
        elif schedule:
            new = DeploymentScheduleCreate(schedule=CronSchedule(**schedule), slug=_SLUG, active=asked["active"])
            client.create_deployment_schedules(deployment_id, [new])
    Variable.set(_LAST_SET, now, overwrite=True)
    return {each.full_name: client.read_deployment_by_name(each.full_name) for _, each, _ in served}


def when(deployment: DeploymentResponse, night: Night | None) -> str:
    """When it really runs, which the UI may have changed."""
    times = []
    for each in deployment.schedules:
        rule, is_ours = each.schedule, each.slug == _SLUG
        words = (
            f"cron '{rule.cron}' in {rule.timezone or 'UTC'}" if isinstance(rule, CronSchedule) else "as set in the UI"
        )
        if each.active and not deployment.paused:
            times.append(words)
        elif night and is_ours and night.schedule and night.obstacle:
            times.append(f"{words}, PAUSED. {night.obstacle}")
        elif not (night and is_ours) or night.schedule:
            times.append(f"{words}, PAUSED in the UI")
    if not times and night and night.schedule:
        return "NOT SCHEDULED: its schedule was deleted in the UI"
    return "; ".join(times) or "on demand"


def _asked(entry: Mapping[str, Any], night: Night | None) -> dict[str, Any]:
    """The description, the schedule and whether it is active, beside the parameters."""
    asked = {"description": entry["description"], **entry.get("parameters", {})}
    if night:
        # The file's second paragraph says what a worker follows.
        paragraphs = [entry["description"].splitlines()[0], markdown_text(night.follows)]
        if night.schedule:
            asked["schedule"] = night.schedule.model_dump()
            if night.obstacle:
                paragraphs.append(f"**The schedule started paused.** {markdown_text(night.obstacle)}")
        active = bool(night.schedule and not night.obstacle)
        asked |= {"suite": night.suite, "description": "\n\n".join(paragraphs), "active": active}
    return asked


def _as_served(entry: Mapping[str, Any]) -> RunnerDeployment:
    flow: Any = load_flow_from_entrypoint(entry["entrypoint"], use_placeholder_flow=False)
    served = RunnerDeployment.from_flow(flow, entry["name"], entrypoint_type=EntrypointType.MODULE_PATH)
    # Said outright, so that a deployment last made for a work pool comes back to this process.
    served.work_pool_name = served.work_queue_name = None
    # What is not set is not sent, and stays as the UI has it.
    served.model_fields_set.difference_update({"schedules", "tags", "concurrency_limit", "concurrency_options"})
    return served


def _read(client: SyncPrefectClient, name: str) -> DeploymentResponse | None:
    try:
        return client.read_deployment_by_name(name)
    except ObjectNotFound:
        return None


def _is_being_served(client: SyncPrefectClient, name: str) -> bool:
    """A deployment stays ready for a minute after the last poll, so it takes a new poll to tell."""
    before = _read(client, name)
    if not before or before.work_pool_name or before.status != DeploymentStatus.READY:
        return False
    time.sleep(3 * POLL_S)
    return client.read_deployment(before.id).last_polled != before.last_polled
