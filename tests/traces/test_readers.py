import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.pfw import EPOCH_US, call, column, definition, write

from tqperf.errors import InputError
from tqperf.traces import Options, analyze
from tqperf.traces.readers import find_sources
from tqperf.traces.readers.lines import LineFile

BIG = 2**127


@pytest.fixture(scope="module")
def generations(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generations")
    quoted = call("read", 0, 1, ret="1", fname="/inline", hostname="n1") | {
        "ts": str(EPOCH_US),
        "dur": "1000000",
        "pid": "1",
    }
    newest = {
        "name": "fread",
        "cat": "STDIO",
        "pid": 1,
        "ph": 1.0,
        "ts": EPOCH_US,
        "args": {"ret": 4, "size": 8, "fhash": 7},
    }
    first = [f"  {json.dumps(quoted)},\r", definition("FH", "/own-a", 7) | {"ph": 4}, newest]
    first += [
        definition("FH", "/big", BIG),
        definition("FH", "/bigger", BIG + 1),
        call("write", 0, 1, ret=2, fhash=BIG + 1),
    ]
    second = [definition("FH", "/own-b", 7), call("read", 0, 1, ret=4, fhash=7), call("read", 0, 1, ret=8, fhash=BIG)]
    second += [call("read", 0, 1, ret=16, fhash="lost"), call("read", 0, 1, ret=-1, fname="/with,}brace")]
    second += [
        call("read", 0, 3, ret=64, fname="/etc/hosts"),
        call("read", 0, 1) | {"dur": "soon"},
        "42",
        call("x", 1, 0),
    ]
    write(folder / "a.pfw", first)
    packed = b"\xef\xbb\xbf" + write(folder / "b.pfw.gz", second).read_bytes()
    (folder / "b.pfw.gz").write_bytes(gzip.compress(packed[:50]) + gzip.compress(packed[50:]))
    return analyze(folder, Options(views=("file",)))


def test_every_generation_is_read_and_a_hash_is_sought_in_its_own_file_first(generations):
    assert column(generations, "file_name", "posix", "size_sum") == {
        "/inline": 1,
        "/bigger": 2,
        "/own-b": 4,
        "/big": 8,
        "<hash lost>": 16,
        "/own-a": 32,
        "/with,}brace": None,
    }


def test_what_is_dropped_or_lost_is_reported(generations):
    assert [(each.rule, each.events, each.time_sum_s) for each in generations.dropped] == [("/etc/", 1, 3)]
    assert (generations.events, generations.job_time_s, generations.bad_lines) == (8, 3, 3)
    assert generations.warnings[0] == "b.pfw.gz: 3 lines are not whole records and were skipped, the first at line 8"
    assert "no FH record" in generations.warnings[1]


def test_repair_reads_stray_commas_and_names_with_line_breaks(tmp_path):
    line = json.dumps(call("read", 0, 1, ret=5, fname="/scratch/a|b"))
    lines = [
        line.replace("|", "\n"),
        line.replace('"}}', '",}}'),
        line[:30],
        json.dumps(call("read", 0, 1, fname="/etc/x")),
    ]
    options = Options(repair=True, ignore=False, preset="dynamic", suffixes={"/scratch": "_Reader"})
    analysis = analyze(write(tmp_path / "t.pfw", lines), options)

    assert {name: layer.count for name, layer in analysis.layers.items()} == {"posix": 1, "posix_reader": 2}
    assert analysis.bad_lines == 1


def test_aggregates_are_spread_over_their_window_and_gauges_are_averaged(tmp_path):
    records = [
        call("read", 0, 0, dft_cnt=10, dur_sum=1_000_000, ret_sum=5000) | {"ph": "C"},
        call("cpu", 1, 1, "sys", user_pct=10) | {"ph": "C"},
        call("cpu", 1.5, 1.5, "sys", user_pct=30) | {"ph": 3},
    ]
    analysis = analyze(write(tmp_path / "t.pfw", records), Options(time_granularity=2.5))

    assert column(analysis, "time_range", "posix", "count_sum") == {0: 5, 1: 5}
    assert column(analysis, "time_range", "posix", "size_sum") == {0: 2500, 1: 2500}
    assert (analysis.events, analysis.layers["posix"].time_sum_s, analysis.layers["posix"].busy_s) == (1, 1, None)
    assert [(row["metric"], row["mean"]) for row in analysis.tables["gauges"].to_pylist()] == [("user_pct", 20)]


def test_nanosecond_clocks_keep_their_precision(tmp_path):
    events = [call("read", 0, 0) | {"ts": EPOCH_US * 1000 + offset, "dur": 3} for offset in (1, 6)]
    assert analyze(write(tmp_path / "t.pfw", events), Options(time_resolution=1e9)).job_time_s == 8e-9


def test_recorder_sizes_only_reads_and_writes_and_survives_a_damaged_part(tmp_path):
    rows = {"cat": [0, 0, 1], "io_cat": [1, 3, 1], "func_id": ["read", "lseek", "MPI_File_read"], "size": [10, 99, 10]}
    rows |= {"tstart": [0.0, 2.0, 0.0], "tend": [3.0, 2.5, 1.0], "duration": [3.0, 0.5, 1.0]}
    rows |= {"tmid": [15_000_000, 22_500_000, 5_000_000], "file_name": ["/etc/f"] * 3, "proc_name": ["a#h#0#1"] * 3}
    pq.write_table(pa.table(rows), tmp_path / "part.0.parquet")
    (tmp_path / "part.1.parquet").write_bytes(b"PAR1 cut")
    (tmp_path / "global.json").write_text('{"tmid": [0, 22500000]}')

    analysis = analyze(tmp_path)

    assert column(analysis, "time_range", "posix", "size_sum") == {1: None, 2: 10, 3: None}
    assert "part.1.parquet: it is damaged" in analysis.warnings[0]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([], "no events"),
        (["not json"], "line 2 is not a whole record"),
        ([json.dumps(call("read", 0, 1), indent=2)], "one JSON record on each line"),
        ([call("read", 0, 1, fname="/dev/x")], "--no-ignore"),
    ],
)
def test_no_events_is_an_error(tmp_path, records, message):
    with pytest.raises(InputError, match=message):
        analyze(write(tmp_path / "t.pfw", records))


