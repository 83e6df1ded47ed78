"""A real two-node Ray cluster: two network namespaces joined by a veth pair."""

import contextlib
import os
import secrets
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.programs import need_program, unavailable
from support.scratch import Scratch
from support.suites import cell, write_suite

from tqperf.cluster.child import Child
from tqperf.results.store import Store

pytestmark = pytest.mark.system

# From the block that is reserved for benchmarks. The namespaces have no other route.
HEAD, WORKER = "198.18.0.1", "198.18.0.2"
RAY = str(Path(sys.executable).with_name("ray"))
ENV = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1", "RAY_USAGE_STATS_ENABLED": "0", "RAY_enable_worker_prestart": "0"}
MEASURE = """
import sys
from tqperf.bench.job import measure
from tqperf.suites.load import load_suite
measure(load_suite(sys.argv[1]), ray_address=sys.argv[2])
"""


@pytest.fixture(scope="module")
def inside(tmp_path_factory):
    """Maps each node's address to the prefix that runs a command there."""
    ip = need_program("ip")
    if os.geteuid():
        unavailable("making network namespaces needs root")
    names = {address: f"tqperf-{secrets.token_hex(3)}" for address in (HEAD, WORKER)}
    prefixes = {address: [ip, "netns", "exec", name] for address, name in names.items()}
    home = tmp_path_factory.mktemp("ray-home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")

    def run(*arguments):
        subprocess.run([ip, *arguments], check=True)

    with contextlib.ExitStack() as stack:
        for name in names.values():
            run("netns", "add", name)
            stack.callback(run, "netns", "delete", name)
        run("link", "add", "link0", "netns", names[HEAD], "type", "veth", "peer", "link0", "netns", names[WORKER])
        for address, name in names.items():
            run("-n", name, "address", "add", f"{address}/30", "dev", "link0")
            run("-n", name, "link", "set", "link0", "up")
            run("-n", name, "link", "set", "lo", "up")
        head = ["--head", "--port=6379", "--include-dashboard=false", f"--temp-dir=/tmp/{names[HEAD]}"]
        stack.callback(subprocess.run, ["rm", "-rf", f"/tmp/{names[HEAD]}"])
        for address, role in ((HEAD, head), (WORKER, [f"--address={HEAD}:6379"])):
            command = [*prefixes[address], RAY, "start", "--block", "--num-cpus=4", f"--node-ip-address={address}"]
            env = ENV | {"HOME": str(home), "PYTHONUNBUFFERED": "1", "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9"}
            node = stack.enter_context(Child(f"Ray on {address}", [*command, *role], env))
            node.wait_until(lambda node=node: "Ray runtime started" in node.output(), 120)
        yield prefixes


def test_backends_run_across_the_link_wherever_the_driver_is(inside, tmp_path):
    fork = Scratch(tmp_path / "fork")
    commit = fork.commit("A copy that must reach both nodes")
    variants = {"simple": {"backend": "SimpleStorage", "transferqueue": "fork"}, "tcp": {"backend": "MooncakeStore"}}
    if find_spec("yr"):
        variants["yuanrong"] = {"backend": "Yuanrong"}
    suite = write_suite(tmp_path, variants, scales=["256x4x8192"], ceilings=True)
    command = [*inside[WORKER], sys.executable, "-c", MEASURE, suite, f"{HEAD}:6379"]
    subprocess.run(command, check=True, timeout=400, env=os.environ | ENV)

    run = Store().load()
    assert (run.outcome.errors, run.outcome.warnings) == ([], [])
    for variant in variants:
        put, get = cell(run, variant, "put"), cell(run, variant, "get")
        assert (put.nodes["writer"], put.nodes["reader"], put.placement) == (HEAD, WORKER, "2 nodes")
        # Wherever a byte was stored, it crossed once on its way from the writer to the reader.
        crossed = [row.link_bytes for row in run.iterations if row.variant == variant and row.op in ("put", "get")]
        assert 1 <= sum(crossed) / 3 / get.bytes < 1.3
        assert get.cpu_by_process_s.keys() == get.nodes.keys()
    assert cell(run, "simple", "get").inside_s["transfer"]["server_encode"] > 0
    assert cell(run, "tcp", "put").nodes["Mooncake master"] == HEAD
    assert cell(run, "simple", "put").tq_commit == commit
    assert {cell(run, "simple", "put").nodes[f"storage unit {rank}"] for rank in (0, 1)} == {HEAD, WORKER}
    assert [(item.source, item.target) for item in run.ceilings if item.kind == "tcp"] == [(HEAD, WORKER)]
