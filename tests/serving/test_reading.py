import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.sweeps import aiperf, job, vllm, write

from tqperf.errors import InputError
from tqperf.results.points import POINTS
from tqperf.serving import rank, read_sweep
from tqperf.serving.records import read_records

# tool, concurrency, rate, nominal lengths, status, failed, output tokens/s, median or mean TTFT, tokens/s per user
FILES = {
    "dstack_2024_17_of_1000_completed.json": ("vllm", None, 1000, None, None, "failed", 983, 0, None, None),
    "dstack_2024_rate16.json": ("vllm", None, 16, None, None, "ok", 0, 1198.888, 1.486394, 9.386),
    "inferencex_variant_seconds.json": ("vllm", 16, None, None, None, "ok", 0, 95.416, 3.138, 7.09),
    "datacrunch_deepseek_dp_mla_output.jsonl": ("sglang", None, None, 1, 512, "ok", None, 12412.395, 10.0141, None),
    "datacrunch_llama_3_3_70b_offline_output.jsonl": (
        "sglang",
        None,
        None,
        1024,
        1024,
        "ok",
        None,
        4520.7,
        91.28,
        None,
    ),
    "qwen_c1_aiperf.json": ("aiperf", 1, None, 100, 200, "ok", 0, 50.082, 0.030815, 54.95),
    "qwen_c4_aiperf.json": ("aiperf", 4, None, 100, 200, "ok", 0, 194.506, 0.049838, 53.87),
    "early_records_11_errors_aiperf.json": ("aiperf", 100, None, None, 250, "partial", 11, 2320.72, 2.3432, 36.02),
    "CONSTRUCTED_flat_old_genai_perf.json": ("genai-perf", 1, None, 100, 200, "ok", None, 50.082, 0.030815, 54.95),
    "CONSTRUCTED_rate_genai_perf.json": ("genai-perf", None, 1, 100, 200, "ok", None, 194.506, 0.049838, 53.87),
}


def test_every_public_file_reads_correctly(samples):
    sweep = read_sweep([samples / "serving" / "files"])
    firsts = {os.path.basename(point.source): point for point in sweep.points if point.line == 1}
    assert (firsts.keys(), len(sweep.points)) == (FILES.keys(), 16)
    for name, p in firsts.items():
        ttft = p.ttft_s.get("mean", p.ttft_s.get("p50"))
        assert (p.tool, p.concurrency, p.request_rate, p.isl, p.osl, p.status, p.failed) == FILES[name][:7], name
        for value, expected in zip((p.output_tps, ttft, p.tps_per_user), FILES[name][7:], strict=True):
            assert value == (expected and pytest.approx(expected, rel=3e-3)), name
        assert (p.job, p.gpus) == (None, None)
    assert sweep.warnings == ["Job 1004 has no results (planned concurrencies: 8, 32, 64)."]


def test_public_jobs_give_their_topology(samples):
    sweep = read_sweep([samples / "serving" / "jobs"])
    assert {(p.job, p.tool, p.topology, p.frontends, p.gpus, p.gpus_source) for p in sweep.points} == {
        ("1001", "vllm", "3P1D", 1, 8, "workers"),
        ("1002", "vllm", "2P2D", 1, 8, "workers"),
        ("1003", "vllm", "1P3D", 1, 8, "workers"),
        ("1006", "sa-bench", "1P1D", None, 8, "file name"),
        ("1008", "genai-perf", "1P1D", None, None, None),
    }
    assert sweep.warnings == ["Job 1009 has no results."]


@pytest.mark.parametrize(
    "join",
    [
        lambda records: "\n".join(map(json.dumps, records)),
        lambda records: "".join(map(json.dumps, records)),
        lambda records: "\ufeff" + "\r\n".join(json.dumps(record, indent=2) for record in records),
        lambda records: json.dumps(records, indent=2),
        lambda records: f"```json\n// from [node 1\n# again\n{json.dumps(records, indent=2)}\n```\n",
        lambda records: json.dumps(records, indent=2).replace("\n  }", ",\n  }"),
    ],
)
def test_appended_records_and_arrays_give_every_point_and_reruns_are_kept(tmp_path, join):
    sweep = read_sweep([write(tmp_path / "r.json", join([vllm(8), vllm(8), vllm(16)]))])
    assert ([point.concurrency for point in sweep.points], sweep.warnings) == ([8, 8, 16], [])
    assert len({point.point_id for point in sweep.points}) == 3


