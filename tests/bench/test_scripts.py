"""Scripts, their verification and their rows, without a cluster."""

import random
import tempfile
from collections import Counter
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import made_profiles
from support.interface import copy_fixture

from tqperf.bench.payloads.batch import Batch
from tqperf.bench.payloads.layout import text
from tqperf.bench.scenarios.choose import operations_of, scripted_workloads
from tqperf.bench.scenarios.ledger import Ledger
from tqperf.bench.scenarios.recorded import recorded_script
from tqperf.bench.scenarios.script import TRAINER, Done, ScriptCall
from tqperf.bench.scenarios.script_client import _values
from tqperf.errors import InputError, MeasurementError
from tqperf.probe.operation import Operation, Span
from tqperf.results.cells import summarise
from tqperf.results.steps import step_rows
from tqperf.suites.load import load_suite


def operation(kind, start, end, size=0):
    return Operation(kind, start, [Span(0, None, kind, "transfer", 1, 0, end - start)], bytes=size)


def made(function, start, digest=None, tag=None, told=None):
    """A call about the key `k` that takes one second."""
    written = [text("x", [1])] * (digest is not None and "put" in function)
    call = ScriptCall(function=function, partition="p", samples=["k"], written=written, tags=tag and [tag])
    return call, Done(operation(function, start, start + 1), ["k"], {} if digest is None else {"x": [digest]}, told)


@pytest.mark.parametrize(
    ("read", "fault"),
    [
        (made("kv_batch_get", 9, 2), None),
        (made("kv_batch_get", 4.5, 1), None),
        (made("kv_batch_get", 4.5, 2), None),
        (made("kv_batch_get", 9, 1), "wrong data in key 'k', field 'x'"),
        (made("kv_batch_get", 2, 2), "wrong data"),
        (made("kv_list", 9, told={("p", "k"): {"a": 2, "older": 0}}), None),
        (made("kv_list", 9, told={("p", "k"): {"a": 1}}), "wrong tag for the key 'k'"),
        (made("kv_list", 9, told={}), "no such key"),
        (made("kv_list", 9, told={("p", "k"): {"a": 2}, ("p", "stray"): {}}), "the key 'stray'"),
        (made("kv_list", 22, told={("p", "k"): {"a": 2}}), "not no such key"),
        (made("kv_list", 22, told={}), None),
    ],
)
def test_a_read_must_give_the_last_write_or_one_that_it_overlapped(read, fault):
    calls = [made("kv_put", 0, 1, {"a": 1}), made("kv_put", 4, 2, {"a": 2}), made("kv_clear", 20), read]
    if fault:
        with pytest.raises(MeasurementError, match=fault):
            Ledger().enter(calls)
    else:
        (ledger := Ledger()).enter(calls)
        assert ledger.occupied() == []


def test_a_steps_time_counts_each_moment_once_and_a_calls_time_is_its_mean():
    calls = [operation("a", 0, 4, 10), operation("a", 2, 4, 20), operation("b", 3, 5), operation("b", 9, 10)]
    rows = step_rows(calls, variant="v", scale="s", payload="p", bytes=1, round=0, iteration=0)
    step, a, b = summarise(rows)
    assert (step.op, step.calls, step.total_s) == ("step", 4, pytest.approx(6))
    assert step.stages_s == pytest.approx({"a": 3 + 2 / 3, "b": 2 + 1 / 3})
    assert (a.total_s, a.moved_bytes, a.calls_per_s, a.latency_s) == (3, 30, 0.5, {"p50": 2})
    assert b.stages_s == {"transfer": 1.5}


def test_a_step_has_the_calls_that_its_settings_ask_for():
    (work,) = scripted_workloads(load_suite("rl-step", ["step={workers: 3, prompts: 7, trajectories: 5, images: 2}"]))
    kinds = Counter(call.kind for call in work.script.calls())
    assert (kinds["async_kv_batch_put"], kinds["async_kv_put.tags"], kinds["client.async_get_data"]) == (35, 14, 12)
    assert (work.writers, work.samples, work.payload) == (3, 42, "multimodal")
    assert work.bytes > 35 * 2 * 3 * 224 * 224 * 4


def test_a_trajectory_has_verls_strings_numbers_and_nested_objects_and_they_differ_each_time():
    (work,) = scripted_workloads(load_suite("rl-step"))
    call = next(call for call in work.script.calls() if call.kind == "async_kv_batch_put")
    first, second = (Batch(call.written, "", identity).build() for identity in "ab")
    assert (len(call.written), len(call.tags[0])) == (26, 7)
    (chat,), (extras,) = (first.get(name).tolist() for name in ("raw_prompt", "extra_fields"))
    assert chat[0]["role"] == "user" and len(chat[0]["content"]) == 4 * call.tags[0]["prompt_len"]
    assert type(extras["reward_extra_info"]["acc"]) is float and type(first.get("num_turns").tolist()[0]) is int
    assert all(first.get(name).tolist() != second.get(name).tolist() for name in ("uid", "index", "extra_info"))


