"""Mooncake's parts and paths, from a client's readings to shares, findings and comparisons."""

from dataclasses import replace

import pytest
from support.made_runs import iterations, run_of

from tqperf.bench.backends.mooncake_counters import ClientCounters
from tqperf.probe.inside import split
from tqperf.probe.operation import Operation, Span
from tqperf.probe.transfers import GET, PUT, Reading, Readings, with_transfers
from tqperf.report.document import run_document
from tqperf.report.render import markdown
from tqperf.report.run import run_report
from tqperf.results.rows import Ceiling
from tqperf.units import gbit_per_s
from tqperf.verdicts.assessment import assess

SHARES = {"master_lookup": 0.2, "data": 0.7, "other": 0.1}
MEMCPY = Ceiling(kind="memcpy", bytes=2**27, gbit_per_s=200, source="a", target="a")
LOOPBACK = Ceiling(kind="tcp", bytes=2**27, gbit_per_s=50, source="a", target="a")
STREAM = Ceiling(kind="tcp", bytes=2**27, gbit_per_s=10, source="a", target="b")


def call(process, function, at, threads=1):
    batches = [Span(1 + thread, 0, function, "transfer", thread, 0.25, 0.75) for thread in range(threads)]
    return Operation("any", 0, [Span(0, None, "", "unattributed", 0, 0, 1), *batches], process=process, clock_s=at)


def with_parts(rows, master=0.05):
    shares = {"master_lookup": master, "data": 0.98 - master, "other": 0.02}
    return [
        replace(row, inside_s={"transfer": {part: own * row.stages_s["transfer"] for part, own in shares.items()}})
        if row.op == "get"
        else row
        for row in rows
    ]


def of_get(found, kind=None):
    return [each for each in found if each.op == "get" and kind in (None, getattr(each, "kind", None))]


def test_parts_are_shares_of_the_stage_however_many_threads_were_in_it():
    (joined,) = with_transfers(
        [call("reader", GET, 5, threads=4)], {"reader": Readings([Reading(0, 9, {GET: SHARES})])}
    )
    assert split(joined).inside_s == {"transfer": pytest.approx({"master_lookup": 0.1, "data": 0.35, "other": 0.05})}
    assert not joined.split_as_group


def test_only_calls_of_one_process_function_and_reading_are_a_group_and_others_get_nothing():
    calls = [call("reader", GET, 1), call("reader", GET, 2), call("reader", GET, 10), call("reader", PUT, 3)]
    calls += [call("reader", GET, 30), call("writer", GET, 1)]
    readings = Readings([Reading(0, 9, {GET: SHARES}), Reading(9, 20, {GET: SHARES})])
    joined = with_transfers(calls, {"reader": readings})
    assert [each.split_as_group for each in joined] == [True, True, False, False, False, False]
    assert [bool(split(each).inside_s) for each in joined] == [True, True, True, False, False, False]


def test_a_put_has_the_holders_that_its_own_get_found_as_the_writer_reaches_them():
    holders = {"a:1": 0.5, "a:2": 0.125, "b:1": 0.375}
    clients = {
        "writer": Readings([Reading(0, 9, {PUT: SHARES}, {PUT: "0@x"})], "a", frozenset({"a:1"})),
        "unread": Readings([Reading(0, 9, {PUT: SHARES}, {PUT: "7@x"})], "a", frozenset({"a:2"})),
        "reader": Readings([Reading(0, 9, {GET: SHARES}, {GET: "0@x"}, holders)], "b"),
    }
    joined = with_transfers([call("writer", PUT, 1), call("unread", PUT, 1), call("reader", GET, 2)], clients)
    assert [each.path_shares for each in joined] == [
        {"process": 0.5, "host": 0.125, "link": 0.375},
        {},
        {"process": 0, "host": 0.375, "link": 0.625},
    ]


def test_a_version_without_the_page_is_set_up_as_ever_and_says_that_it_has_no_split():
    class OldStore:
        def setup(self, *arguments):
            """setup(self, local_hostname: str, ..., master_server_addr: str) -> int"""
            return arguments

    counters, store = ClientCounters(OldStore, 1), OldStore()
    with counters.serving():
        assert store.setup(*range(7)) == tuple(range(7))
    counters.start(store, "127.0.0.1", False)
    taken = counters.take()
    assert (taken.readings, "this version's client serves no counters" in taken.warning) == ([], True)


@pytest.mark.parametrize(
    ("paths", "stream", "expected"),
    [
        ((1, 0, 0), LOOPBACK, ("process", 1, 200)),
        ((0.5, 0.5, 0), LOOPBACK, ("host", 0.5, 50)),
        ((0.75, 0, 0.25), STREAM, ("link", 0.25, 10)),
        ((0, 1, 0), STREAM, None),
        ((0, 0, 1), LOOPBACK, None),
    ],
)
def test_a_rate_is_held_only_against_the_ceiling_of_the_path_that_its_bytes_took(paths, stream, expected):
    rows = iterations(path_shares=dict(zip(("process", "host", "link"), paths, strict=True)))
    found = of_get(assess(run_of(rows, ceilings=[MEMCPY, stream])).shares)
    whole = gbit_per_s(2**28, 0.1)
    assert [(each.path, pytest.approx(each.gbit_per_s / whole), each.ceiling_gbit_per_s) for each in found] == (
        [expected] if expected else []
    )


@pytest.mark.parametrize(
    ("cpu", "advice"),
    [({"Mooncake master": 0.05}, "fewer, larger values"), ({"Mooncake master": 0.001}, "nearer"), ({}, "round trip")],
)
def test_a_long_wait_for_the_master_says_what_to_try(cpu, advice):
    assessment = assess(run_of(with_parts(iterations(cpu_by_process_s=cpu), master=0.6)))
    (found,) = of_get(assessment.findings, "master_wait")
    assert (found.seconds, advice in found.text) == (pytest.approx(0.06), True)
    assert "waits for Mooncake's master" in " ".join(map(str, run_report(assessment).answer))
    assert of_get(assess(run_of(with_parts(iterations(cpu_by_process_s=cpu)))).findings, "master_wait") == []


@pytest.mark.parametrize(("fields", "thin", "count"), [(9, 0.8, 1), (9, 0.05, 0), (1, 0.8, 0)])
def test_small_values_are_named_only_where_they_cost_without_their_bytes(fields, thin, count):
    shapes = iterations(stages={"transfer": thin}, samples=1024, fields=fields, bytes=2**21)
    shapes += iterations(stages={"transfer": 0.03}, samples=64, fields=fields, bytes=2**17)
    run = replace(run_of(with_parts(iterations(samples=1024, fields=fields))), shapes=with_parts(shapes))
    found = of_get(assess(run).findings, "small_values")
    assert ["MC_TCP_LANES_PER_PEER" in each.text for each in found] == [True] * count


def test_a_comparison_names_the_part_that_changed_unless_a_side_has_none():
    rows = with_parts(iterations("baseline", rounds=3, noise=0.01))
    rows += with_parts(iterations("gdr", stages={"transfer": 0.25}, rounds=3, noise=0.01), master=0.2)
    assessment = assess(run_of(rows + iterations("old", rounds=3, noise=0.01)))
    gdr, old = (each for each in run_document(assessment)["comparisons"] if each["op"] == "get")
    deltas = gdr["part_deltas_s"]["transfer"]
    assert sum(deltas.values()) == pytest.approx(gdr["stage_deltas_s"]["transfer"])
    assert (deltas["master_lookup"], old["part_deltas_s"]) == (pytest.approx(0, abs=1e-3), {})
    assert "and there in data" in markdown.render(run_report(assessment))
