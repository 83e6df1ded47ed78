"""When results were measured, what that lets the history say, and what becomes of the series of release 0.2.0."""

import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
from support.interface import copy_fixture
from support.sweeps import sglang, stored_by_0_2, swept, vllm, write, write_all

from tqperf.errors import InputError
from tqperf.results.run import Outcome
from tqperf.results.store import Store
from tqperf.serving import rank, read_sweep
from tqperf.serving.stored import store_ranking
from tqperf.verdicts.changes import check

SGLANG = "sglang_1228_80_2024_1024.jsonl"


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def keep(*paths, date=None):
    """Stores without drawing, and gives the number of new points."""
    writer = store_ranking(Store("results"), rank(read_sweep(paths, [2], date=date)), list(map(str, paths)), [], [])
    writer.finish(Outcome(status="ok"))
    return writer.manifest.suite["new_points"]


def history():
    """The number of points and the states of the changes in each deployment's throughput."""
    trends = [trend for trend in check(Store("results")).trends if trend.series.name.endswith("_tps")]
    return {
        one.series.name.split("/")[-3].removesuffix("-on-2-GPUs"): (
            len(one.series.points),
            *(change.state for change in one.changes),
        )
        for one in trends
    }


@pytest.mark.parametrize(
    ("path", "option", "date"),
    [
        ("r_2025-01-07.jsonl", "2020-01-01", "2025-01-07 00:00"),
        ("20250101/tp4_20250107-183000/r.jsonl", None, "2025-01-07 18:30"),
        ("2025/01/07/r.jsonl", None, "2025-01-07 00:00"),
        ("isl_2024_1024/20991231.jsonl", None, None),
        ("r.jsonl", "2025-01-07 18:30", "2025-01-07 18:30"),
        (SGLANG, None, None),
        (SGLANG, "2025-01-04", "2024-12-28 00:00"),
        (f"2025-01-02/{SGLANG}", None, "2024-12-28 00:00"),
        (f"2023/{SGLANG}", None, "2023-12-28 00:00"),
    ],
)
def test_a_date_comes_from_a_name_or_the_option_and_is_never_made_up(path, option, date):
    os.utime(write(Path(path), sglang()), (0, 15e6))
    (point,) = read_sweep([path], date=option).points
    assert (point.measured_at and f"{point.measured_at:%Y-%m-%d %H:%M}") == date


def test_files_that_were_written_on_the_days_of_their_names_have_their_year():
    def dates(*days):
        for day, written in days:
            os.utime(write(Path(f"sglang_{day}_80_sharegpt.jsonl"), sglang(int(day))), (0, written.timestamp()))
        return [point.measured_at and point.measured_at.year for point in read_sweep(["."]).points]

    night = datetime(2025, 1, 1, 3, tzinfo=UTC)
    assert dates(("0101", night), ("1231", night)) == [2025, 2024]
    assert dates(("1220", night)) == [None] * 3


def test_an_added_timestamp_is_read_and_an_ambiguous_one_is_named():
    write(Path("r.json"), [sglang(1) | {"timestamp": 1_735_732_800}, sglang(2) | {"date": "01/02/2025"}])
    sweep = read_sweep(["r.json"])
    assert [point.measured_at for point in sweep.points] == [datetime(2025, 1, 1, 12, tzinfo=UTC), None]
    assert ["'01/02/2025'" in warning for warning in sweep.warnings] == [True]
    with pytest.raises(InputError, match="--date"):
        read_sweep(["r.json"], date="soon")


@pytest.mark.parametrize("spelled", ["14/01/2025", "01/14/2025", "14 Jan 2025"])
def test_a_date_that_can_mean_only_one_day_is_read(spelled):
    (point,) = read_sweep([write(Path("r.json"), sglang() | {"date": spelled})]).points
    assert point.measured_at == datetime(2025, 1, 14, tzinfo=UTC)


def test_undated_results_have_no_history_until_they_are_read_with_a_date(tqperf):
    for number, day in enumerate(("1228", "1229", "1230", "1231", "0101", "0102", "0103", "0104")):
        record = sglang((1200 if number < 4 else 900) + number)
        os.utime(write(Path(f"tp4/sglang_{day}_80_512_128.jsonl"), record), (0, 15e6))
    for finished in (tqperf("serving", "tp4", "--gpus", 2, "--format", "json"), tqperf("check", "--format", "json")):
        assert finished.status == 0 and "--date" in finished.json["warnings"][-1 if "points" in finished.json else 0]
    assert history() == {}
    again = tqperf("serving", "tp4", "--gpus", 2, "--date", "2025-01-04", "--format", "json").json
    assert (again["new_points"], history()) == (0, {"tp4": (8, "confirmed")})
    keep("tp4", date="2025-12-30")
    assert {change.first.day for change in check(Store("results")).changes} == {"2025-01-01"}


