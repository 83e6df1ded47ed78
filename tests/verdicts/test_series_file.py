from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tqperf.errors import InputError
from tqperf.verdicts.history.series_file import file_history

SECONDS = [20.2, 19.9, 20.1, 20.0, 19.8, 20.05, 25.1, 24.9, 25.2, 25.0]
DAYS = [datetime(2025, 6, 2, tzinfo=UTC) + timedelta(days) for days in range(10)]
NEWEST_FIRST = range(9, -1, -1)
SHUFFLED = [4, 9, 0, 7, 2, 5, 8, 1, 6, 3]


def table(rows=range(10), **columns):
    columns["seconds"] = SECONDS
    lines = [columns, *([cells[row] for cells in columns.values()] for row in rows)]
    return "".join(",".join(f'"{cell}"' for cell in line) + "\n" for line in lines)


def spelled(pattern):
    return [day.strftime(pattern) for day in DAYS]


ISO, UNIX = spelled("%Y-%m-%d"), [int(day.timestamp()) for day in DAYS]


def values(history):
    return [point.reading.value for point in history.series[0].points]


@pytest.fixture
def path_of(tmp_path):
    def write(text):
        (tmp_path / "series.csv").write_text(text)
        return tmp_path / "series.csv"

    return write


@pytest.fixture
def read(path_of):
    return lambda text, **options: file_history(path_of(text), "seconds", **options)


@pytest.mark.parametrize(
    "arguments",
    [
        "--series series_newest_first_time_column.csv --value seconds",
        "--series series_newest_first_one_swap.csv --value seconds",
        "build_s --series series_zero_in_other_series.csv --value value --by name",
    ],
)
def test_the_shared_series_show_their_regression(samples, tqperf, arguments):
    words = [samples / "misreads" / word if word.endswith(".csv") else word for word in arguments.split()]
    done = tqperf("check", *words, "--format", "json")
    (change,) = done.json["changes"]
    assert (done.status, change["state"], change["index"]) == (1, "confirmed", 6)
    assert change["ratio"] == pytest.approx(1.3, abs=0.005)


@given(
    rows=st.permutations(range(10)),
    name=st.sampled_from(["date", "time", "Datum", "x", "pushedAt"]),
    pattern=st.sampled_from(
        ["%Y-%m-%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%d %b %Y", "%a %b %d %H:%M:%S %Y %z", "%FT%TZ"]
    ),
)
def test_dates_sort_the_rows_whatever_their_name_and_however_they_lie(tmp_path_factory, rows, name, pattern):
    path = tmp_path_factory.getbasetemp() / "permuted.csv"
    path.write_text(table(rows, **{name: spelled(pattern)}))
    history = file_history(path, "seconds")
    assert values(history) == SECONDS
    assert len(history.warnings) == (rows != list(range(10)))


@pytest.mark.parametrize(
    ("name", "cells", "rows"),
    [
        ("timestamp", UNIX, SHUFFLED),
        ("created_at", [1000 * time for time in UNIX], SHUFFLED),
        ("Run date", range(45_810, 45_820), SHUFFLED),
        ("timestamp", range(10), SHUFFLED),
        ("time", UNIX, [9, 8, 7, 5, 6, 4, 3, 2, 1, 0]),
    ],
)
def test_numbers_are_dates_under_a_name_that_says_so(read, name, cells, rows):
    assert values(read(table(rows, **{name: cells}))) == SECONDS


@pytest.mark.parametrize(
    ("name", "cells", "warned"),
    [
        ("rss_bytes", [1_500_000_000 + row for row in SHUFFLED], False),
        ("updates", [40_000 + row for row in SHUFFLED], False),
        ("objects_created", [300_000_000 + row for row in SHUFFLED], False),
        ("kernel", [f"5.4.{10 + row}" for row in SHUFFLED], False),
        ("cpu_time", [40_000 + row for row in SHUFFLED], True),
        ("free_bytes", UNIX[::-1], True),
    ],
)
def test_sizes_durations_and_versions_never_sort_the_rows(read, name, cells, warned):
    history = read(table(**{name: cells}))
    assert values(history) == SECONDS
    assert ["--time" in warning for warning in history.warnings] == [True] * warned
    assert read(table(**{name: cells}), time="none").warnings == []


