import dataclasses
from pathlib import Path

import pytest
from support.made_runs import iterations, run_of, stored

from tqperf.results.store import Store

DATA = Path(__file__).parents[1] / "legacy" / "data"
STEADY = {"rounds": 4, "noise": 0.02}


@pytest.fixture
def no_charts(monkeypatch):
    monkeypatch.setattr("tqperf.report.comparison_charts.comparison_charts", lambda comparisons: {})


def keep(run_id, rows, torch="2.12", **suite):
    run = run_of(rows, **suite)
    manifest = dataclasses.replace(run.manifest, run_id=run_id, environment={"versions": {"torch": torch}})
    return stored(Store(), dataclasses.replace(run, manifest=manifest))


def test_two_runs_give_ratio_interval_verdict_stage_differences_and_charts(tqperf):
    keep("1-old", iterations(**STEADY), variants={"tcp": {"config": {"units": 2}}})
    slower = iterations(stages={"merge": 4}, tq_version="0.2", **STEADY)
    keep("2-new", slower, torch="2.13", variants={"tcp": {"config": {"units": 4}}})
    done = tqperf("compare", "latest~1", "latest", "--fail-on-regression", "--format", "json")
    [get] = [found for found in done.json["comparisons"] if found["verdict"] != "inconclusive"]
    assert (done.status, get["scale"], get["op"], get["verdict"], get["stage"]) == (
        1,
        "small",
        "get",
        "slower",
        "merge",
    )
    assert 1.15 < get["interval"][0] < get["ratio"] < get["interval"][1] < 2.4
    assert {found["name"] for found in done.json["differences"]} == {"TransferQueue version", "torch", "config.units"}
    assert [Path(file).read_bytes()[1:4] for file in done.json["files"]] == [b"PNG", b"PNG"]


def test_a_run_that_names_no_method_differs_from_one_that_forked_and_trimmed(tqperf, no_charts):
    for run_id, said in {"1-old": {}, "2-new": {"method": "forked, in turns"}}.items():
        run = run_of(iterations(**STEADY), variants={"tcp": {}}, trim_heap=bool(said))
        manifest = dataclasses.replace(run.manifest, run_id=run_id, environment={"hardware": {"a": {"cpus": 2}}} | said)
        stored(Store(), dataclasses.replace(run, manifest=manifest))
    differences = tqperf("compare", "1-old", "2-new", "--format", "json").json["differences"]
    assert {each["name"]: (each["a"], each["b"]) for each in differences} == {
        "method": ("fresh interpreters, one variant at a time", "forked, in turns"),
        "trim_heap": ("False", "True"),
    }


@pytest.mark.parametrize(
    ("sides", "status"),
    [(["run"], 1), (["run:a", "run:b"], 1), (["run:b", "run:a"], 0), (["run", "run"], 0), (["run:a", "run"], 0)],
)
def test_sides_are_runs_or_their_variants(tqperf, no_charts, sides, status):
    keep("run", iterations("a", **STEADY) + iterations("b", slower=2, **STEADY))
    assert tqperf("compare", *sides, "--fail-on-regression").status == status
    assert tqperf("compare", *sides).status == 0


def test_the_old_plot_scripts_flags_work(tqperf, tmp_path):
    text = (DATA / "baseline.csv").read_text()
    (tmp_path / "base.csv").write_text(text)
    (tmp_path / "gdr.csv").write_text(text.replace(",0.5,", ",0.25,").replace("0.52", "0.26").replace("0.48", "0.24"))
    done = tqperf("compare", "--baseline", tmp_path / "base.csv", "--gdr", tmp_path / "gdr.csv", "--scales", "small")
    assert "PUT at small is 2.00× faster" in done.out
    assert "allow for a drift" in " ".join(done.out.split())
    assert (tmp_path / "gdr_breakdown_comparison.png").is_file()


def test_against_an_old_file_h2d_is_taken_off_and_d2h_joins_classify(tqperf, no_charts):
    stages = {"put": {"d2h": 0.1875, "transfer": 0.25, "notify": 0.0625}, "get": {"transfer": 0.25, "h2d": 1.0}}
    rows = [row for row in iterations(bytes=288 * 2**20) if row.op in stages]
    keep(
        "run", [dataclasses.replace(row, stages_s=stages[row.op], total_s=sum(stages[row.op].values())) for row in rows]
    )
    document = tqperf("compare", DATA / "baseline.csv", "run", "--format", "json").json
    put, get = document["comparisons"]
    assert (put["ratio"], get["ratio"]) == (1, 1)
    assert put["stage_deltas_s"] == pytest.approx({"classify": 0, "transfer": 0, "unattributed": 0})
    assert "h2d is taken off" in document["warnings"][0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((DATA / "baseline.csv", "run:alpha"), "payload sizes differ"),
        ((DATA / "baseline.csv", "run"), "run:alpha"),
        (("run:alpah", "run:beta"), "Did you mean 'alpha'"),
        (("run", "--scales", "smal"), "Did you mean 'small'"),
        (("run", "missing.csv"), "Cannot read missing.csv"),
        (("run:alpha",), "one variant"),
        (("--baseline", "a.csv"), "--gdr"),
        (("run", "--output", "chart.pdf"), ".png"),
    ],
)
def test_what_cannot_be_compared_is_refused_with_its_cause(tqperf, arguments, cause):
    keep("run", iterations("alpha") + iterations("beta"))
    done = tqperf("compare", *arguments)
    assert (done.status, cause in done.err) == (2, True)


def test_a_log_of_inner_times_is_not_compared_with_whole_calls(tqperf, tmp_path):
    inner = [line for line in (DATA / "gdr.log").read_text().splitlines() if "kv_batch" not in line]
    (tmp_path / "inner.log").write_text("\n".join(inner))
    done = tqperf("compare", DATA / "gdr.log", tmp_path / "inner.log")
    assert (done.status, "only the inner part" in done.err) == (2, True)
