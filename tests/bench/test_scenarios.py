"""The scenarios of many calls, and tuning, on real backends."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest
import yaml
from support.interface import TESTS
from support.scratch import CONTROLLER, Scratch
from support.suites import cell, measured

pytestmark = pytest.mark.system

SIMPLE = {"backend": "SimpleStorage"}
SMALL = {"workers": 1, "prompts": 4, "trajectories": 2, "images": 1, "poll_s": 0.01}


def test_a_step_and_a_stream_are_verified_and_split_into_kinds_and_stages(tqperf, tmp_path, ray_address):
    polling = {"controller": {"polling_mode": True, "sampler": "RankAwareSampler"}}
    one_socket = {"env": {"TQ_SOCKET_POOL_SIZE": "1"}}
    variants = {"simple": SIMPLE | one_socket, "tcp": {"backend": "MooncakeStore", "settings": polling}}
    assessment = measured(tmp_path, ray_address, variants, scenario=["cycle", "rl-step", "stream"], step=SMALL)
    run, starved = assessment.run, {(each.variant, each.op) for each in assessment.findings if each.kind == "sockets"}
    assert ("simple", "async_kv_batch_put") in starved and "socket_wait" not in cell(run, "simple", "put").stages_s
    assert (run.outcome.errors, run.outcome.warnings) == ([], [])
    for row in run.iterations:
        assert sum(row.stages_s.values()) == pytest.approx(row.total_s)
    for variant in variants:
        step, writes = (cell(run, variant, op, "rl-step") for op in ("step", "async_kv_batch_put"))
        assert (writes.calls, writes.n, step.calls) == (8, 2, 42) and writes.moved_bytes > 8 * 600_000
        assert step.stages_s.keys() == {each.op for each in run.cells if each.scale == "rl-step"} - {"step"}
        assert "transfer" in writes.stages_s and "transfer" not in cell(run, variant, "async_kv_put.tags").stages_s
        assert "server_work" in cell(run, variant, "client.get_meta").inside_s["retrieve_meta"]
        put, got = (cell(run, variant, f"client.{name}", "stream").moved_bytes for name in ("put", "get_data"))
        assert got == 2 * put
    where = ["--results", tmp_path / "results", "--format", "json"]
    followed = {each["series"] for each in tqperf("check", *where).json["series"]}
    assert "suite/simple/rl-step/multimodal/step" in followed
    assert tqperf("export", "latest", "-o", tmp_path / "out.json", *where).status == 0


def test_a_tag_that_is_lost_fails_the_step(tmp_path, ray_address):
    lose = "if any(each.get('status') == 'finished' for each in custom_meta.values()): return"
    scratch = Scratch(tmp_path / "copy").replace(
        CONTROLLER,
        "        self.custom_meta.update(custom_meta)",
        f"        {lose}\n        self.custom_meta.update(custom_meta)",
    )
    variants = {"lossy": SIMPLE | {"transferqueue": str(scratch.folder)}}
    (error,) = measured(tmp_path, ray_address, variants, scenario=["cycle", "rl-step"], step=SMALL).run.outcome.errors
    assert "kv_list gave the wrong tag for the key 'prompt_" in error and "'finished'" in error


def test_a_replayed_profile_makes_the_calls_and_moves_the_bytes_that_the_job_logged(tqperf, tmp_path, ray_address):
    folder, log = tmp_path / "job", tmp_path / "log.json"
    job = [sys.executable, TESTS / "support" / "training_job.py", log]
    command = [sys.executable, "-m", "tqperf", "profile", "-o", folder, "--", *job]
    subprocess.run(command, env=os.environ | {"RAY_ADDRESS": ray_address}, check=True, timeout=240)
    scenario = ["cycle", str(folder)]
    run = measured(tmp_path, ray_address, {"simple": SIMPLE}, scenario=scenario, writers=2, iterations=1).run
    assert (run.outcome.errors, run.outcome.warnings) == ([], [])
    logged, replayed = Counter(), Counter()
    for call in json.loads(log.read_text()):
        logged.update({(call["call"], "calls"): 1, (call["call"], "bytes"): call["bytes"]})
    for each in (each for each in run.cells if each.scale == "profile job" and each.op != "step"):
        name = each.op.removeprefix("client.").removesuffix(".tags")
        replayed.update({(name, "calls"): each.calls, (name, "bytes"): each.moved_bytes})
    assert dict(replayed) == pytest.approx(dict(logged), rel=0.01)


def test_tuning_prints_the_config_of_the_variant_that_is_not_slowed(tqperf, tmp_path, ray_address):
    delay = "import os, time; time.sleep(float(os.environ['TQ_DELAY']))"
    folder = Scratch(tmp_path / "copy").plant(CONTROLLER, "_handle_kv_list_request", delay).folder
    suite = [f"variants.simple.transferqueue={folder}", f"step={json.dumps(SMALL)}", "iterations=2"]
    tried = ["--try", "env.TQ_DELAY=0.1,0", "--try", "num_data_storage_units=1"]
    done = tqperf("tune", *suite, *tried, "--budget", "2m", "--ray-address", ray_address, "--format", "json")
    assert done.status == 0, done.err
    best, other = done.json["ranking"]
    assert (best["verdict"], best["confirmed"], other["verdict"]) == ("best", True, "slower") and other["rounds"] >= 3
    assert best["variant"] == "TQ_DELAY=0,num_data_storage_units=1"
    assert done.json["config"]["backend"]["SimpleStorage"] == {"num_data_storage_units": 1}
    again = tqperf("report").out
    assert f"The best is {best['variant']}" in again and yaml.safe_dump({"num_data_storage_units": 1}) in again
