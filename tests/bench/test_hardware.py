"""Preflight and the counters on absent hardware: the kernel's files and `nvidia-smi` are made up, and really read."""

import os
import resource

import pytest

from tqperf.bench import preflight
from tqperf.cluster import facts
from tqperf.cluster.survey import survey_host
from tqperf.probe import usage
from tqperf.suites.load import load_suite
from tqperf.units import GIB, MIB

PORT = "sys/class/infiniband/mlx5_0/ports/1"
SECOND = "sys/class/infiniband/mlx5_1/ports/1"
NO_GID = "fe80:0000:0000:0000:0000:0000:0000:0000"
NO_CAPABILITY = {"proc/self/status": "CapEff:\t00000000a80425fb"}
HEALTHY = {
    f"{PORT}/state": "4: ACTIVE",
    f"{PORT}/rate": "200 Gb/sec (4X HDR)",
    f"{PORT}/gids/0": NO_GID,
    f"{PORT}/gids/3": "0000:0000:0000:0000:0000:ffff:0a00:0001",
    "sys/class/infiniband_verbs/uverbs0/ibdev": "mlx5_0",
    "dev/infiniband/uverbs0": "",
    "sys/module/nvidia/version": "580",
    "sys/module/nvidia_peermem/version": "580",
    "proc/self/status": "CapEff:\t000001ffffffffff",
    "proc/self/uid_map": "0 0 4294967295",
    "gpus": "NVIDIA H100, GPU-aa, 80000\nNVIDIA H100, GPU-bb, 80000",
}
TWO_ADAPTERS = {
    name.replace("_0", "_1").replace("s0", "s1"): text.replace("_0", "_1") for name, text in HEALTHY.items()
}


def write(root, files):
    for name, text in files.items():
        if text is not None:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"{text}\n")


@pytest.fixture
def examine(tmp_path, monkeypatch):
    """The refusals and the warnings, as two texts, for `gdr` on a healthy host with these changes."""

    def call(files=(), variables=(), overrides=(), memlock=8 * MIB, memory=100 * GIB):
        write(tmp_path, HEALTHY | dict(files) | {"nvidia-smi": f"#!/bin/sh\ncat {tmp_path}/gpus"})
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        for name in facts.VISIBLE_DEVICES.values():
            monkeypatch.delenv(name, raising=False)
        for name, value in dict(variables).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(facts, "ROOT", tmp_path)
        monkeypatch.setattr(resource, "getrlimit", lambda _: (memlock, memlock))
        site = survey_host({})
        site.nodes[0].facts["available_bytes"] = memory
        plan, problems = preflight.examine(load_suite("gdr", ["paired=false", *overrides]), site)
        return "\n".join(preflight.describe(problems)), "\n".join(plan.warnings)

    return call


@pytest.mark.parametrize(
    "host",
    [
        {},
        {"files": NO_CAPABILITY, "memlock": resource.RLIM_INFINITY},
        {"files": {"sys/module/nvidia_peermem/version": None}, "variables": {"WITH_NVIDIA_PEERMEM": "0"}},
        {"files": {"gpus": "A, GPU-aa, 100\nB, GPU-bb, 80000"}, "variables": {"CUDA_VISIBLE_DEVICES": "GPU-b"}},
        {"files": TWO_ADAPTERS | {f"{SECOND}/state": "1: DOWN"}},
        {"files": {f"{PORT}/state": "1: DOWN"}, "overrides": ["allow_fallback=true"]},
    ],
)
def test_a_host_that_can_run_gdr_hears_nothing(examine, host):
    assert examine(**host) == ("", "")


