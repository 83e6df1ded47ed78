"""Which results belong together: each counts once, in its own deployment."""

import json
import shutil
from pathlib import Path

import pytest
from support.sweeps import aiperf, job, sglang, swept, vllm, write, write_all

from tqperf.serving import read_sweep

SINGLE = {"hw": "h200", "framework": "vllm", "precision": "fp8", "tp": 8, "ep": 1, "dp_attention": "false"}
SPLIT = {
    "hw": "gb200",
    "framework": "dynamo",
    "is_multinode": True,
    "num_prefill_gpu": 4,
    "num_decode_gpu": 8,
    "prefill_tp": 2,
    "prefill_num_workers": 2,
    "decode_tp": 8,
    "decode_ep": 8,
    "decode_num_workers": 1,
}


def aggregate(layout, tps=1000.0):
    prefill, decode = layout.get("num_prefill_gpu"), layout.get("num_decode_gpu")
    total = prefill + decode if prefill else layout["tp"]
    return layout | {
        "model": "example/model",
        "conc": 8,
        "isl": 512,
        "osl": 128,
        "mean_ttft": 0.1,
        "mean_tpot": 0.01,
        "tput_per_gpu": 5 * tps / total,
        "output_tput_per_gpu": tps / (decode or total),
        "input_tput_per_gpu": 4 * tps / (prefill or total),
    }


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")


def read(files, *gpus):
    return read_sweep([write_all(Path(), files)], gpus)


def test_a_sweeps_summary_adds_only_the_runs_whose_file_is_gone():
    files = swept(1, 800, 800, 700)
    del files[next(path for path in files if path.endswith("run=1.json"))]
    sweep = read(files)
    assert sorted((point.repeat, Path(point.source).name) for point in sweep.points) == [
        (0, "run=0.json"),
        (1, "summary.json"),
        (2, "run=2.json"),
    ]
    assert sweep.warnings == []


def test_copies_anywhere_give_way_to_their_original():
    first, second = vllm(duration=12.345678), vllm(tps=500)
    files = {"tp4/a.json": first, "tp8/a.json": second, "all/both.json": [first, second], "latest/a.json": first}
    sweep = read(files | {"tp8/twice.jsonl": 2 * json.dumps(vllm(duration=1.23456))})
    assert [(point.folder, point.output_tps) for point in sweep.points] == [("tp4", 1000), ("tp8", 500), ("tp8", 1000)]
    assert ["Copies in other folders count once: 3" in warning for warning in sweep.warnings] == [True]


def test_a_copy_or_an_aggregate_that_is_read_later_is_not_stored_again(tqperf):
    folder = job(Path("jobs"), 7, vllm())
    shutil.copytree(folder / "vllm_isl_512_osl_128", "copied")
    later = write(Path("agg.json"), aggregate(SINGLE)), write(Path("rerun.json"), vllm(duration=12.9))
    counts = [tqperf("serving", path, "--format", "json").json["new_points"] for path in (folder, "copied", *later)]
    assert counts == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("folder", "deployment", "isl", "dataset"),
    [
        ("BENCH--max_concurrency=8-num_prompts=80", "tp2", None, None),
        ("BENCH--max-concurrency=8-num-prompts=80-seed=3", "tp2", None, None),
        ("SERVE--max_num_seqs=32-port=8001-BENCH--request_rate=inf", "tp2/max_num_seqs=32", None, None),
        ("SERVE--kv-cache-dtype=fp8/max_concurrency=8", "tp2/kv_cache_dtype=fp8", None, None),
        ("SERVE--eager-BENCH--low-WL--max_concurrency=8", "tp2/eager", None, None),
        ("BENCH--dataset_name=random-mm-random-input-len=512", "tp2", 512, "random-mm"),
        ("BENCH--input_len=512-random_prefix_len=100-num_prompts=80", "tp2", 512, "random_prefix_len=100"),
    ],
)
def test_a_sweeps_parameters_go_to_the_deployment_the_workload_or_neither(folder, deployment, isl, dataset):
    (point,) = read(swept(1, 800, folder=folder)).points
    assert (point.folder, point.isl, point.dataset) == (deployment, isl, dataset)


def test_a_named_workload_is_known_by_its_parameters():
    (point,) = read(swept(1, 800, folder="BENCH--cached", **{"random-input-len": 64, "random_prefix_len": 9})).points
    assert (point.folder, point.isl, point.dataset) == ("tp2", 64, "random_prefix_len=9")


def test_each_row_names_its_own_file_and_a_parameter_takes_a_gpu_count(tqperf):
    for size in (1, 2):
        write_all(Path(), swept(1, 100 * size, folder=f"SERVE--tp={size}-BENCH--num_prompts=80"))
    out = tqperf("serving", ".", "--gpus", "tp=1=1", "--gpus", "tp=2=4", "--format", "markdown").out.replace("\\", "")
    assert "the best is SERVE--tp=1-BENCH--num_prompts=80/run=0.json:1, tp2/tp=1 on 1 GPU" in out
    assert "| SERVE--tp=2-BENCH--num_prompts=80/run=0.json:1 | tp2/tp=2 on 4 GPUs" in out


