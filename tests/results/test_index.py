"""`check` on a real bucket, through a relay that counts the requests and can refuse them."""

import time
from collections import Counter

import pytest
from support.browser import browser, follow
from support.made_history import add_nights
from support.relay import relay

from tqperf.results import index, location
from tqperf.results.index import INDEX, indexed
from tqperf.results.store import Store
from tqperf.verdicts.history.runs import stored_history

pytestmark = pytest.mark.system


@pytest.fixture
def wire(s3, monkeypatch):
    with relay(s3.address) as wire:
        monkeypatch.setenv("AWS_ENDPOINT_URL", wire.url)
        monkeypatch.setenv("TQPERF_RESULTS", f"s3://{s3.new_bucket()}/team a")
        monkeypatch.setattr(location, "_PAUSES_S", (0, 0, 0))
        yield wire


@pytest.fixture
def store(wire):
    return Store()


@pytest.fixture
def nights(store):
    return add_nights(store, 6, page=True) + add_nights(store, 3, merge=2, page=True)


@pytest.fixture
def check(tqperf, wire):
    def call(*arguments):
        wire.requests.clear()
        return tqperf("check", *arguments, "--format", "json").json

    return call


def summary(document):
    return document["health"], document["regressions"], document["series"][0]["points"]


@pytest.mark.parametrize("most_files", [index.MOST_FILES_LISTED, 0], ids=["listed whole", "listed in turns"])
def test_a_nightly_check_reads_only_what_is_new(store, wire, check, monkeypatch, most_files):
    monkeypatch.setattr(index, "MOST_FILES_LISTED", most_files)
    for count in (10, 40):
        add_nights(store, count)
        check()
        [new] = add_nights(store, 1)
        found = check()
        assert all(new in request for request in wire.requests if "/runs/" in request)
        assert len(wire.requests) <= (13 if most_files else 28)
    store.location.delete(INDEX)
    assert check() == found
    assert len(wire.requests) > 5 * 50


def test_the_index_follows_whatever_happens_to_runs_and_notes(store, nights, check, tqperf):
    files = store.location

    def rename(run_id, name):
        for file in files.files(f"runs/{run_id}"):
            files.write(f"runs/{name}/{file}", files.read(f"runs/{run_id}/{file}"))
        files._fs.delete_dir(f"{files.root}/runs/{run_id}")

    def flip(name):
        data = bytearray(files.read(name))
        data[100] ^= 1
        files.write(name, bytes(data))

    [late] = add_nights(store, 1, merge=2, outcome=None)
    steps = [
        (lambda: None, ("failing", 1, 9)),
        (lambda: files.write(f"runs/{late}/status.json", b'{"status": "failed"}'), ("failing", 1, 9)),
        (lambda: files._fs.delete_dir(f"{files.root}/runs/{late}"), ("ok", 1, 9)),
        (lambda: rename(nights[7], "slow"), ("ok", 1, 9)),
        (lambda: flip(f"runs/{nights[0]}/cells/part-00000.parquet"), ("incomplete", 1, 8)),
        (lambda: tqperf("exclude", nights[0]), ("ok", 1, 8)),
        (lambda: flip(INDEX), ("ok", 1, 8)),
        (lambda: tqperf("accept", "--all"), ("ok", 0, 8)),
    ]
    for step, expected in steps:
        step()
        found = check()
        assert (summary(found), check("--reread")) == (expected, found)


@pytest.mark.parametrize("has_index", [False, True])
def test_a_file_rewritten_at_its_size_right_after_it_was_read_is_read_again(store, has_index):
    def read():
        with indexed(store) as view:
            return view.location.read("runs/one/status.json")

    if has_index:
        store.location.write("runs/one/status.json", b"")
        read()
    time.sleep(1.01 - time.time() % 1)  # so that both writes would be listed with the same second
    for content in (b"first", b"other"):
        store.location.write("runs/one/status.json", content)
        assert read() == content


def test_in_a_large_bucket_a_run_that_ends_late_is_seen_at_once_and_an_edit_in_its_turn(store, check, monkeypatch):
    monkeypatch.setattr(index, "MOST_FILES_LISTED", 0)
    [late] = add_nights(store, 1, outcome=None)
    edited = add_nights(store, 24)[1]
    assert summary(check()) == ("ok", 0, 24)
    store.location.write(f"runs/{late}/status.json", b"cut")
    store.location.write(f"runs/{edited}/manifest.json", b"cut")
    named, today = [], time.time()
    for day in range(4):
        monkeypatch.setattr(time, "time", lambda day=day: today + day * 86400)
        named.append([problem["run_ids"][0] for problem in check()["problems"]])
    assert (late in named[0], named[-1]) == (True, [late, edited])


def test_a_writer_that_saves_last_and_has_seen_less_loses_nothing(store, nights, check):
    with indexed(store) as slow:
        stored_history(slow)
        add_nights(store, 1, merge=2)
        found = check()
    assert (summary(found), check()) == (("ok", 1, 10), found)


def test_keys_that_may_only_read_get_the_same_answer(store, nights, wire, check):
    wire.refuse = lambda request: not request.startswith(("GET", "HEAD")) and 403
    found = check()
    assert (summary(found), found["files"], store.location.read(INDEX)) == (("ok", 1, 9), [], None)


def test_a_passing_503_costs_nothing_and_a_lasting_one_only_its_run(nights, wire, check):
    tries = Counter()

    def busy(request):
        tries[request] += 1
        return tries[request] <= 2 and (nights[7] in request or "delimiter" in request) and 503

    wire.refuse = busy
    assert summary(check()) == ("ok", 1, 9)
    wire.refuse = lambda request: nights[0] in request and 503
    assert summary(check("--reread")) == ("incomplete", 1, 8)
    wire.refuse = lambda request: None
    assert summary(check()) == ("ok", 1, 9)


def test_a_bucket_that_fails_halfway_is_an_error_and_no_verdict(nights, wire, check):
    wire.refuse = lambda request: len(wire.requests) > 20 and 403
    assert check()["status"] == "failed"


def test_chromium_goes_from_the_page_in_a_bucket_or_beside_it_to_the_last_good_run(s3, store, nights, check, tmp_path):
    s3.publish(store.location.root.partition("/")[0])
    check()
    check("--output", tmp_path / "copy.html")
    with browser(tmp_path / "profile") as page:
        for address in (f"{store.location.web_address()}/history/report.html", (tmp_path / "copy.html").as_uri()):
            assert follow(page, address, ".answer li a:last-of-type") == nights[5]
