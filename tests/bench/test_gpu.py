"""The GPU and GDR paths. Without hardware, only the calls to CUDA and the adapter are replaced."""

import dataclasses
import weakref
from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from support import fake_cuda
from support.scratch import MOONCAKE, Scratch
from support.suites import cell, measured
from tensordict import NonTensorStack, TensorDict

from tqperf.bench import preflight
from tqperf.bench.client import Client
from tqperf.bench.devices import located
from tqperf.bench.job import measure
from tqperf.cluster import facts
from tqperf.cluster.survey import survey_cluster
from tqperf.errors import MeasurementError
from tqperf.probe.recorder import Recorder, current
from tqperf.results.rows import SPANS
from tqperf.results.store import Store
from tqperf.suites.load import load_suite

GPU = {"backend": "MooncakeStore", "device": "gpu", "config": {"metadata_server": "P2PHANDSHAKE"}}
GDR = GPU | {"config": GPU["config"] | {"protocol": "rdma", "use_gdr": True, "gdr_staging_buffer_mb": 1}}
# 9,216 values make one batch, 12 MiB fill the staging buffer three times, and a value of 6 MiB is sent in two pieces.
MANY, LARGE, OVERSIZED = "1024x9x64", "48x1x65536", "2x1x1572864"
SHORT = ["rounds=1", "warmup=0", "iterations=2", "variants.gdr.config.gdr_staging_buffer_mb=4"]


def gdr_on_fake_cuda(folder, ray_address, *overrides):
    """The shipped suite. Writer and reader share the cluster's one declared GPU."""
    if facts.gather({})["adapters"]:
        pytest.skip("this host has an RDMA adapter, so Mooncake would not fall back to TCP")

    def survey(checks, deadline_s):
        """Preflight is told of the CUDA builds and of an adapter, as on a host where Mooncake still takes TCP."""
        site = survey_cluster({}, deadline_s)
        told = {"adapters": ["mlx5_0"]}
        return dataclasses.replace(site, nodes=[dataclasses.replace(n, facts=n.facts | told) for n in site.nodes])

    settings = [f"variants.{name}.env.PYTHONPATH={fake_cuda.python_path(folder)}" for name in ("baseline", "gdr")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(preflight, "survey_cluster", survey)
        return measure(load_suite("gdr", [*SHORT, *settings, *overrides]), str(folder / "results"), ray_address)


def gdr_on_a_gpu(folder, *overrides):
    """The shipped suite, over TCP where there is no adapter."""
    if not facts.gather({})["gpus"]:
        pytest.skip("needs a GPU")
    return measure(load_suite("gdr", [*SHORT, *overrides]), str(folder / "results"))


@pytest.fixture(
    scope="module",
    params=[pytest.param("stand-in", marks=pytest.mark.system), pytest.param("gpu", marks=pytest.mark.hardware)],
)
def measure_gdr(request):
    if request.param == "gpu":
        return gdr_on_a_gpu
    ray_address = request.getfixturevalue("ray_address")
    return lambda folder, *overrides: gdr_on_fake_cuda(folder, ray_address, *overrides)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, measure_gdr):
    """One for each kind of CUDA."""
    return tmp_path_factory.mktemp("gdr")


@pytest.fixture(scope="module")
def assessment(folder, measure_gdr):
    return measure_gdr(folder, f"scales=[{MANY},{LARGE},{OVERSIZED}]", "allow_fallback=true")


def test_the_gdr_suite_compares_both_paths_and_says_what_they_really_had(assessment):
    run = assessment.run
    assert run.outcome.errors == []
    fallback = None if facts.gather({})["adapters"] else "tcp instead of rdma"
    assert {(item.variant, item.gdr, item.device, item.metadata, item.fallback) for item in run.cells} == {
        ("baseline", False, "gpu", "p2p", fallback),
        ("gdr", True, "gpu", "p2p", fallback),
    }
    assert assessment.comparisons and any(name.endswith("/comparison.png") for name in run.files)


def test_the_host_path_is_charged_both_copies(assessment):
    put, get = (cell(assessment.run, "baseline", op, MANY) for op in ("put", "get"))
    assert "d2h" in put.stages_s and "h2d" in get.stages_s
    assert "d2d" not in put.stages_s | get.stages_s
    assert {ceiling.kind for ceiling in assessment.run.ceilings} == {"memcpy", "tcp", "d2h", "h2d"}


@pytest.mark.parametrize("op", ["put", "get"])
@pytest.mark.parametrize(("scale", "batches"), [(MANY, 1), (LARGE, 3), (OVERSIZED, 4)])
def test_gdr_stages_through_its_buffer(assessment, scale, batches, op):
    found = cell(assessment.run, "gdr", op, scale)
    assert (found.batches, found.retried) == (batches, 0)
    assert "d2d" in found.stages_s and not {"d2h", "h2d"} & set(found.stages_s)


def test_gdr_has_no_more_spans_than_the_host_path(assessment, folder):
    spans = Store(str(folder / "results")).rows(assessment.run.run_id, SPANS)
    counts = Counter((span.variant, span.op) for span in spans if span.scale == MANY)
    assert all(0 < counts["gdr", op] <= counts["baseline", op] for op in ("put", "get"))


