import dataclasses
import json

import duckdb
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.made_runs import iterations, run_of, stored

from tqperf.errors import InputError, StoreError
from tqperf.results.rows import ITERATIONS, Ceiling, Iteration
from tqperf.results.run import Manifest, Outcome
from tqperf.results.store import Store


@pytest.fixture
def folder(store, tmp_path):
    return tmp_path / "results" / "runs" / stored(store, run_of(iterations()))


def test_a_run_comes_back_as_it_was_stored(store):
    ceiling = Ceiling(kind="tcp", bytes=8, gbit_per_s=9.5, source="a", target="b")
    run = run_of(iterations(noise=0.1), ceilings=[ceiling], scales=["small"])
    loaded = store.load(stored(store, run))
    assert (loaded.manifest, loaded.iterations, loaded.ceilings) == (run.manifest, run.iterations, [ceiling])
    assert loaded.outcome.status == "ok"


@given(
    name=st.text(),
    stages=st.dictionaries(st.text(), st.floats(allow_nan=False), max_size=3),
    batches=st.none() | st.integers(0, 2**62),
)
def test_any_row_survives_arrow(name, stages, batches):
    place = {"variant": name, "scale": name, "payload": "dense", "op": "put", "round": 0, "iteration": 0}
    row = Iteration(**place, bytes=1, total_s=1.0, stages_s=stages, batches=batches)
    assert ITERATIONS.from_arrow(ITERATIONS.to_arrow([row])) == [row]


def test_duckdb_reads_the_tables_without_tqperf(folder):
    query = "SELECT avg(stages_s['transfer']) FROM read_parquet(?) WHERE op = 'put'"
    assert duckdb.execute(query, [f"{folder}/iterations/*.parquet"]).fetchone() == pytest.approx((0.07,))


def test_a_killed_run_reads_as_partial_with_what_had_finished(store):
    rows = iterations()
    writer = store.begin(Manifest.new("breakdown", "cut", {}, {}))
    writer.append(ITERATIONS, rows[:4])
    writer.append(ITERATIONS, rows[4:8])
    run = store.load()
    assert (run.outcome.status, run.iterations) == ("partial", rows[:8])
    assert "killed" in run.outcome.errors[0]


def test_a_newer_format_is_refused(store, folder):
    (folder / "manifest.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(StoreError, match=r"format 2.*Upgrade tqperf"):
        store.load()


def test_columns_added_or_unknown_do_not_stop_reading(store, folder):
    part = folder / "iterations" / "part-00000.parquet"
    table = pq.read_table(part)
    pq.write_table(table.drop_columns("batches").append_column("later", table["op"]), part)
    assert store.load().iterations == [dataclasses.replace(row, batches=None) for row in iterations()]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("manifest.json", b""),
        ("manifest.json", b"[1]"),
        ("manifest.json", b"\xff\xfe\xfd"),
        ("manifest.json", b'{"run_id": "x"}'),
        ("status.json", b'{"status": "ok", "errors": "text", "finished_at": "2026-01-01"}'),
        ("status.json", b'{"status": "ok"'),
        ("iterations/part-00000.parquet", b"PAR1 cut"),
    ],
)
def test_a_damaged_file_is_named_with_its_run(store, folder, name, content):
    (folder / name).write_bytes(content)
    with pytest.raises(StoreError, match=f"Run {folder.name} has a damaged"):
        store.load()


def test_a_name_that_is_not_utf8_comes_back(store):
    manifest = Manifest.new("import", "caf\udce9.csv", {}, {})
    outcome = store.begin(manifest).finish(Outcome(status="ok", warnings=[manifest.name]))
    assert (store.manifest(manifest.run_id), store.outcome(manifest.run_id)) == (manifest, outcome)


def test_secrets_never_reach_the_store(store, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "from-the-environment")
    suite = {"transferqueue": "git+https://me:in-a-url@example.org/tq@main", "config": {"password": "in-a-key"}}
    writer = store.begin(Manifest.new("breakdown", "x", suite, {"note": "from-the-environment"}))
    writer.finish(Outcome(status="failed", errors=["refused from-the-environment"]))
    text = "".join(path.read_text() for path in (tmp_path / "results").rglob("*.json"))
    assert "example.org/tq@main" in text
    assert not [secret for secret in ("from-the-environment", "in-a-url", "in-a-key") if secret in text]


def test_runs_are_found_by_part_of_the_id_or_by_age(store):
    for run_id, kind in (("20260101-a", "breakdown"), ("20260102-b", "breakdown"), ("20260103-c", "replay")):
        store.begin(dataclasses.replace(run_of([]).manifest, run_id=run_id, kind=kind))
    assert [store.resolve(name) for name in (None, "latest~2", "02-b")] == ["20260103-c", "20260101-a", "20260102-b"]
    assert store.resolve("latest", ["breakdown"]) == "20260102-b"
    for name, message in (("2026", "matches 3 runs"), ("latest~3", "no run"), ("../x", "no run")):
        with pytest.raises(InputError, match=message):
            store.resolve(name)


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("ftp://host/x", "a store is a folder"),
        ("s3://", "no bucket"),
        ("s3:/bucket", "two slashes"),
        ("gs:///x", "no bucket"),
    ],
)
def test_a_bad_uri_is_refused(uri, message):
    with pytest.raises(StoreError, match=message):
        Store(uri)


def test_a_store_that_is_a_file_is_not_writable(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="Cannot write to the store"):
        Store(tmp_path / "file").check_writable()


def test_runs_that_start_within_one_second_keep_their_order_whatever_their_names(store):
    begun = [store.begin(Manifest.new("breakdown", name, {}, {})).manifest.run_id for name in "zzzyyyxxx"]
    assert store.run_ids() == begun


def test_a_folder_that_is_no_run_is_never_the_latest_and_a_renamed_run_keeps_its_place(store, tmp_path):
    for run_id in ("20260101-a", "20260102-b"):
        stored(store, dataclasses.replace(run := run_of([]), manifest=dataclasses.replace(run.manifest, run_id=run_id)))
    runs = tmp_path / "results" / "runs"
    (runs / "20260101-a").rename(runs / "the-good-one")
    for stray in ("lost+found", "old"):
        (runs / stray).mkdir()
    assert store.run_ids() == ["the-good-one", "20260102-b"]
    assert (store.load("latest").run_id, store.load("good").run_id) == ("20260102-b", "the-good-one")
