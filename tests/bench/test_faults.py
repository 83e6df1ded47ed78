"""Real processes are killed or made to misbehave. Each fault names its cause and keeps what had finished."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from support.scratch import MOONCAKE, UNITS, Scratch
from support.suites import measure_with, measured, write_suite
from support.waiting import wait_for

from tqperf.bench.backends.base import Demand
from tqperf.bench.job import Job, measure
from tqperf.bench.scenarios import cycle
from tqperf.errors import PreflightError
from tqperf.results.store import Store
from tqperf.suites.load import load_suite

pytestmark = pytest.mark.system

DEADLINE_S = 25
TCP = {"backend": "MooncakeStore"}


def third_call(action):
    """Code that misbehaves from the second measured iteration on."""
    return f"self.calls = getattr(self, 'calls', 0) + 1\nif self.calls >= 3:\n    {action}"


def gone(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.fixture(scope="module")
def faulty_run(tmp_path_factory, ray_address):
    """One run in which every variant but the last fails in its own way."""
    folder = tmp_path_factory.mktemp("faults")

    def fork(name, backend, module, function, action):
        scratch = Scratch(folder / name).plant(module, function, third_call(action))
        return {"backend": backend, "transferqueue": str(scratch.folder)}

    variants = {
        "Mooncake master": TCP,
        "controller": TCP,
        "reader": TCP,
        "hang": fork("hang", "SimpleStorage", UNITS, "get_data", "await asyncio.Event().wait()"),
        "leak": fork("leak", "MooncakeStore", MOONCAKE, "clear", "return"),
        "healthy": {"backend": "Ray"},
    }
    suite = load_suite(write_suite(folder, variants, deadline_s=DEADLINE_S, paired=False))
    pids, lasted_s = [], {}

    def sabotaged(iteration):
        processes, name, began = iteration.session.processes, iteration.variant, time.monotonic()
        pids.extend(process.pid for process in processes.values())
        if iteration.index == 2 and name in processes:
            os.kill(processes[name].pid, signal.SIGKILL)
        try:
            cycle.play(iteration)
        finally:
            lasted_s[name] = time.monotonic() - began

    measure_with(sabotaged, Job(suite, str(folder / "results"), ray_address))
    return Store(folder / "results").load(), lasted_s, pids


@pytest.mark.parametrize(
    ("variant", "cause"),
    [
        ("Mooncake master", "the Mooncake master died"),
        ("controller", "the controller died"),
        ("reader", "the reader died"),
        ("hang", f"GET did not finish within its deadline of {DEADLINE_S} s: the reader was in stage merge"),
        ("leak", "Storage still holds 48 values after clear"),
    ],
)
def test_a_fault_names_its_cause_in_time_and_keeps_finished_iterations(faulty_run, variant, cause):
    run, lasted_s, _ = faulty_run
    (error,) = [error for error in run.outcome.errors if error.startswith(f"Measuring {variant} ")]
    assert cause in error and "iteration 2" in error
    assert lasted_s[variant] < DEADLINE_S + 15
    assert [item.n for item in run.cells if item.variant == variant] == [1, 1, 1, 1]


def test_the_other_variants_still_run_and_no_process_is_left(faulty_run):
    run, _, pids = faulty_run
    assert run.outcome.status == "partial"
    assert [item.n for item in run.cells if item.variant == "healthy"] == [2, 2, 2, 2]
    wait_for(lambda: all(map(gone, pids)), "every process to end", 30)


def test_a_payload_above_the_segments_is_explained_even_if_preflight_missed_it(tmp_path, ray_address):
    variants = {"tcp": TCP | {"config": {"global_segment_size": 16 * 2**20}}}
    suite = load_suite(write_suite(tmp_path, variants, scales=["64x2x131072"]))

    class Understated(Job):
        def demand(self):
            return Demand(1, 1, 2)

    with Understated(suite, ray_address=ray_address) as job:
        (error,) = job.run().outcome.errors
    assert "the Mooncake segments are full" in error and len(error) < 260


def test_a_store_that_fills_up_loses_nothing(tmp_path, ray_address):
    store = tmp_path / "results"
    store.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48k", "tmpfs", store], capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    try:
        run = measured(tmp_path, ray_address, {"ray": {"backend": "Ray"}}, iterations=8).run
    finally:
        subprocess.run(["umount", store], check=True)
    (warning,) = run.outcome.warnings
    assert "No space left" in warning
    kept = warning.split("kept in ")[1].split("/runs/")[0]
    assert [item.n for item in Store(kept).load().cells] == [8, 8, 8, 8]


FOREIGN_JOB = """
import sys, ray, torch, transfer_queue as tq
from omegaconf import OmegaConf
ray.init(sys.argv[1], log_to_driver=False)
tq.init(OmegaConf.create({"backend": {"SimpleStorage": {"num_data_storage_units": 1}}}))
tq.kv_put("sample_0", "tqperf_0", {"field_0": torch.arange(4)})
print("ready", flush=True)
sys.stdin.readline()
print(list(tq.kv_list()["tqperf_0"]), tq.kv_batch_get(["sample_0"], "tqperf_0")["field_0"][0].tolist(), flush=True)
tq.close()
"""


def test_a_job_that_starts_during_or_before_a_measurement_keeps_its_controller_and_data(tmp_path, ray_address):
    """It uses the partition, key and field of tqperf's own first value."""
    suite = load_suite(write_suite(tmp_path, {"simple": {"backend": "SimpleStorage"}}))
    pipes, jobs = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}, []

    def joined(iteration):
        if iteration.index == 1:
            command = [sys.executable, "-c", FOREIGN_JOB, ray_address]
            jobs.append(stack.enter_context(subprocess.Popen(command, **pipes)))
            assert jobs[0].stdout.readline() == "ready\n"
        cycle.play(iteration)

    with contextlib.ExitStack() as stack:
        during = measure_with(joined, Job(suite, ray_address=ray_address)).outcome
        after = measure(suite, ray_address=ray_address).run.outcome
        assert jobs[0].communicate("\n", timeout=60)[0] == "['sample_0'] [0, 1, 2, 3]\n"
    assert (during.errors, during.warnings) == ([], [])
    assert after.errors == [] and "Another job's TransferQueue is running" in after.warnings[0]


def test_an_external_master_keeps_running_and_keeps_its_data(tmp_path, ray_address, monkeypatch):
    from mooncake.store import MooncakeDistributedStore

    from tqperf.bench.backends.mooncake import Mooncake

    monkeypatch.setenv("MC_TCP_BIND_ADDRESS", "127.0.0.1")
    theirs = Mooncake("127.0.0.1", DEADLINE_S)
    addresses = theirs.host({}, first=True)
    master, metadata = addresses["master_server_address"], addresses["metadata_server"]
    with theirs.servers[0] as server:
        store = MooncakeDistributedStore()
        assert store.setup("127.0.0.1", f"http://{metadata}/metadata", 2**26, 2**24, "tcp", "", master) == 0
        # The name that tqperf's first value would have in a store of its own.
        store.put("0@field_0", b"another job's value")
        config = {"master_server_address": master, "metadata_server": metadata}
        run = measured(tmp_path, ray_address, {"tcp": TCP | {"config": config}}).run
        assert (run.outcome.errors, run.outcome.warnings) == ([], [])
        assert server.alive and store.get("0@field_0") == b"another job's value"
        store.close()
    with pytest.raises(PreflightError, match="cannot reach the Mooncake master"):
        measured(tmp_path, ray_address, {"tcp": TCP | {"config": config}})
