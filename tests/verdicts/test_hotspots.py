from dataclasses import replace

import pytest
from support.made_runs import iterations, run_of

from tqperf.report.document import run_document
from tqperf.report.render import html
from tqperf.report.run import run_report
from tqperf.results.rows import FunctionRow, Sample
from tqperf.verdicts.assessment import assess
from tqperf.verdicts.explaining.hotspots import IN_NO_STACK

FILE, ONE_S = "transfer_queue/unit.py", 1e-4


def samples(variant, line=10, **seconds):
    """Of GET's `transfer`, which takes 100 ms unless it is slowed."""
    place = {"variant": variant, "scale": "small", "payload": "dense", "op": "get", "stage": "transfer"}
    return [
        Sample(
            **place,
            process="storage unit",
            stack=["serve", name],
            function=name,
            file=FILE,
            line=line,
            code="<b>work()</b>",
            seconds=own,
            count=0 if name == "ask" else round(own / ONE_S),
        )
        for name, own in (seconds | {"ask": ONE_S}).items()
    ]


def compared(slower, before, after):
    rows = iterations("a", rounds=4, noise=0.01) + iterations("b", rounds=4, noise=0.01, stages={"transfer": slower})
    digests = [("a", "encode", "1"), ("b", "encode", "2"), ("a", "send", "3"), ("b", "send", "3")]
    functions = [FunctionRow(FILE, name, 1, digest, variant=variant) for variant, name, digest in digests]
    assessment = assess(replace(run_of(rows), samples=before + after, functions=functions))
    return assessment, next(each for each in run_document(assessment)["comparisons"] if each["op"] == "get")["culprits"]


def test_samples_are_scaled_to_the_timed_stage():
    found = assess(replace(run_of(iterations("a")), samples=samples("a", encode=0.15, send=0.05))).hotspots
    assert {each.function: each.seconds for each in found} == pytest.approx({"encode": 0.075, "send": 0.025})


def test_time_that_is_in_no_stack_goes_to_the_function_that_awaits():
    found = assess(replace(run_of(iterations("a")), samples=samples("a", send=0.02))).hotspots
    assert [(each.function, round(each.seconds, 4)) for each in found] == [("ask", 0.08), ("send", 0.02)]
    assert found[0].code == IN_NO_STACK


@pytest.mark.parametrize(("grown", "changed"), [("encode", True), ("send", False)])
def test_the_function_that_grew_is_named_though_its_lines_moved(grown, changed):
    plain = {"encode": 0.06, "send": 0.06}
    assessment, (found,) = compared(2, samples("a", **plain), samples("b", line=33, **plain | {grown: 0.18}))
    assert (found["function"], found["line"], found["changed"]) == (grown, 33, changed)
    assert found["delta_s"] == pytest.approx(0.1, rel=0.03)
    page = html.render(run_report(assessment), {}).decode()
    assert f"Culprit: {grown} in the storage unit (unit.py:33)" in page and 'class="flame"' in page
    assert "<b>" not in page


@pytest.mark.parametrize(("grown", "named"), [("encode", ["encode"]), ("send", [])])
def test_two_sampling_errors_are_enough_only_for_a_function_whose_code_changed(grown, named):
    plain = {"encode": 0.05, "send": 0.05}
    _, found = compared(1.2, samples("a", **plain), samples("b", **plain | {grown: 0.07}))
    assert [each["function"] for each in found] == named


def test_sides_that_take_as_long_name_none_whatever_was_sampled():
    assert compared(1, samples("a", encode=0.1), samples("b", send=0.1))[1] == []


def test_a_side_without_samples_names_none():
    assert compared(2, [], samples("b", send=0.2))[1] == []


def test_culprits_share_what_their_stage_and_the_call_grew_by():
    before, after = samples("a", encode=0.02, send=0.08), samples("b", encode=0.2, send=0.002)
    _, (found,) = compared(1.5, before, after)
    assert (found["function"], found["delta_s"]) == ("encode", pytest.approx(0.05, rel=0.05))
    assert found["b_s"] - found["a_s"] == pytest.approx(found["delta_s"])


def test_a_function_in_a_stage_that_did_not_grow_is_no_culprit():
    def merging(variant, name):
        return [replace(each, stage="merge") for each in samples(variant, **{name: 0.033})]

    before = samples("a", encode=0.1) + merging("a", "stack")
    _, found = compared(1.5, before, samples("b", encode=0.15) + merging("b", "pack"))
    assert [each["function"] for each in found] == ["encode"]
