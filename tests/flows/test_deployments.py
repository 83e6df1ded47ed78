import pytest
import yaml
from prefect.flows import load_flow_from_entrypoint
from support.services import Api
from support.wheel import ROOT

from tqperf.cli.serve import command
from tqperf.errors import InputError
from tqperf.flows.hosting.deployments import DEPLOYMENTS, Night, cron_schedule, runner_deployment
from tqperf.suites.load import load_suite


def read(path):
    return list(yaml.safe_load_all((ROOT / path).read_text()))


def test_prefect_yaml_and_serve_have_the_same_deployments():
    written = [
        (
            (entry["name"], entry["entrypoint"], entry["description"], entry.get("parameters", {})),
            [(schedule["cron"], schedule["timezone"]) for schedule in entry.get("schedules", [])],
        )
        for entry in read("deployments/prefect.yaml")[0]["deployments"]
    ]
    assert written == [
        ((each.name, each.entrypoint, each.description, each.parameters), [(each.cron, "UTC")] * bool(each.cron))
        for each in DEPLOYMENTS
    ]


def test_each_deployment_names_a_flow_and_a_suite_that_exist():
    flows = [load_flow_from_entrypoint(each.entrypoint, use_placeholder_flow=False).name for each in DEPLOYMENTS]
    assert flows == ["tq-breakdown"] * 5 + ["tq-replay"]
    assert all(load_suite(each.suite).rounds >= 5 for each in DEPLOYMENTS if each.cron)


def test_serves_default_times_are_the_deployments_own():
    defaults = command.__kwdefaults__
    served = {name: cron_schedule(defaults[f"{name}_at"], defaults["timezone"]).cron for name in ("nightly", "gdr")}
    assert served == {each.name: each.cron for each in DEPLOYMENTS if each.cron}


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


@pytest.mark.cluster
def test_serving_again_changes_the_one_schedule_or_turns_it_off(on_prefect):
    def served(when):
        runner_deployment(DEPLOYMENTS[1], Night("nightly", cron_schedule(when, "UTC"))).apply()
        (schedule,) = Api(on_prefect).deployment("tq-breakdown/nightly")["schedules"]
        return schedule["active"] and schedule["schedule"]["cron"]

    assert [served(when) for when in ("01:00", "03:00", "off")] == ["0 1 * * *", "0 3 * * *", False]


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
