import dataclasses
import json
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tqperf.errors import InputError
from tqperf.replay import Shaping, read_schedule, read_step_table

BURSTGPT = "Timestamp,Session ID,Elapsed time,Model,Request tokens,Response tokens,Total tokens,Log Type\n"
AZURE = "TIMESTAMP,ContextTokens,GeneratedTokens\n"


@pytest.fixture
def schedule_of(tmp_path):
    def read(text, **shaping):
        (tmp_path / "trace").write_text(text)
        return read_schedule(tmp_path / "trace", Shaping(**shaping))

    return read


def mooncake(*milliseconds):
    return "".join(json.dumps({"timestamp": ms, "input_length": 10, "output_length": 2}) + "\n" for ms in milliseconds)


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("mooncake_conversation_first2000.jsonl", [2000, 669.0, 27_441_774, 704_602]),
        ("azure_llm_2023_conv_first2000.csv", [2000, 424.259457, 2_209_565, 529_807]),
    ],
)
def test_public_traces_give_their_known_figures(samples, tqperf, name, figures):
    document = tqperf("replay", samples / "load-traces" / name, "--dry-run", "--format", "json").json
    assert [document[key] for key in ("requests", "span_s", "input_tokens", "output_tokens")] == figures
    assert "completed" not in document


DAMAGED = {
    "blank_cpu": ([5], {}, None),
    "blank_p99": ([5], {}, None),
    "bom_cpu_first": ([5], {"node_0_cpu": 0.5}, None),
    "bom_rate_first": ([5], {}, None),
    "gap": ([10, 0, 0, 0, 0, 20], {}, "4 of 6 steps missing"),
    "max_overwrites": ([5], {"node_0_cpu": 0.2}, "not used: 'node_0_max_cpu'"),
    "named_node": ([5], {}, "not used: 'node_avg_cpu'"),
    "other_io": ([5], {"node_1_io": 0.9}, None),
    "percent_cpu": ([5], {"node_0_cpu": 85}, "line 2, column node_0_cpu: 85 is above 1"),
    "semicolon": ([5], {}, None),
    "spaced_header": ([5], {}, None),
    "trailing_comma": ([5], {}, None),
    "unsorted": ([10, 20, 30], {}, None),
    "blank_rate": "line 3, column 2 (request_rate)",
    "duplicate_step": "line 3, column 1 (step)",
    "empty": "is empty",
    "header_only": "line 1: there are no rows",
    "nan_negative": "line 2, column 2 (request_rate)",
    "repeated_header": "line 3, column 1 (step)",
    "short_row": "line 3, column 3 (node_0_cpu)",
}


def test_each_damaged_step_table_reads_right_or_names_its_place(samples, tqperf):
    files = {path.stem: path for path in (samples / "load-traces" / "damaged").iterdir()}
    assert files.keys() == DAMAGED.keys()
    for name, expected in DAMAGED.items():
        if isinstance(expected, str):
            finished = tqperf("replay", files[name], "--dry-run")
            assert (finished.status, expected in finished.err) == (2, True), name
            continue
        rates, nodes, warning = expected
        table = read_step_table(files[name])
        assert ([step.request_rate for step in table], table.step(0).nodes) == (rates, nodes), name
        assert table.step(0).p99_latency_s is None
        assert [warning in text for text in table.warnings] == [True] * bool(warning), name


def test_a_step_table_wraps_around_and_cannot_be_changed(tmp_path):
    (tmp_path / "t.csv").write_text("step,request_rate,latency_injection,node_0_cpu\n1,5,20,0.5\n3,7,,\n")
    table = read_step_table(tmp_path / "t.csv", missing_steps="hold")
    assert len(table) == 3
    assert [table.step(i).request_rate for i in (0, 1, 2, 3, -1)] == [5, 5, 7, 5, 7]
    assert table.step(1, offset=4).number == 3
    assert [(step.latency_injection_s, len(step.nodes)) for step in table] == [(0.02, 1), (0.02, 0), (None, 0)]
    with pytest.raises(dataclasses.FrozenInstanceError):
        table.step(0).request_rate = 1
    with pytest.raises(TypeError):
        table.step(0).nodes["node_0_cpu"] = 1


