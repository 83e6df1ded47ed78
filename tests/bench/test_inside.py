"""Costs planted in the servers of a scratch copy must land in the right part, and be found in the right line."""

import json

import pytest
from support.scratch import CONTROLLER, MESSAGES, UNIT, Scratch
from support.suites import cell, measured

from tqperf.profiling.export import export_run
from tqperf.results.store import Store
from tqperf.verdicts.assessment import assess

pytestmark = pytest.mark.system

DELAY_S = 0.25
SLEEP = f"import time; time.sleep({DELAY_S})"
COLLECTS = """
self.clears = getattr(self, "clears", 0) + 1
if self.clears == 3:
    __import__("gc").collect()
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory, ray_address):
    folder = tmp_path_factory.mktemp("inside")
    scratch = (
        Scratch(folder / "fork")
        .plant(UNIT, "_handle_put", SLEEP)
        .plant(UNIT, "_handle_clear", COLLECTS)
        .plant(MESSAGES, "serialize", f"if self.request_type.name == 'GET_DATA_RESPONSE': {SLEEP}")
        .plant(CONTROLLER, "_handle_kv_list_request", SLEEP)
    )
    variants = {"fork": {"backend": "SimpleStorage", "transferqueue": str(scratch.folder)}}
    run = measured(folder, ray_address, variants, iterations=5, rounds=2, hotspots=True).run
    assert (run.outcome.errors, run.outcome.warnings) == ([], [])
    return Store(folder / "results")


PLANTS = [
    ("put", "transfer", "server_work", "storage unit", "_handle_put"),
    ("get", "transfer", "server_encode", "storage unit", "serialize"),
    ("list", "retrieve_meta", "server_work", "controller", "_handle_kv_list_request"),
]


@pytest.mark.parametrize(("op", "stage", "part", "process", "function"), PLANTS)
def test_a_delay_in_a_server_lands_in_its_part_and_its_line(store, op, stage, part, process, function):
    run = store.load()
    own = cell(run, "fork", op)
    assert own.inside_s[stage][part] == pytest.approx(DELAY_S, rel=0.2)
    assert (own.n, sum(own.inside_s[stage].values())) == (10, pytest.approx(own.stages_s[stage]))
    top = next(each for each in assess(run).hotspots if each.op == op)
    assert (top.stage, top.process, top.function, "time.sleep" in top.code) == (stage, process, function, True)
    assert top.seconds == pytest.approx(DELAY_S, rel=0.2)


def test_every_process_has_its_costs_and_a_sleep_is_no_work(store):
    put = cell(store.load(), "fork", "put")
    processes = {"writer", "reader", "controller", "storage unit 0", "storage unit 1"}
    assert put.cpu_by_process_s.keys() == put.rss_by_process_bytes.keys() == processes
    assert 0 < put.cpu_by_process_s["storage unit 0"] < DELAY_S / 4


def test_a_collection_in_a_server_explains_its_spike(store):
    (found,) = [each for each in assess(store.load()).findings if (each.kind, each.op) == ("spikes", "clear")]
    assert (found.evidence["gc_process"], found.evidence["iterations"]) == ("storage unit", [2])


def test_perfetto_gets_the_servers_with_arrows_there_and_back(store, tmp_path):
    export_run(store, store.resolve(), tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    arrows = {}
    for event in (event for event in events if event["ph"] in "sf"):
        arrows.setdefault(event["id"], []).append(event)
        around = (one for one in events if one["ph"] == "X" and one["tid"] == event["tid"])
        assert any(one["ts"] <= event["ts"] <= one["ts"] + one["dur"] for one in around)
    routes = {tuple(names[end["pid"]].rpartition(", ")[2] for end in ends) for ends in arrows.values()}
    assert routes >= {("writer 0", "controller"), ("controller", "writer 0"), ("storage unit 1", "reader 0")}
    assert all(start["ts"] < end["ts"] for start, end in arrows.values())
