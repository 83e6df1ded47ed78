"""Counted work in real processes."""

import pytest
from support.scratch import CONTROLLER, MOONCAKE, Scratch
from support.suites import measured

from tqperf.report.comparison import culprit_lines
from tqperf.results.store import Store
from tqperf.verdicts.assessment import assess

pytestmark = pytest.mark.system

ONE_MORE_REQUEST = "await self.async_get_partition_list()"
NO_TRACING = "import sys, threading\nsys.settrace(None)\nthreading.settrace(None)\n"


def against_installed(name, scratch, backend="SimpleStorage"):
    own = {"backend": backend, "transferqueue": str(scratch.folder)}
    return {name: own, f"{name}-base": {"backend": backend, "reference_of": name}}


@pytest.fixture(scope="module")
def found(tmp_path_factory, ray_address):
    folder = tmp_path_factory.mktemp("counting")
    asking = Scratch(folder / "asking").plant("client.py", "async_clear_samples", ONE_MORE_REQUEST)
    asking.plant(CONTROLLER, "reset_consumption", "never = True")
    threads = Scratch(folder / "threads").plant(MOONCAKE, "_register_all_buffers", "changed = True")
    variants = against_installed("asking", asking) | against_installed("threads", threads, "MooncakeStore")
    settings = {"scenario": ["cycle", "rl-step"], "step": {"workers": 1, "prompts": 2, "trajectories": 2}}
    run = measured(folder, ray_address, variants, rounds=1, reference=None, **settings).run
    assert (run.outcome.errors, run.outcome.warnings) == ([], [])
    stored = assess(Store(folder / "results").load())
    return {(each.b.variant, each.op): each for each in stored.comparisons if each.work}


def test_a_further_request_is_counted_and_touches_the_calls_that_make_it(found):
    touched = {op for (variant, op), each in found.items() if variant == "asking" and each.work.changed}
    assert {"clear", "kv_clear", "step"} <= touched and not touched & {"put", "list", "get", "kv_batch_get"}
    clear = found["asking", "clear"]
    assert clear.work.requests[1] == clear.work.requests[0] + 1 and clear.work.lines[1] > clear.work.lines[0]
    assert [(edit.process, edit.function, edit.code) for edit in clear.work.edits] == [
        ("writer", "async_clear_samples", ONE_MORE_REQUEST)
    ]
    assert culprit_lines(clear)[-1].endswith(f"requests, not {clear.work.requests[0]:.0f}.")


def test_untouched_calls_run_exactly_the_same_lines_in_other_processes(found):
    for key in (("asking", "put"), ("asking", "list"), ("asking", "get"), ("threads", "list"), ("threads", "clear")):
        work = found[key].work
        assert work.lines[0] == work.lines[1] > 100 and work.requests[0] == work.requests[1] > 0


def test_a_change_in_mooncakes_threads_belongs_to_their_call(found):
    for op in ("put", "get"):
        work = found["threads", op].work
        assert ({(edit.stage, edit.function) for edit in work.edits}, work.doubt) == (
            {("register", "_register_all_buffers")},
            None,
        )


def test_where_lines_cannot_be_traced_time_alone_judges_and_that_is_said(tmp_path, ray_address):
    scratch = Scratch(tmp_path / "copy").append("__init__.py", NO_TRACING)
    assessment = measured(tmp_path, ray_address, against_installed("new", scratch), rounds=1, reference=None)
    (warning,) = assessment.run.outcome.warnings
    assert assessment.run.outcome.status == "ok" and "The work of 'new' is not counted" in warning
    assert {(each.basis, each.work) for each in assessment.comparisons} == {("time", None)}
