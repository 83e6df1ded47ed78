"""The time unit and the aggregation interval come from the file, or are said to be assumed."""

import gzip

import pytest
from support.pfw import EPOCH_US, aggregate, call, column, definition, in_unit, mark, write

from tqperf.errors import InputError
from tqperf.traces import Options, analyze

pytestmark = pytest.mark.system


def reads(pid=1):
    return [call("read", 0, 2, pid=pid, ret=100), call("read", 3, 4, pid=pid, ret=100)]


def packed(path):
    path.with_suffix(".pfw.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


def test_each_file_is_read_in_the_unit_that_it_states(tmp_path):
    for pid, unit in enumerate(("NS", "US", "MS", "SEC"), 1):
        write(tmp_path / f"{unit}.pfw", in_unit(unit, reads(pid)))
    packed(tmp_path / "NS.pfw")
    write(tmp_path / "old.pfw", reads(5))
    # Only the last record states this one's unit, far beyond the first piece that is read.
    padding = [definition("SH", "x" * 1000, n) for n in range(200)]
    late = in_unit("MS", [*reads(6), mark("end", 4, pid=6, time_metric="ms")], stated=False)
    packed(write(tmp_path / "late.pfw", [*late[:2], *padding, late[2]]))

    analysis = analyze(tmp_path)

    assert (analysis.job_time_s, analysis.warnings) == (4, [])
    assert list(column(analysis, "proc_name", "posix", "time_sum").values()) == [3] * 6
    assert "microseconds in 1 file without" in analysis.assumptions[-1]
    assert "ticks every 1.00 s" in " ".join(analysis.assumptions)


def test_a_set_resolution_overrides_the_stated_unit_and_says_so_once(tmp_path):
    for pid in (1, 2):
        write(tmp_path / f"{pid}.pfw", [definition("CM", "time_metric", "US"), *in_unit("NS", reads(pid), False)])
    analysis = analyze(tmp_path, Options(time_resolution=1e9))

    assert (analysis.job_time_s, analysis.assumptions) == (4, [])
    assert analysis.warnings == ["1.pfw and 1 more: --time-resolution 1e+09 overrides the unit US stated there"]


@pytest.mark.parametrize(
    ("unit", "advice"), [("US", "give --time-resolution 1e+06"), ("MS", "give --time-resolution 1000")]
)
def test_a_stated_unit_that_the_times_belie_is_a_warning(tmp_path, unit, advice):
    trace = write(tmp_path / "t.pfw", [definition("CM", "time_metric", "NS"), *in_unit(unit, reads(), stated=False)])
    assert analyze(trace).warnings[0].endswith(f"dates in {unit}; if they are, {advice}")


def from_zero(scale):
    return [each | {"ts": round((each["ts"] - EPOCH_US) * scale), "dur": each["dur"] * scale} for each in reads()]


@pytest.mark.parametrize(
    ("records", "advice"),
    [
        (in_unit("MS", [call("read", 0, 500, ret=1)], stated=False), "--time-resolution 1000 reads"),
        (in_unit("SEC", reads(), stated=False), "--time-resolution 1 reads"),
        (from_zero(1e-3), "span 4.00 ms; if they are in another unit"),
        (from_zero(1e6), "as --time-resolution"),
        (from_zero(1), None),
        ([call("read", 0, 0.001, ret=1)], None),
    ],
)
def test_an_assumed_unit_is_stated_and_an_implausible_one_is_a_warning(tmp_path, records, advice):
    analysis = analyze(write(tmp_path / "t.pfw", records), Options(time_granularity=1e5))

    assert "--time-resolution" in analysis.assumptions[0]
    assert [advice in each for each in analysis.warnings] == [True] * bool(advice)


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (in_unit("NS", reads(), stated=False), "look like nanoseconds, which --time-resolution 1e9 reads"),
        ([definition("CM", "time_metric", "PS"), *reads()], "states the time unit 'PS'.*--time-resolution"),
        (in_unit("MS", reads()) + in_unit("NS", reads(2)), "both MS and NS"),
        (reads() + in_unit("MS", reads(2)), "both US and MS"),
    ],
)
def test_a_unit_that_cannot_be_used_is_an_error_that_names_the_cause(tmp_path, records, message):
    with pytest.raises(InputError, match=message):
        analyze(write(tmp_path / "t.pfw", records))


def test_each_process_has_the_interval_that_its_end_states_wherever_that_lies(tmp_path):
    for pid, (unit, interval) in enumerate([("NS", 2000), ("MS", 1000), ("SEC", 10)], 1):
        last = aggregate("read", 0, 4, 1, pid=pid, ret_sum=400)
        write(tmp_path / f"{pid}.pfw", in_unit(unit, [mark("end", 3, pid, trace_interval_ms=interval), last]))
    analysis = analyze(tmp_path)

    assert column(analysis, "time_range", "posix", "size_sum") == {0: 200 + 400 + 400, 1: 200}
    assert (analysis.job_time_s, analysis.warnings) == (3, [])
    assert not any("--aggregate-window" in each for each in analysis.assumptions)


def test_windows_do_not_reach_beyond_their_process(tmp_path):
    windows = [aggregate("read", start, 1, 0.1, ret=1) for start in (0, 1)]
    trace = write(tmp_path / "t.pfw", [mark("start", 0.75), mark("end", 1.25, trace_interval_ms=1000), *windows])
    assert analyze(trace).job_time_s == 0.5


def test_a_killed_process_is_assumed_to_have_its_jobs_interval(tmp_path):
    write(tmp_path / "ended.pfw", in_unit("US", [mark("start", 0), mark("end", 1, trace_interval_ms=500)]))
    write(tmp_path / "killed.pfw", in_unit("US", [aggregate("read", 1.5, 1, 0.1, pid=2, ret=1)]))
    analysis = analyze(tmp_path)

    assert (analysis.job_time_s, analysis.warnings) == (2, [])
    assert analysis.assumptions[0].startswith("Aggregate records are taken to cover 0.5 s in 1 file")


def test_windows_off_the_assumed_grid_are_a_warning_that_the_option_ends(tmp_path):
    trace = write(tmp_path / "t.pfw", in_unit("US", [aggregate("read", start, 1, 0.1, ret=1) for start in (0, 1)]))
    given = analyze(trace, Options(aggregate_window=1))

    assert "multiples of 1 s" in (warning := analyze(trace).warnings[0]) and "--aggregate-window" in warning
    assert (given.job_time_s, given.warnings, given.assumptions) == (2, [], [])


def test_a_set_window_overrides_the_stated_interval_and_says_so(tmp_path):
    records = [aggregate("read", 0, 2, 1, ret_sum=2), mark("end", 3, trace_interval_ms=1000)]
    analysis = analyze(write(tmp_path / "t.pfw", records), Options(aggregate_window=2))

    assert column(analysis, "time_range", "posix", "count_sum") == {0: 1, 1: 1}
    assert analysis.warnings == ["--aggregate-window 2 overrides the interval of 1 s that the trace states"]


def test_counter_samples_of_the_newest_generation_are_gauges(tmp_path):
    samples = [call("cpu0", 0, 0, "sys", user_pct=10), call("eth0", 0, 0, "net", bytes_sent=7)]
    analysis = analyze(write(tmp_path / "t.pfw", [*reads(), *(each | {"ph": 2} for each in samples)]))

    assert (analysis.events, analysis.bad_lines) == (2, 0)
    assert analysis.tables["gauges"]["mean"].to_pylist() == [10, 7]