def test_a_null_concurrency_and_infinity_are_an_unlimited_load(tmp_path, tqperf):
    record = vllm(None, request_rate=float("inf"), p99_ttft_ms=float("nan"))
    finished = tqperf("serving", job(tmp_path, 1, record, vllm(8)), "--format", "json")
    point = finished.json["points"][-1]
    assert (point["concurrency"], point["request_rate"], point["arrivals"]) == (None, None, "unlimited")
    assert point["ttft_s"] == {"mean": 0.1}
    assert "Infinity" not in finished.out and "NaN" not in finished.out


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (f"{json.dumps(vllm(1))}\n{json.dumps(vllm(9))[:90]}\n{json.dumps(vllm(2))}\n", 2),
        (f"{json.dumps(vllm(1))}\n{json.dumps(vllm(9))[:90]}{json.dumps(vllm(2))}\n", 2),
        (f"started at noon\n{json.dumps(vllm(1))}\n{json.dumps(vllm(2))}\n", 1),
        (json.dumps([vllm(1), vllm(2), vllm(9)], indent=1)[:-30], 34),
        (json.dumps([vllm(1), vllm(2)])[:-1], 1),
    ],
    ids=["cut line", "appended to a cut line", "stray line", "cut array", "array without its end"],
)
def test_a_cut_file_keeps_its_whole_records_and_names_the_line(tmp_path, text, line):
    sweep = read_sweep([write(tmp_path / "r.jsonl", text)])
    assert [point.concurrency for point in sweep.points] == [1, 2]
    assert [f"r.jsonl, line {line}:" in warning for warning in sweep.warnings] == [True]


