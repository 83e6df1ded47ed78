"""What earlier releases stored opens whole. Never write these fixtures again; tests/results has the other kinds of run.

The sweep, the bisection's round and the profile are real measurements, with a repository's path and a host's name
replaced. The nights are made up.
"""

import json

import pyarrow.parquet as pq
import pytest
from support.interface import TESTS, copy_fixture

from tqperf.results.rows import CEILINGS, CELLS, FUNCTIONS, ITERATIONS, SAMPLES, SHAPES, SPANS, WAITS
from tqperf.results.store import Store
from tqperf.verdicts.changes import check


@pytest.fixture
def folder(tmp_path):
    return copy_fixture("store-format-1-history", tmp_path / "results")


def read_back(folder, run_id, table):
    """The stored rows, once each of their values has been found in the rows that tqperf reads."""
    parts = sorted(folder.glob(f"runs/{run_id}/{table.name}/*"))
    stored = [row for part in parts for row in pq.read_table(part).to_pylist(maps_as_pydicts="strict")]
    assert [{column: getattr(row, column) for column in stored[0]} for row in Store().rows(run_id, table)] == stored
    return stored


def test_every_value_of_a_sweep_and_of_a_bisections_round_is_read_back(folder, tqperf):
    for name, kind in (("swept", "breakdown"), ("bisect-", "bisect")):
        (listed,) = [run for run in tqperf("runs", "--format", "json").json["runs"] if name in run["run_id"]]
        assert (listed["kind"], listed["status"]) == (kind, "ok")
        for table in (ITERATIONS, CELLS, SPANS, CEILINGS):
            assert read_back(folder, listed["run_id"], table) or (kind, table) == ("bisect", CEILINGS)


def test_series_go_on_with_every_kind_of_note(folder, tqperf):
    checked = tqperf("check", "--format", "json").json
    assert [(change["state"], change["run_id"][16:], change["reason"]) for change in checked["changes"]] == [
        ("accepted", "night7x", "checksums were added"),
        ("confirmed", "night10x", None),
    ]
    assert checked["excluded"] == [{"run_id": "20260102-000000-night1x", "reason": "a noisy neighbour"}]
    noted = {json.loads(note.read_text())["series_id"] for note in folder.glob("notes/*-announce-*")}
    assert {change["series_id"] for change in checked["changes"]} == noted
    assert {series["points"] for series in checked["series"] if series["series"].startswith("nightly/")} == {13}


def test_a_regression_that_was_announced_stays_so(folder):
    assert [change.announced for change in check(Store()).regressions] == [True]


def test_every_operation_of_a_profile_is_analysed_and_exported(tqperf, tmp_path):
    profile = TESTS / "fixtures" / "profile-format-1"
    stored = [json.loads(line) for file in profile.iterdir() for line in file.read_text().splitlines()[1:]]
    analysis = tqperf("analyze", profile, "--format", "json").json
    assert (analysis["processes"], analysis["layers"]["operation"]["count"], analysis["warnings"]) == (2, 6, [])
    for stage in {stage for operation in stored for stage in operation["stages_ns"]}:
        seconds = sum(operation["stages_ns"].get(stage, 0) for operation in stored) / 1e9
        assert analysis["layers"][stage]["time_sum_s"] == pytest.approx(seconds)
    assert tqperf("export", profile, "-o", tmp_path / "out.json", "--format", "json").json["operations"] == 6


def test_a_note_on_a_ratio_outlasts_the_split_of_its_series_at_a_change_of_method(tmp_path, tqperf):
    """Release 0.2.0 wrote these made-up nights, and took them for one series."""
    copy_fixture("store-format-1-references", tmp_path / "results")
    checked = tqperf("check", "--format", "json")
    changes = [(change["series"], change["state"], change["reason"]) for change in checked.json["changes"]]
    assert changes == [("nightly/tcp/small/dense/get/vs-0.1.11#2", "accepted", "checksums were added")]
    assert checked.status == 0


def test_every_value_and_every_report_of_release_0_2_0_is_read_back(tmp_path, tqperf):
    """Real runs, without their charts and logs. The new side of `ab` sleeps for 30 ms in `_group_by_hash`."""
    folder = copy_fixture("store-format-1-steps", tmp_path / "results")
    runs = {run["kind"]: run["run_id"] for run in tqperf("runs", "--format", "json").json["runs"]}
    for table in (ITERATIONS, CELLS, SPANS, WAITS):
        assert all(read_back(folder, runs[kind], table) for kind in ("breakdown", "ab", "tune"))
    for table in (CEILINGS, SHAPES, SAMPLES, FUNCTIONS):
        assert all(read_back(folder, runs[kind], table) for kind in ("breakdown", "ab"))
    reports = {kind: tqperf("report", run_id, "--format", "json").json for kind, run_id in runs.items()}
    assert {report["status"] for report in reports.values()} == {"ok"}
    assert {cell["scale"] for cell in reports["breakdown"]["cells"]} == {"256x4x4096", "rl-step"}
    assert reports["ab"]["comparisons"][0]["culprits"][0]["function"] == "_group_by_hash"
    assert len(reports["tune"]["ranking"]) == 2 and reports["replay"]["slowest"]["inside_s"]