@given(tenths=st.lists(st.integers(0, 50), min_size=1, max_size=40), loop=st.integers(1, 3))
def test_fractions_of_a_request_are_carried_forward(tmp_path_factory, tenths, loop):
    tenths = [10, *tenths]
    path = tmp_path_factory.getbasetemp() / "fractions.csv"
    path.write_text("request_rate\n" + "".join(f"{rate / 10}\n" for rate in tenths))
    due = read_schedule(path, Shaping(loop=loop)).due_s
    for end in range(1, len(tenths) * loop + 1):
        assert (due < end).sum() == int(Fraction(sum((tenths * loop)[:end]), 10))


def test_steps_are_cut_sped_up_and_looped_with_their_delays_and_observations(schedule_of):
    text = "request_rate,latency_injection,p99_latency\n9,0,1\n1,30,200\n2,,\n9,0,1\n"
    schedule = schedule_of(text, step_s=2, start_s=2, duration_s=3, speedup=2, loop=2)
    assert schedule.due_s.tolist() == [0, 0.5, 1, 1.25, 1.5, 2, 2.5, 2.75]
    assert schedule.injection_s.tolist() == [0.03, 0.03, 0, 0] * 2
    assert [(row.start_s, row.end_s, row.p99_latency_s) for row in schedule.observed] == [(0, 1, 0.2), (1.5, 2.5, 0.2)]
    assert (schedule.description.span_s, schedule.description.input_tokens) == (3, None)


def test_poisson_arrivals_follow_the_seed_and_the_rate(schedule_of):
    one, same, other = (schedule_of("request_rate\n0\n4000\n", poisson=True, seed=seed).due_s for seed in (1, 1, 2))
    assert one.tolist() == same.tolist() != other.tolist()
    assert len(one) == pytest.approx(4000, rel=0.06) and one.min() >= 1
    assert np.diff(one).std() == pytest.approx(1 / 4000, rel=0.1)


def test_the_window_comes_first_then_the_speed_up_then_the_cap_then_laps(schedule_of):
    trace = mooncake(5000, 6000, 8000, 108_000, 110_000, 111_000)
    schedule = schedule_of(trace, start_s=1, duration_s=105, speedup=2, max_gap_s=4, loop=2)
    assert schedule.due_s.tolist() == [0, 1, 5, 6, 8, 9, 13, 14]
    assert schedule.line.tolist() == [2, 3, 4, 5] * 2
    assert (schedule.description.input_tokens, schedule.description.gaps_capped) == (80, 1)


def test_ties_stay_together_unless_spread(schedule_of):
    trace = mooncake(0, 0, 0, 3000, 3000)
    assert schedule_of(trace).due_s.tolist() == [0, 0, 0, 3, 3]
    assert schedule_of(trace, spread_ties=True).due_s.tolist() == [0, 1, 2, 3, 4.5]
    assert schedule_of(trace, time_unit="s").description.span_s == 3000


def test_burstgpt_is_rebased_and_its_failed_requests_are_counted(schedule_of):
    trace = BURSTGPT + "".join(
        f"{t},,3,GPT-4,7,{out},0,API log\n" for t, out in ((19440110.0, 5), (19440111, 0), (19440170, 1))
    )
    schedule = schedule_of(trace, bytes_per_token=100, max_request_mib=1000 / 2**20 + 1e-4)
    assert (schedule.due_s.tolist(), schedule.description.skipped) == ([0, 60], 1)
    assert (schedule.bytes.tolist(), schedule.description.size_capped) == ([1104, 800], 1)
    assert len(schedule_of(trace, keep_failed=True)) == 3


