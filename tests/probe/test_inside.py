"""Joining a client's call to the servers' logs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tqperf.probe.inside import Servers, split
from tqperf.probe.operation import Message, Operation, Span, attribute
from tqperf.probe.server_log import Log

ORIGIN = 5000.0


def call(*requests, total=10.0):
    """Each request is an id and the times of a span that waits, with a second each for encoding and decoding."""
    spans, messages = [Span(0, None, "get", "unattributed", 1, 0, total)], []
    for name, start, end in requests:
        spans.append(Span(len(spans), 0, "ask", "transfer", 1, start, end))
        messages += [
            Message(name, len(spans) - 1, start, start + 1),
            Message(f"re {name}", len(spans) - 1, end - 1, end),
        ]
    return Operation("get", 0, spans, process="reader", clock_s=ORIGIN, messages=messages)


def served(name, *moments, kind="GET_DATA", ahead=0.0):
    return name, f"re {name}", kind, 7, *(ORIGIN + ahead + moment for moment in moments)


def test_a_wait_is_divided_at_the_servers_moments():
    servers = Servers({"unit": Log([served("a", 2.5, 3, 5, 6.5, 7)], [(ORIGIN + 9, ORIGIN + 12)])})
    (joined,) = servers.joined([call(("a", 1, 9))])
    parts = {"outbound": 1.5, "server_decode": 0.5, "server_work": 2, "server_encode": 1.5, "inbound": 2.5}
    assert (split(joined).inside_s, joined.gc_by_process_s) == ({"transfer": parts}, {"unit": 1})


def test_time_behind_another_clients_request_names_that_request():
    log = Log([served("other", 0, 0.1, 5, 5.1, 5.5, kind="GET_META"), served("a", 6, 6, 7, 7, 7)])
    found = split(*Servers({"controller": log}).joined([call(("a", 1, 9))]))
    assert found.behind_s == {"GET_META in controller": 3.5}
    assert found.inside_s["transfer"] == {"outbound": 1.5, "server_queue": 3.5, "server_work": 1, "inbound": 2}


def test_a_request_that_no_server_noted_is_not_split_and_a_clash_of_ids_is_not_joined():
    clash = ("a", "another reply", *served("a", 2, 3, 4, 5, 6)[2:])
    assert split(*Servers({"unit": Log([clash])}).joined([call(("a", 1, 9))])).inside_s == {}


@pytest.mark.parametrize("ahead", [-4321.0, 98765.0])
def test_another_hosts_clock_is_placed_by_a_quick_request_and_otherwise_out_is_not_told_from_in(ahead):
    slow, quick = served("a", 4, 4, 5, 5, 5, ahead=ahead), served("b", 11.01, 11.01, 12, 12, 12, ahead=ahead)
    servers = Servers({"unit": Log([slow, quick])})
    alone = split(*servers.joined([call(("a", 1, 7))])).inside_s["transfer"]
    assert alone == pytest.approx({"server_work": 1, "in_transit": 5})
    both = split(servers.joined([call(("a", 1, 7)), call(("b", 10, 13.01), total=14)])[0]).inside_s["transfer"]
    assert both == pytest.approx({"outbound": 3, "server_work": 1, "inbound": 2}, abs=0.02)


@settings(max_examples=100, derandomize=True)
@given(st.lists(st.lists(st.floats(0, 3), min_size=7, max_size=7), min_size=1, max_size=4), st.sampled_from([0, 777]))
def test_parts_add_up_to_their_stage_however_requests_overlap(gaps, ahead):
    requests, logs = [], {}
    for number, (start, *steps) in enumerate(gaps):
        moments = [start + 1.001 + sum(steps[:count]) for count in range(1, 7)]
        requests.append((str(number), start, moments[-1] + 1.001))
        logs[f"unit {number}"] = Log([served(str(number), *moments[:5], ahead=ahead)])
    (joined,) = Servers(logs).joined([call(*requests, total=30)])
    parts = split(joined).inside_s["transfer"]
    assert sum(parts.values()) == pytest.approx(attribute(joined.spans).stages_s["transfer"])
    assert min(parts.values()) >= 0