def test_undated_jobs_follow_their_numbers_in_whatever_order_they_are_read():
    for number in range(8):
        write(
            Path("old" if number < 4 else "new", f"10{number}_1A/r.json"), sglang((900 if number < 4 else 600) + number)
        )
    keep("new")
    keep("old")
    assert history() == {"1A": (8, "confirmed")}
    assert {point.day for trend in check(Store("results")).trends for point in trend.series.points} == {None}


def test_the_repeats_of_one_sweep_only_raise_a_suspicion(tqperf):
    keep(write_all(Path(), swept(1, 800, 801, 802, 803, 700, 701, 702, 703)) / "tp2")
    assert history() == {"tp2": (8, "suspect")}
    assert "Too short to confirm one" in tqperf("check", "--results", "results").out


@pytest.mark.parametrize("overwritten", [False, True])
def test_three_sweeps_confirm_though_each_has_a_level_of_its_own(overwritten):
    states = []
    for day, level in enumerate((1000, 1030, 990, 1025, 1005, 980, 1020, 700, 720, 690), 1):
        files = swept(day, level, level + 1, level + 2)
        if overwritten:
            files = {path.replace(f"202501{day:02}_120000/", ""): content for path, content in files.items()}
        keep(write_all(Path(), files) / "tp2")
        states.append(history()["tp2"][1:])
    assert states[3:] == [()] * 4 + [("suspect",)] * 2 + [("confirmed",)]
    assert check(Store("results")).changes[0].first.index == 21


def test_the_repeats_of_one_job_do_not_confirm():
    for minute in range(8):
        write(
            Path(f"7_1A/{minute}.json"), vllm(tps=(900 if minute < 4 else 600) + minute, date=f"20250101-120{minute}00")
        )
    keep("7_1A")
    assert history() == {"1A": (8, "suspect")}


def test_the_shared_sweep_is_suspect_and_the_undated_fall_is_no_gain(samples):
    keep(samples / "misreads-0.2" / "vllm-sweep-twice")
    keep(samples / "misreads-0.2" / "sglang-undated", date="2026-01-04")
    changes = {(change.series.name.split("/")[-3], change.state) for change in check(Store("results")).changes}
    assert changes == {("tp2-on-2-GPUs", "suspect"), ("sglang-undated-on-2-GPUs", "confirmed")}


BENCH = "BENCH--num_prompts=80"
# The release stored each run twice, and gave the points of `named` the time at which it read them all.
STORED = {BENCH: (16, "accepted"), "mixed": (8, "confirmed"), "named": (8, "suspect")}


@pytest.fixture
def released():
    copy_fixture("store-format-1-serving-0.2", Path("results"))
    for files in stored_by_0_2().values():
        write_all(Path(), files)


def test_reading_the_releases_files_again_adds_nothing_keeps_its_notes_and_parts_its_mixed_series(released):
    assert history() == STORED
    for _ in range(2):
        assert keep(*stored_by_0_2()) == 0
        assert history() == {BENCH: (16, "accepted"), "mixed": (4,), "mixed-big": (4,), "named": (8, "accepted")}
    named = next(trend for trend in check(Store("results")).trends if "/named" in trend.series.name)
    assert named.series.points[0].day == "2025-01-01"


@pytest.mark.parametrize("gone", [False, True], ids=["beside the old files", "without them"])
def test_the_releases_series_go_on_with_their_own_server(released, gone):
    for folder in stored_by_0_2() if gone else ():
        shutil.rmtree(folder)
    tonight = swept(9, 700, 701) | {"mixed/9.jsonl": sglang(509, "small") | {"date": "20250109-120000"}}
    other = write(Path("mixed/10.jsonl"), sglang(100, "tiny") | {"date": "20250110-120000"})
    first = [] if gone else [other]
    for path in [*first, *(write(Path(path), content) for path, content in tonight.items()), other]:
        keep(path)
    assert history() == STORED | {BENCH: (18, "accepted"), "mixed": (9, "confirmed"), "mixed-tiny": (1,)}