@pytest.mark.parametrize(
    ("host", "cause"),
    [
        ({"files": {f"{PORT}/state": "1: DOWN"}}, "no active RDMA adapter (port 1 of mlx5_0 is down)"),
        ({"files": {"dev/infiniband/uverbs0": None}}, "mlx5_0 has no writable file in /dev/infiniband"),
        ({"overrides": ["variants.gdr.config.device_name=mlx5_9"]}, "allow (it has mlx5_0)"),
        ({"files": {f"{PORT}/gids/3": NO_GID}, "overrides": ["allow_fallback=true"]}, "no GID on port 1 of mlx5_0"),
        ({"files": NO_CAPABILITY}, "lock 8.00 MiB of memory (memlock), and each client pins 6.94 GiB"),
        ({"files": {"proc/self/uid_map": "0 1000 1"}}, "CAP_IPC_LOCK"),
        ({"files": TWO_ADAPTERS | NO_CAPABILITY, "memlock": 8 * GIB}, "each client pins 13.9 GiB"),
        ({"memory": 36 * GIB}, "39.1 GiB of memory, 13.9 GiB of it pinned"),
        ({"files": {"sys/module/nvidia_peermem/version": None}}, "For 'gdr': This host lacks the kernel module"),
        ({"files": {"gpus": "T4, GPU-aa, 15000\nT4, GPU-bb, 15000"}}, "For 'gdr': This host needs about 16.5 GiB"),
        ({"files": {"gpus": "L4, GPU-aa, 23000"}}, "For 'gdr': This host needs about 25.5 GiB"),
        ({"variables": {"CUDA_VISIBLE_DEVICES": ""}}, "CUDA_VISIBLE_DEVICES hides them all"),
        ({"variables": {"CUDA_VISIBLE_DEVICES": "-1,0"}}, "CUDA_VISIBLE_DEVICES hides them all"),
        (
            {
                "files": {"dev/davinci0": ""},
                "variables": {"ASCEND_RT_VISIBLE_DEVICES": ""},
                "overrides": ["variants.npu={backend: SimpleStorage, device: npu}"],
            },
            "ASCEND_RT_VISIBLE_DEVICES hides them all",
        ),
    ],
)
def test_what_is_sure_to_fail_is_refused_with_its_cause(examine, host, cause):
    refusals, _ = examine(**host)
    assert cause in refusals and "\n" not in refusals


@pytest.mark.parametrize(
    ("host", "doubt"),
    [
        ({"files": NO_CAPABILITY, "memlock": 8 * GIB}, "up to 14.4 GiB while data moves"),
        ({"files": TWO_ADAPTERS | {f"{SECOND}/gids/3": NO_GID}}, "no GID on port 1 of mlx5_1"),
        ({"files": {name: None for name in HEALTHY if "module" in name}}, "may lack the kernel module"),
        ({"files": {"gpus": "GB10, GPU-aa, [N/A]"}}, "does not tell how much GPU memory is free"),
        ({"files": {"gpus": "A, GPU-aa, 80000\nB, GPU-bb, 9000"}}, "Ray may choose one that has 8.79 GiB free"),
    ],
)
def test_what_cannot_be_known_is_only_warned_of(examine, host, doubt):
    refusals, warnings = examine(**host)
    assert refusals == "" and doubt in warnings


@pytest.mark.parametrize(
    ("before", "after", "moved"), [("10", "35", 200), (None, None, None), ("N/A (no PMA)",) * 2 + (None,)]
)
def test_rdma_traffic_is_that_of_the_open_ports_or_unknown(tmp_path, monkeypatch, before, after, moved):
    counters = [f"{PORT}/counters/port_{way}_data" for way in ("xmit", "rcv")]
    write(tmp_path, HEALTHY | TWO_ADAPTERS | dict.fromkeys(counters, before))
    monkeypatch.setattr(usage, "SYSFS", tmp_path / "sys/class")
    monkeypatch.setattr(usage, "_interface", lambda address: "lo")
    meter = usage.Meter("10.0.0.1")

    def link_bytes():
        meter.stop()
        return meter.drain()["usage"].link_bytes

    meter.start("put")
    assert link_bytes() is not None and usage.ports_gbit_per_s() is None
    with open(tmp_path / "dev/infiniband/uverbs0"):
        meter = usage.Meter("10.0.0.1")
        meter.start("put")
        write(tmp_path, dict.fromkeys(counters, after))
        assert (link_bytes(), usage.ports_gbit_per_s()) == (moved, 200)


@pytest.mark.parametrize(
    ("gpus", "obstacle"),
    [
        ([80000] * 4, None),
        ([80000], None),
        ([80000] * 2, "they need 4 GPUs on 127.0.0.1, and 2 are free"),
        ([30000], "they may not fit in the memory of one GPU"),
    ],
)
def test_variants_take_turns_only_where_each_keeps_the_gpus_that_it_would_have_alone(examine, gpus, obstacle):
    listing = "\n".join(f"A, GPU-{number}, {mib}" for number, mib in enumerate(gpus))
    refusals, warnings = examine({"gpus": listing}, overrides=["paired=true"])
    assert refusals == "" and (obstacle in warnings if obstacle else warnings == "")
