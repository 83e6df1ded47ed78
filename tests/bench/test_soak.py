"""Leaks in real processes."""

import signal
import subprocess
import sys

import pytest
from support.scratch import CONTROLLER, UNIT, Scratch
from support.suites import write_suite
from support.waiting import wait_for

from tqperf.experiments.versions import ab
from tqperf.results.store import Store
from tqperf.suites.load import load_suite

pytestmark = pytest.mark.system

KEEP = "import builtins; vars(builtins).setdefault('kept', []).append({})"
SCAN = "import builtins, time\nfor _ in vars(builtins).get('kept', ()): time.sleep(2e-4)"


def test_a_review_fails_for_new_leaks_and_names_each_process_and_function(tqperf, tmp_path, ray_address):
    scratch = Scratch(tmp_path / "copy").plant(UNIT, "_handle_clear", KEEP.format("b'x' * 100_000"))
    scratch.plant("client.py", "async_clear_samples", KEEP.format("open('/dev/null')"))
    scratch.plant(CONTROLLER, "clear_meta", KEEP.format("0")).plant(CONTROLLER, "_handle_kv_list_request", SCAN)
    words = ["scales=[16x2x256]", "rounds=1", "soak_s=20", "--ray-address", ray_address, "--fail-on-regression"]
    done = tqperf("ab", "installed", scratch.folder, *words, "--format", "json")
    assert (done.status, done.json["verdict"]) == (1, "leak"), done.err
    new = {(each["process"] or each["op"], each["metric"]): each for each in done.json["drifts"] if each["new"]}
    assert {key: each["culprits"][0]["function"] for key, each in new.items()} == {
        ("storage unit 0", "memory_bytes"): "_handle_clear",
        ("storage unit 1", "memory_bytes"): "_handle_clear",
        ("writer", "descriptors"): "async_clear_samples",
        ("list", "total_s"): "_handle_kv_list_request",
    }
    memory = new["storage unit 0", "memory_bytes"]
    assert [memory["per_iteration"], memory["culprits"][0]["per_iteration"]] == pytest.approx([1e5, 1e5], rel=0.2)
    assert new["writer", "descriptors"]["per_iteration"] == pytest.approx(1, rel=0.1)
    assert not any(each["verdict"] == "growing" for each in done.json["drifts"] if each["variant"] == "base")


def test_a_soak_that_is_killed_keeps_its_readings_and_can_be_reported(tqperf, tmp_path, ray_address):
    suite, results = write_suite(tmp_path, {"tcp": {"backend": "MooncakeStore"}}, soak_s=3600), tmp_path / "results"
    code = "import sys; from tqperf.bench.job import measure; from tqperf.suites.load import load_suite as load; "
    code += "measure(load(sys.argv[1]), *sys.argv[2:])"
    with subprocess.Popen([sys.executable, "-c", code, suite, results, ray_address]) as process:
        try:
            wait_for(lambda: list(results.glob("runs/*/soak/part-00001.parquet")), "two parts of the soak")
        finally:
            process.send_signal(signal.SIGKILL)
    assert len(Store(results).load().soak) >= 8
    done = tqperf("report", "--results", results, "--format", "json")
    assert {"writer", "reader", "controller", "Mooncake master"} <= {each["process"] for each in done.json["drifts"]}


def test_a_leak_so_fast_that_the_soak_ends_early_still_fails_the_review(tmp_path, ray_address):
    opening = KEEP.format("[__import__('os').open('/dev/null', 0) for _ in range(150)]")
    allowing = "import resource as r; r.setrlimit(r.RLIMIT_NOFILE, (r.getrlimit(r.RLIMIT_NOFILE)[1],) * 2)"
    scratch = Scratch(tmp_path / "copy").plant(CONTROLLER, "clear_meta", f"{allowing}\n{opening}")
    suite = load_suite("review", ["scales=[16x2x256]", "rounds=1", "soak_s=20", "probes=false"])
    found = ab("installed", str(scratch.folder), suite, None, str(tmp_path / "results"), ray_address)
    assert {(each.process, each.metric) for each in found.drifts if each.new} == {("controller", "descriptors")}
    assert found.has_regression and "ended after 17 iterations" in found.run.outcome.warnings[0]
