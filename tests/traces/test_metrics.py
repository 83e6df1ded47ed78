"""Traces whose answers are known by construction."""

import statistics

import pytest
from support.pfw import call, column, write

from tqperf.errors import InputError
from tqperf.stats.summary import percentiles
from tqperf.traces import Options, analyze

DATA = {"fname": "/job/data/a"}


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    """Two epochs on process 1, with loader thread 2 and the forked loader process 7. Process 9 is a stranger."""
    events = [
        call("epoch", 0, 10, "pipeline"),
        call("fork", 0, 0, ret=7),
        call("fetch.iter", 0, 4, "dataloader"),
        call("compute", 4, 8, "compute"),
        call("item", 1, 6, "data", tid=2),
        call("Reader.get_sample", 1, 6, "reader", tid=2),
        call("read", 2, 5, tid=2, ret=300, **DATA),
        call("read", 3, 4, tid=2, ret=100, **DATA),
        call("epoch", 12, 20, "pipeline"),
        call("compute", 12, 16, "compute"),
        call("read", 16, 20, ret=50, **DATA),
        call("read", 15, 17, pid=7, ret=20, **DATA),
        call("read", 10.5, 11, ret=1, **DATA),
        call("read", 4, 5, pid=9, ret=2, **DATA),
    ]
    metrics = {"waiting": "fetch_data_time / epoch_time", "percent": "100 * waiting", "absent": "checkpoint_time"}
    options = Options(preset="dlio", views=("time", "epoch", "file"), time_granularity=10, additional_metrics=metrics)
    return analyze(write(tmp_path_factory.mktemp("training") / "t.pfw", events), options)


def test_nested_calls_count_twice_in_time_and_once_in_busy_time(training):
    assert column(training, "proc_name", "reader_posix", "time")["app#unknown#1#2"] == 4
    assert column(training, "proc_name", "reader_posix", "busy_time")["app#unknown#1#2"] == 3


def test_only_compute_of_the_same_family_hides_io(training):
    assert column(training, "proc_name", "reader_posix", "unoverlapped_time") == {
        "app#unknown#1#1": 4.5,
        "app#unknown#1#2": 2,
        "app#unknown#7#7": 1,
        "app#unknown#9#9": 1,
    }
    assert training.layers["reader_posix"].overlap == pytest.approx(2 / 10.5)
    assert any("1 of the processes have no compute" in warning for warning in training.warnings)


def test_io_that_alternates_with_compute_is_not_hidden_though_totals_say_so(training):
    assert column(training, "epoch", "reader_posix", "u_time")[2] == 0
    assert column(training, "epoch", "reader_posix", "unoverlapped_time")[2] == 4


def test_overhead_is_time_outside_all_children(training):
    overheads = {name: layer.overhead_s for name, layer in training.layers.items() if layer.overhead_s is not None}
    assert overheads == {"epoch": 2 + 4, "fetch_data": 1, "data_loader": 0, "reader": 2}
    assert column(training, "time_range", "epoch", "overhead_time") == {0: 2, 1: 4}


def test_epochs_reach_forked_workers_but_not_strangers_or_gaps(training):
    assert column(training, "epoch", "reader_posix", "size_sum") == {1: 400, 2: 70}
    assert column(training, "epoch", "compute", "time_frac_boundary") == {1: 0.4, 2: 0.5}


def test_scores_count_the_thresholds_that_a_share_of_the_boundary_exceeds(training):
    assert column(training, "epoch", "fetch_data", "time_score") == {1: 1}
    assert column(training, "proc_name", "reader", "time_score") == {"app#unknown#1#2": 2}
    assert set(column(training, "epoch", "compute", "time_score").values()) == {None}


def test_additional_metrics_use_any_layer_and_each_other(training):
    assert training.tables["epoch_metrics"].to_pylist() == [
        {"epoch": 1, "waiting": 0.4, "percent": 40, "absent": None},
        {"epoch": 2, "waiting": None, "percent": None, "absent": None},
    ]


def test_bottlenecks_are_ranked_and_follow_the_time_down_the_layers(training):
    first, second, *_ = training.bottlenecks
    assert (first.layer, first.kind, first.seconds, first.share) == ("epoch", "overhead", 6, 0.3)
    assert (second.layer, second.seconds) == ("fetch_data", 4)
    assert "data_loader > reader > reader_posix" in second.text
    assert "compute" not in [each.layer for each in training.bottlenecks]


def test_slicing_cuts_at_bucket_edges_and_keeps_empty_calls(tmp_path):
    events = [call("open", 0, 0), call("read", 0.5, 2.5, ret=1001), call("close", 3, 3)]
    analysis = analyze(write(tmp_path / "t.pfw", events), Options(time_sliced=True))

    assert column(analysis, "time_range", "posix", "time", "read") == {0: 0.5, 1: 1, 2: 0.5}
    assert column(analysis, "time_range", "posix", "size_sum", "read") == {0: 250, 1: 500, 2: 251}
    assert column(analysis, "time_range", "posix", "count_sum") == {0: 1.25, 1: 0.5, 2: 0.25, 3: 1}


