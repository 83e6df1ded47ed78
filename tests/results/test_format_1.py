"""A store of format 1 must open whole in every later release. Never write the fixture again.

Its breakdown and replay are real measurements; the serving points and the imported file are made up.
"""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tqperf.replay.rows import REQUESTS, STEPS
from tqperf.results.rows import CEILINGS, CELLS, ITERATIONS, SPANS
from tqperf.results.store import Store
from tqperf.serving.stored import POINTS


@pytest.fixture
def store(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "store-format-1", tmp_path / "results")
    return Store(tmp_path / "results")


def test_every_stored_value_is_read_back(store):
    tables = {table.name: table for table in (ITERATIONS, CELLS, SPANS, CEILINGS, REQUESTS, STEPS, POINTS)}
    folders = [path for path in Path(store.location.uri).glob("runs/*/*") if path.is_dir()]
    assert {folder.name for folder in folders} == set(tables)
    for folder in folders:
        parts = [pq.read_table(part) for part in sorted(folder.iterdir())]
        stored = [row for part in parts for row in part.to_pylist(maps_as_pydicts="strict")]
        rows = store.rows(folder.parent.name, tables[folder.name])
        assert [{column: getattr(row, column) for column in stored[0]} for row in rows] == stored


def test_every_kind_of_run_is_rendered_with_its_figures(store, tqperf, tmp_path):
    def report(name):
        return tqperf("report", name, "--format", "json", "--output", tmp_path / name).json

    put = report("fixture")["cells"][0]
    assert (put["variant"], put["op"], put["n"], put["bytes"]) == ("simple", "put", 2, 4096)
    assert (put["total_s"], put["stages_s"]["transfer"]) == pytest.approx((0.0106513975, 0.0025185492))
    assert (report("steps")["completed"], report("steps")["latency_s"]["p50"]) == (13, pytest.approx(0.0407, abs=1e-4))
    assert [point["output_tps_per_gpu"] for point in report("jobs")["points"]] == [125, 187.5]
    assert [cell["total_s"] for cell in report("made-up")["cells"]] == [0.5, 1.0]
    assert len(list(tmp_path.glob("*/report.html"))) == 4


def test_its_history_and_notes_are_read(store, tqperf):
    checked = tqperf("check", "--format", "json").json
    assert "fixture/simple/8x2x64/dense/put" in [series["series"] for series in checked["series"]]
    assert len(checked["excluded"]) == 1
