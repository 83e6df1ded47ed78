import dataclasses
from pathlib import Path

import pytest
from support.made_runs import iterations, run_of, stored

from tqperf.results.store import Store


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "results" / "runs" / stored(Store(), run_of(iterations()))


def test_report_renders_the_latest_run_from_the_store(tqperf, folder):
    assert "21.5 Gb/s" in tqperf("report").out
    document = tqperf("report", "ab12", "--format", "json").json
    assert (document["run_id"], [cell["op"] for cell in document["cells"]]) == (
        folder.name,
        ["put", "list", "get", "clear"],
    )


def test_output_draws_elsewhere_and_leaves_the_run_alone(tqperf, folder, tmp_path):
    before = sorted(folder.rglob("*"))
    files = tqperf("report", "--output", tmp_path / "out", "--format", "json").json["files"]
    assert sorted(files) == sorted(map(str, (tmp_path / "out").iterdir()))
    assert (tmp_path / "out" / "breakdown.png").read_bytes().startswith(b"\x89PNG")
    refused = tqperf("report", "--output", folder)
    assert (refused.status, "never change" in refused.err, sorted(folder.rglob("*"))) == (2, True, before)


def test_an_empty_store_is_an_error_for_report_but_not_for_runs(tqperf):
    report = tqperf("report", "--format", "json")
    assert (report.status, report.json["status"]) == (2, "failed")
    assert (tqperf("runs").status, tqperf("runs", "--format", "json").json["runs"]) == (0, [])


def test_runs_lists_all_that_can_be_read_and_warns_of_the_rest(tqperf, folder):
    Store().begin(dataclasses.replace(run_of([]).manifest, run_id="20260103-killed", kind="replay"))
    (folder.parent / "20260104-damaged").mkdir()
    listing = tqperf("runs", "--format", "json").json
    assert [(run["run_id"], run["status"]) for run in listing["runs"]] == [
        (folder.name, "ok"),
        ("20260103-killed", "partial"),
    ]
    assert "20260104-damaged" in listing["warnings"][0]
    newest, measured = tqperf("runs", "--limit", 1).out, tqperf("runs", "--kind", "breakdown").out
    assert ("20260103-killed" in newest, folder.name in newest) == (True, False)
    assert ("20260103-killed" in measured, folder.name in measured) == (False, True)
    assert "Did you mean 'replay'" in tqperf("runs", "--kind", "replai").err


def test_markdown_is_ready_for_a_pull_request(tqperf):
    rows = [row for name, by in (("old", 1), ("new", 2)) for row in iterations(name, slower=by, rounds=3, noise=0.01)]
    stored(Store(), run_of(rows))
    for command, title in ((["report"], "# example: ok"), (["compare", "latest"], "# Comparison")):
        out = tqperf(*command, "--format", "markdown").out
        assert out.startswith(f"{title}\n\n**new against old: 4 slower.**")
        assert ("| small | PUT | **2.0" in out, "data:" in out, "Example CPU" in out) == (True, False, False)
    assert tqperf("check", "--format", "markdown").out.startswith("# History\n\n**No confirmed regression")


def test_a_replays_answer_has_its_percentiles(tqperf):
    store = Path(__file__).parents[1] / "fixtures" / "store-format-1"
    answer = tqperf("report", "ce8b", "--results", store, "--format", "markdown").out.partition("\n## ")[0]
    assert "Latency: p50 40.7 ms, p90 46.1 ms." in answer
