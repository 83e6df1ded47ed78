"""Each format of a profile opens whole. Never write the fixtures again.

That of format 2 is a real step of the training job, killed in a call that hung, with its host and paths replaced.
Release 0.2.0 wrote the one with servers, of a whole run of that job.
"""

from support.interface import TESTS

from tqperf.traces import analyze


def test_format_1_gives_its_calls_and_says_what_it_lacks():
    analysis = analyze(TESTS / "fixtures" / "profile-format-1")
    found = {each.call: (each.count, each.bytes, each.site) for each in analysis.calls}
    assert found["async_kv_batch_get"] == (3, 3 * 32768, None) and len(found) == 4
    assert "counts only the bytes of tensors" in analysis.assumptions[0]
    assert (analysis.starved_s, analysis.live, analysis.uncleared_partitions) == (None, None, None)
    assert [each.empty for each in analysis.calls if each.op == "list"] == [None]


def test_format_2_gives_what_its_job_logged_and_the_call_that_hung(tqperf, tmp_path):
    profile = TESTS / "fixtures" / "profile-format-2"
    analysis = analyze(profile)
    assert (sum(each.count for each in analysis.calls), sum(each.bytes for each in analysis.calls)) == (21, 587016)
    assert {each.actor for each in analysis.callers} == {None, "first-rollout"}
    assert [(each.call, each.site) for each in analysis.open_calls] == [("get_meta", "/example/stuck.py:7")]
    assert tqperf("export", profile, "-o", tmp_path / "out.json", "--format", "json").json["operations"] == 22


def test_format_2_with_the_servers_files_gives_the_parts_of_each_wait():
    analysis = analyze(TESTS / "fixtures" / "profile-format-2-servers")
    assert (sum(each.count for each in analysis.calls), sum(each.bytes for each in analysis.calls)) == (215, 17250592)
    assert all(each.inside_s["transfer"]["server_work"] > 0 for each in analysis.calls if each.op == "get")
    assert (analysis.starved_s, analysis.live, analysis.uncleared_partitions) == (0, None, [])
    assert {(each.metric, each.verdict) for each in analysis.drifts} == {("total_s", "inconclusive")}
