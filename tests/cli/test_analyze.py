import csv
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pyarrow.parquet as pq
import pytest
from support.interface import TESTS
from support.pfw import call, definition, write

NAME = "=cmd|'[bold]$x$\x1b[2J"
MARKDOWN = ("--format", "markdown")


@pytest.fixture
def trace(tmp_path):
    return write(tmp_path / "t.pfw", [call("read", 0, 2, ret=4096, fname=NAME), call("open", 2, 3, fname="/b"), "cut"])


def test_json_has_the_promised_keys_and_prefect_is_not_loaded(trace):
    script = "import sys; from tqperf.cli.main import invoke; invoke(sys.argv[1:]); sys.exit('prefect' in sys.modules)"
    command = [sys.executable, "-c", script, "analyze", f"trace_path={trace}", "cluster=pbs", "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)

    result = json.loads(done.stdout)
    assert [result[key] for key in ("job_time_s", "events", "processes", "files")] == [3, 2, 1, 2]
    assert [result["layers"]["posix"][key] for key in ("count", "bytes", "time_sum_s")] == [2, 4096, 3]
    assert len(result["warnings"]) == done.stderr.count("warning:") == 2


def test_every_output_holds_the_same_rows_and_names_stay_text(tqperf, trace, tmp_path):
    out = tmp_path / "out"
    done = tqperf("analyze", trace, "--view", "file", "--output", "csv,json,sqlite,parquet", "--output-dir", out)

    assert done.status == 0
    assert "[bold]$x$" in done.out
    assert "\x1b" not in done.out
    rows = pq.read_table(out / "file_name.parquet").to_pylist()
    assert {row["file_name"] for row in rows} == {NAME, "/b"}
    assert json.loads((out / "file_name.json").read_text()) == rows
    with closing(sqlite3.connect(out / "analysis.sqlite")) as db:
        assert db.execute("SELECT * FROM file_name").fetchall() == [tuple(row.values()) for row in rows]
    with (out / "file_name.csv").open(newline="") as file:
        assert {(row["file_name"], row["time"]) for row in csv.DictReader(file)} == {(f"'{NAME}", "2.0"), ("/b", "1.0")}
    assert (out / "layers.png").read_bytes().startswith(b"\x89PNG")


def test_a_trace_without_sizes_has_null_bytes_and_files_in_every_output(tqperf, tmp_path):
    trace, out = write(tmp_path / "t.pfw", [call("read", 0, 2), call("open", 2, 3)]), tmp_path / "out"
    done = tqperf("analyze", trace, "--view", "time,file", "--output", "csv,sqlite,parquet", "--output-dir", out)

    assert "unknown" in done.out and "taken as microseconds" in done.out and "DFTRACER_INC_METADATA=1" in done.err
    result = json.loads((out / "analysis.json").read_text())
    assert (result["files"], result["views"]["time_range"]["posix"]["bytes_per_s"]) == (None, None)
    with closing(sqlite3.connect(out / "analysis.sqlite")) as db:
        assert db.execute("SELECT DISTINCT bytes, files FROM layers").fetchall() == [(None, None)]
        assert db.execute("SELECT DISTINCT size_sum, bw, file_count FROM time_range").fetchall() == [(None,) * 3]
    with (out / "layers.csv").open(newline="") as file:
        assert {(row["bytes"], row["files"]) for row in csv.DictReader(file)} == {("", "")}
    assert pq.read_schema(out / "layers.parquet").field("bytes").type == "int64"


def test_bytes_that_lack_some_calls_are_shown_as_a_lower_bound(tqperf, tmp_path):
    done = tqperf("analyze", write(tmp_path / "t.pfw", [call("read", 0, 1, ret=100), call("read", 1, 2)]), *MARKDOWN)
    assert "| at least 100 B |" in done.out and "| at least 50 B/s |" in done.out


def test_the_wide_layout_has_one_row_a_key(tqperf, trace, tmp_path):
    tqperf("analyze", trace, "--layout", "wide", "output=parquet", f"hydra.run.dir={tmp_path}")

    wide = pq.read_table(tmp_path / "time_range.parquet").to_pydict()
    assert wide["time_range"] == [0, 1, 2]
    assert wide["posix_read_size_sum"] == [4096, None, None]
    assert wide["posix_busy_time"] == [1, 1, 1]


@pytest.mark.parametrize(
    "arguments", [["missing"], [], ["{}", "--preset", "dilo"], ["{}", "--reader", "x"], ["{}", "--suffix", "x"]]
)
def test_bad_usage_is_one_message(tqperf, trace, arguments):
    done = tqperf("analyze", *(argument.format(trace) for argument in arguments), "--format", "json")
    assert (done.status, done.json["status"]) == (2, "failed")


def test_an_option_that_is_given_its_default_still_wins_over_the_file(tqperf, tmp_path):
    trace = write(tmp_path / "t.pfw", [definition("CM", "time_metric", "NS"), call("read", 0, 2, ret=1)])
    kept = ["--checkpoint-dir", tmp_path / "kept", "--format", "json"]
    given = ([], ["--time-resolution", "1e6"], ["analyzer.time_resolution=1e6"])
    assert [tqperf("analyze", trace, *each, *kept).json["job_time_s"] for each in given] == [0.002, 2, 2]


@pytest.mark.parametrize(
    "option",
    ["--time-resolution=1e6", "--aggregate-window=5", "--repair", "--no-ignore", "--suffix=a=_b", "--layout=wide"],
)
def test_an_option_without_effect_on_a_profile_is_refused(tqperf, option):
    done = tqperf("analyze", TESTS / "fixtures" / "profile-format-2", option)
    assert done.status == 2 and f"{option.partition('=')[0]} has no effect" in done.err
