"""`tqperf export`. Each format is read by the tool that it is for."""

import itertools
import json
import re
import subprocess
import urllib.request
from pathlib import Path

import duckdb
import httpx
import jsonschema
import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from support.browser import browser
from support.made_history import add_nights
from support.made_reviews import review, sampled
from support.made_runs import iterations, run_of, stored
from support.programs import unavailable
from support.waiting import free_port, wait_for

from tqperf.exports import openmetrics, speedscope
from tqperf.results.run import Outcome
from tqperf.results.store import Store
from tqperf.verdicts.assessment import assess

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
STORE, PROFILE = FIXTURES / "store-format-1", FIXTURES / "profile-format-2-servers"
RUN, REPLAY, SWEEP = "7480", "ce8b", "1524"
HOSTILE = 'a"} 1\\\n# EOF'


def tool(path):
    return ROOT / ".tools" / path if (ROOT / ".tools" / path).exists() else unavailable(f"{path} is not installed")


@pytest.fixture
def export(tqperf, tmp_path):
    def exported(source, form, store=STORE):
        file = tmp_path / f"{Path(source).name}-{form}.json"
        done = tqperf("export", source, "--as", form, "--results", store, "-o", file)
        assert done.status == 0, done.err
        return file

    return exported


def samples(text):
    """By OpenMetrics' own parser, which is strict."""
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def nights(**names):
    store = Store()
    add_nights(store, 8, **names)
    add_nights(store, 4, merge=2, **names)
    return store.location.root


def test_a_runs_figures_are_the_same_in_every_format(tqperf, export):
    cells = tqperf("report", RUN, "--results", STORE, "--format", "json").json["cells"]
    expected = pytest.approx(sorted(cell["total_s"] for cell in cells))
    metrics = samples(export(RUN, "openmetrics").read_text())
    assert sorted(each.value for each in metrics if each.name == "tqperf_call_seconds") == expected
    assert (
        sorted(sum(each["weights"]) for each in json.loads(export(RUN, "speedscope").read_text())["profiles"])
        == expected
    )
    rows = duckdb.read_parquet(str(export(RUN, "parquet"))).select("total_s, run_id").fetchall()
    assert sorted(total for total, _ in rows) == expected and rows[0][1].endswith(RUN)


def test_a_profiles_time_is_the_same_in_every_format(tqperf, export):
    calls = tqperf("analyze", PROFILE, "--format", "json").json["calls"]
    count, expected = sum(each["count"] for each in calls), pytest.approx(sum(each["time_sum_s"] for each in calls))
    metrics = samples(export(PROFILE, "openmetrics").read_text())
    assert sum(each.value for each in metrics if each.name == "tqperf_profile_stage_seconds") == expected
    assert sum(json.loads(export(PROFILE, "speedscope").read_text())["profiles"][0]["weights"]) == expected
    table = duckdb.read_parquet(str(export(PROFILE, "parquet")))
    assert table.aggregate("count(*), sum(total_s)").fetchall() == [(count, expected)]


def test_a_replay_has_its_requests_and_a_sweep_its_points(tqperf, export):
    replay = tqperf("report", REPLAY, "--results", STORE, "--format", "json").json
    assert len(duckdb.read_parquet(str(export(REPLAY, "parquet")))) == replay["requests"]
    metrics = {each.labels.get("percentile"): each.value for each in samples(export(REPLAY, "openmetrics").read_text())}
    assert metrics["p50"] == replay["latency_s"]["p50"]
    points = tqperf("report", SWEEP, "--results", STORE, "--format", "json").json["points"]
    assert len(duckdb.read_parquet(str(export(SWEEP, "parquet")))) == len(points)


def test_the_history_marks_the_points_of_a_regression_and_keeps_names_as_text(export):
    store = nights(name=HOSTILE)
    table = duckdb.read_parquet(str(export("history", "parquet", store)))
    assert table.filter("regressed").select("op, commit, change").fetchall() == [
        ("get", f"c{night}", "confirmed" if night == 8 else None) for night in range(8, 12)
    ]
    metrics = [each for each in samples(export("history", "openmetrics", store).read_text()) if "call" in each.name]
    assert len(metrics) == len(table) == 24 and {each.labels["suite"] for each in metrics} == {'a"} 1\\ # EOF'}


def test_a_count_in_the_history_is_neither_a_time_nor_a_ratio(export):
    metrics = samples(export("history", "openmetrics", nights(lines=7000.0)).read_text())
    assert {(each.name, each.labels["unit"]) for each in metrics if each.value == 7000} == {
        ("tqperf_series_value", "lines")
    }


