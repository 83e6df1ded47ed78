import random
from dataclasses import replace

import pytest
from support.made_runs import iterations, run_of

from tqperf.report.document import run_document
from tqperf.report.render import markdown
from tqperf.report.run import run_report
from tqperf.results.rows import Ceiling
from tqperf.verdicts.assessment import assess

TCP = Ceiling(kind="tcp", bytes=2**27, gbit_per_s=100, source="a", target="a")


def of_kind(kind, run):
    return [each for each in assess(run).findings if each.kind == kind and each.op == "get"]


def slowed(rows, chosen, **values):
    return [replace(row, total_s=3 * row.total_s, **values) if row.op == "get" and chosen(row) else row for row in rows]


@pytest.mark.parametrize(
    ("thin", "few", "goes_with"),
    [(0.05, 0.01, "bytes"), (0.8, 0.06, "values"), (0.4, 0.03, "both"), (275 / 538, 0.03, "both"), (1, 0.9, "calls")],
)
def test_a_cost_is_told_by_two_other_shapes_and_only_bytes_are_held_against_the_ceiling(thin, few, goes_with):
    shapes = iterations(stages={"transfer": thin}, samples=1024, bytes=2**21)
    shapes += iterations(stages={"transfer": few}, samples=64, bytes=2**17)
    run = replace(run_of(iterations(samples=1024), ceilings=[TCP]), shapes=shapes)
    (found,) = [each for each in of_kind("cost", run) if each.evidence["stage"] == "transfer"]
    assert (found.evidence["goes_with"], "ceiling" in found.text) == (goes_with, goes_with == "bytes")
    assert {share["goes_with"] for share in run_document(assess(run))["shares"]} == {goes_with}


def test_shapes_that_hardly_differ_tell_nothing():
    assert of_kind("cost", replace(run_of(iterations(samples=4)), shapes=iterations(samples=4, bytes=2**27))) == []


@pytest.mark.parametrize(("unit_s", "process"), [(0.06, "storage unit"), (0.01, "reader")])
def test_the_bottleneck_is_the_role_with_most_cpu_time(unit_s, process):
    cpu = {"reader": 0.09, "storage unit 0": unit_s, "storage unit 1": unit_s}
    (found,) = of_kind("bottleneck", run_of(iterations(cpu_by_process_s=cpu)))
    assert found.evidence["process"] == process


def test_a_call_in_which_nobody_works_has_no_bottleneck():
    (found,) = of_kind("bottleneck", run_of(iterations(cpu_by_process_s={"reader": 0.002})))
    assert (found.evidence["process"], "mostly waiting" in found.text) == (None, True)


def test_a_queue_names_the_request_ahead():
    behind = {"PUT_DATA in storage unit 0": 0.02, "PUT_DATA in storage unit 1": 0.02, "GET_META in controller": 0.03}
    (found,) = of_kind("queue", run_of(iterations(behind_s=behind)))
    assert "behind PUT_DATA in the storage unit" in found.text


def test_spikes_with_a_collection_are_a_finding_and_not_the_hosts_fault():
    rows = slowed(iterations(rounds=2), lambda row: row.iteration == 3, gc_by_process_s={"reader": 0.28})
    assessment = assess(run_of(rows, warmup=1))
    (found,) = [each for each in assessment.findings if each.kind == "spikes"]
    assert found.evidence == {"count": 2, "gc_process": "reader", "iterations": [3]}
    assert assessment.warnings == []
    get = next(cell for cell in assessment.run.cells if cell.op == "get")
    assert (get.total_s, get.p99_s, get.gc_s) == pytest.approx((0.15, None, 0.07))
    assert "garbage collector held up the reader for 280 ms" in markdown.render(run_report(assessment))


@pytest.mark.parametrize(("pause_s", "is_told"), [(0.4, True), (0.004, False)])
def test_collections_that_were_held_back_are_told_with_what_they_cost(pause_s, is_told):
    def held_back(row):
        first = 3 if row.iteration == 2 else 1  # it copies the pages of a forked process
        return replace(row, deferred_gc_s={"reader": first * pause_s} if row.iteration in (2, 4) else {})

    assessment = assess(run_of(list(map(held_back, iterations(rounds=2))), warmup=1, steady=True))
    found = [each for each in assessment.findings if each.kind == "collections"]
    assert [each.evidence for each in found] == is_told * [
        {"count": 4, "gc_process": "reader", "cpu_s": {"reader": pytest.approx(0.2)}}
    ]
    assert ("in 4 of 8 iterations, most of all in the reader" in markdown.render(run_report(assessment))) == is_told


def test_spikes_at_one_place_in_every_round_recur_and_scattered_ones_are_left_to_the_host():
    (found,) = of_kind("spikes", run_of(slowed(iterations(rounds=4), lambda row: row.iteration == 2), warmup=1))
    assert (found.evidence["iterations"], found.evidence["gc_process"]) == ([2], None)
    runs = [
        run_of(slowed(iterations(rounds=4), lambda _, chance=chance: chance.random() < 0.1))
        for chance in map(random.Random, range(60))
    ]
    assert sum(bool(of_kind("spikes", run)) for run in runs) <= 2