def test_a_wrong_bit_is_found_on_both_paths(tmp_path, measure_gdr):
    copy = Scratch(tmp_path / "copy").replace(MOONCAKE, "t = t.cpu()", "t = t.cpu(); t.view(torch.uint8)[78] ^= 1")
    copy.replace("utils/mooncake_utils.py", "return out\n", "out[-1].view(torch.uint8)[77] ^= 1; return out\n")
    sources = [f"variants.{name}.transferqueue={copy.folder}" for name in ("baseline", "gdr")]
    run = measure_gdr(tmp_path, "scales=[tiny]", "allow_fallback=true", "reference=null", *sources).run
    baseline, gdr = sorted(run.outcome.errors)
    assert "'sample_0-" in baseline and "byte 78 differs" in baseline
    assert "'sample_63-" in gdr and "byte 77 differs" in gdr


def test_the_hosts_copy_of_a_get_is_freed_once_the_timer_has_stopped():
    freed_in = []

    def get(keys, partition):
        column = torch.ones(2)
        weakref.finalize(column, lambda: freed_in.append(current.get() and current.get().stage))
        return TensorDict({"ids": column}, [2])

    client = Client.__new__(Client)
    client.recorder, client.instruments, client._counters = Recorder(), [], None
    client.backend = SimpleNamespace(get=get)
    client.device = SimpleNamespace(
        is_accelerator=True, holds=lambda data: False, move=TensorDict.clone, synchronize=lambda: None
    )
    operation, _ = client.timed("get", lambda: client.fetch(["a", "b"], "partition"), 8)
    assert "h2d" in {span.stage for span in operation.spans}
    assert freed_in == [None]


def test_no_probe_is_entered_for_each_value_that_gdr_stages(monkeypatch):
    """A probe that makes no span still costs a call."""
    from transfer_queue.utils.mooncake_utils import GdrStaging

    from tqperf.probe.install import Probes

    staging = GdrStaging(2**20)
    staging._stream = SimpleNamespace(cuda_stream=0, synchronize=lambda: None)
    staging._rt = SimpleNamespace(
        cudaMemcpyAsync=lambda *_: (0,),
        cudaError_t=SimpleNamespace(cudaSuccess=0),
        cudaMemcpyKind=SimpleNamespace(cudaMemcpyDeviceToDevice=3),
    )
    entered = []
    monkeypatch.setattr("tqperf.probe.recorder._enter", lambda point, arguments: entered.append(point.name))
    probes = Probes(Recorder(), "MooncakeStore")
    try:
        addresses, sizes = staging.pack([SimpleNamespace(is_cuda=True, nbytes=4, data_ptr=int)] * 100)
        staging.unpack(addresses, sizes, [torch.float32] * 100, [(1,)] * 100, torch.device("cpu"))
    finally:
        probes.remove()
    assert [name.partition(".")[2] for name in entered] == ["pack", "synchronize", "unpack", "synchronize"]


def test_gpu_values_that_came_back_unmerged_name_gpu_memory(monkeypatch):
    data = TensorDict({"text": NonTensorStack("a", "b"), "ids": NonTensorStack(torch.ones(1), torch.ones(2))}, [2])
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    with pytest.raises(MeasurementError, match=r"'ids' unmerged.*GPU memory"):
        located(data)


@pytest.mark.system
def test_a_silent_fall_back_to_tcp_and_a_staging_buffer_that_is_not_registered_fail(tmp_path, ray_address):
    refused = "variants.gdr.env.FAKE_CUDA_NULL_POINTER=1"
    baseline, gdr = gdr_on_fake_cuda(tmp_path, ray_address, "scales=[tiny]", refused).run.outcome.errors
    assert "tcp instead of rdma" in baseline
    assert "cannot register GDR's staging buffer" in gdr and "nvidia_peermem" in gdr


@pytest.mark.system
def test_a_gdr_that_takes_the_host_path_fails_even_beside_a_warning(tmp_path, ray_address):
    copy = Scratch(tmp_path / "copy").replace("storage/managers/base.py", "_generate_values", "_make_values")
    copy.replace(MOONCAKE, "self.use_gdr and self._gdr_staging is not None", "False")
    overrides = ["scales=[tiny]", "allow_fallback=true", "reference=null", f"variants.gdr.transferqueue={copy.folder}"]
    outcome = gdr_on_fake_cuda(tmp_path, ray_address, *overrides).run.outcome
    assert any("_generate_values to probe" in warning for warning in outcome.warnings)
    (error,) = outcome.errors
    assert "GDR was set up, but the PUT never copied to its staging buffer" in error


@pytest.mark.hardware
def test_every_payload_with_tensors_returns_to_a_real_gpu(tmp_path):
    if not facts.gather({})["gpus"]:
        pytest.skip("needs a GPU")
    variants = {"simple": {"backend": "SimpleStorage", "device": "gpu"}, "host": GPU, "gdr": GDR}
    payloads = ["dense", "dense-bfloat16", "jagged", "mixed", "rollout"]
    run = measured(tmp_path, None, variants, scales=["tiny"], payloads=payloads, allow_fallback=True).run
    assert run.outcome.errors == []
    for name, stage in {"simple": "h2d", "host": "h2d", "gdr": "d2d"}.items():
        gets = [cell(run, name, "get", payload=payload) for payload in payloads]
        assert all(get.device == "gpu" and stage in get.stages_s for get in gets)


@pytest.mark.hardware
def test_on_a_real_npu(tmp_path):
    if not facts.gather({})["npus"]:
        pytest.skip("needs an Ascend NPU")
    run = measured(tmp_path, None, {"v": {"backend": "SimpleStorage", "device": "npu"}}, scales=["tiny"]).run
    assert (run.outcome.errors, cell(run, "v", "get").device) == ([], "npu")
