import gzip
import json
import os
import threading

import pytest

from tqperf.errors import InputError
from tqperf.replay import Shaping, read_schedule

VIDUR = "arrived_at,num_prefill_tokens,num_decode_tokens\n"
FIGURES = ("requests", "span_s", "input_tokens", "output_tokens")


@pytest.fixture
def path_of(tmp_path):
    def write(content):
        (tmp_path / "trace").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "trace"

    return write


@pytest.fixture
def read(path_of):
    return lambda content, **shaping: read_schedule(path_of(content), Shaping(**shaping))


def objects(times, key="timestamp", **more):
    return "".join(json.dumps({**more, key: time, "input_length": 10, "output_length": 2}) + "\n" for time in times)


def rows(times, names=VIDUR):
    return names + "".join(f"{time},10,2\n" for time in times)


def figures(schedule):
    return [getattr(schedule.description, key) for key in FIGURES]


@pytest.mark.parametrize(
    ("name", "format", "expected"),
    [
        ("bailian_seconds.jsonl", "bailian", [3, 90.5, 94, 21]),
        ("azure_multimodal.csv.gz", "azure", [2, 2, 1000, 30]),
        ("vidur_columns.csv", "vidur", [3, 4.25, 600, 100]),
    ],
)
def test_the_shared_traces_give_their_right_figures(samples, tqperf, name, format, expected):
    document = tqperf("replay", samples / "misreads" / name, "--dry-run", "--format", "json").json
    assert (document["format"], [document[key] for key in FIGURES], document["warnings"]) == (format, expected, [])


def test_the_public_traces_are_plausible(samples):
    for name in ("mooncake_conversation_first2000.jsonl", "azure_llm_2023_conv_first2000.csv"):
        assert read_schedule(samples / "load-traces" / name, Shaping(duration_s=0.5)).warnings == []


@pytest.mark.parametrize(
    ("text", "format", "unit", "basis"),
    [
        (objects([1, 8.5], chat_id=4, parent_chat_id=-1), "bailian", "s", "format"),
        (objects([1000, 8500], chat_id=4), "mooncake", "ms", "assumed"),
        (objects([1000, 8500], key="Timestamp"), "mooncake", "ms", "assumed"),
        (objects(["2025-02-03T10:00:00Z", "2025-02-03T10:00:07.5Z"]), "mooncake", None, None),
        (rows([1000, 8500], "timestamp,input_length,output_length\n"), "mooncake", "ms", "assumed"),
        (
            rows(["0,-1,1", "1,0,8.5"], "chat_id,parent_chat_id,timestamp,input_length,output_length\n"),
            "bailian",
            "s",
            "format",
        ),
        (rows([1, 8.5]), "vidur", "s", "format"),
        (rows(["2025-02-03 10:00:00", "2025-02-03 10:00:07.5"]), "vidur", None, None),
    ],
)
def test_names_tell_the_format_and_its_unit(read, text, format, unit, basis):
    schedule = read(text)
    found = schedule.description
    assert (figures(schedule), schedule.warnings) == ([2, 7.5, 20, 4], [])
    assert (found.format, found.time_unit, found.time_unit_from) == (format, unit, basis)


def test_a_step_table_may_note_the_length_of_its_requests(read):
    assert read("timestamp,request_rate,input_length\n0,3,100\n").description.format == "steps"


def test_the_output_says_when_a_unit_is_only_assumed(path_of, tqperf):
    trace = path_of(objects([0, 4000]))
    assert "milliseconds is assumed" in tqperf("replay", trace, "--dry-run").out
    assert "assumed" not in tqperf("replay", trace, "--dry-run", "--time-unit", "ms").out
    assert "one second is assumed" in tqperf("replay", path_of("request_rate\n3\n"), "--dry-run").out


@pytest.mark.parametrize(
    ("text", "shaping", "oddity"),
    [
        (objects([0, 40.5, 80]), {}, "the whole trace lasts only 80"),
        (objects(range(5000)), {"duration_s": 0.5}, "1,000 requests a second"),
        (objects([1_750_000_000, 1_750_007_200]), {}, "a Unix time in seconds"),
        (objects([0, 400_000, 800_000]), {}, "400 s apart"),
        (rows([0, 5_000_000]), {}, "5,000,000 s apart"),
    ],
    ids=["short", "dense", "unix", "sparse", "sparse for its format"],
)
def test_a_result_that_is_implausible_under_its_unit_names_the_option(read, text, shaping, oddity):
    (warning,) = read(text, **shaping).warnings
    assert oddity in warning and "--time-unit" in warning
    assert read(text, **shaping, time_unit="ms").warnings == []


def test_a_short_or_sped_up_window_of_a_plausible_trace_gives_no_warning(read):
    assert read(objects(range(0, 600_000, 100)), duration_s=0.25, speedup=1000).warnings == []


