"""Costs planted in a scratch copy of TransferQueue must land in the right stage."""

import pytest
from support.scratch import MANAGER, MOONCAKE, UNITS, Scratch
from support.suites import cell, measured

from tqperf.results.store import Store

pytestmark = pytest.mark.system

DELAY_S = 0.6
FAILS_ONCE = """
class MooncakeDistributedStore(MooncakeDistributedStore):
    calls = iter(range(10**6))

    def batch_get_into(self, keys, *arguments):
        return [-800] * len(keys) if next(self.calls) == 5 else super().batch_get_into(keys, *arguments)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("planted")


@pytest.fixture(scope="module")
def assessment(folder, ray_address):
    sleep = f"import time; time.sleep({DELAY_S})"
    scratch = (
        Scratch(folder / "fork")
        .plant(MANAGER, "_generate_keys", sleep)
        .plant(MOONCAKE, "_register_all_buffers", sleep)
        .plant(MANAGER, "_merge_tensors_to_tensordict", sleep)
        .replace(MANAGER, "_merge_tensors_to_tensordict", "_assemble")
        .plant(MOONCAKE, "put", "print('[TQ-TIMING] mooncake::put n=1600: classify=0.0125s total=0.5s')")
        .append(MOONCAKE, FAILS_ONCE)
    )
    # 1,600 values are four batches, one for each worker thread.
    variants = {"fork": {"backend": "MooncakeStore", "transferqueue": str(scratch.folder)}}
    assessment = measured(folder, ray_address, variants, scales=["400x4x8"])
    assert assessment.run.outcome.errors == []
    return assessment


def test_a_delay_in_generate_keys_lands_in_key_gen(assessment):
    for op in ("put", "get", "clear"):
        assert DELAY_S <= cell(assessment.run, "fork", op).stages_s["key_gen"] < 1.5 * DELAY_S


def test_a_delay_on_four_threads_is_counted_once(assessment):
    put = cell(assessment.run, "fork", "put")
    assert put.batches == 4
    assert 0.8 * DELAY_S < put.stages_s["register"] < 2 * DELAY_S
    assert put.busy_s["register"] >= 4 * DELAY_S


def test_a_renamed_function_moves_to_unattributed_with_a_warning(assessment):
    get = cell(assessment.run, "fork", "get")
    assert "merge" not in get.stages_s
    assert (get.missing_stages, cell(assessment.run, "fork", "put").missing_stages) == (["merge"], [])
    assert assessment.run.manifest.environment["under_test"]["fork"]
    assert get.stages_s["unattributed"] >= DELAY_S
    (warning,) = assessment.run.outcome.warnings
    assert "_merge_tensors_to_tensordict" in warning and "'merge'" in warning


def test_a_hidden_retry_is_marked_and_counted(assessment):
    assert [row.retries for row in assessment.run.iterations if row.op == "get"] == [0, 1, 0]
    assert cell(assessment.run, "fork", "get").retried == 1
    assert any("1 of 2 iterations of fork get" in warning for warning in assessment.warnings)


def test_a_private_builds_timing_lines_are_kept(assessment, folder):
    log = Store(folder / "results").read(assessment.run.run_id, "tq-timing-1.log").decode()
    assert "=== scale=400x4x8 iter=2 ===\n--- PUT captured stdout ---\n[TQ-TIMING] mooncake::put n=1600" in log


def test_a_quadratic_cost_is_flagged_in_its_stage(tmp_path, ray_address):
    quadratic = "import time; time.sleep(len(global_indexes) ** 2 * 2e-5)"
    scratch = Scratch(tmp_path / "fork").plant(UNITS, "_group_by_hash", quadratic)
    variants = {"fork": {"backend": "SimpleStorage", "transferqueue": str(scratch.folder)}}
    sweep = {"over": "samples", "values": [16, 32, 64, 128]}
    assessment = measured(tmp_path, ray_address, variants, sweep=sweep, iterations=4)
    (put,) = [line for line in assessment.growth if line.op == "put"]
    assert [stage.stage for stage in put.superlinear] == ["route"]
    assert any("Stage route of fork put" in warning for warning in assessment.warnings)
    assert any(file.endswith("growth.png") for file in assessment.run.files)
