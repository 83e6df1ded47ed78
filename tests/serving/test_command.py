import csv
import io
import json
import shutil
from pathlib import Path

import pyarrow.dataset
import pytest
from support.services import Api
from support.sweeps import job, vllm


@pytest.fixture
def jobs(tmp_path):
    job(tmp_path / "jobs", 9, vllm(32, tps=2000, tpot_ms=20, ttft_p99_ms=3000), vllm(8))
    job(tmp_path / "jobs", 10, vllm(8, tps=800), vllm(16, completed=0))
    return tmp_path / "jobs"


def test_the_summary_names_the_best_configuration_within_the_limits(tqperf, jobs):
    assert "the best is job 9, 1P1D on 8 h100, concurrency 32, with 250.0" in tqperf("serving", jobs).out
    finished = tqperf("serving", jobs, "--slo", "ttft.p99<=2s,tpot.mean<1s")
    assert "is job 9, 1P1D on 8 h100, concurrency 8, with 125.0 tokens/s per GPU and 100.0 per user" in finished.out
    assert (finished.status, "FAILED" in finished.out, "over limit" in finished.out) == (0, True, True)


def test_workloads_without_a_ranking_share_one_line(tqperf, jobs):
    for model in "abc":
        (jobs / f"{model}.json").write_text(json.dumps(vllm(8) | {"model_id": model}))
    out = tqperf("serving", jobs).out
    assert (out.count("be ranked"), out.count("the best is")) == (1, 1)
    assert "No point can be ranked in 3 workloads" in out


def test_points_are_stored_once_and_each_run_renders_from_the_store_alone(tqperf, jobs, tmp_path):
    first = tqperf("serving", next(jobs.glob("9_*")), "--format", "json").json
    moved = jobs.rename(tmp_path / "moved")
    second = tqperf("serving", moved, "--slo", "ttft.p99<=2s", "--gpus", 4, "--format", "json").json
    assert (first["new_points"], second["new_points"], len(second["points"])) == (2, 2, 4)
    parts = list(map(str, (tmp_path / "results").glob("runs/*/points/*.parquet")))
    assert pyarrow.dataset.dataset(parts).count_rows() == 4
    shutil.rmtree(moved)
    again = tqperf("report", second["run_id"], "--output", tmp_path / "out", "--format", "json").json
    assert again | {"files": None} == second | {"files": None}
    assert sorted(Path(file).name for file in again["files"]) == ["pareto-1.png", "points.csv", "report.html"]


@pytest.mark.parametrize("file", ["points/part-00000.parquet", "status.json"])
def test_a_sweep_whose_first_run_is_damaged_can_be_read_again_and_counts_once(tqperf, jobs, tmp_path, file):
    first = tqperf("serving", jobs, "--format", "json").json
    series = tqperf("check", "--format", "json").json["series"]
    (tmp_path / "results" / "runs" / first["run_id"] / file).write_bytes(b"cut")
    assert tqperf("serving", jobs, "--format", "json").json["new_points"] == first["new_points"]
    assert tqperf("check", "--format", "json").json["series"] == series


def test_check_follows_a_configuration_across_jobs_in_the_order_they_ran(tqperf, tmp_path):
    for day in range(1, 17):
        tps = (1000 if day <= 10 else 700) + day * 7 % 5
        job(tmp_path / ("old" if day <= 12 else "new"), 100 + day, vllm(tps=tps, date=f"202501{day:02}-120000"))
    for folder in ("new", "old", "new"):
        assert tqperf("serving", tmp_path / folder).status == 0
    finished = tqperf("check", "--format", "json")
    (change,) = finished.json["changes"]
    assert change["series"] == "serving/example/model/512x128/1P1D-on-8-h100/concurrency-8/output_tps"
    assert (finished.status, change["index"], change["state"], change["bad"]["origin"]) == (
        1,
        10,
        "confirmed",
        "job 111",
    )
    assert tqperf("accept", change["series"], "--reason", "a larger model").status == 0
    assert tqperf("check").status == 0


def test_the_legacy_layout_has_one_value_a_line_and_no_zero_for_a_failure(tqperf, jobs):
    _, legend, newest, oldest = tqperf("serving", jobs, "--format", "legacy").out.split("=" * 16 + "\n")
    assert len(legend.splitlines()) == 2 + len(newest.splitlines())
    assert oldest.splitlines() == [
        *("9_1P_1D_20250101_120000", "4", "1", "4", "1", "", "vllm", "512", "128", "inf, inf", "8, 32"),
        *("1000, 2000", "100, 50", "9, 9", "100, 100", "10, 20"),
    ]
    assert newest.splitlines()[-1] == "10, failed"


def test_users_text_stays_text_in_every_output(tqperf, tmp_path):
    model = "=cmd() <script>$x^$ [red]\x1b[2J\ud800"
    folder = job(tmp_path, 1, vllm(model_id=model))
    (row,) = csv.DictReader(io.StringIO(tqperf("serving", folder, "--format", "csv").out))
    assert (row["model"][:3], row["ttft_p99_s"], row["request_rate"], row["pareto"]) == ("'=c", "0.5", "", "True")
    text = tqperf("serving", folder).out
    assert "[red]" in text and "\x1b" not in text
    page = next((tmp_path / "results").glob("runs/*/report.html")).read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page


@pytest.mark.cluster
def test_the_flow_stores_the_sweep_and_shows_its_front(jobs, on_prefect):
    from tqperf.flows.serving import serving

    document = serving([str(jobs)], slo=["ttft.p99<=2s"])
    assert [(point["job"], point["concurrency"]) for point in document["points"] if point["pareto"]] == [("9", 8)]
    pages = Api(on_prefect).call("POST", "artifacts/filter", artifacts={"key": {"any_": ["tqperf-serving"]}})
    assert any("data:image/png" in page["data"] and "job 9" in page["data"] for page in pages)
