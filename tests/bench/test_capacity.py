"""verl's step, consumers that outrun producers, and sweeps of the load, on real backends."""

import os
import subprocess
import sys
from collections import Counter

import pytest
from support.interface import TESTS
from support.scratch import CONTROLLER, UNIT, Scratch
from support.suites import cell, measured

from tqperf.bench.scenarios.choose import scripted_workloads
from tqperf.profiling.steps import finished_calls
from tqperf.report.render import markdown
from tqperf.report.run import run_report
from tqperf.suites.load import load_suite

pytestmark = pytest.mark.system

SIMPLE = {"backend": "SimpleStorage"}
CYCLES_OWN = {"scales": ["small"]}  # its default, which a suite without the cycle may spell out


@pytest.fixture(scope="module")
def verl_profile(tmp_path_factory, ray_address):
    folder = tmp_path_factory.mktemp("verl") / "job"
    job = [sys.executable, TESTS / "support" / "verl_job.py", "4", "2", "2"]
    command = [sys.executable, "-m", "tqperf", "profile", "-o", folder, "--", *job]
    subprocess.run(command, env=os.environ | {"RAY_ADDRESS": ray_address}, check=True, timeout=240)
    return folder


def test_rl_step_has_the_kinds_counts_and_fields_of_a_program_that_makes_verls_calls(verl_profile):
    calls, _ = finished_calls(verl_profile)
    (work,) = scripted_workloads(load_suite("rl-step", ["step={workers: 2, prompts: 4, trajectories: 2, polls: 0}"]))
    scripted = Counter(
        (call.kind, len(call.samples), frozenset(call.wanted or (each.name for each in call.written)))
        for call in work.script.calls()
    )
    assert scripted == Counter(
        (
            call.kind,
            0 if call.name == "kv_list" else call.keys,
            frozenset(call.fields if "meta" not in call.name else ()),
        )
        for call in calls
    )


def test_copies_of_a_profile_multiply_its_calls_and_are_all_verified(verl_profile, tmp_path, ray_address):
    sweep = {"over": "copies", "values": [1, 2]}
    found = measured(tmp_path, ray_address, {"simple": SIMPLE}, scenario=[str(verl_profile)], sweep=sweep, **CYCLES_OWN)
    assert found.run.outcome.errors == []
    one, two = (cell(found.run, "simple", "step", f"profile job/copies={copies}") for copies in (1, 2))
    assert (two.calls, two.moved_bytes) == (2 * one.calls, 2 * one.moved_bytes)
    (curve,) = found.load
    assert (curve.unit, [point.load for point in curve.points], found.capacity) == ("calls", [1, 2], [])


def test_the_server_that_is_made_to_wait_saturates_first(verl_profile, tmp_path, ray_address):
    wait = "import time; time.sleep({})"
    copies = {
        "controller": Scratch(tmp_path / "a").plant(CONTROLLER, "_handle_notify_data_update_request", wait.format(0.1)),
        "units": Scratch(tmp_path / "b").plant(UNIT, "_handle_put", wait.format(0.2)),
    }
    variants = {name: SIMPLE | {"transferqueue": str(copy.folder)} for name, copy in copies.items()}
    sizes = {"step": {"workers": 1, "prompts": 2, "trajectories": 2, "pace": 10}, "iterations": 1, "warmup": 0}
    sizes |= {"sweep": {"over": "workers", "values": [1, 2]}, "job": {"pace": str(verl_profile), "workers": 64}}
    found = measured(tmp_path, ray_address, variants, scenario=["rl-step"], **sizes, **CYCLES_OWN)
    assert found.run.outcome.errors == []
    controller, unit = (next(each for each in found.capacity if each.variant == name) for name in copies)
    assert (controller.process, controller.request) == ("controller", "NOTIFY_DATA_UPDATE")
    assert (unit.process[:-2], unit.request) == ("storage unit", "PUT_DATA")
    # Four trajectories and two shards for each worker, and the trainer's three writes.
    assert all(seconds >= 0.1 * (6 * workers + 3) for workers, seconds in controller.busy_by_workers_s.items())
    assert controller.pace == found.run.manifest.suite["job"]["pace"] > 0 and controller.headroom < 1
    assert "More storage units would not help" in markdown.render(run_report(found))


def test_a_reader_that_outruns_the_workers_polls_or_else_holds_them_up(tmp_path, ray_address):
    variants = {
        "polling": SIMPLE | {"settings": {"controller": {"polling_mode": True}}},
        "waiting": SIMPLE | {"env": {"TQ_CONTROLLER_GET_METADATA_CHECK_INTERVAL": "1"}},
    }
    step = {"workers": 1, "prompts": 2, "trajectories": 2, "pace": 10, "outruns": True, "poll_s": 0.02}
    found = measured(tmp_path, ray_address, variants, scenario=["stream"], step=step, **CYCLES_OWN)
    assert found.run.outcome.errors == []
    starved = {each.variant: each.evidence for each in found.findings if each.kind == "starved"}
    assert starved["polling"]["empty"] >= 1 and not starved["polling"]["blocks_others"]
    assert starved["waiting"]["blocks_others"]
    assert (
        cell(found.run, "polling", "client.get_meta").calls == cell(found.run, "waiting", "client.get_meta").calls == 4
    )
