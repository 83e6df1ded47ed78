import csv

import pytest
from support import pfw
from support.made_profiles import alive, call, write

from tqperf.traces import Options, analyze


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "profile").mkdir()
    return tmp_path / "profile"


@pytest.fixture
def concurrent(folder):
    """A worker has forty calls in flight for 4 s, and the driver polls twice, once meanwhile."""
    puts = [call("async_kv_put", 0, 4, stage="notify" if n < 10 else "transfer", keys=2) for n in range(40)]
    write(folder, puts, pid=2, actor="Rollout")
    polls = [call("kv_list", start, end, "list", "/src/wait.py:3", "retrieve_meta") for start, end in ((1, 2), (7, 10))]
    write(folder, polls)
    return folder


def test_calls_in_flight_together_count_each_moment_once(concurrent):
    analysis = analyze(concurrent)

    assert vars(analysis.in_flight) == {"busy_s": 7, "mean_in_flight": pytest.approx(164 / 7), "most_in_flight": 41}
    assert [(each.actor, each.count, each.busy_s, each.mean_in_flight) for each in analysis.callers] == [
        (None, 2, 4, 1),
        ("Rollout", 40, 4, 40),
    ]
    puts, polls = sorted(analysis.calls, key=lambda each: each.call)
    assert (puts.site, puts.count, puts.bytes, puts.keys, puts.actors) == ("/src/train.py:7", 40, 4000, 80, ["Rollout"])
    assert (puts.busy_s, puts.time_sum_s, puts.stages_s) == (4, 160, {"transfer": 120, "notify": 40})
    assert (polls.p50_s, polls.p99_s, polls.keys) == (1, None, None)


@pytest.mark.parametrize("sliced", [False, True])
def test_no_thread_takes_longer_than_the_job_and_no_finding_comes_of_overlap(concurrent, sliced):
    analysis = analyze(concurrent, Options(time_sliced=sliced))

    slowest = {name: layer.time_by_proc_s for name, layer in analysis.layers.items()}
    assert slowest == pytest.approx({"operation": 4, "retrieve_meta": 4, "transfer": 3, "notify": 1})
    assert [(each.layer, each.severity) for each in analysis.bottlenecks] == [
        ("retrieve_meta", "low"),
        ("transfer", "low"),
        ("notify", "trivial"),
    ]
    assert list(pfw.column(analysis, "proc_name", "operation", "time").values()) == pytest.approx([4, 4])


def test_the_same_jobs_file_reads_keep_their_time(concurrent):
    pfw.write(concurrent / "io.pfw", [pfw.call("read", 1, 3, pid=2, ret=10, fname="/data/a")])
    layers = analyze(concurrent).layers
    assert (layers["posix"].time_by_proc_s, layers["operation"].time_by_proc_s) == pytest.approx((2, 4))


def test_a_driver_that_does_less_than_its_workers_is_not_uneven_work(folder):
    for pid, seconds in enumerate((10, 0.1, 0.1, 0.1)):
        write(folder, [call("kv_put", 0, seconds)], pid=pid)
    (finding,) = analyze(folder).bottlenecks
    assert "uneven" not in finding.text


def test_a_checkpoint_and_the_tables_keep_the_calls(concurrent, tqperf, tmp_path):
    arguments = "analyze", concurrent, "--checkpoint-dir", tmp_path / "kept", "--output-dir", tmp_path / "out"
    first, second = (tqperf(*arguments, "--format", "json").json for _ in range(2))

    assert second == first | {"from_checkpoint": True}
    with (tmp_path / "out" / "calls.csv").open() as file:
        assert {row["call"]: row["count"] for row in csv.DictReader(file)} == {"async_kv_put": "40", "kv_list": "2"}


def test_bytes_that_are_not_all_known_never_look_whole(folder, tqperf):
    partly = {"x": {"bytes": 100, "unsized": True}}
    write(folder, [call("kv_put", 0, 1, fields=partly), call("kv_put", 1, 2), call("get_data", 2, 3, "get")])
    analysis = analyze(folder)

    found = {each.call: (each.bytes, each.unsized_calls) for each in analysis.calls}
    assert found == {"kv_put": (200, 1), "get_data": (None, 1)}
    assert ["2 of the calls moved values whose size is not known" in each for each in analysis.warnings] == [True]
    assert "at least 200 B" in tqperf("analyze", folder).out


def test_an_open_call_ages_with_its_process_and_is_in_no_count(folder, tqperf, tmp_path):
    hung = call("get_meta", 2, 3, "meta", stage="retrieve_meta", id=9)
    write(folder, [call("kv_put", 0, 1), hung | {"open": True}, alive(3), alive(62)])
    arguments = "analyze", folder, "--output", "csv,sqlite,parquet", "--output-dir", tmp_path / "out"
    result = tqperf(*arguments, "--format", "json").json

    (found,) = result["open_calls"]
    assert [found[key] for key in ("call", "site", "stage", "age_s")] == ["get_meta", hung["site"], "retrieve_meta", 60]
    assert [each["call"] for each in result["calls"]] == ["kv_put"]
    assert (result["job_time_s"], result["in_flight"]["busy_s"]) == (62, 61)
    assert "1 call had not returned. The oldest, get_meta at train.py:7" in tqperf("analyze", folder).out

    next(folder.iterdir()).unlink()
    write(folder, [hung | {"open": True}, alive(3), hung])
    assert tqperf(*arguments, "--format", "json").json["open_calls"] == []
    assert "get_meta" not in (tmp_path / "out" / "open_calls.csv").read_text()


def test_a_later_process_with_the_same_id_does_not_end_an_earlier_ones_call(folder):
    write(folder, [call("kv_put", 0, 1, open=True), alive(5)])
    write(folder, [call("kv_put", 50, 51), alive(99)])
    assert [each.age_s for each in analyze(folder).open_calls] == [5]


@pytest.mark.parametrize(
    "damage",
    [{"spans": []}, {"spans": [[0, "f", "s", 1, 0, 1]]}, {"total_ns": -1}, {"bytes": 2**70}, {"fields": 1}],
)
def test_a_damaged_line_is_counted_and_the_rest_is_read(folder, damage):
    write(folder, [call("kv_put", 0, 1) | damage, call("kv_put", 1, 2)])
    analysis = analyze(folder)
    assert (analysis.bad_lines, analysis.calls[0].count) == (1, 1)
