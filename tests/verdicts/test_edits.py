"""The history finds a small step in the code that changed, where the whole call's ratio is too noisy."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from tqperf.results.rows import CELLS, Cell
from tqperf.results.run import Manifest, Outcome

VARIANTS = {"tcp": {"backend": "SimpleStorage"}, "tcp@reference": {"backend": "SimpleStorage", "reference_of": "tcp"}}


def add_nights(store, count, code="first", handler_s=0.05, merge_s=0.1):
    """A GET of one second, whose way to the server varies by a tenth of that."""
    first = len(store.run_ids())
    for night in range(first, first + count):
        start, jitter, cells = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=night), random.Random(night), []
        for name, digest, work_s, own_s in (("tcp", code, handler_s, merge_s), ("tcp@reference", "first", 0.05, 0.1)):
            inside = {"outbound": jitter.gauss(0.85, 0.07), "server_work": work_s * jitter.gauss(1, 0.03)}
            stages = {"transfer": sum(inside.values()), "merge": own_s * jitter.gauss(1, 0.03)}
            subject = {"variant": name, "scale": "small", "payload": "dense", "op": "get", "bytes": 1, "n": 1}
            times = dict.fromkeys(("total_s", "median_s"), sum(stages.values()))
            times |= {"stages_s": stages, "inside_s": {"transfer": inside}}
            parts = {"transfer/server": digest, "merge/client": "first"}
            cells.append(
                Cell(
                    **subject,
                    **times,
                    code_digest=digest,
                    code_parts=parts,
                    tq_commit=f"{digest}{night}" if name == "tcp" else "fixed",
                )
            )
        run = {"kind": "breakdown", "name": "nightly", "started_at": start, "suite": {"variants": VARIANTS}}
        writer = store.begin(Manifest(run_id=f"{start:%Y%m%d-%H%M%S}-night{night}x", **run))
        writer.append(CELLS, cells)
        writer.finish(Outcome(status="ok"))


def confirmed(tqperf):
    return [each for each in tqperf("check", "--format", "json").json["changes"] if each["state"] == "confirmed"]


def test_five_percent_in_a_changed_handler_is_found_on_its_night_until_it_is_undone(tqperf, store):
    add_nights(store, 12)
    add_nights(store, 6, "second", handler_s=0.1)
    (found,) = confirmed(tqperf)
    assert (found["index"], found["basis"], found["stage"]) == (12, "changed_code", "transfer")
    assert found["ratio"] == pytest.approx(1.05, abs=0.01) and "--good first11 --bad second12" in found["bisect"]
    assert "the code that changed" in tqperf("check").out
    add_nights(store, 5, "third")
    assert confirmed(tqperf) == []


@pytest.mark.parametrize(
    "later",
    [
        {"code": "second"},
        {"code": "second", "handler_s": 0.065},
        {"code": "second", "handler_s": 0.1, "merge_s": 0.05},
        {"code": "second", "merge_s": 0.15},
    ],
    ids=["free", "too small", "only moved", "in code that did not change"],
)
def test_other_edits_confirm_nothing(tqperf, store, later):
    add_nights(store, 12)
    add_nights(store, 6, **later)
    assert confirmed(tqperf) == []
