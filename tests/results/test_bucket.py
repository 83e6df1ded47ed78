import signal

import pytest
from pyarrow import fs
from support.gcs import running_gcs
from support.made_history import add_nights
from support.made_runs import iterations, run_of, stored
from support.suites import write_suite

from tqperf.errors import StoreError
from tqperf.results.rows import ITERATIONS
from tqperf.results.run import Manifest, Outcome
from tqperf.results.store import Store

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def gcs(tmp_path_factory):
    with running_gcs(tmp_path_factory.mktemp("gcs")) as server:
        yield server


@pytest.fixture
def limit_keys(s3, monkeypatch):
    def limit(bucket, prefix):
        for name, value in s3.limited_keys(bucket, prefix).items():
            monkeypatch.setenv(name, value)
        return f"s3://{bucket}/{prefix}"

    return limit


@pytest.fixture(params=["s3 with keys for one prefix", "gcs"])
def team_store(request):
    if request.param == "gcs":
        gcs = request.getfixturevalue("gcs")
        return gcs.uri(f"{gcs.new_bucket()}/team/perf")
    return request.getfixturevalue("limit_keys")(request.getfixturevalue("s3").new_bucket(), "team/perf")


def test_a_regression_in_a_teams_bucket_is_found_and_can_be_accepted(team_store, tqperf):
    at = ("--results", team_store)
    assert tqperf("runs", *at, "--format", "json").json["runs"] == []
    nights = add_nights(Store(team_store), 8) + add_nights(Store(team_store), 4, merge=2)
    assert [run["run_id"] for run in tqperf("runs", *at, "--format", "json").json["runs"]] == nights
    found = tqperf("check", *at)
    assert found.status == 1
    assert nights[8] in found.out
    assert tqperf("accept", nights[8], "--reason", "A safer merge", *at).status == 0
    assert tqperf("check", *at).status == 0


@pytest.mark.cluster
def test_a_measured_run_in_a_teams_bucket_is_listed_reported_and_checked(
    team_store, tqperf, tmp_path, ray_address, on_prefect
):
    suite = write_suite(tmp_path, {"simple": {"backend": "SimpleStorage"}}, check=True)
    at = ("--results", team_store, "--format", "json")
    measured = tqperf("run", suite, "--ray-address", ray_address, *at)
    assert measured.status == 0, measured.err
    assert [(run["run_id"], run["status"]) for run in tqperf("runs", *at).json["runs"]] == [
        (measured.json["run_id"], "ok")
    ]
    assert tqperf("report", *at).json["cells"] == measured.json["cells"] != []
    checked = tqperf("check", *at)
    assert checked.status == 0
    assert checked.json["series"]
    assert measured.json["check"] == checked.json


def test_runs_in_googles_store_are_found_with_or_without_folder_markers(gcs):
    bucket, client = gcs.new_bucket(), gcs.filesystem()
    store = Store(gcs.uri(bucket))
    nights = add_nights(store, 2)
    assert client.get_file_info(fs.FileSelector(f"{bucket}/runs", allow_not_found=True)) == []
    client.create_dir(f"{bucket}/runs/{nights[0]}")
    for stray in ("notes.txt", ".trash/old"):
        with client.open_output_stream(f"{bucket}/runs/{stray}") as stream:
            stream.write(b"not a run")
    assert store.run_ids() == nights


def test_keys_for_one_prefix_are_refused_at_another(s3, limit_keys):
    bucket = s3.new_bucket()
    ours = Store(limit_keys(bucket, "ours"))
    ours.check_writable()
    assert ours.run_ids() == []
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        fs.FileSystem.from_uri(f"s3://{bucket}")[0].get_file_info(bucket)
    for attempt in (Store(f"s3://{bucket}/theirs").check_writable, Store(f"s3://{bucket}/theirs").run_ids):
        with pytest.raises(StoreError, match="their policy covers this prefix"):
            attempt()


def test_a_run_comes_back_from_a_bucket(s3, tqperf):
    uri = f"s3://{s3.new_bucket()}/a prefix/"
    store, run = Store(uri), run_of(iterations())
    store.check_writable()
    assert store.run_ids() == []
    assert store.load(stored(store, run)).iterations == run.iterations
    assert [entry["status"] for entry in tqperf("runs", "--results", uri, "--format", "json").json["runs"]] == ["ok"]


def test_keys_in_the_uri_work_and_are_never_shown(s3, monkeypatch, tqperf):
    for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    bucket, query = s3.new_bucket(), f"endpoint_override={s3.address}&scheme=http"
    uri = f"s3://{s3.key}:{s3.secret}@{bucket}?{query}"
    run_id = stored(Store(uri), run_of(iterations()))
    report = tqperf("report", "--results", uri)
    assert f"s3://{bucket}/runs/{run_id}/manifest.json" in report.out
    for bad in (f"{uri}&typo=1", f"s3://{s3.key}:a/{s3.secret}@{bucket}?{query}"):
        refused = tqperf("report", "--results", bad)
        assert refused.status == 2
        assert s3.secret not in report.out + refused.out + refused.err


def test_a_missing_bucket_is_refused_and_not_created(s3, gcs, limit_keys):
    stores = [Store(f"s3://{s3.key}:{s3.secret}@absent"), Store(gcs.uri("absent/x"))]
    for store in (*stores, Store(limit_keys("absent", "x"))):
        for attempt in (store.check_writable, store.run_ids):
            with pytest.raises(StoreError, match="Create the bucket first"):
                attempt()


def test_a_wrong_key_is_refused_without_showing_it(s3, monkeypatch):
    bucket = s3.new_bucket()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
    with pytest.raises(StoreError, match="Check AWS_ACCESS_KEY_ID") as refusal:
        Store(f"s3://{bucket}").check_writable()
    assert "a-wrong-secret" not in str(refusal.value)


def test_the_server_of_compose_refuses_anybody_without_keys(s3):
    stranger = fs.S3FileSystem(anonymous=True, endpoint_override=s3.address, scheme="http", region="us-east-1")
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        stranger.get_file_info(fs.FileSelector(s3.new_bucket()))


def test_a_store_that_stops_answering_sends_the_run_to_the_spool(s3):
    store, rows = Store(f"s3://{s3.new_bucket()}"), iterations()
    writer = store.begin(Manifest.new("breakdown", "frozen", {}, {}))
    s3.process.send_signal(signal.SIGSTOP)
    try:
        writer.append(ITERATIONS, rows)
        assert "kept in" in writer.finish(Outcome(status="ok")).warnings[0]
    finally:
        s3.process.send_signal(signal.SIGCONT)
    store.begin(Manifest.new("breakdown", "next", {}, {}))
    assert store.load("frozen").iterations == rows