def test_time_chooses_among_columns_that_disagree(path_of, tqperf):
    options = "--series", path_of(table(SHUFFLED, ran=ISO, authored=ISO[::-1])), "--value", "seconds"
    undecided = tqperf("check", *options)
    assert (undecided.status, "--time" in undecided.err) == (2, True)
    assert [tqperf("check", *options, "--time", name).status for name in ("Ran", "authored", "absent")] == [1, 0, 2]
    tqperf("accept", "--all", *options, "--time", "ran")
    assert tqperf("check", *options, "--time", "ran").status == 0


def test_columns_that_agree_need_no_choice_and_one_called_date_is_preferred(read):
    months = ["2025-05-01"] * 4 + ["2025-06-01"] * 6
    assert values(read(table(SHUFFLED, image=months, ran=ISO, exported=[ISO[0]] * 10))) == SECONDS
    history = read(table(SHUFFLED, authored=ISO[::-1], date=ISO))
    assert values(history) == SECONDS and "--time chooses another" in history.warnings[0]


def test_time_takes_build_numbers_or_no_column(read):
    assert values(read(table(SHUFFLED, build=range(95, 105)), time="build")) == SECONDS
    assert values(read(table(NEWEST_FIRST, date=ISO), time="none")) == SECONDS[::-1]
    with pytest.raises(InputError, match=r"line 2.*'a' is not a date"):
        read(table(host="abcdefghij"), time="host")
    with pytest.raises(InputError, match="already the column"):
        read(table(), time="seconds")


def test_rows_of_one_day_run_the_way_the_others_do(read):
    days = [ISO[row // 2] for row in range(10)]
    assert values(read(table(day=days))) == values(read(table(NEWEST_FIRST, day=days))) == SECONDS


def test_a_row_without_a_date_keeps_its_place_only_among_ordered_rows(read):
    days = [*ISO[:2], "soon", *ISO[3:]]
    assert values(read(table(NEWEST_FIRST, ran=days))) == SECONDS
    history = read(table(SHUFFLED, ran=days))
    assert values(history) == SECONDS[:2] + SECONDS[3:]
    assert "left out, from line 6" in history.warnings[1]


def test_day_and_month_are_never_guessed_where_the_order_depends_on_them(read):
    days = [f"{day:02}/{month:02}/2025" for month in (1, 2) for day in range(1, 6)]
    assert values(read(table(NEWEST_FIRST, ran=days))) == SECONDS
    with pytest.raises(InputError, match="day or the month first"):
        read(table(SHUFFLED, ran=days))


def test_a_column_of_dates_that_cannot_be_read_is_named(read):
    assert "line 2, column 'date': 'Jun 02' is not a date" in read(table(date=spelled("%b %d"))).warnings[0]
    assert values(read(table(date=[f"{(day + 26) % 31 + 1}.0{5 + (day > 4)}" for day in range(10)]))) == SECONDS


@pytest.mark.parametrize("bad", ["0", "-3", "crashed", "inf", ""])
def test_a_bad_series_costs_only_itself(path_of, tqperf, bad):
    path = path_of("job,seconds\n,5\n" + "".join(f"link,{bad}\ncompile,{seconds}\n" for seconds in SECONDS))
    options = "--series", path, "--value", "seconds", "--by", "job"
    done = tqperf("check", *options, "--format", "json")
    assert (done.status, [one["series"] for one in done.json["series"]]) == (1, ["compile"])
    assert "'link' is not checked" in done.json["warnings"][0] and "name no series" in done.json["warnings"][-1]
    assert done.json["health"] == "incomplete"
    assert tqperf("check", "compile", *options, "--format", "json").json["health"] == "ok"
    asked = tqperf("check", "link", *options)
    assert (asked.status, "'link' cannot be checked" in asked.err) == (2, True)
