"""Starving and growth, in profiles whose answers are known by construction."""

import csv
import random

import pytest
from support.made_profiles import alive, call, write

from tqperf.traces import analyze

MIB = 2**20


def poll(at, keys=0, name="get_meta", **more):
    return call(name, at, at + 0.1, "meta", "/src/learn.py:3", "retrieve_meta", keys=keys, **{"partition": 1} | more)


def get(at):
    return call("get_data", at, at + 0.1, "get", "/src/learn.py:4", bytes=1)


def listing(at, keys):
    return call("kv_list", at, at + 0.1, "list", keys=keys)


def status(at, name="check_consumption_status", **more):
    return call(name, at, at + 0.1, "status", **{"partition": 1} | more)


def put(at, indexes, partition=1, each=MIB, field="x", took=0.01, **more):
    size = each * len(indexes)
    named = {"partition": partition, "indexes": list(indexes), "fields": {field: {"bytes": size}}, "bytes": size}
    return call("kv_batch_put", at, at + took, **named | more)


def clear(at, indexes, name="clear_samples", **more):
    return call(name, at, at + 0.01, "clear", "/src/train.py:9", indexes=indexes and list(indexes), **more)


def said(tqperf, *arguments):
    return " ".join(tqperf("analyze", *arguments).out.split())


def growing(analysis):
    return {(each.metric, each.call or each.process): each.per_iteration for each in analysis.drifts if each.is_growing}


def test_a_job_that_waits_for_its_producer_is_told_so_first(tmp_path, tqperf):
    write(tmp_path, [*map(poll, range(9)), poll(9, keys=8), get(9.9)], actor="Trainer")
    write(tmp_path, [poll(0), poll(1, keys=8)], pid=2)
    analysis = analyze(tmp_path)

    assert {each.call: (each.empty, each.starved_s) for each in analysis.calls} == {
        "get_meta": (10, 10),
        "get_data": (0, 0),
    }
    assert (analysis.starved_s, [each.starved_s for each in analysis.callers]) == (10, [9, 1])
    first = analysis.bottlenecks[0]
    assert (first.kind, first.seconds, first.severity) == ("starved", 9, "high")
    assert (
        "The job waits for its producer. Trainer starved for 9.00 s, 90% of the job, and 2 processes for 10.0 s in "
        "all. 10 of 12 replies to get_meta at learn.py:3 were empty. A call to TransferQueue"
    ) in said(tqperf, tmp_path)


ASYNC = "async_get_meta"
PRODUCED = "check_production_status"


@pytest.mark.parametrize(
    ("calls", "starved_s"),
    [
        pytest.param([poll(0), poll(1), get(50)], 1.1, id="never answered"),
        pytest.param([poll(0), status(1), status(50, partition=2), poll(51, 8, partition=2)], 1.1, id="all consumed"),
        pytest.param([poll(0), get(1), poll(50, 8)], 0.1, id="busy with other samples"),
        pytest.param([poll(0, name=ASYNC), get(1), poll(5, 8, ASYNC)], 5, id="another task is busy"),
        pytest.param([poll(0, task=1), poll(1, 8, task=2), poll(5, 8, task=1)], 5, id="another consumer is fed"),
        pytest.param([poll(0, task=1), poll(1, task=2), poll(4, 8, task=2), poll(5, 8, task=1)], 5, id="two at once"),
        pytest.param([poll(0), poll(1, None, failed=True), poll(2, 8)], 2, id="a failure is no answer"),
        pytest.param([listing(0, 0), listing(3, 8), get(4)], 3, id="lists"),
        pytest.param([listing(0, 0), listing(3, 8)], 0, id="a monitor"),
        pytest.param([status(0, PRODUCED, ready=False), status(2, PRODUCED, ready=True)], 2, id="status"),
        pytest.param([status(0, PRODUCED), status(2, PRODUCED)], None, id="answers not recorded"),
    ],
)
def test_only_the_time_in_which_a_consumer_waited_is_starving(tmp_path, calls, starved_s):
    write(tmp_path, calls)
    assert analyze(tmp_path).starved_s == pytest.approx(starved_s)


def test_live_samples_follow_writes_and_clears_across_processes(tmp_path):
    write(tmp_path, [put(0, range(4)), put(2, range(4), None, field="y"), put(4, [0, 1], 2), put(6, [5], 3)])
    write(tmp_path, [put(1, range(4)), clear(3, [0, 1, 2]), clear(5, None, "clear_partition", partition=2)], pid=2)
    analysis = analyze(tmp_path)

    assert vars(analysis.live) == {"keys": 2, "bytes": 3 * MIB, "most_keys": 4, "most_bytes": 8 * MIB, "unsized": False}
    assert (analysis.uncleared_partitions, analysis.warnings) == ([], [])