def test_a_review_has_its_stacks_and_no_metric_for_a_verdict_that_is_open():
    document = json.loads(speedscope.of_run(sampled(review(10))))
    names = [frame["name"] for frame in document["shared"]["frames"]]
    assert any(name.startswith("TransferQueueController.check") for name in names)
    for run, expected in ((review(10), [1, 0]), (review(1, noise=0.9), [])):
        metrics = samples(openmetrics.of_run(assess(run)).decode())
        assert [each.value for each in metrics if each.name == "tqperf_slower"] == expected


def test_a_partial_run_says_so(tqperf, tmp_path):
    stored(Store(), run_of(iterations(), outcome=Outcome(status="partial", errors=["It broke."])))
    done = tqperf("export", "--as", "openmetrics", "-o", tmp_path / "run.prom")
    assert "not whole: It broke." in done.err and 'status="partial"' in (tmp_path / "run.prom").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["history"], "goes --as openmetrics or parquet"),
        ([REPLAY, "--as", "speedscope"], "is a replay"),
        ([SWEEP, "--as", "openmetrics"], "is a serving sweep"),
        ([ROOT / "infra" / "batch", "--as", "openmetrics"], "holds no operation"),
        ([RUN, "--as", "csv"], "speedscope"),
    ],
)
def test_what_makes_no_sense_is_refused_and_writes_nothing(tqperf, tmp_path, arguments, cause):
    done = tqperf("export", *arguments, "--results", STORE, "-o", tmp_path / "out")
    assert (done.status, cause in done.err, (tmp_path / "out").exists()) == (2, True, False)


@pytest.mark.system
def test_speedscope_opens_its_own_files_and_the_timelines(export, tmp_path):
    release = tool("speedscope/node_modules/speedscope/dist/release")
    schema = json.loads((release / "file-format-schema.json").read_text())
    with browser(tmp_path / "chromium") as page:
        for source, form in itertools.product((RUN, PROFILE), ("speedscope", "chrome")):
            file = export(source, form)
            if form == "speedscope":
                jsonschema.validate(json.loads(file.read_text()), schema)
            page.open(f"{(release / 'index.html').as_uri()}?{file.name}")
            page.wait_for(f"location.search == '?{file.name}' && document.title == 'speedscope'")
            page.choose_file("input[type=file]", file)
            assert Path(source).name in page.wait_for("document.title.endsWith(' - speedscope') && document.title")


@pytest.mark.system
def test_promtool_accepts_every_source(export):
    sources = [(RUN, STORE), (REPLAY, STORE), (PROFILE, STORE), ("history", FIXTURES / "store-format-1-serving")]
    for source, store in [*sources, ("history", nights(name=HOSTILE))]:
        with export(source, "openmetrics", store).open() as file:
            command = [tool("prometheus/usr/bin/promtool"), "check", "metrics"]
            done = subprocess.run(command, stdin=file, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.system
def test_every_panel_of_the_dashboard_finds_the_backfilled_history_in_prometheus(export, tmp_path):
    programs, data, address = tool("prometheus/usr/bin"), tmp_path / "data", f"127.0.0.1:{free_port()}"
    store = Store(tmp_path / "twins")
    stored(store, run_of(iterations("a") + iterations("b"), variants={"a": {"reference_of": "b"}, "b": {}}))
    for source in (nights(), store.location.root, FIXTURES / "store-format-1-serving"):
        backfill = ["tsdb", "create-blocks-from", "openmetrics", export("history", "openmetrics", source), data]
        subprocess.run([programs / "promtool", *backfill], check=True, capture_output=True)
    (config := tmp_path / "prometheus.yml").write_text("")
    flags = [f"--config.file={config}", f"--storage.tsdb.path={data}", "--storage.tsdb.retention.time=10y"]
    server = subprocess.Popen([programs / "prometheus", *flags, f"--web.listen-address={address}"])
    try:
        wait_for(lambda: urllib.request.urlopen(f"http://{address}/-/ready"), "Prometheus")
        found = {}
        for panel in json.loads((ROOT / "infra" / "grafana.json").read_text())["panels"]:
            query = re.sub(r"\$\w+", ".*", re.sub(r"\$__\w+", "5y", panel["targets"][0]["expr"]))
            answer = httpx.get(
                f"http://{address}/api/v1/query", params={"query": query, "time": "2027-06-01T00:00:00Z"}
            )
            found[panel["title"]] = answer.json()["data"]["result"]
    finally:
        server.kill()
        server.wait()
    assert [title for title, series in found.items() if not series] == []
    assert [each["metric"]["op"] for each in found["Open regressions"]] == ["get"]
