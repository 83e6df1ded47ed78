import os
import shlex
import shutil
import subprocess
from dataclasses import replace

import httpx
import pytest
import yaml
from prefect import get_client
from prefect.flows import load_flow_from_entrypoint
from prefect.runner import Runner
from support.services import TQPERF, Api
from support.wheel import ROOT

from tqperf.cli.serve import command
from tqperf.errors import InputError
from tqperf.flows.hosting.deployments import Night, cron_schedule, definitions, register, when
from tqperf.suites.load import load_suite

NIGHTLY = "tq-breakdown/nightly"


def read(path):
    return list(yaml.safe_load_all((ROOT / path).read_text()))


def test_each_deployment_names_a_flow_and_a_suite_that_exist():
    flows = [load_flow_from_entrypoint(each["entrypoint"], use_placeholder_flow=False).name for each in definitions()]
    assert flows == ["tq-breakdown"] * 7 + ["tq-replay"]
    assert all(load_suite(each["parameters"]["suite"]).rounds >= 5 for each in definitions() if "schedules" in each)


def test_serves_default_times_are_the_deployments_own():
    defaults = command.__kwdefaults__
    served = {name: cron_schedule(defaults[f"{name}_at"], defaults["timezone"]).cron for name in ("nightly", "gdr")}
    assert served == {each["name"]: each["schedules"][0]["cron"] for each in definitions() if "schedules" in each}


@pytest.mark.parametrize(("when", "cron"), [("2:05", "5 2 * * *"), (" 23:00", "0 23 * * *"), ("0 1 * * 1-5",) * 2])
def test_a_schedule_is_a_time_of_day_or_a_cron_expression(when, cron):
    schedule = cron_schedule(when, "europe/berlin")
    assert (schedule.cron, schedule.timezone) == (cron, "Europe/Berlin")
    assert cron_schedule("OFF", "UTC") is None


@pytest.mark.parametrize(
    ("when", "zone", "message"),
    [("25:00", "UTC", "not a time"), ("", "UTC", "not a time"), ("02:00", "Europe/Berln", "Europe/Berlin")],
)
def test_a_bad_time_or_zone_is_refused(when, zone, message):
    with pytest.raises(InputError, match=message):
        cron_schedule(when, zone)


@pytest.fixture
def serving(on_prefect, monkeypatch):
    """Registers the nightly as a start of `serve` does, and gives what that prints of its times."""
    monkeypatch.setattr("tqperf.flows.hosting.deployments.definitions", lambda: definitions()[1:2])

    def served(at="02:00", **settings):
        night = replace(Night("nightly", cron_schedule(at, "UTC")), **settings)
        with get_client(sync_client=True) as client:
            return when(register(client, Runner(), {"nightly": night}, site=None)[NIGHTLY], night)

    served()
    served.api, first = Api(on_prefect), Api(on_prefect).deployment(NIGHTLY)
    served.path = f"deployments/{first['id']}"
    served.schedule = f"{served.path}/schedules/{first['schedules'][0]['id']}"
    yield served
    served.api.call("DELETE", served.path)


@pytest.mark.cluster
def test_serving_again_changes_the_one_schedule_or_turns_it_off(serving):
    assert [serving("03:00"), serving("off"), serving("03:00", obstacle="No GPU."), serving("03:00")] == [
        "cron '0 3 * * *' in UTC",
        "on demand",
        "cron '0 3 * * *' in UTC, PAUSED. No GPU.",
        "cron '0 3 * * *' in UTC",
    ]


@pytest.mark.cluster
def test_serving_again_keeps_what_was_done_in_the_ui(serving):
    api, paused = serving.api, "cron '0 5 * * *' in UTC, PAUSED in the UI"
    api.call("PATCH", serving.schedule, active=False, schedule={"cron": "0 5 * * *", "timezone": "UTC"})
    api.call("PATCH", serving.path, parameters={"suite": "nightly", "overrides": ["seed=1"]}, tags=["mine"])
    assert serving() == paused
    serving(obstacle="No GPU.")
    assert serving() == paused
    assert serving("06:00", suite="quick") == paused.replace("5", "6")
    now = api.deployment(NIGHTLY)
    assert (now["parameters"], now["tags"]) == ({"suite": "quick", "overrides": ["seed=1"]}, ["mine"])

    api.call("DELETE", serving.schedule)
    assert serving("06:00").startswith("NOT SCHEDULED")
    added = [{"schedule": {"cron": "0 12 * * 0"}}]
    httpx.post(f"{api.url}/{serving.path}/schedules", json=added, trust_env=False).raise_for_status()
    assert set(serving("07:00").split("; ")) == {"cron '0 12 * * 0' in UTC", "cron '0 7 * * *' in UTC"}
    api.call("POST", f"{serving.path}/pause_deployment")
    assert serving("07:00").count("PAUSED in the UI") == 2


@pytest.mark.skipif(not (os.environ.get("CI") or shutil.which("systemd-analyze")), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    unit = (ROOT / "infra" / "tqperf.service").read_text()
    (tmp_path / "tqperf.service").write_text(unit.replace("/opt/tqperf/bin/tqperf", shlex.quote(TQPERF)))
    done = subprocess.run(["systemd-analyze", "verify", tmp_path / "tqperf.service"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_compose_publishes_only_on_loopback_and_has_no_fixed_secret():
    services = read("infra/compose.yaml")[0]["services"].values()
    assert {port.partition(":")[0] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}
    settings = [item for service in services for item in service["environment"].items()]
    secrets = [value for name, value in settings if any(word in name for word in ("PASSWORD", "SECRET", "DATABASE"))]
    assert secrets
    assert all(":?" in value for value in secrets)


def test_every_kuberay_node_has_a_gpu_and_an_adapter():
    spec = read("infra/kuberay.yaml")[-1]["spec"]
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
        assert {name.partition("/")[0] for name in limits} >= {"nvidia.com", "rdma"}