@given(cut=st.integers(0, 1095), indent=st.sampled_from([None, 2]))
def test_wherever_a_file_is_cut_only_whole_records_come_out(tmp_path_factory, cut, indent):
    records = [vllm(number, extra={"nested": [{"a": 1}]}) for number in range(3)]
    texts = [json.dumps(record, indent=indent) for record in records]
    path = write(tmp_path_factory.getbasetemp() / "cut.json", "".join(texts)[:cut])
    warnings = []
    assert [record for _, record in read_records(str(path), warnings)] == records[: cut // len(texts[0])]
    assert len(warnings) == (cut == 0 or cut % len(texts[0]) != 0)


def test_stray_notes_and_bad_files_never_hide_the_rest(tmp_path):
    folder = job(tmp_path, 7, vllm())
    results = folder / "vllm_isl_512_osl_128"
    write(results / "NOTES.txt", "rerun on Monday")
    write(folder / "node01_config.json", {"tp": 4})
    bad = {"notes.json": '{"todo": 1}', "empty.json": "", "deep.json": '{"a":' * 100_000, "list.json": "[1, 2]"}
    for name, text in bad.items():
        write(results / name, text)
    (results / "binary.json").write_bytes(b"\xff\xfe\x00")
    os.mkfifo(results / "pipe.json")
    (results / "loop").symlink_to(folder)
    sweep = read_sweep([tmp_path, folder, results / "result_0.json"])
    assert len(sweep.points) == 1
    for name in (*bad, "binary.json", "pipe.json"):
        assert sum(name in warning for warning in sweep.warnings) == 1
    assert len(sweep.warnings) == 6


def test_an_archive_beside_the_jobs_is_named_and_a_folder_of_older_jobs_is_read(tmp_path):
    job(tmp_path, 7, vllm())
    job(tmp_path / "archive" / "2024", 3, vllm())
    (tmp_path / "5_1P_1D_20240101_000000.tar.gz").write_bytes(b"\x1f\x8b")
    sweep = read_sweep([tmp_path])
    assert [point.job for point in sweep.points] == ["3", "7"]
    assert ["000000.tar.gz is an archive" in warning for warning in sweep.warnings] == [True]


def test_a_subfolder_per_load_is_read_without_its_raw_exports(tmp_path):
    results = job(tmp_path, 7) / "gap_isl_100_osl_200"
    for load in (1, 16):
        write(results / str(load) / "profile_export_aiperf.json", aiperf({"loadgen": {"concurrency": load}}))
        write(results / str(load) / "inputs.json", "{cut")
        write(results / str(load) / "profile_export.jsonl", {"metadata": {}})
    sweep = read_sweep([tmp_path])
    assert [(p.job, p.concurrency, p.isl, p.gpus) for p in sweep.points] == [("7", 1, 100, 8), ("7", 16, 100, 8)]
    assert sweep.warnings == []
    assert read_sweep([results / "16" / "profile_export_aiperf.json"]).points == sweep.points[1:]


def test_a_newer_job_keeps_results_below_logs_and_lists_what_it_planned(tmp_path):
    resources = {"mode": "aggregated", "gpus_per_node": 4, "agg_nodes": 2, "agg_workers": 1, "decode_nodes": 9}
    plan = {"isl": "512", "osl": "128", "concurrencies": "8x32x64"}
    write(tmp_path / "42" / "42.json", {"version": "1.0", "run_metadata": resources, "profiler_metadata": plan})
    write(tmp_path / "42" / "logs" / "n1_agg_w0.out", "")
    write(tmp_path / "42" / "logs" / "sa-bench_custom_chat" / "r.json", vllm(32))
    sweep = read_sweep([tmp_path])
    (point,) = sweep.points
    assert (point.job, point.topology, point.gpus, point.gpus_source) == ("42", "1A", 8, "nodes")
    assert (point.tool, point.dataset, point.isl, point.measured_isl) == ("sa-bench", "chat", None, 512)
    assert [missing.concurrencies for missing in sweep.missing] == [[8, 64]]
    assert read_sweep([tmp_path / "42" / "logs"]).points == sweep.points


def test_the_gpu_option_outranks_metadata_which_outranks_file_names(tmp_path):
    write(job(tmp_path, 1) / "vllm_isl_1_osl_1" / "r_ctx2_gen2.json", vllm())
    write(tmp_path / "loose_gpus_12.json", vllm(16))

    def counts(*gpus):
        return {point.job: (point.gpus, point.gpus_source) for point in read_sweep([tmp_path], gpus).points}

    assert counts() == {"1": (8, "workers"), None: (12, "file name")}
    assert counts(2, "1=6") == {"1": (6, "option"), None: (2, "option")}
    assert "a file name says 4" in read_sweep([tmp_path]).warnings[0]
    for wrong in ("0", "eight", "9=8"):
        with pytest.raises(InputError, match="--gpus"):
            counts(wrong)


def test_recent_aiperf_gives_the_profiling_phase_in_its_stated_units_and_nothing_private(tmp_path):
    config = {
        "models": {"items": [{"name": "example/model"}]},
        "endpoint": {"urls": ["http://private-host"]},
        "datasets": [{"prompts": {"isl": {"mean": 512.0}, "osl": 128}}],
        "phases": [{"name": "warmup", "concurrency": 2}, {"name": "profiling", "rate": 3.5, "concurrency": 64}],
    }
    (point,) = read_sweep([write(tmp_path / "r.json", aiperf(config, was_cancelled=True))]).points
    assert (point.model, point.isl, point.osl, point.status) == ("example/model", 512, 128, "partial")
    assert (point.concurrency, point.request_rate, point.tps_per_user) == (64, 3.5, 50)
    assert (point.ttft_s["p99"], point.itl_s["mean"]) == pytest.approx((0.5, 0.04))
    assert "private-host" not in repr(point)


def test_aiperf_without_a_success_has_failed_and_an_unknown_unit_is_refused(tmp_path):
    write(tmp_path / "a.json", {"input_config": {}, "error_summary": [{"count": 4}]})
    write(tmp_path / "b.json", aiperf({}, inter_token_latency={"unit": "ticks", "avg": 3}))
    sweep = read_sweep([tmp_path])
    assert [(point.status, point.failed) for point in sweep.points] == [("failed", 4)]
    assert "b.json, line 1" in sweep.warnings[0] and "'ticks'" in sweep.warnings[0]


def test_sglang_gives_its_cap_not_its_measured_concurrency(tmp_path):
    server = {"decode": [{"model_path": "example/model", "tp_size": 4, "dp_size": 2}]}
    extra = {"total_output_tokens_retokenized": 1, "concurrency": 7.7, "random_input_len": 1024, "server_info": server}
    record = vllm(8, model_id=None, dataset_name="sharegpt", request_rate="trace", p99_e2e_latency_ms=900) | extra
    (point,) = read_sweep([write(tmp_path / "r.jsonl", record)]).points
    assert (point.tool, point.model, point.concurrency, point.isl) == ("sglang", "example/model", 8, None)
    assert (point.arrivals, point.tp_size, point.e2e_s) == ("trace", 4, {"p99": 0.9})


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["avg", "unit", "phases"]), inner),
    max_leaves=4,
)


@given(changes=st.dictionaries(st.sampled_from(sorted({*vllm(), *aiperf({})})), ANY_JSON, max_size=4))
def test_values_of_any_type_give_storable_points_or_warnings(tmp_path_factory, changes):
    path = write(tmp_path_factory.getbasetemp() / "any.json", [vllm(), vllm() | changes, aiperf({}) | changes])
    ranking = rank(read_sweep([path], gpus=[8]), ["ttft.p99<=2s"])
    assert POINTS.to_arrow(ranking.sweep.points).num_rows + len(ranking.sweep.warnings) == 3


def test_no_points_at_all_is_an_error_that_says_what_was_seen(tmp_path, tqperf):
    job(tmp_path / "jobs", 9)
    finished = tqperf("serving", tmp_path / "jobs", tmp_path / "typo", "--format", "json")
    assert (finished.status, finished.json["status"]) == (2, "failed")
    assert "Job 9 has no results" in finished.err and "typo is not a file" in finished.err
    assert not (tmp_path / "results").exists()
