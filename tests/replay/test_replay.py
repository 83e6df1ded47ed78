"""Replays against real Ray, TransferQueue, Mooncake and Prefect, with faults planted in a scratch copy."""

import pytest
from support.interface import assert_released_keys
from support.scratch import Scratch
from support.services import Api

from tqperf.replay import Shaping, read_schedule
from tqperf.replay.job import ReplayJob
from tqperf.replay.rows import PARTS, REQUESTS
from tqperf.results.store import Store

STALL_FROM_REQUEST_10 = """
import time
if not hasattr(self, "stalled") and int(keys[0].removeprefix("request-")) >= 10:
    self.stalled = time.sleep(1)
"""
FLIP_A_BYTE_OF_REQUEST_1_AND_HANG_ON_3 = """
_real_get = kv_batch_get

def kv_batch_get(keys, partition_id):
    data = _real_get(keys, partition_id)
    if keys == ["request-1"]:
        data["payload"] = torch.stack(data["payload"].unbind()).clone()
        data["payload"][0, 77] += 1
    if keys == ["request-3"]:
        __import__("time").sleep(600)
    return data
"""


@pytest.mark.system
def test_a_stall_shows_in_every_request_that_was_due_in_it(tqperf, tmp_path, ray_address, on_prefect):
    scratch = Scratch(tmp_path / "copy").plant("controller.py", "kv_retrieve_meta", STALL_FROM_REQUEST_10)
    trace = tmp_path / "steady.csv"
    trace.write_text("request_rate,latency_injection,p99_latency,node_0_cpu\n20,0,30,0.2\n20,0,,0.4\n5,40,90,0.3\n")
    system = ["--variant", "mooncake", f"variants.mooncake.transferqueue={scratch.folder}", "--clients", 2]
    finished = tqperf("replay", trace, *system, "--ray-address", ray_address, "--format", "json")
    document = finished.json
    assert (finished.status, document["completed"], document["failed"], document["offered_per_s"]) == (0, 45, 0, 15)
    assert document["observed"]["transport"] == "tcp"
    assert_released_keys("replay", document, measured=True)

    rows = sorted(Store().rows(document["run_id"], REQUESTS), key=lambda row: row.request)
    due_in_stall = [row for row in rows if 0.5 <= row.due_s < 1.5]
    assert len(due_in_stall) == 20
    assert all(row.latency_s + row.check_s >= 1.5 - row.due_s for row in due_in_stall)
    assert max(row.put_stages_s["retrieve_meta"] for row in rows) >= 1
    assert [row.injected_s for row in rows[39:]] == [0, *[0.04] * 5]
    for row in rows:
        assert row.latency_s == pytest.approx(sum(getattr(row, f"{part}_s") for part in PARTS))
        assert row.get_s == pytest.approx(sum(row.get_stages_s.values()))
    parts = document["typical"]["inside_s"]["put"]["notify"]
    assert parts["server_work"] > 0
    assert sum(parts.values()) == pytest.approx(document["typical"]["stages_s"]["put"]["notify"])
    parts = document["typical"]["inside_s"]["get"]["transfer"]
    assert list(parts) == ["master_lookup", "data", "other"]
    assert sum(parts.values()) == pytest.approx(document["typical"]["stages_s"]["get"]["transfer"])
    assert any("all of a client's requests together" in warning for warning in document["warnings"])

    trace.unlink()
    again = tqperf("report", "--output", tmp_path / "out", "--format", "json").json
    assert again | {"files": None} == document | {"files": None}
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["report.html", "slowest.png", "timeline.png"]
    assert "45 of 45 requests completed and verified" in tqperf("report").out
    pages = Api(on_prefect).call("POST", "artifacts/filter", artifacts={"key": {"any_": ["tqperf-replay"]}})
    assert any("Replay of steady" in page["data"] and "data:image/png" in page["data"] for page in pages)
    tasks = {"read trace", "cluster setup", "start mooncake, round 1", "warm-up", "replay", "report"}
    Api(on_prefect).assert_latest_run_shows("tq-replay", tasks)


@pytest.mark.system
def test_a_wrong_byte_fails_its_request_and_a_hang_ends_the_replay_with_the_rest_stored(tmp_path, ray_address):
    scratch = Scratch(tmp_path / "copy").append("interface.py", FLIP_A_BYTE_OF_REQUEST_1_AND_HANG_ON_3)
    trace = tmp_path / "sizes.csv"
    trace.write_text("Timestamp,Request tokens,Response tokens\n0,10,1\n0,500,1\n0,9000,1\n1,7,1\n900,7,1\n")
    overrides = [f"variants.simple.transferqueue={scratch.folder}", "deadline_s=5"]
    with ReplayJob(
        lambda: read_schedule(trace, Shaping()), overrides=overrides, clients=1, ray_address=ray_address
    ) as job:
        job.run()
    summary, outcome = job.summary, Store().load().outcome
    assert (outcome.status, summary.completed, summary.failed, summary.unsent) == ("partial", 2, 2, 1)
    assert "The GET and clear of request 3 did not finish within its deadline of 5 s" in outcome.errors[0]
    assert "request 1: GET returned 1 wrong bytes of 8,016, from byte 77" in outcome.errors[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--variant", "moonkake"], "Did you mean 'mooncake'"),
        (["--clients", "0"], "--clients must lie between"),
        (["--duration", "soon"], "--duration needs a length of time"),
        (["--loop", "20000"], "more than 2,000,000 requests"),
        (["missing.csv"], "Cannot read missing.csv"),
    ],
)
def test_bad_usage_is_refused_before_anything_starts(tqperf, arguments, message):
    finished = tqperf("replay", *arguments, "--format", "json")
    assert (finished.status, message in finished.json["errors"][0]) == (2, True)
