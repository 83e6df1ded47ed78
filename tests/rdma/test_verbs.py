"""One whole run over real verbs. Each variant costs minutes of emulation, so two of them cover everything."""

import bisect
import threading
import time
from pathlib import Path

import pytest
from support import fake_cuda
from support.suites import cell, measured

from tqperf.bench.backends.mooncake import GDR_LIBRARIES
from tqperf.bench.hardware import ACCELERATORS

PORT = Path("/sys/class/infiniband/rxe0/ports/1")
PACKET_BYTES = 1024  # the largest that RoCE fits in an Ethernet frame of 1,500 bytes
OVERSIZED = "2x1x393216"  # each value is half as large again as the staging buffer
MOVING = ("put", "get")


class Packets(threading.Thread):
    """Follows the adapter's own count of the packets that it sent."""

    def __init__(self):
        super().__init__(daemon=True)
        self.samples, self.ended = [], threading.Event()

    def run(self):
        while not self.ended.wait(0.5):
            self.samples.append((time.time(), int((PORT / "hw_counters/sent_pkts").read_text())))

    def between(self, start, end):
        first, last = (bisect.bisect(self.samples, (moment,)) for moment in (start, end))
        return self.samples[last][1] - self.samples[first - 1][1]


@pytest.fixture(scope="module")
def packets():
    follower = Packets()
    follower.start()
    yield follower
    follower.ended.set()


@pytest.fixture(scope="module")
def assessment(tmp_path_factory, guest_ray, packets):
    folder = tmp_path_factory.mktemp("verbs")
    # Pinning the usual gigabyte and more of each client would take minutes.
    rdma = {"protocol": "rdma", "global_segment_size": 2**26, "local_buffer_size": 2**25}
    staged = rdma | {"metadata_server": "P2PHANDSHAKE", "use_gdr": True, "gdr_staging_buffer_mb": 1}
    on_fake_cuda = {"PYTHONPATH": fake_cuda.python_path(folder), "WITH_NVIDIA_PEERMEM": "0"}
    variants = {
        "host": {"backend": "MooncakeStore", "config": rdma},
        # A mixed payload has text, which takes the host path in this variant too.
        "gdr": {"backend": "MooncakeStore", "device": "gpu", "config": staged, "env": on_fake_cuda},
    }
    settings = {"scales": ["tiny", OVERSIZED], "payloads": ["mixed"], "warmup": 0, "iterations": 2}
    with pytest.MonkeyPatch.context() as patch:
        for cuda_build in (ACCELERATORS["gpu"], GDR_LIBRARIES):
            patch.setitem(vars(cuda_build), "code", "pass")
        return measured(folder, guest_ray, variants, **settings, deadline_s=300, startup_deadline_s=1800)


def test_the_run_ends_ok(assessment):
    outcome = assessment.run.outcome
    assert (outcome.status, outcome.errors) == ("ok", [])


@pytest.mark.parametrize(("variant", "metadata", "device"), [("host", "http", "cpu"), ("gdr", "p2p", "gpu")])
def test_rdma_is_observed_with_either_metadata_mode(assessment, variant, metadata, device):
    cells = [item for item in assessment.run.cells if item.variant == variant]
    assert {(c.transport, c.metadata, c.device, c.fallback) for c in cells} == {("rdma", metadata, device, None)}


def test_every_byte_came_back(assessment):
    # Two variants, two scales and two iterations.
    assert [row.verified for row in assessment.run.iterations if row.op == "get"] == [True] * 8


@pytest.mark.parametrize("variant", ["host", "gdr"])
def test_the_adapter_carried_every_byte(assessment, packets, variant):
    rows = [row for row in assessment.run.iterations if row.variant == variant and row.op in MOVING]
    start = min(row.started_at.timestamp() for row in rows)
    end = max(row.started_at.timestamp() + row.total_s for row in rows)
    sent, moved = packets.between(start, end), sum(row.bytes for row in rows)
    print(f"{sent} packets for {moved} bytes")
    assert sent * PACKET_BYTES >= moved


def test_link_bytes_is_null_since_soft_roce_counts_no_bytes(assessment):
    assert not (PORT / "counters").exists()
    assert {row.link_bytes for row in [*assessment.run.iterations, *assessment.run.cells]} == {None}


@pytest.mark.parametrize("op", MOVING)
def test_gdr_stages_through_its_registered_buffer(assessment, op):
    found = cell(assessment.run, "gdr", op, OVERSIZED)
    assert (found.gdr, found.batches) == (True, 4)
    assert "d2d" in found.stages_s and not {"d2h", "h2d"} & set(found.stages_s)


@pytest.mark.parametrize("variant", ["host", "gdr"])
def test_transfer_is_split_and_every_byte_passes_through_the_adapter(assessment, variant):
    parts = {"put": ["master_allocate", "data", "master_commit", "other"], "get": ["master_lookup", "data", "other"]}
    for op, names in parts.items():
        found = cell(assessment.run, variant, op, "tiny")
        print(variant, op, found.inside_s["transfer"], found.path_shares)
        assert list(found.inside_s["transfer"]) == names
        assert sum(found.inside_s["transfer"].values()) == pytest.approx(found.stages_s["transfer"])
        assert found.path_shares == pytest.approx({"process": 0, "host": 1, "link": 0})


def test_transfer_is_shown_against_the_rate_that_the_port_states(assessment):
    stated = float((PORT / "rate").read_text().split()[0])
    shares = [share for share in assessment.shares if share.stage == "transfer"]
    assert [(share.ceiling, share.ceiling_gbit_per_s) for share in shares] == [("rdma", stated)] * 8