def test_aiperfs_repeats_are_one_deployment_and_one_occasion():
    runs = {f"tp4/profile_runs/run_000{n}/r.json": aiperf({}, start_time=f"2025-01-01T12:0{n}:00") for n in (1, 2)}
    points = read(runs).points
    assert len(points) == 2 and {(point.folder, point.occasion[0]) for point in points} == {("tp4", "sweep ./tp4/")}


@pytest.mark.parametrize(
    ("record", "server"),
    [
        (sglang(tp_size=1, dp_size=1, quantization=None, enable_torch_compile=False, moe_runner_backend="auto"), None),
        (sglang(tag="Eager_2025-01-07_conc8", tp_size=4, enable_dp_attention=True), "eager tp4 dpa"),
        (sglang(disable_radix_cache=True, enable_metrics=True, version="0.5.1"), "disable_radix_cache=true"),
        (
            sglang(prefill=[{"tp_size": 2}] * 2, decode=[{"tp_size": 4, "disaggregation_mode": "decode"}]),
            "2P-tp2 1D-tp4",
        ),
        (vllm(hw="H200", framework="trt", tp="8", ep=8), "h200 trt tp8 ep8"),
    ],
)
def test_a_result_names_its_server(record, server):
    assert read({"r.json": record}).points[0].server == server


def test_servers_in_one_folder_differ_by_their_settings_and_not_by_host_port_or_seed(tqperf, tmp_path):
    shared = {
        "attention_backend": "flashinfer",
        "schedule_policy": "fcfs",
        "speculative_draft_model_path": "/private/d",
    }
    for number, size in enumerate((2048, 2048, 8192)):
        passing = {"host": f"private{number}", "port": 31990 + number, "random_seed": number, "api_key": "private"}
        write(Path(f"{number}.jsonl"), sglang(100 + number, chunked_prefill_size=size, **shared, **passing))
    out = tqperf("serving", ".", "--date", "2025-01-01").out
    assert ": chunked_prefill_size=2048" in out and "flashinfer" not in out
    series = tqperf("check", "--format", "json").json["series"]
    assert sorted(one["points"] for one in series if one["series"].endswith("_tps")) == [1, 2]
    stored = repr(read_sweep(["."]).points) + next((tmp_path / "results").glob("runs/*/points.csv")).read_text()
    assert "private" not in stored and "3199" not in stored


def test_a_layout_in_a_files_name_is_its_own_deployment_and_takes_a_gpu_count():
    files = {"r/m_tep8_conc8.json": vllm(tps=1), "r/m_dep4_conc8.json": vllm(tps=2), "tp4/m_tp4.json": vllm(tps=3)}
    found = {point.configuration for point in read(files, 8, "dep4=4").points}
    assert found == {"r tep8 on 8 GPUs", "r dep4 on 4 GPUs", "tp4 on 8 GPUs"}


def test_aggregates_give_their_own_deployment_wherever_they_lie():
    files = {"agg.json": [aggregate(SINGLE), aggregate(SPLIT, 2400)], "other/agg.json": aggregate(SINGLE, 1100)}
    assert [(p.configuration, p.output_tps, p.output_tps_per_gpu, p.tps_per_user) for p in read(files).points] == [
        ("gb200 dynamo 2P-tp2 1D-tp8-ep8 on 12 GPUs", 2400, 200, 100),
        ("h200 vllm fp8 tp8 on 8 GPUs", 1000, 125, 100),
        ("h200 vllm fp8 tp8 on 8 GPUs", 1100, 137.5, 100),
    ]


def test_an_aggregate_joins_its_result_and_one_whose_gpus_do_not_add_up_is_refused():
    wrong = aggregate(SPLIT, 70) | {"num_decode_gpu": 80}
    sweep = read({"r.json": vllm(tps=1000 / 3), "agg_r.json": aggregate(SPLIT, 1000 / 3), "wrong.json": wrong})
    (point,) = sweep.points
    assert (point.completed, point.gpus, point.isl, point.date_source) == (100, 12, 512, "result")
    assert ["do not add up" in warning for warning in sweep.warnings] == [True]


def test_the_shared_samples_give_their_right_deployments(samples):
    def points(name):
        return read_sweep([samples / "misreads-0.2" / name]).points

    assert len(points("vllm-sweep-twice")) == 4
    assert [(p.configuration, p.concurrency) for p in points("vllm-sweep-folders")] == [("tp2", n) for n in (2, 8, 32)]
    assert len({point.configuration for point in points("sglang-one-folder")}) == 2
