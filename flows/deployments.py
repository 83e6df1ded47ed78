"""The deployments. A test keeps `deployments/prefect.yaml` equal to them."""

import re
from dataclasses import dataclass
from zoneinfo import available_timezones

from prefect.client.schemas.schedules import CronSchedule

from tqperf.errors import InputError, suggest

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

    @property
    def parameters(self) -> dict[str, str]:
        return {"suite": self.suite} if self.suite else {}


DEPLOYMENTS = (
    Deployment("quick", BREAKDOWN, "Both CPU backends at two scales, in a few minutes.", "quick"),
    Deployment(
        "nightly", BREAKDOWN, "Five rounds of the CPU backends, then a check of the history.", "nightly", "0 2 * * *"
    ),
    Deployment("baseline", BREAKDOWN, "GPU data over RDMA, by way of the host.", "baseline"),
    Deployment(
        "gdr", BREAKDOWN, "The host path against GPUDirect RDMA, then a check of the history.", "gdr", "0 4 * * *"
    ),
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