@pytest.fixture(scope="module")
def spread(tmp_path_factory):
    """Process n reads once, for n seconds. Then process 1 reads at the edges of size bins."""
    events = [call("read", 0, n, pid=n, ret=10, fname=f"/d/part-{n}.h5", hostname=f"h{n % 2}") for n in range(1, 102)]
    edges = (4096, 4097, 2**32, 2**32 + 1)
    events += [call("write", 200, 201, ret=size, fname="/top", hostname="h1") for size in edges]
    options = Options(views=("time", "file"), quantiles=True, logical_views=True)
    return analyze(write(tmp_path_factory.mktemp("spread") / "t.pfw", events), options)


def test_rows_give_statistics_across_processes(spread):
    row = next(row for row in spread.tables["time_range"].to_pylist() if row["sub"] == "read")
    assert (row["time"], row["time_min"], row["time_mean"], row["time_sum"]) == (101, 1, 51, 5151)
    assert row["time_std"] == pytest.approx(statistics.stdev(range(1, 102)))
    assert (row["bw"], row["bw_max"], row["proc_count"], row["file_count"]) == (10, 10, 101, 101)
    assert (row["time_q25_q75_count"], row["time_q1_q99_count"], row["time_q25_q75_mean"]) == (51, 99, 51)
    assert row["time_q25_q75_std"] == pytest.approx(statistics.pstdev(range(26, 77)))
    assert spread.layers["posix"].sub_metrics["read"].call_time_s == {"p50": 51, "p90": 91, "p99": 100}


def test_size_bins_are_closed_above(spread):
    row = spread.tables["time_range"].to_pylist()[-1]
    bins = {name.removeprefix("size_bin_"): n for name, n in row.items() if name.startswith("size_bin_") and n}
    assert bins == {"4kib": 1, "16kib": 1, "4gib": 1, "over": 1}


def test_slopes_compare_a_rows_share_of_time_with_its_share_of_calls(spread):
    slopes = column(spread, "file_name", "posix", "ops_slope", "read")
    assert (slopes["/d/part-51.h5"], slopes["/d/part-1.h5"]) == (1, pytest.approx(1 / 51))
    assert column(spread, "file_name", "posix", "ops_percentile", "read")["/d/part-101.h5"] == 1
    assert column(spread, "file_name", "posix", "ops_slope_score", "read")["/d/part-101.h5"] == 4


def test_logical_views_regroup_files_and_processes(spread):
    assert column(spread, "file_dir", "posix", "count_sum") == {"/d": 101, "/": 4}
    assert column(spread, "file_pattern", "posix", "count_sum") == {"/d/part-[0-9].h[0-9]": 101, "/top": 4}
    assert column(spread, "host_name", "posix", "time", "read") == {"h0": 2550, "h1": 2601}


def test_stack_sums_by_call_path_and_puts_a_partial_overlap_under_the_call_around_it(tmp_path):
    spans = [("main", 0, 20), ("load", 1, 5), ("read", 2, 3), ("load", 5, 9), ("read", 6, 8), ("late", 8.5, 11)]
    events = [call(name, start, end, "app") for name, start, end in [*spans, ("after", 20, 20)]]
    events.append(call("read", 2, 4, "app", tid=2))
    analysis = analyze(write(tmp_path / "t.pfw", events[::-1]), Options(preset="stack", time_granularity=5))

    rows = {row["path"]: row for row in analysis.tables["stack"].to_pylist()}
    assert {path: (row["count"], row["time"], row["self_time"]) for path, row in rows.items()} == {
        "main": (1, 20, 9.5),
        "main > load": (2, 8, 5),
        "main > load > read": (2, 3, 3),
        "main > late": (1, 2.5, 2.5),
        "after": (1, 0, 0),
        "read": (1, 2, 2),
    }
    inner = rows["main > load > read"]
    assert (inner["depth"], inner["time_frac_parent"], inner["time_frac_root"]) == (2, 3 / 8, 3 / 20)
    by_time = [row for row in analysis.tables["stack_time_range"].to_pylist() if row["path"] == "main > load"]
    assert [(row["time_range"], row["child_time"]) for row in by_time] == [(0, 1), (1, 2)]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"epochs": True}, "no layer named 'epoch'"), ({"time_granularity": 1e-9}, "Raise --time-granularity")],
)
def test_impossible_requests_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        analyze(write(tmp_path / "t.pfw", [call("read", 0, 100)]), Options(**options))


@pytest.mark.parametrize("calls", [4, 10, 100, 170])
def test_percentiles_of_calls_are_those_of_every_other_report(tmp_path, calls):
    trace = write(tmp_path / "t.pfw", [call("read", 0, n + 1, ret=1) for n in range(calls)])
    assert analyze(trace, Options(quantiles=True)).layers["posix"].call_time_s == percentiles(range(1, calls + 1))
