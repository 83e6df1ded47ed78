import re
from dataclasses import replace

import pytest
from support.made_history import add_nights
from support.made_reviews import review
from support.made_runs import run_of
from support.made_soaks import readings

from tqperf.report.document import run_document
from tqperf.report.publish import render_files
from tqperf.results.rows import SOAK, KeptMemory
from tqperf.results.schema import parquet_bytes
from tqperf.results.store import Store
from tqperf.verdicts.assessment import assess
from tqperf.verdicts.changes import check
from tqperf.verdicts.explaining.leaks import may_have_new_growth, soak_drifts


def leak(at):
    return 4000 * at


def not_flat(found):
    return {(each.op or each.process, each.metric): each for each in found if each.verdict != "flat"}


def kept(function, size, variant="b"):
    place = {"variant": variant, "scale": "s", "payload": "dense", "process": "controller"}
    return KeptMemory(**place, file="transfer_queue/controller.py", function=function, line=7, code="x()", bytes=size)


def test_what_grows_is_named_with_its_rate_and_all_else_is_flat():
    found = not_flat(soak_drifts(readings("v", leak, lambda at: at // 2, lambda at: 1 + at / 1000)))
    assert {key: each.verdict for key, each in found.items()} == dict.fromkeys(
        [("controller", "memory_bytes"), ("controller", "descriptors"), ("list", "total_s")], "growing"
    )
    assert [each.per_iteration for each in found.values()] == pytest.approx([4000, 0.5, 1e-6], rel=0.15)
    assert found["list", "total_s"].stage == "list_keys"


@pytest.mark.parametrize(("in_base", "found"), [(40_000, [("inconclusive", False)]), (0, [("growing", True)])])
def test_a_small_rise_in_a_short_soak_is_a_leak_only_beside_a_base_that_lacks_it(in_base, found):
    sides = readings("a", lambda at: in_base * at // 20) + readings("b", lambda at: 40_000 * at // 20)
    short = [replace(each, iterations=each.iterations // 20) for each in sides]
    drifts = not_flat(each for each in assess(replace(review(), soak=short)).drifts if each.variant == "b")
    assert [(each.verdict, each.new) for each in drifts.values()] == found


@pytest.mark.parametrize("host", [lambda at: 1 + at / 1000, lambda at: 1 + (at > 1200)], ids=["drift", "step"])
def test_a_host_that_slows_is_no_drift(host):
    assert not any(each.is_growing for seed in range(30) for each in soak_drifts(readings("v", host=host, seed=seed)))


def test_a_new_leak_fails_a_review_and_heads_it_with_the_line_that_keeps_the_memory():
    soak = readings("a") + readings("b", leak)
    assessment = assess(replace(review(), soak=soak, kept_memory=[kept("remember", 3500), kept("noise", 100)]))
    document = run_document(assessment)
    (drift,) = [each for each in document["drifts"] if each["verdict"] == "growing"]
    assert assessment.has_regression and document["verdict"] == "leak" and drift["new"]
    assert [(each["function"], each["line"]) for each in drift["culprits"]] == [("remember", 7)]
    files = render_files(assessment)
    assert "drift.png" in files and b"Culprit: remember" in files["report.html"]
    assert re.search(
        r"the controller grows by 3\.[89]\d KiB a step, 3[78]\d MiB in 100,000 steps", files["report.html"].decode()
    )


def test_a_leak_that_both_sides_have_is_told_and_fails_nothing():
    assessment = assess(replace(review(), soak=readings("a", leak) + readings("b", leak)))
    assert not assessment.has_regression and run_document(assessment)["verdict"] == "no change"
    assert b"This grows in the base too" in render_files(assessment)["report.html"]


def test_a_leak_that_gets_worse_is_new():
    soak = readings("a", leak) + readings("b", lambda at: 3 * leak(at))
    assert assess(replace(review(), soak=soak)).has_regression


def test_memory_that_native_code_keeps_is_blamed_on_no_line():
    run = replace(run_of([]), soak=readings("v", leak), kept_memory=[kept("noise", 50, "v")])
    assert [each.culprits for each in assess(run).drifts if each.is_growing] == [[]]


def test_a_review_soaks_on_only_while_something_new_seems_to_grow():
    def goes_on(seed, **more):
        return may_have_new_growth(readings("a", leak, seed=seed) + readings("b", seed=seed, **more), {"a": "b"})

    assert sum(goes_on(seed, kept=leak) for seed in range(20)) <= 3  # a false hint costs only 24 further steps
    assert goes_on(0, kept=leak, opened=lambda at: at) and goes_on(0, kept=leak, listing=lambda at: 1 + at / 500)
    assert not goes_on(0, kept=lambda at: leak(at) + 200_000 * min(at, 500))


def test_a_review_soaks_on_for_a_small_stage_that_slows_before_its_call_shows_it():
    def with_scan(each, per_step_s):
        stages = each.stages_s["put"] | {"retrieve_meta": 1e-4 + per_step_s * each.iterations}
        total_s = each.total_s | {"put": sum(stages.values())}
        return replace(each, stages_s=each.stages_s | {"put": stages}, total_s=total_s)

    def goes_on(seed, per_step_s):
        new = [with_scan(each, per_step_s) for each in readings("b", seed=seed)]
        return may_have_new_growth(new + [with_scan(each, 0) for each in readings("a", seed=seed)], {"a": "b"})

    assert all(goes_on(seed, 3e-7) for seed in range(20))  # 6% of the PUT by the end
    assert sum(goes_on(seed, 0) for seed in range(20)) <= 3


def test_the_history_follows_a_soaks_rates(tmp_path):
    store = Store(tmp_path)
    for night, run_id in enumerate(add_nights(store, 14, suite={"soak_s": 60})):
        rows = readings("tcp", leak if night >= 9 else lambda at: 0, seed=night)
        store.location.write(f"runs/{run_id}/soak/part-00000.parquet", parquet_bytes(SOAK.to_arrow(rows)))
    (change,) = check(store).regressions
    assert (change.series.name, change.first.index) == ("nightly/tcp/s/dense/bytes after 10,000 steps", 9)
    assert change.after - change.before == pytest.approx(4000 * 10_000, rel=0.1)


def test_the_history_follows_the_counts_on_any_host_and_they_fail_nothing(tmp_path):
    store = Store(tmp_path)
    add_nights(store, 8, lines=7000.0, requests=2.0)
    add_nights(store, 1, lines=7000.0, requests=3.0, machine={"cpu_model": "Another CPU"})
    found = check(store)
    assert {(each.series.name, each.state, each.after) for each in found.changes} == {
        (f"nightly/tcp/small/dense/{op}/requests", "more_work", 3) for op in ("put", "get")
    }
    assert found.exit_status == 0


def test_new_growth_that_the_answer_has_no_room_for_is_still_named():
    soak = readings("a") + readings("b", leak, lambda at: at, lambda at: 1 + at / 500)
    page = render_files(assess(replace(review(), soak=soak)))["report.html"].decode()
    assert "grows by 1 descriptor a step" in page and "Also new: growth in the time of list." in page