def test_a_window_past_the_end_names_the_unit(read):
    with pytest.raises(InputError, match=r"ends at 7.2 s.*--time-unit"):
        read(objects([0, 7200]), start_s=600)


@pytest.mark.parametrize(
    ("name", "times", "unit", "basis"),
    [
        ("sent", [2, 9.5], "s", "assumed"),
        ("sent_ms", [2000, 9500], "ms", "name"),
        ("Sent (µs)", [0, 7_500_000], "us", "name"),
        ("sentUnixNano", [1_750_000_000 * 10**9, 1_750_000_007_500 * 10**6], "ns", "name"),
        ("sent", [1_750_000_000_000, 1_750_000_007_500], "ms", "assumed"),
        ("sent", ["3 Feb 2025 10:00:00", "3 Feb 2025 10:00:07.5"], None, None),
    ],
)
def test_columns_reads_any_arrival_table_or_json_lines(read, name, times, unit, basis):
    table = "Time,12:00\n" + rows(times, f"{name},Prompt,Reply\n")
    lines = "".join(json.dumps({"reply": 2, name: time, "prompt": 10}) + "\n" for time in times)
    for text in (table, lines):
        for columns in (f"output=reply, time={name}, input=prompt", f"{name},prompt,reply"):
            schedule = read(text, columns=columns)
            assert (figures(schedule), schedule.warnings) == ([2, 7.5, 20, 4], [])
            assert (schedule.description.time_unit, schedule.description.time_unit_from) == (unit, basis)


def test_columns_without_an_output_leave_it_unknown_and_keep_a_known_formats_unit(path_of, tqperf):
    for text in (objects([0, 3000]), rows([0, 3000], "timestamp,input_length,output_length\n")):
        columns = "--columns", "time=timestamp,input=input_length"
        document = tqperf("replay", path_of(text), *columns, "--dry-run", "--format", "json").json
        assert [document[key] for key in FIGURES] == [2, 3, 20, None]
        assert "input tokens only" in document["warnings"][0]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        *[(rows([0]), bad, "--columns takes") for bad in ("", "a", "a,b,c,d", "a,a", "time=a,b", "time=a,size=b")],
        (rows([0], "t,in,out\n"), None, "--columns"),
        (rows([0], "t,in,out\n"), "t,in,uot", "no column 'uot' among 't, in, out'"),
        (rows([0], "t,in,out\n"), "a,b", "no header with 'a' and 'b'"),
        (rows([45730.375], "t,in,out\n"), "t,in", "line 2.*spreadsheet.*--time-unit s or d"),
        (rows(["about 4"]), None, "'about 4' is not a number"),
        (rows(["10:00"], "t,in,out\n"), "t,in", r"line 2, column 1 \(t\): '10:00' is not a date"),
        ('{"t": 0, "in": 1}', None, "key 'timestamp': it is missing among 't, in'. --columns"),
        ('{"t": "2025-02-03", "in": 1}\n{"in": 1}', "t,in", "line 2, key 't': None is not a date"),
        ("num_prefill_tokens,num_decode_tokens\n1,1\n", None, "no column 'arrived_at'"),
    ],
)
def test_wrong_columns_are_refused_with_their_cause(read, text, columns, message):
    with pytest.raises(InputError, match=message):
        read(text, columns=columns)


def test_the_time_of_an_inner_object_is_not_the_requests(read):
    text = "".join(
        json.dumps({"reply": {"timestamp": 9000 * n}, "timestamp": f"{2000 * n}", "input_length": 1}) + "\n"
        for n in range(3)
    )
    assert read(text).due_s.tolist() == [0, 2, 4]


@pytest.mark.parametrize("text", [objects([0, 2000, 5000]), "\ufeff" + rows([0, 2, 5]), "request_rate\n1\n2\n"])
def test_gzip_is_told_by_its_content_in_a_file_and_in_a_pipe(read, tmp_path, text):
    packed = gzip.compress(text[:20].encode()) + gzip.compress(text[20:].encode())
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_bytes, args=(packed,), daemon=True)
    writer.start()
    assert figures(read_schedule(pipe)) == figures(read(packed)) == figures(read(text))
    writer.join()


def test_damaged_gzip_is_refused_and_never_read_as_a_shorter_trace(read):
    packed = gzip.compress(rows(range(500)).encode())
    for damaged in (packed[:1], packed[:-200], packed[:-4], packed[:100] + bytes(20) + packed[120:]):
        with pytest.raises(InputError, match="damaged or cut short"):
            read(damaged)


@pytest.mark.parametrize("start", [objects([0]), rows([0])])
def test_the_limits_hold_for_what_gzip_unpacks(read, monkeypatch, start):
    monkeypatch.setattr("tqperf.tables.table.MAX_EMPTY_LINES", 5000)
    for rest, message in (("\n" * 20_000, "without data"), ("1" * 2**23, "a line of more than")):
        with pytest.raises(InputError, match=message):
            read(gzip.compress((start + rest).encode(), 1))
