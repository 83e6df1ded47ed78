"""A real two-node Ray cluster: two network namespaces joined by veth pairs."""

import contextlib
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.network import FIRST, FIRST_PUBLIC, SECOND, two_hosts
from support.programs import need_program
from support.scratch import Scratch
from support.services import service
from support.suites import cell, write_suite

from tqperf.cluster.child import Child
from tqperf.results.store import Store
from tqperf.verdicts.assessment import assess

pytestmark = pytest.mark.system

HEAD, WORKER = FIRST, SECOND
RAY_WORKER_PORTS = range(20_000, 21_000)  # they ask for the token, and Ray binds them to every interface
RAY = str(Path(sys.executable).with_name("ray"))
ENV = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1", "RAY_USAGE_STATS_ENABLED": "0", "RAY_enable_worker_prestart": "0"}
MEASURE = """
import sys
from tqperf.bench.job import measure
from tqperf.suites.load import load_suite
measure(load_suite(sys.argv[1]), ray_address=sys.argv[2])
"""


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    """By the address of each one's Ray node. They also share a public network, which Ray is not on."""
    home = tmp_path_factory.mktemp("ray-home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with contextlib.ExitStack() as stack:
        hosts = dict(zip((HEAD, WORKER), stack.enter_context(two_hosts()), strict=True))
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        head = ["--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={folder}"]
        for address, role in ((HEAD, head), (WORKER, [f"--address={HEAD}:6379"])):
            command = [*hosts[address].prefix, RAY, "start", "--block", "--num-cpus=8", f"--node-ip-address={address}"]
            command += [f"--min-worker-port={RAY_WORKER_PORTS[0]}", f"--max-worker-port={RAY_WORKER_PORTS[-1]}"]
            env = ENV | {"HOME": str(home), "PYTHONUNBUFFERED": "1", "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9"}
            node = stack.enter_context(Child(f"Ray on {address}", [*command, *role], env))
            node.wait_until(lambda node=node: "Ray runtime started" in node.output(), 120)
        yield hosts


def test_backends_run_across_the_link_and_are_closed_to_other_networks(hosts, tmp_path):
    fork = Scratch(tmp_path / "fork")
    commit = fork.commit("A copy that must reach both nodes")
    variants = {"simple": {"backend": "SimpleStorage", "transferqueue": "fork"}, "tcp": {"backend": "MooncakeStore"}}
    variants["p2p"] = {"backend": "MooncakeStore", "config": {"metadata_server": "P2PHANDSHAKE"}}
    if find_spec("yr"):
        variants["yuanrong"] = {"backend": "Yuanrong"}
    suite = write_suite(tmp_path, variants, scales=["256x4x8192"], ceilings=True, rounds=1)
    command = [*hosts[WORKER].prefix, sys.executable, "-c", MEASURE, suite, f"{HEAD}:6379"]
    of_ray, reached = {each.port for each in hosts[HEAD].listeners()}, {}
    with service(command, os.environ | ENV, tmp_path / "output") as process:
        for listener in hosts[HEAD].watch(process, 400):
            if listener.port not in of_ray and listener.port not in RAY_WORKER_PORTS:
                reached[listener] = hosts[WORKER].reaches(FIRST_PUBLIC, listener.port)
    assert process.returncode == 0, (tmp_path / "output").read_text()
    assert {"mooncake_master", "ray::_ClientHos"} <= {listener.program for listener in reached}
    assert [listener for listener in reached if reached[listener]] == []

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


def test_a_throttled_link_lands_in_mooncakes_data(hosts, tmp_path, request):
    bits_per_s = 100e6
    for host in hosts.values():
        qdisc = [*host.prefix, need_program("tc"), "qdisc"]
        throttle = ["tbf", "rate", f"{bits_per_s:.0f}bit", "burst", "256kb", "limit", "32mb"]
        subprocess.run([*qdisc, "add", "dev", "private", "root", *throttle], check=True)
        request.addfinalizer(lambda qdisc=qdisc: subprocess.run([*qdisc, "delete", "dev", "private", "root"]))
    variants = {"p2p": {"backend": "MooncakeStore", "config": {"metadata_server": "P2PHANDSHAKE"}}}
    # One batch, so that no request to the master queues behind the data of another.
    suite = write_suite(tmp_path, variants, scales=["64x4x32768"], iterations=3)
    command = [*hosts[WORKER].prefix, sys.executable, "-c", MEASURE, suite, f"{HEAD}:6379"]
    with service(command, os.environ | ENV, tmp_path / "output") as process:
        assert process.wait(300) == 0, (tmp_path / "output").read_text()

    run = Store().load()
    for op in ("put", "get"):
        found = cell(run, "p2p", op)
        on_link_s = 8 * found.bytes * found.path_shares["link"] / bits_per_s
        print(op, on_link_s, found.inside_s["transfer"], found.path_shares)
        assert found.inside_s["transfer"]["data"] == pytest.approx(on_link_s, rel=0.2)
        assert found.path_shares["host"] == 0 and 0.3 < found.path_shares["process"] < 0.7


def test_a_sweep_spreads_its_workers_over_both_nodes_and_verifies_every_read(hosts, tmp_path):
    sizes = {"step": {"workers": 1, "prompts": 2, "trajectories": 2}, "sweep": {"over": "workers", "values": [1, 3]}}
    suite = write_suite(
        tmp_path, {"simple": {"backend": "SimpleStorage"}}, scenario="rl-step", scales=["small"], **sizes
    )
    command = [*hosts[WORKER].prefix, sys.executable, "-c", MEASURE, suite, f"{HEAD}:6379"]
    with service(command, os.environ | ENV, tmp_path / "output") as process:
        assert process.wait(300) == 0, (tmp_path / "output").read_text()

    found = assess(Store().load())
    assert found.run.outcome.errors == [] and all(row.verified for row in found.run.iterations)
    nodes = cell(found.run, "simple", "step", "rl-step/workers=3").nodes
    assert [nodes[f"writer {number}"] for number in range(3)] == [HEAD, WORKER, HEAD]
    assert {each.process for each in found.capacity} == {"controller", "storage unit 0", "storage unit 1"}
