"""What a result says about itself: streaming, data set and units, in each tool's words."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.sweeps import aiperf, guidellm, job, vllm, write

from tqperf.errors import InputError
from tqperf.results.points import POINTS
from tqperf.serving import rank, read_sweep

FOUR = {"type_": "concurrent", "streams": 4, "max_concurrency": 4}
SGLANG = {"total_output_tokens_retokenized": 1}
WHOLE = {"unit": "ms", "avg": 9000.0, "p50": 9000.0}
UNSTREAMED = {"request_latency": WHOLE, "inter_token_latency": None, "inter_chunk_latency": None}
AT_ONCE = {"median_ttft_ms": 8999.0, "median_e2e_latency_ms": 9000.0, "mean_itl_ms": 0.0, "mean_tpot_ms": 0.01}


@pytest.fixture
def read(tmp_path):
    return lambda *records, **options: read_sweep([write(tmp_path / "r.json", list(records))], [1], **options)


@pytest.mark.parametrize(
    "record",
    [
        aiperf({"endpoint": {"streaming": False}}, time_to_first_token=WHOLE, request_latency=WHOLE),
        aiperf({"streaming": False}, time_to_first_token=WHOLE, request_latency=WHOLE),
        aiperf({"endpoint": {}}, time_to_first_token=None, **UNSTREAMED),
        vllm(streaming="False", mean_e2el_ms=9000),
        vllm(disable_stream=True, mean_e2el_ms=9000) | SGLANG,
        vllm() | SGLANG | AT_ONCE,
        guidellm("0.7", FOUR, stream=False),
        guidellm("0.4", FOUR, stream=False),
    ],
)
def test_without_streaming_only_the_whole_latency_is_known(read, record):
    ranking = rank(read(record))
    (point,) = ranking.sweep.points
    assert (point.streaming, point.ttft_s, point.tpot_s, point.itl_s, point.tps_per_user) == (False, {}, {}, {}, None)
    assert point.e2e_s and point.output_tps
    assert ranking.fronts[0].best is None and "1 of 1 points not streamed" in ranking.warnings[0]


def test_streamed_and_unstreamed_results_are_two_workloads_and_one_token_proves_nothing(read):
    fronts = rank(read(vllm(1), vllm(2, stream="false"), vllm(3, total_output_tokens=100) | AT_ONCE)).fronts
    assert [(front.workload, bool(front.points[0].ttft_s)) for front in fronts] == [
        ("ISL about 512, OSL about 128", True),
        ("ISL about 512, OSL about 128, not streamed", False),
        ("ISL about 512, OSL about 1", True),
    ]


def test_a_long_prefill_before_a_short_answer_keeps_its_latencies(read):
    (point,) = read(vllm(total_output_tokens=400, median_tpot_ms=0.3, request_rate=" inf ") | AT_ONCE).points
    assert (point.streaming, point.ttft_s["p50"], point.arrivals) == (None, 8.999, "unlimited")


@pytest.mark.parametrize(
    ("record", "dataset", "isl"),
    [
        (aiperf({"datasets": [{"type": "public", "dataset": "gsm8k", "hf_subset": "main"}]}), "gsm8k main", None),
        (aiperf({"datasets": [{"type": "file", "path": "/private/chat.jsonl"}]}), "chat.jsonl", None),
        (aiperf({"datasets": [{"type": "file", "records": [{"text": "private"}]}]}), "unnamed data set", None),
        (aiperf({"datasets": [{"name": "main", "type": "synthetic", "prompts": {"isl": 64}}]}), None, 64),
        (aiperf({"input": {"public_dataset": "sharegpt"}}), "sharegpt", None),
        (aiperf({"input": {"file": "private/a.jsonl", "synthetic_tokens": {"mean": 550}}}), "a.jsonl", None),
        (aiperf({"input": {"file": "", "prompt_source": "synthetic", "synthetic_tokens": {"mean": 550}}}), None, 550),
        (aiperf({"prompt_source": "dataset", "input_dataset": "openorca"}), "openorca", None),
        (aiperf({"prompt_source": "synthetic", "input_dataset": "openorca"}), None, None),
        (vllm(dataset_name="sharegpt", dataset_path="/private/v3.json"), "sharegpt", None),
        (vllm(dataset_name="hf", dataset_path="example/questions"), "example/questions", None),
        (vllm(dataset_name="random", random_input_len="512", random_range_ratio="0"), None, 512),
        (vllm(dataset_name="random", random_input_len=512, random_range_ratio=0) | SGLANG, "range ratio 0", 512),
        (vllm(dataset_name="random-image", random_input_len=512) | SGLANG, "random-image", 512),
        (guidellm("0.3", FOUR, data="https://private-host/chat.csv?token=private"), "chat.csv", None),
        (guidellm("0.3", FOUR, data="['a private prompt']"), "unnamed data set", None),
        (guidellm("0.4", FOUR, data='{"prompt_tokens": 64, "prompt_tokens_max": 99}'), None, 64),
        (guidellm("0.7", FOUR, data={"kind": "huggingface", "source": "example/news"}), "example/news", None),
        (
            guidellm("0.7", FOUR, data={"kind": "synthetic_text", "first_prompt_tokens": 9, "prompt_tokens": 64}),
            None,
            64,
        ),
    ],
)
def test_the_data_set_comes_from_the_file_without_its_private_parts(read, record, dataset, isl):
    (point,) = read(record).points
    assert (point.dataset, point.isl) == (dataset, isl)
    assert "private" not in repr(vars(point) | {"source": None, "folder": None})


def unitless(ttft, tpot):
    return vllm(mean_ttft_ms=None, p99_ttft_ms=None, mean_tpot_ms=None, mean_ttft=ttft, mean_tpot=tpot)


def test_latencies_without_a_unit_are_said_to_be_taken_as_seconds(read):
    ranking = rank(read(unitless(0.1, 0.01)))
    assert (ranking.fronts[0].best.tps_per_user, ranking.fronts[0].best.assumed_unit) == (100, "s")
    assert ["no unit, which are taken as seconds" in warning for warning in ranking.warnings] == [True]
    assert rank(read(unitless(0.1, 0.01), time_unit="s")).warnings == []
    with pytest.raises(InputError, match="--time-unit"):
        read(vllm(), time_unit="ticks")


def test_a_point_that_is_implausible_in_seconds_waits_for_its_unit(tqperf, tmp_path):
    folder = job(tmp_path, 1, unitless(100, 2))
    doubted = tqperf("serving", folder, "--format", "json").json
    assert (doubted["new_points"], doubted["fronts"][0]["best"]) == (0, None)
    assert "--time-unit" in doubted["warnings"][0]
    told = tqperf("serving", folder, "--time-unit", "ms", "--format", "json").json
    (point,) = told["points"]
    assert (told["new_points"], told["warnings"], point["point_id"]) == (1, [], doubted["points"][0]["point_id"])
    assert (point["ttft_s"], point["tps_per_user"], point["itl_s"]) == ({"mean": 0.1}, 500, {"mean": 0.009})


@pytest.mark.parametrize(("layout", "output_tps"), [("0.3", 384), ("0.4", 392), ("0.7", 392)])
def test_a_guidellm_report_gives_a_point_for_each_benchmark(read, layout, output_tps):
    strategies = ({"type_": "synchronous"}, FOUR, {"type_": "poisson", "rate": 2.5}, {"type_": "throughput"})
    sweep = read(guidellm(layout, *strategies))
    assert [point.load for point in sweep.points] == [
        "concurrency 1",
        "concurrency 4",
        "2.5 requests/s",
        "unlimited load",
    ]
    point = sweep.points[0]
    assert (point.tool, point.model, point.isl, point.osl) == ("guidellm", "example/model", 512, 128)
    assert (point.status, point.completed, point.failed, point.measured_isl) == ("ok", 90, 0, 513)
    assert (point.output_tps, point.tps_per_user, point.e2e_s["mean"], point.itl_s) == (output_tps, 50, 2.6, {})
    assert point.ttft_s == {"mean": 0.06, "p50": 0.06, "p0.1": 0.015, "p5": 0.03, "p99": 0.12, "p99.9": 0.18}
    assert (point.measured_at.isoformat(), sweep.warnings) == ("2025-01-01T12:00:00+00:00", [])


@pytest.mark.parametrize("start", [1_735_732_800_000, "1735732800", "2025-01-01T13:00:00+01:00"])
def test_guidellms_start_is_read_in_any_unit(read, start):
    report = guidellm("0.7", FOUR)
    report["benchmarks"][0]["start_time"] = start
    assert read(report).points[0].measured_at.isoformat() == "2025-01-01T12:00:00+00:00"


@pytest.mark.parametrize("respell", [str.upper, " {} ".format, "{}.".format])
def test_a_keyword_is_read_however_it_is_spelled(read, respell):
    records = guidellm("0.7", {"type_": respell("synchronous")}), vllm(2, request_rate=respell("inf"))
    found = {(point.concurrency, point.arrivals) for point in read(*records).points}
    assert found == {(1, "unlimited"), (2, "unlimited")}


def test_a_model_that_the_server_chose_is_taken_from_guidellms_requests(read):
    report = guidellm("0.4", FOUR)
    report["benchmarks"][0]["config"]["backend"]["model"] = None
    report["benchmarks"][0]["requests"] = {"successful": [{"request_args": str({"body": {"model": "example/other"}})}]}
    assert read(report).points[0].model == "example/other"


def test_guidellms_errors_count_and_a_bad_benchmark_costs_only_itself(read):
    damaged = guidellm("0.7", FOUR, errored=3)
    damaged["benchmarks"].append({"metrics": None})
    oldest = {"benchmarks": [{"benchmarks": [{"mode": "synchronous", "results": []}]}]}
    sweep = read(damaged, guidellm("0.4", FOUR, successful=0, errored=90), oldest, {"benchmarks": [{"name": "a"}]})
    assert [(point.status, point.failed) for point in sweep.points] == [("partial", 3), ("failed", 90)]
    causes = ("neither a throughput", "GuideLLM 0.1", "not a result of a known tool")
    assert all(cause in warning for cause, warning in zip(causes, sweep.warnings, strict=True))


@given(data=st.data(), layout=st.sampled_from(["0.3", "0.4", "0.7"]))
def test_any_value_anywhere_in_a_guidellm_report_is_survived(tmp_path_factory, data, layout):
    def slots(value):
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield value, key
            yield from slots(value[key])

    report = guidellm(layout, dict(FOUR))
    parent, key = data.draw(st.sampled_from(list(slots(report))))
    parent[key] = data.draw(st.sampled_from([None, True, -1, 1e308, 10**400, "\ud800", [], [[]], {}, {"a": 1}]))
    ranking = rank(read_sweep([write(tmp_path_factory.getbasetemp() / "odd.json", [vllm(), report])], [1]))
    assert POINTS.to_arrow(ranking.sweep.points).num_rows + len(ranking.sweep.warnings) == 2


def test_the_shared_samples_give_their_right_answers(samples):
    folder = samples / "misreads"
    (point,) = read_sweep([folder / "genai_perf_no_streaming.json"]).points
    assert (point.streaming, point.ttft_s, point.e2e_s) == (False, {}, {"mean": 9, "p99": 19})
    (point,) = read_sweep([folder / "guidellm_report.json"]).points
    assert (point.output_tps, point.ttft_s, point.concurrency) == (250, {"mean": 0.04}, 4)
    fronts = rank(read_sweep([folder / "aiperf_datasets"], [1])).fronts
    assert [(front.best.dataset, front.best.output_tps) for front in fronts] == [("aimo", 180), ("sharegpt", 170)]
