import signal

import pytest
from support.made_runs import iterations, run_of, stored
from support.minio import running_minio

from tqperf.errors import StoreError
from tqperf.results.rows import ITERATIONS
from tqperf.results.run import Manifest, Outcome
from tqperf.results.store import Store

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def minio(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    return server


def test_a_run_comes_back_from_a_bucket(minio, tqperf):
    uri = f"s3://{minio.new_bucket()}/a prefix/"
    store, run = Store(uri), run_of(iterations())
    store.check_writable()
    assert store.run_ids() == []
    assert store.load(stored(store, run)).iterations == run.iterations
    assert [entry["status"] for entry in tqperf("runs", "--results", uri, "--format", "json").json["runs"]] == ["ok"]


def test_keys_in_the_uri_work_and_are_never_shown(minio, monkeypatch, tqperf):
    for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    bucket, query = minio.new_bucket(), f"endpoint_override={minio.address}&scheme=http"
    uri = f"s3://{minio.key}:{minio.secret}@{bucket}?{query}"
    run_id = stored(Store(uri), run_of(iterations()))
    report = tqperf("report", "--results", uri)
    assert f"s3://{bucket}/runs/{run_id}/manifest.json" in report.out
    for bad in (f"{uri}&typo=1", f"s3://{minio.key}:a/{minio.secret}@{bucket}?{query}"):
        refused = tqperf("report", "--results", bad)
        assert refused.status == 2
        assert minio.secret not in report.out + refused.out + refused.err


def test_a_missing_bucket_is_refused_and_not_created(minio):
    for attempt in (Store("s3://absent/x").check_writable, Store("s3://absent").run_ids):
        with pytest.raises(StoreError, match="Create the bucket first"):
            attempt()


def test_a_wrong_key_is_refused_without_showing_it(minio, monkeypatch):
    bucket = minio.new_bucket()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
    with pytest.raises(StoreError, match="Check AWS_ACCESS_KEY_ID") as refusal:
        Store(f"s3://{bucket}").check_writable()
    assert "a-wrong-secret" not in str(refusal.value)


def test_a_store_that_stops_answering_sends_the_run_to_the_spool(minio):
    store, rows = Store(f"s3://{minio.new_bucket()}"), iterations()
    writer = store.begin(Manifest.new("breakdown", "frozen", {}, {}))
    minio.process.send_signal(signal.SIGSTOP)
    try:
        writer.append(ITERATIONS, rows)
        assert "kept in" in writer.finish(Outcome(status="ok")).warnings[0]
    finally:
        minio.process.send_signal(signal.SIGCONT)
    store.begin(Manifest.new("breakdown", "next", {}, {}))
    assert store.load("frozen").iterations == rows
