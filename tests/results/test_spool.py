"""The store here is a folder, which fails when a file takes its place."""

import shutil
from pathlib import Path

import pytest
from support.made_runs import iterations

from tqperf.errors import StoreError
from tqperf.results.rows import ITERATIONS
from tqperf.results.run import Manifest, Outcome
from tqperf.results.store import Store

ROWS = iterations()


def begin(name, store=None):
    return Store(store).begin(Manifest.new("breakdown", name, {}, {}))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def writer(folder):
    """A run whose store broke, and lost its content, after the first rows."""
    writer = begin("first")
    writer.append(ITERATIONS, ROWS[:4])
    shutil.rmtree(folder)
    folder.touch()
    return writer


def test_the_whole_run_is_kept_where_the_warning_says(writer):
    writer.append(ITERATIONS, ROWS[4:])
    (warning,) = writer.finish(Outcome(status="ok")).warnings
    assert str(Path(writer.files[0]).parent) in warning
    assert Store(writer.location.uri).load().iterations == ROWS


def test_a_failure_of_the_very_last_write_is_reported_too(writer):
    outcome = writer.finish(Outcome(status="ok"))
    assert "the next run with this store uploads them" in outcome.warnings[0]
    assert Store(writer.location.uri).load().outcome == outcome


def test_the_next_run_uploads_it_and_empties_the_spool(writer, folder):
    writer.append(ITERATIONS, ROWS[4:])
    writer.finish(Outcome(status="ok"))
    folder.unlink()
    assert "is now in the store" in begin("second").warnings[0]
    run = Store().load("first")
    assert (run.iterations, run.outcome.status) == (ROWS, "ok")
    assert Store(writer.location.uri).run_ids() == []


def test_a_run_that_is_still_going_is_left_in_the_spool(writer, folder, tqperf):
    writer.append(ITERATIONS, ROWS[4:])
    folder.unlink()
    assert begin("second").warnings == []
    assert Store(writer.location.uri).run_ids() == [writer.manifest.run_id]
    assert "waits for upload" in tqperf("runs").err


def test_another_store_does_not_get_it(writer, tmp_path):
    writer.finish(Outcome(status="ok"))
    other = begin("second", tmp_path / "other")
    assert Store(tmp_path / "other").run_ids() == [other.manifest.run_id]


def test_a_store_that_is_down_at_the_start_is_refused(folder):
    folder.touch()
    with pytest.raises(StoreError, match="Cannot write"):
        begin("first")


def test_when_the_spool_fails_too_both_causes_are_named(writer, tmp_path):
    (tmp_path / "tqperf-home").touch()
    with pytest.raises(StoreError, match=r"Cannot write to the store.*spool failed too"):
        writer.append(ITERATIONS, ROWS[4:])
