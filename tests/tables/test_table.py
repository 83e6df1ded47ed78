import csv
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tqperf.errors import InputError
from tqperf.tables import InputTable, Row, any_of, open_table


def table_of(text, **options):
    return InputTable(iter(text.splitlines(keepends=True)), "t.csv", any_of("value"), "a 'value' column", **options)


def values(text, getter=Row.number):
    table = table_of(text)
    column = table.require("value")
    return [getter(row, column) for row in table.rows()]


@pytest.mark.parametrize(
    "text",
    [
        "n,value\n0,1234.5\n1,2\n",
        "n;value\r\n0;1.234,5\r\n1;2",
        "n\tvalue\r0\t1\u00a0234,5\r1\t2\r",
        "n|value\n0|1'234.5\n1|2.0\n",
        'sep=,\nNightly report,\n\n"N", "Value "\n0, "1,234.5"\n,\n  \n1,2e0\n,\n',
        "# Exported: today\n```csv\nn,VALUE,\n-,-,\n0,1234.5,\n# a remark\n1,\uff12,\n```\n",
        'value,n,remarks\n1234.5,0,"two\nlines"\n2,1,\n',
        "value\n1234,5\n2\n",
        "n,value\n0,1234.5\n1,2\nTotal,1236.5\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text, tmp_path):
    path = tmp_path / "t.csv"
    path.write_bytes(text.encode("utf-8-sig"))
    with open_table(path, any_of("value"), "a 'value' column") as table:
        assert [row.number(table.require("value")) for row in table.rows()] == [1234.5, 2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('n,value\n0,"1,234"\n1,1.234\n', [1234, 1.234]),
        ("n;value\n0;1.234\n1;0,5\n", [1234, 0.5]),
        ("n;value\n0;1.234\n1;0.5\n", [1.234, 0.5]),
        ("n;value\n0;1,234\n1;0,125\n", [1.234, 0.125]),
        ('n,value\n0,"1,234"\n1,"12,5"\n', [1.234, 12.5]),
        ("n,value\n0,\n1,n/a\n2,NaN\n", [None, None, None]),
    ],
)
def test_other_cells_settle_the_decimal_mark(text, expected):
    assert values(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "t.csv is empty"),
        ("a,b\n1,2\n", "no header with a 'value' column.*'a,b'"),
        ("title\nn,value\n\n", "line 2: there are no rows"),
        ("n;value\n0;1.234\n", r"line 2, column 2 \(value\): '1.234' could be 1234 or 1.234"),
        ("n\tvalue\n0\t1,234\n", "could be 1234 or 1.234"),
        ("n,value\n0,#DIV/0!\n", "line 2, column 2 .* is not a number"),
        ("n,value\n0,inf\n", "is not a finite number"),
        ("n,value\n0,1e999\n", "is not a finite number"),
        ('n,value\n"a\nb",1\n2\n', r"line 4, column 2 \(value\): the row ends after 1 of 2"),
        ("n,value\n0,1,5\n", "line 2: column 3 has no name"),
        ("n,value\n0,1\nN,Value\n", "line 3, column 1 .*header is repeated"),
        ("value,Value\n0,1\n", "columns 1 and 2 are both called"),
        ('value,note\n1,"open\n2,b\n3,c\n', "line 2: a quote is opened"),
        ('value,note\n1,a\n2,"' + "x" * 200_000, "line 3: field larger"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_table_is_refused_with_place_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        values(text)


def test_a_series_called_total_is_data():
    assert values("series,value\ntotal,1\nput,2\ntotal,3\n") == [1, 2, 3]


@pytest.mark.parametrize(
    "spelled",
    [
        "2024-01-31 18:00",
        "2024-01-31T19:00:00.0000000+01:00",
        "2024/1/31 18:00:00 UTC",
        "31/01/2024 18:00",
        "1/31/24 6:00 PM",
        "31.01.2024 18:00:00",
        "31 Jan 2024 18:00",
        "Wed, 31 Jan 2024 13:00:00 -0500",
        "January 31, 2024 6:00:00 pm",
        "Wednesday, 31st January 2024 6:00 pm",
        "31-Jan-24 19:00 GMT+1",
        "2024.01.31 19:00 UTC+01:00",
        "31.01.2024 18:00 PM",
        "Wed Jan 31 19:00:00 2024 +0100",
        "Wed Jan 31 18:00:00 UTC 2024",
        "20240131180000",
        "45322.75",
        "1706724000",
        "1706724000000",
    ],
)
def test_dates_are_read_in_any_usual_spelling(spelled):
    moment = datetime(2024, 1, 31, 18, tzinfo=UTC)
    assert values(f'n,value\n0,"{spelled}"\n', Row.time) == [moment]
    table = table_of(f'n,value\n0,"{spelled}"\n')
    assert next(table.batches()).microseconds(table.require("value")).tolist() == [moment.timestamp() * 1e6]


def test_the_column_settles_day_and_month_or_the_date_is_refused():
    assert values("value\n01/02/2024\n13/02/2024\n", Row.time)[0].month == 2
    assert values("value\n01/02/2024\n01/13/2024\n", Row.time)[0].month == 1
    with pytest.raises(InputError, match=r"line 2.*day or the month first"):
        values("value\n01/02/2024\n01/03/2024\n", Row.time)


@pytest.mark.parametrize(
    "spelled",
    [
        "45 Jan 24",
        "Jan 2024",
        "31 Jan",
        "18:00",
        "1 2 2024",
        "2024/13/01",
        "30.02.2024",
        "31 Jan 2024 18:00 CST",
        "Jan 31 6pm",
    ],
)
def test_no_part_of_a_date_is_guessed(spelled):
    with pytest.raises(InputError, match=r"line 2.*is not a date"):
        values(f'n,value\n0,"{spelled}"\n', Row.time)


def test_limits_and_unreadable_files_are_named(tmp_path):
    with pytest.raises(InputError, match="more than 2 rows"):
        list(table_of("value\n1\n2\n3\n", max_rows=2).rows())
    for content, message in ((b"value\n\xff\n", "not UTF-8"), (b"x" * 5_000_000, "which is the limit")):
        (tmp_path / "t.csv").write_bytes(content)
        with pytest.raises(InputError, match=message), open_table(tmp_path / "t.csv", any_of("value"), ""):
            pass
    with pytest.raises(InputError, match="No such file"), open_table(tmp_path / "none.csv", any_of("value"), ""):
        pass


def test_line_numbers_hold_across_batches():
    rows = list(table_of("title\nvalue\n" + "1\n\n" * 9000).rows())
    assert [row.line for row in rows] == list(range(3, 18_003, 2))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from([",.", ";,", "\t,"]))
def test_written_numbers_come_back_by_row_and_by_batch(numbers, style):
    class Lines(list):
        write = list.append

    lines, numbers = Lines(), [*numbers, 0.5]
    rows = [("n", "value"), *((n, repr(value).replace(".", style[1])) for n, value in enumerate(numbers))]
    csv.writer(lines, delimiter=style[0]).writerows(rows)
    table = table_of("".join(lines))
    assert values("".join(lines)) == numbers == next(table.batches()).numbers(table.require("value")).tolist()


@pytest.mark.parametrize("spelled", ["1701011212000", "1701011212000.0", "1701011212000,0"])
def test_a_unix_time_is_never_an_iso_date_of_the_1700s(spelled):
    assert values(f'n,value\n0,"{spelled}"\n', Row.time) == [datetime(2023, 11, 26, 15, 6, 52, tzinfo=UTC)]


@pytest.mark.parametrize("spelled", ["\x1b[32mcaf\u00e9\x1b[0m", "caf\u00e9\0", " cafe\u0301 "])
def test_what_cannot_be_seen_makes_no_second_name(spelled):
    assert values(f"n,value\n0,{spelled}\n1,caf\u00e9\n", Row.text) == ["caf\u00e9"] * 2
