import io
import json
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st
from support.made_profiles import call, write

from tqperf.probe.operation import Operation, Span
from tqperf.profiling.export import MOST_TRACKS, write_chrome_trace
from tqperf.profiling.format import FORMAT_VERSION, MARK
from tqperf.results.rows import ITERATIONS, SPANS, Iteration, SpanRow
from tqperf.results.run import Manifest, Outcome
from tqperf.results.store import Store


def slices(text, phase="X"):
    return [event for event in json.loads(text)["traceEvents"] if event["ph"] == phase]


@st.composite
def operations(draw):
    spans = [Span(0, None, "root", "unattributed", 1, 0, draw(st.integers(1, 30)))]
    for index in range(1, draw(st.integers(1, 8))):
        parent = draw(st.sampled_from(spans))
        start = draw(st.integers(parent.start_s, parent.end_s))
        spans.append(Span(index, parent.span_id, "f", "transfer", 1, start, draw(st.integers(start, parent.end_s + 1))))
    return Operation("get", draw(st.integers(0, 50)), spans, process="p")


@given(st.lists(operations(), max_size=5))
def test_an_operation_is_exported_with_all_its_spans_or_as_one_slice_and_slices_on_a_track_nest(placed):
    text = io.StringIO()
    write_chrome_trace([(each, {"number": n}) for n, each in enumerate(placed)], 0, text)

    tracks = defaultdict(list)
    for event in slices(text.getvalue()):
        tracks[event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    stacked = {event["args"]["number"] for event in slices(text.getvalue(), "b")}
    assert 0 not in stacked
    assert sum(map(len, tracks.values())) == sum(len(each.spans) for n, each in enumerate(placed) if n not in stacked)
    for track in tracks.values():
        assert not any(a[0] < b[0] < a[1] < b[1] for a, b in combinations(sorted(track), 2))


def test_many_calls_in_flight_take_few_tracks_and_none_is_lost(tqperf, tmp_path):
    write(tmp_path, [*(call("async_kv_put", n, 100 + n) for n in range(64)), call("kv_list", 170, 180, open=True)])
    exported = tqperf("export", tmp_path, "-o", tmp_path / "out.json", "--format", "json").json
    text = (tmp_path / "out.json").read_text()

    assert len({event["tid"] for event in slices(text)}) == MOST_TRACKS
    calls = [event for phase in "Xb" for event in slices(text, phase) if "site" in event["args"]]
    assert sorted(event["name"] for event in calls) == ["async_kv_put"] * 64 + ["kv_list (open)"]
    assert [event["id2"] for event in slices(text, "b")] == [event["id2"] for event in slices(text, "e")]
    assert {event["args"]["transfer_s"] for event in slices(text, "b")} == {100}
    levels = [event["args"]["calls"] for event in slices(text, "C")]
    assert (max(levels), levels[-1]) == (64, 0)
    assert "1 of its calls had not returned" in exported["warnings"][0]


def test_a_runs_spans_are_placed_by_their_iterations_start(tqperf, tmp_path):
    began = datetime(2026, 1, 1, tzinfo=UTC)
    writer = Store().begin(Manifest.new("breakdown", "made", {}, {}))
    for n in range(2):
        key = {"variant": "v", "scale": "s", "payload": "dense", "op": "put", "round": 0, "iteration": n, "client": 0}
        writer.append(ITERATIONS, [Iteration(**key, bytes=1, total_s=1, started_at=began + timedelta(seconds=5 * n))])
        root = SpanRow(**key, span_id=0, parent_id=None, name="put", stage="unattributed", thread=1, start_s=0, end_s=1)
        inner = SpanRow(**key, span_id=1, parent_id=0, name="f", stage="transfer", thread=2, start_s=0.25, end_s=0.5)
        writer.append(SPANS, [root, inner])
    writer.finish(Outcome(status="ok"))

    assert tqperf("export", "-o", tmp_path / "run.json").status == 0

    found = [
        (event["name"], event["ts"] / 1e6, event["dur"] / 1e6) for event in slices((tmp_path / "run.json").read_text())
    ]
    assert found == [("PUT", 0, 1), ("transfer", 0.25, 0.25), ("PUT", 5, 1), ("transfer", 5.25, 0.25)]


def test_a_cut_profile_keeps_its_whole_operations_and_a_newer_one_is_refused(tqperf, tmp_path):
    file = write(tmp_path, [call("put", 0, 1), call("put", 1, 2)])
    file.write_bytes(file.read_bytes()[:-40])
    exported = tqperf("export", file, "-o", tmp_path / "out.json", "--format", "json").json
    assert (exported["operations"], len(exported["warnings"])) == (1, 1)

    file.write_text(json.dumps({MARK: FORMAT_VERSION + 1}) + "\n")
    assert "Upgrade" in tqperf("export", file, "-o", tmp_path / "out.json").err
    assert "Upgrade" in tqperf("analyze", file).err
