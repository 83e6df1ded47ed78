"""Variants that are alive together keep their data and their versions apart."""

import json

import pytest
from support.scratch import UNITS, Scratch
from support.suites import cell, measured, write_suite

from tqperf.bench.iteration import LiveIteration
from tqperf.bench.job import Job
from tqperf.bench.scenarios import cycle
from tqperf.errors import MeasurementError
from tqperf.results.store import Store
from tqperf.suites.load import load_suite
from tqperf.suites.schema import BACKENDS


@pytest.mark.system
@pytest.mark.parametrize("backend", BACKENDS)
def test_two_variants_hold_the_same_keys_at_once_and_the_others_data_would_not_pass(backend, tmp_path, ray_address):
    suite = load_suite(write_suite(tmp_path, {name: {"backend": backend} for name in "ab"}))
    writing, reading = (cycle.prepare, cycle.put), (cycle.list_keys, cycle.get, cycle.clear)
    with Job(suite, ray_address=ray_address) as job:
        job.set_up()
        round = next(job.rounds())
        (work,) = job.plan.groups[0].workloads
        a, b = (LiveIteration(round.start(name), work, 0, 1, 0) for name in "ab")
        # Both write before either reads, and one has cleared its keys before the other reads.
        for iteration, actions in ((a, writing), (b, writing), (a, reading), (b, reading), (a, writing)):
            for action in actions:
                action(iteration)
        a.session.call("Expecting", a.session.readers, "expect", work, 0, 0, f"b/{work.scale}/0", a.stamp)
        with pytest.raises(MeasurementError, match="Wrong data in key"):
            cycle.get(a)


@pytest.mark.system
def test_a_followed_folder_gets_a_reference_and_the_history_their_ratio(tqperf, tmp_path, ray_address):
    scratch = Scratch(tmp_path / "copy").plant(UNITS, "_group_by_hash", "import time; time.sleep(0.1)")
    variants = {"simple": {"backend": "SimpleStorage", "transferqueue": str(scratch.folder)}}
    run = measured(tmp_path, ray_address, variants, reference="auto", iterations=4).run
    assert {(each.variant, each.n) for each in run.cells} == {("simple", 4), ("simple@reference", 4)}
    levels = {each["series"]: each["level"] for each in tqperf("check", "--format", "json").json["series"]}
    own, reference = (cell(run, name, "put") for name in ("simple", "simple@reference"))
    assert levels["suite/simple/16x3x256/dense/put/lines"] == own.lines > reference.lines
    assert len(levels) == 16 and own.stages_s["route"] > 0.1 > reference.stages_s["route"]
    ratio = levels[f"suite/simple/16x3x256/dense/put/vs-{reference.tq_version}"]
    assert ratio == pytest.approx(own.total_s / reference.total_s)


@pytest.mark.system
def test_variables_that_ray_changes_in_its_workers_do_not_prevent_forking(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONBREAKPOINT", "0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    run = measured(tmp_path, None, {"simple": {"backend": "SimpleStorage"}}).run
    (start,) = json.loads(Store(tmp_path / "results").read(run.run_id, "starts.json"))["starts"]
    assert start["forked"]