def test_a_folder_yields_each_trace_once_and_nothing_else(tmp_path):
    plain = write(tmp_path / "t[1].pfw", [call("read", 0, 1)])
    (tmp_path / "t[1].pfw.gz").write_bytes(gzip.compress(plain.read_bytes()))
    (tmp_path / "t.idx").write_text("index")

    sources, warnings = find_sources([tmp_path, plain, tmp_path / "*.pfw"], None)

    assert [source.path for source in sources] == [plain]
    assert "same trace unpacked" in warnings[0]


def test_content_picks_the_reader_whatever_the_name(tmp_path):
    crumb = {key: value for key, value in call("read", 0, 1, "vfs").items() if key != "id"}
    write(tmp_path / "a.txt", [crumb])
    write(tmp_path / "b.txt", [call("read", 0, 1)])
    assert [source.reader for source in find_sources([tmp_path], None)[0]] == ["datacrumbs", "dftracer"]


def test_chunks_end_with_whole_lines_and_lose_nothing(tmp_path):
    trace = write(tmp_path / "t.pfw", [call("read", n, n + 1) for n in range(3000)])
    chunks = list(LineFile(trace, 1000).chunks())
    assert len(chunks) > 3
    assert all(chunk.endswith(b"\n") for chunk in chunks)
    assert b"".join(chunks) == trace.read_bytes()


def test_an_endless_line_stops_the_reading(tmp_path):
    (tmp_path / "t.pfw.gz").write_bytes(gzip.compress(b"x" * 2**25, compresslevel=1))
    file = LineFile(tmp_path / "t.pfw.gz")
    assert sum(map(len, file.chunks())) < 2**25
    assert "longer than 16 MiB" in file.warnings()[0]


def test_a_trace_in_another_encoding_is_refused_for_that(tmp_path):
    (tmp_path / "t.pfw").write_text(json.dumps(call("read", 0, 1, ret=1)) + "\n", "utf-16")
    with pytest.raises(InputError, match=r"no events.*not valid UTF-8"):
        analyze(tmp_path / "t.pfw")


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("wrapped", [True, False], ids=["object", "array"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_a_chrome_trace_is_named_and_not_called_damaged(tmp_path, indent, wrapped, pack):
    events = [{"ph": "X", "cat": "cpu_op", "name": "aten::add", "pid": 1, "ts": ts, "dur": 1} for ts in (1, 3)]
    document = {"schemaVersion": 1, "traceEvents": events} if wrapped else events
    path = tmp_path / "rank0.pt.trace.json"
    path.write_bytes(pack(json.dumps(document, indent=indent).encode()))
    with pytest.raises(InputError, match="Chrome's trace format, as the PyTorch profiler saves it"):
        analyze([path])
    (tmp_path / "lines.pfw").write_text("[" + ",\n".join(map(json.dumps, events)) + "]")
    sources, (warning,) = find_sources([path, tmp_path / "lines.pfw"], None)
    assert [source.reader for source in sources] == ["dftracer"] and "Chrome" in warning
