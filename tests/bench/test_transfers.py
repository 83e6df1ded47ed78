"""The parts of `transfer` on real Mooncake, with a delay planted on the way to its master."""

import asyncio
import contextlib
import threading

import pytest
from support.suites import cell, measured

from tqperf.bench.backends.mooncake_master import start_master
from tqperf.bench.job import measure
from tqperf.report.document import run_document
from tqperf.report.render import markdown
from tqperf.report.run import run_report
from tqperf.suites.load import load_suite

pytestmark = pytest.mark.system

DELAY_S = 0.25
MOONCAKE = {"backend": "MooncakeStore"}
PARTS = {
    "put": ["master_allocate", "data", "master_commit", "other"],
    "get": ["master_lookup", "data", "other"],
    "clear": ["master_remove", "other"],
}


@contextlib.contextmanager
def distant_master():
    """The address of a master that gets every request `DELAY_S` late."""
    master, loop = start_master("127.0.0.1", False, 60), asyncio.new_event_loop()

    async def forward(source, target, delay_s):
        with contextlib.suppress(OSError):
            while chunk := await source.read(2**20):
                loop.call_later(delay_s, target.write, chunk)
        loop.call_later(delay_s, target.close)

    async def connect(from_client, to_client):
        from_master, to_master = await asyncio.open_connection("127.0.0.1", master.rpc_port)
        await asyncio.gather(forward(from_client, to_master, DELAY_S), forward(from_master, to_client, 0))

    proxy = loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    finally:
        master.servers[0].stop()
        loop.call_soon_threadsafe(proxy.close)
        loop.call_soon_threadsafe(loop.stop)


@pytest.fixture(scope="module")
def assessment(tmp_path_factory, ray_address):
    with distant_master() as address:
        variants = {
            "near": MOONCAKE,
            "far": MOONCAKE | {"config": {"master_server_address": address, "metadata_server": "P2PHANDSHAKE"}},
            "silent": MOONCAKE | {"env": {"MC_STORE_CLIENT_METRIC": "0"}},
        }
        found = measured(tmp_path_factory.mktemp("transfers"), ray_address, variants, scales=["tiny"], iterations=4)
    assert found.run.outcome.errors == []
    return found


@pytest.mark.parametrize("op", PARTS)
def test_every_call_has_its_parts_and_they_add_up_to_the_stage(assessment, op):
    rows = [row for row in assessment.run.iterations if (row.variant, row.op) == ("near", op)]
    for timed in (*rows, cell(assessment.run, "near", op)):
        assert (list(timed.inside_s["transfer"]), timed.split_as_group) == (PARTS[op], False)
        assert sum(timed.inside_s["transfer"].values()) == pytest.approx(timed.stages_s["transfer"])


@pytest.mark.parametrize("op", PARTS)
def test_a_delay_on_the_way_to_the_master_lands_in_its_parts(assessment, op):
    compared = run_document(assessment)["comparisons"]
    (deltas,) = [each["part_deltas_s"]["transfer"] for each in compared if (each["b"], each["op"]) == ("far", op)]
    print(op, deltas)
    planted = {part: DELAY_S if part.startswith("master") else 0 for part in PARTS[op]}
    assert deltas == pytest.approx(planted, abs=0.2 * DELAY_S)
    assert ("far", op) in [(each.variant, each.op) for each in assessment.findings if each.kind == "master_wait"]


@pytest.mark.parametrize("variant", ["near", "far"])
def test_what_the_writer_kept_in_its_process_is_what_the_reader_fetched_from_another(assessment, variant):
    put, get = (
        [row.path_shares for row in assessment.run.iterations if (row.variant, row.op) == (variant, op)]
        for op in ("put", "get")
    )
    for written, read in zip(put, get, strict=True):
        assert written == pytest.approx({"process": read["host"], "host": read["process"], "link": 0})
        assert 0 < written["process"] < 1 == pytest.approx(sum(written.values()))


def test_a_client_without_counters_has_no_split_and_says_so(assessment):
    for op in PARTS:
        found = cell(assessment.run, "silent", op)
        assert (found.stages_s["transfer"] > 0, "transfer" in found.inside_s, found.path_shares) == (True, False, {})
    (warning,) = assessment.run.outcome.warnings
    assert "`transfer` is not split" in warning and "MC_STORE_CLIENT_METRIC" in warning


def test_calls_that_overlap_have_the_shares_of_their_group(tmp_path, ray_address):
    small = ["step={workers: 2, prompts: 4, trajectories: 4}", "iterations=1", "rounds=1"]
    suite = load_suite("rl-step", [*small, "variants.simple=null", "variants.tcp.backend=MooncakeStore"])
    found = measure(suite, str(tmp_path), ray_address)
    assert (found.run.outcome.errors, found.run.outcome.warnings) == ([], [])
    moving = [each for each in found.run.cells if "transfer" in each.stages_s]
    for each in moving:
        print(each.op, each.split_as_group, each.inside_s["transfer"])
        assert sum(each.inside_s["transfer"].values()) == pytest.approx(each.stages_s["transfer"])
    assert {tuple(each.inside_s["transfer"]) for each in moving} == set(map(tuple, PARTS.values()))
    assert cell(found.run, "tcp", "async_kv_batch_put").split_as_group
    assert "do not tell calls apart" in markdown.render(run_report(found))