def test_a_write_that_returns_after_its_samples_were_cleared_leaves_none(tmp_path):
    write(tmp_path, [put(0, [0], took=5)])
    write(tmp_path, [clear(1, [0]), clear(2, [0])], pid=2)
    analysis = analyze(tmp_path)
    assert (analysis.live.keys, analysis.warnings) == (0, [])


def test_samples_that_no_recorded_call_wrote_are_a_warning(tmp_path):
    write(tmp_path, [put(0, [0]), clear(1, range(3))])
    assert "No recorded call wrote 2 of the samples" in analyze(tmp_path).warnings[0]


def test_a_partition_that_is_never_cleared_is_named_and_the_one_in_use_is_not(tmp_path, tqperf):
    calls = []
    for step in range(20):
        calls += [put(step, [0], 100 + step), put(step + 0.1, [1 + step], 7, field="old", site="/src/log.py:2")]
        calls += [clear(step + 0.5, [0])]
    write(tmp_path, calls[:-1])

    (kept,) = analyze(tmp_path).uncleared_partitions
    assert (kept.partition, kept.site, kept.keys, kept.bytes) == (7, "/src/log.py:2", 20, 20 * MIB)
    text = said(tqperf, tmp_path)
    assert "kv_batch_put at log.py:2 writes is never cleared. It holds 20 keys and 20.0 MiB, with the field old" in text
    assert "The live bytes grow by 1.00 MiB a step" in text


@pytest.mark.parametrize(("cleared", "found"), [({"partition": 1}, [(2, None)]), ({}, None)])
def test_without_indexes_a_partition_is_named_only_if_every_clear_names_its_own(tmp_path, cleared, found):
    write(tmp_path, [call("kv_put", 0, 1, partition=2), call("kv_put", 1, 2, partition=1), clear(3, None, **cleared)])
    analysis = analyze(tmp_path)
    kept = analysis.uncleared_partitions
    assert (analysis.live, kept and [(each.partition, each.keys) for each in kept]) == (None, found)


def test_a_call_that_slows_and_a_process_that_leaks_grow_and_the_rest_is_flat(tmp_path, tqperf):
    noise, calls, sizes = random.Random(0).uniform, [], []
    for step in range(300):
        calls += [put(2 * step, range(8), took=(0.05 + 0.0005 * step) * noise(0.9, 1.1)), get(2 * step + 0.5)]
        calls += [clear(2 * step + 1, range(8))]
        sizes += [alive(2 * step, memory_bytes=step * MIB, descriptors=min(step, 20), threads=9)]
    (folder := tmp_path / "profile").mkdir()
    write(folder, calls)
    write(
        folder, [{"served": ["a", "b", "GET_META", 1, 1, 2, 3, 4, 5]}, *sizes], pid=2, actor="TransferQueueController"
    )
    analysis = analyze(folder)

    expected = {("total_s", "kv_batch_put"): 0.0005, ("memory_bytes", "controller"): MIB}
    assert growing(analysis) == pytest.approx(expected, rel=0.15)
    assert [each.verdict for each in analysis.drifts if not each.is_growing] == ["flat"] * 6
    arguments = folder, "--output-dir", tmp_path / "out", "--checkpoint-dir", tmp_path / "kept"
    for _ in ("computed", "restored"):
        assert "The memory of the controller grows by 1.00 MiB a step" in said(tqperf, *arguments)
        assert (tmp_path / "out" / "growth.png").read_bytes().startswith(b"\x89PNG")
    with (tmp_path / "out" / "growth.csv").open() as file:
        assert max(float(row["value"]) for row in csv.DictReader(file) if row["metric"] == "live_keys") == 8


@pytest.mark.parametrize(("clears_at", "per", "grows"), [(-1, "second", True), (100, "step", False)])
def test_a_rise_is_growth_unless_it_lies_within_a_step(tmp_path, clears_at, per, grows):
    calls = [put(at, [at]) for at in range(100)] + [clear(clears_at, None, "clear_partition", partition=1)]
    write(tmp_path, calls + [alive(at, memory_bytes=at * MIB, descriptors=9, threads=9) for at in range(100)])
    analysis = analyze(tmp_path)

    expected = {("live_keys", None): 1, ("live_bytes", None): MIB, ("memory_bytes", "host:1"): MIB}
    assert growing(analysis) == pytest.approx(expected if grows else {}, rel=0.05)
    assert {each.per for each in analysis.drifts} == {per}


@pytest.mark.parametrize("damage", [{"indexes": 3}, {"indexes": ["a"]}, {"fields": {"x": {"bytes": "many"}}}])
def test_a_damaged_change_is_a_bad_line(tmp_path, damage):
    write(tmp_path, [put(0, [0]), put(1, [1]) | damage, alive(1, memory_bytes=1)])
    analysis = analyze(tmp_path)
    assert (analysis.bad_lines, analysis.live.keys) == (2, 1)