@pytest.mark.parametrize(
    "times",
    [
        ("2024-05-10 00:00:00+00:00", "2024-05-10 00:00:01.009930+00:00"),
        ("2023-11-16 18:15:46.6805900", "2023-11-16 18:15:47.6905200"),
        ("2024-05-10T02:00:00+02:00", "2024-05-10 00:00:01.00993"),
        ("16.11.2023 18:15:46", "16.11.2023 18:15:47.00993"),
    ],
)
def test_azure_times_keep_their_microseconds(schedule_of, times):
    assert schedule_of(AZURE + "".join(f"{time},3,4\n" for time in times)).due_s.tolist() == [0, 1.00993]


def test_a_late_window_of_a_long_trace_is_exact(schedule_of):
    for trace in (
        mooncake(*range(0, 6_000_000, 1000)),
        "Timestamp,Request tokens,Response tokens\n" + "".join(f"{t},1,1\n" for t in range(6000)),
    ):
        schedule = schedule_of(trace, start_s=3900, duration_s=1500)
        assert schedule.due_s.tolist() == list(range(1500))
        assert schedule.line[0] == 3901 + trace.startswith("T")


def test_a_missing_output_length_is_unknown_not_zero(schedule_of):
    schedule = schedule_of('{"timestamp": 0, "input_length": 4}\n\n{"timestamp": 1e3, "input_length": 4.0}')
    assert (schedule.description.output_tokens, schedule.line.tolist()) == (None, [1, 3])
    assert "no output_length" in schedule.warnings[0]


@pytest.mark.parametrize(
    ("text", "shaping", "message"),
    [
        (mooncake(0) + '{"input_length": 4}', {}, "line 2, key 'timestamp': it is missing"),
        (mooncake(0) + '{"timestamp": 5, "input_le', {}, "line 2, column 18: each line must be one whole JSON object"),
        (mooncake(0, 9, 8), {}, "line 3, key 'timestamp': time goes back"),
        (mooncake(0, float("nan")), {}, "line 2, key 'timestamp': nan is not a finite"),
        (mooncake(1.7e18), {}, "too large for a time in ms"),
        ('[{"timestamp": 0, "input_length": 1}]', {}, "line 1: each line must be one JSON object"),
        (mooncake(0, 9), {"start_s": 5}, "The trace ends at 0.009 s"),
        (AZURE + "2024-01-01,1,1\n,1,1\n", {}, r"line 3, column 1 \(TIMESTAMP\): a value is needed"),
        (AZURE + "2024-01-01,1,-1\n", {}, r"line 2, column 3 \(GeneratedTokens\): a token count"),
        (AZURE + "45246.7,1,1\n", {}, "Give --time-unit"),
        (BURSTGPT + "1,,3,GPT-4,7,0,0,API log\n", {}, "every request of the window as failed"),
        ("request_rate\n-5\n", {}, "line 2, column 1 .* is negative"),
        ("request_rate,latency_injection\n1,1e9\n", {}, "line 2, column 2 .* above the limit"),
        ("request_rate\n0\n", {}, "no request at all"),
        ("request_rate\n1e300\n", {}, "more than 10,000,000 requests"),
        ("step,request_rate\n0,1\n99999999999,1\n", {}, "line 3.*limit"),
        ("request_rate\n1\n", {"start_s": 1}, "before the window starts"),
        ("request_rate\n1\n", {"speedup": float("nan")}, "--speedup must lie between"),
        ("when,size\n1,2\n", {}, "no header with 'request_rate'"),
    ],
)
def test_a_bad_trace_or_setting_is_refused_with_its_cause(schedule_of, text, shaping, message):
    with pytest.raises(InputError, match=message):
        schedule_of(text, **shaping)


def test_the_default_trace_is_labelled_as_generated(tqperf):
    finished = tqperf("replay", "--dry-run", "--duration", "2s", "--speedup", 2)
    assert finished.status == 0
    assert "generated, not measured" in finished.out and "8 requests" in finished.out