def test_a_sweep_over_workers_gives_each_the_same_work_at_the_same_pace():
    works = scripted_workloads(load_suite("capacity", ["sweep.values=[2,6]"]))
    assert [(work.scale, work.writers) for work in works] == [("rl-step/workers=2", 2), ("rl-step/workers=6", 6)]
    for work in works:
        parts = [part for process, part in work.script.phases[1].items() if process != TRAINER]
        due = sorted(part[call.after[0]].delay_s + call.delay_s for part in parts for call in part if call.written)
        gap_s = 1 / (10 * work.writers)
        assert due == pytest.approx([gap_s * number for number in range(1, 1 + 12 * work.writers)])


def test_sweeping_a_load_sets_the_cycle_aside():
    assert load_suite("nightly", ["sweep={over: Prompts, values: [4, 8]}"]).scenario == ["rl-step"]
    assert load_suite("nightly", ["sweep={over: fields, values: [4, 8]}"]).scenario == ["cycle"]


def test_naming_a_scale_sets_a_suites_other_scenarios_aside():
    assert {"put", "step", "kv_list"} <= set(operations_of(load_suite("nightly")))
    assert load_suite("nightly", ["scales=[tiny]"]).scenario == ["cycle"]
    assert load_suite("review", ["scales=[tiny]", "scenario=Cycle,RL_step"]).scenario == ["cycle", "rl-step"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["scenario=rl-stepp"], "Did you mean 'rl-step'"),
        (["scenario=[]"], "has no scenario"),
        (["scenario=."], "holds no call"),
        (["scenario=old"], "Record it again"),
        (["scales=[tiny]"], "belongs to the scenario cycle"),
        (["step.promts=3"], "Did you mean 'prompts'"),
        (["step=4"], "must hold `key: value` pairs"),
        (["step.prompts=1"], "at least 'step.workers'"),
        (["step.poll_s=.nan"], "from 0 to 60"),
        (["step.prompts=99999"], "up to 200,000 trajectories"),
        (["sweep={over: clients, values: [1, 2]}"], "A step has 'workers' and 'prompts'"),
        (["sweep={over: copies, values: [1, 2]}"], "belongs to a profile"),
        (["sweep={over: workers, values: [1, 257]}"], "may go up to 256"),
        (["sweep={over: workers, values: [1, 256]}"], "of memory"),
        (["sweep={over: workers, values: [1, 2]}", "step.prompts=5"], "must divide"),
        (["sweep={over: prompts, values: [1, 2]}"], "at least 'step.workers'"),
        (["sweep={over: prompts, values: [2, 99999]}"], "up to 200,000 trajectories"),
        (["step.pace=0"], "positive number of trajectories"),
        (["step.pace=0.01"], "over half of 'deadline_s'"),
        (["step.outruns=true"], "belongs to the scenario stream"),
        (["job.pace=nowhere"], "or a profile's folder"),
        (["job.pace=."], "holds no call"),
        (["job.worker=3"], "Did you mean 'workers'"),
        (["job.workers=3", "probes=false"], "only with probes=true"),
        (["variants.simple.backend=Ray"], "can only run scenario=cycle"),
    ],
)
def test_bad_settings_are_refused(tqperf, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    copy_fixture("profile-format-1", "old")
    done = tqperf("run", "rl-step", *arguments)
    assert done.status == 2 and cause in done.err


KINDS = {"kv_batch_put": "put", "kv_batch_get": "get", "kv_clear": "clear", "get_data": "get", "put": "put"}


def line(name, start, length, keys, fields):
    shapes = {own: {"type": "torch.int64", "shape": [keys, None], "bytes": 8 * (3 * keys + 1)} for own in fields}
    more = {"partition": 1} if name.startswith("kv_") else {}
    more |= {} if name == "kv_clear" else {"fields": shapes, "bytes": sum(own["bytes"] for own in shapes.values())}
    return made_profiles.call(name, start, start + length, KINDS[name], keys=keys, **more)


_FIELDS = st.sets(st.sampled_from("abc"), min_size=1)
LINES = st.builds(line, st.sampled_from([*KINDS]), st.integers(0, 30), st.integers(1, 5), st.integers(1, 4), _FIELDS)


@given(st.lists(st.lists(LINES, min_size=1, max_size=8), min_size=1, max_size=3))
def test_any_profile_becomes_the_same_calls_whose_samples_are_there_in_time(processes):
    with tempfile.TemporaryDirectory() as folder:
        for pid, lines in enumerate(processes):
            made_profiles.write(Path(folder), lines, pid)
        script = recorded_script(Path(folder))
    lines = [each for own in processes for each in own]
    timed = [call for phase in script.phases[script.untimed :] for part in phase.values() for call in part]
    assert Counter(
        (call.bare, len(call.samples), sum(own.nbytes for own in call.written)) for call in timed
    ) == Counter((each["call"], each["keys"], each["bytes"] if each["op"] == "put" else 0) for each in lines)
    stored = set()
    for phase in script.phases:
        for part in phase.values():
            known = []
            for call in part:
                before = stored.union(*(known[row] for row in call.after))
                assert {(sample, name) for sample in call.samples for name in call.wanted} <= before
                known.append(before | {(sample, own.name) for sample in call.samples for own in call.written})
        calls = [call for part in phase.values() for call in part]
        stored |= {(sample, own.name) for call in calls for sample in call.samples for own in call.written}
        stored -= {
            (sample, name) for call in calls if call.bare == "kv_clear" for sample in call.samples for name in "abc"
        }


@pytest.mark.parametrize("written", ["a", "b"])
def test_shards_that_are_read_and_written_one_after_another_cover_every_sample(tmp_path, written):
    shards = [line(*each) for at in (2, 6) for each in (("get_data", at, 1, 2, "a"), ("put", at + 2, 1, 2, written))]
    made_profiles.write(tmp_path, [line("kv_batch_put", 0, 1, 4, "a"), *shards], 1)
    calls = [call for phase in recorded_script(tmp_path).phases for part in phase.values() for call in part]
    for name in ("get_data", "put"):
        assert [sample for call in calls if call.bare == name for sample in call.samples] == calls[0].samples


def test_calls_that_overlapped_stay_together_and_the_jobs_own_time_is_left_out(tmp_path):
    writes = [line("kv_batch_put", start, 2, 1, "a") for start in (0, 1, 2.5)]
    made_profiles.write(tmp_path, writes, 1)
    made_profiles.write(tmp_path, [line("kv_batch_put", 1.5, 1, 1, "a"), line("kv_batch_get", 900, 1, 4, "a")], 2)
    writing, reading = recorded_script(tmp_path).phases
    assert [(call.after, call.delay_s) for call in writing[0]] == [([], 0), ([], 0), ([0], 0)]
    assert [call.delay_s for phase in (writing, reading) for call in phase[TRAINER]] == [1.5, 0]


def test_two_profiles_are_compared_step_by_step_and_call_by_call(tqperf, tmp_path):
    for name, factor, keys in (("before", 1, 4), ("after", 2, 8)):
        (tmp_path / name).mkdir()
        steps = [
            line(call, 100 * step + 10 * place, (factor if place == 1 else 1) + step / 1000, keys, "a")
            for step in range(8)
            for place, call in enumerate(("kv_batch_put", "kv_batch_get", "kv_clear"))
        ]
        made_profiles.write(tmp_path / name, steps)
    found = tqperf("compare", tmp_path / "before", tmp_path / "after", "--fail-on-regression", "--format", "json")
    verdicts = {each["op"]: (each["verdict"], each["stage"]) for each in found.json["comparisons"]}
    assert (verdicts["step"], verdicts["kv_batch_get"]) == (("slower", "kv_batch_get"), ("slower", "transfer"))
    assert (found.status, verdicts["kv_clear"][0]) == (1, "inconclusive")
    assert "step: bytes in a step" in [each["name"] for each in found.json["differences"]]
    assert "another profile" in tqperf("compare", tmp_path / "before", "latest").err


def test_a_damaged_shape_is_refused(tmp_path):
    made_profiles.write(tmp_path, [line("kv_batch_put", 0, 1, 1, "a") | {"fields": {"a": {"bytes": "many"}}}])
    with pytest.raises(InputError, match="damaged"):
        recorded_script(tmp_path)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("seed", range(5))
def test_a_columns_values_are_those_of_its_rows_however_it_is_laid_out(seed):
    chance = random.Random(seed)
    rows = [torch.arange(3 * (n := chance.randrange(4))).reshape(n, 3) + 100 * at for at in range(chance.randint(1, 5))]
    dense = torch.arange(len(rows) * 6.0).reshape(len(rows), 2, 3)
    columns = [torch.nested.as_nested_tensor(rows, layout=layout) for layout in (torch.jagged, torch.strided)]
    for column in [*columns, dense, dense.transpose(1, 2), dense[:, 0, 0], dense[:1, 1, 1], dense[:, :0]]:
        found = [[(kind, bytes(piece)) for kind, piece in value] for value in _values(column)]
        assert found == [[(str(row.dtype), row.numpy().tobytes())] for row in column.unbind()]
