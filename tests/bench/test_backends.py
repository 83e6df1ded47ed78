"""Every payload on real backends."""

from importlib.util import find_spec

import pytest
from support.programs import unavailable
from support.suites import cell, measured

from tqperf.probe.stages import OPERATIONS
from tqperf.results.rows import SPANS
from tqperf.results.store import Store

pytestmark = pytest.mark.system

PAYLOADS = [
    "dense",
    "dense-bfloat16",
    "dense-bool",
    "jagged",
    "jagged-int64",
    "nontensor",
    "mixed",
    "rollout",
    "multimodal",
]
VARIANTS = {"simple": {"backend": "SimpleStorage"}, "tcp": {"backend": "MooncakeStore"}, "ray": {"backend": "Ray"}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("backends")


@pytest.fixture(scope="module")
def assessment(folder, ray_address):
    return measured(folder, ray_address, VARIANTS, scales=["120x4x64"], payloads=PAYLOADS, ceilings=True)


def test_every_payload_is_verified_on_every_backend(assessment):
    run = assessment.run
    assert (run.outcome.errors, run.outcome.warnings) == ([], [])
    assert {item.key for item in run.cells} == {
        (variant, "120x4x64", payload, op) for variant in VARIANTS for payload in PAYLOADS for op in OPERATIONS
    }
    assert sum(row.warmup for row in run.iterations) * 3 == len(run.iterations)


def test_stages_add_up_and_none_is_zero(assessment):
    for row in [*assessment.run.iterations, *assessment.run.cells]:
        assert sum(row.stages_s.values()) == pytest.approx(row.total_s)
        assert min(row.stages_s.values()) > 0


def test_each_backend_has_its_own_stages_and_no_others(assessment):
    def stages(variant, op, payload="dense"):
        return set(cell(assessment.run, variant, op, payload=payload).stages_s) - {
            "retrieve_meta",
            "event_loop",
            "unattributed",
        }

    control = {"meta_processing", "notify", "set_custom_meta"}
    batches = {"key_gen", "classify", "register", "transfer", "loop_overhead"}
    assert stages("simple", "put") == {"route", "serialize", "transfer"} | control
    assert stages("simple", "get") == {"route", "transfer", "deserialize", "merge"}
    assert stages("simple", "clear") == {"route", "transfer", "notify"}
    assert stages("tcp", "put") == batches | control
    assert stages("tcp", "get") == batches | {"alloc", "merge"}
    assert stages("tcp", "get", "nontensor") == batches | {"alloc", "merge", "deserialize"}
    assert stages("tcp", "list") == set()


def test_what_ran_is_recorded(assessment):
    put = cell(assessment.run, "tcp", "put", payload="dense")
    assert (put.transport, put.gdr, put.device, put.batches, put.retried) == ("tcp", False, "cpu", 2, 0)
    assert put.bytes == 120 * 4 * 64 * 4
    assert set(put.nodes) == {"writer", "reader", "controller", "Mooncake master"}
    assert put.cpu_s > 0 and put.page_faults is not None
    assert all(row.rss_bytes > 50e6 for row in assessment.run.iterations)
    assert "storage unit 1" in cell(assessment.run, "simple", "put", payload="dense").nodes
    assert {ceiling.kind for ceiling in assessment.run.ceilings} == {"memcpy", "tcp"}
    assert assessment.shares


def test_the_store_gives_back_the_run_and_its_spans(assessment, folder):
    store = Store(folder / "results")
    stored = store.load()
    assert stored.cells == assessment.run.cells
    assert stored.manifest.environment["versions"]["ray"]
    roots = [span for span in store.rows(stored.run_id, SPANS) if span.parent_id is None]
    assert [span.end_s for span in roots] == [row.total_s for row in stored.iterations]


def test_yuanrong_runs_with_a_worker_of_its_own(tmp_path, ray_address):
    if find_spec("yr") is None:
        unavailable("Yuanrong's worker program is not installed (the `yuanrong` extra)")
    run = measured(tmp_path, ray_address, {"yr": {"backend": "Yuanrong"}}).run
    assert (run.outcome.errors, run.outcome.warnings) == ([], [])
    get = cell(run, "yr", "get")
    assert (get.transport, get.n) == ("shm", 2)
    assert "transfer" in get.stages_s and "Yuanrong worker" in get.nodes


def test_ray_store_moves_tensors_with_nixl_and_two_variants_share_no_references(tmp_path, ray_address):
    if find_spec("nixl") is None:
        unavailable("NIXL is not installed (the `raystore` extra)")
    variants = {name: {"backend": "RayStore"} for name in ("one", "two")}
    run = measured(tmp_path, ray_address, variants, payloads=["mixed"]).run
    assert (run.outcome.errors, run.outcome.warnings) == ([], [])
    get = cell(run, "two", "get")
    assert (get.transport, get.n) == ("nixl", 2)
    assert "transfer" in get.stages_s and "reference store" in get.nodes


def test_several_clients_start_together_and_without_probes_give_totals_alone(tmp_path, ray_address):
    run = measured(tmp_path, ray_address, {"tcp": VARIANTS["tcp"]}, writers=2, iterations=5, probes=False).run
    assert run.outcome.errors == []
    put = cell(run, "tcp", "put", scale="16x3x256/2w1r")
    assert (put.n, len(put.client_s), put.stages_s, put.batches) == (10, 2, {}, None)
    assert put.aggregate_gbit_per_s > 0
    rows = [row for row in run.iterations if row.op == "put"]
    assert all(row.window_s >= row.total_s - 1e-6 for row in rows)
    # Calls that were made one after the other could never overlap.
    assert any(a.window_s < a.total_s + b.total_s for a, b in zip(rows[::2], rows[1::2], strict=True))
