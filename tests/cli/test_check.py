from pathlib import Path

import pytest
from support.made_history import MACHINE, add_nights

from tqperf.verdicts.history.runs import stored_history

GET = "nightly/tcp/small/dense/get"


@pytest.fixture
def check(tqperf):
    def call(*arguments):
        done = tqperf("check", *arguments, "--format", "json")
        return done.status, [(change["state"], change["index"]) for change in done.json["changes"]]

    return call


@pytest.mark.parametrize("was_split", [True, False])
def test_a_regression_names_its_part_if_both_levels_have_parts(store, tqperf, was_split):
    add_nights(store, 10, inside_s={"merge": {"outbound": 0.05, "server_work": 0.05}} if was_split else {})
    add_nights(store, 4, merge=1.6, inside_s={"merge": {"outbound": 0.05, "server_work": 0.11}})
    [change] = tqperf("check", "--format", "json").json["changes"]
    expected = {"merge": pytest.approx({"outbound": 0, "server_work": 0.06})} if was_split else {}
    assert change["part_deltas_s"] == expected
    assert ("and there in server_work" in " ".join(tqperf("check").out.split())) == was_split


def test_a_regression_names_its_stage_its_commits_and_what_else_changed(store, tqperf):
    add_nights(store, 10)
    first = add_nights(store, 4, merge=1.6, torch="2.13")[0]
    done = tqperf("check", "--format", "json")
    [change] = done.json["changes"]
    assert done.status == 1
    assert [change[key] for key in ("series", "index", "state", "stage", "run_id")] == [
        GET,
        10,
        "confirmed",
        "merge",
        first,
    ]
    assert change["ratio"] == pytest.approx(1.3, rel=0.02)
    assert (change["good"]["commit"], change["bad"]["commit"]) == ("c9", "c10")
    assert change["differences"] == [{"name": "torch", "a": "2.12", "b": "2.13"}]
    assert "c9..c10" in Path(done.json["files"][0]).read_text()
    assert "most of all in merge" in tqperf("check").out


def test_a_slowdown_is_suspect_then_confirmed_then_recovered(store, check):
    add_nights(store, 10)
    assert check() == (0, [])
    add_nights(store, 1, merge=2)
    assert check() == (0, [("suspect", 10)])
    add_nights(store, 2, merge=2)
    assert check() == (1, [("confirmed", 10)])
    assert check("*/put") == (0, [])
    add_nights(store, 3)
    assert check() == (0, [("recovered", 10), ("improved", 13)])


@pytest.mark.parametrize("target", [GET, "small/*/get", "--all", "latest", "night10x"])
def test_accepting_passes_until_the_next_regression_and_changes_no_run(store, tqperf, check, target):
    add_nights(store, 10)
    add_nights(store, 3, merge=2)
    runs = {name: store.location.read(f"runs/{name}") for name in store.location.files("runs")}
    assert tqperf("accept", target, "--reason", "checksums").status == 0
    assert {name: store.location.read(f"runs/{name}") for name in store.location.files("runs")} == runs
    assert check() == (0, [("accepted", 10)])
    add_nights(store, 3, merge=4)
    assert check() == (1, [("accepted", 10), ("confirmed", 13)])


def test_an_acceptance_outlives_the_exclusion_of_its_first_run_and_can_be_undone(store, tqperf, check):
    add_nights(store, 10)
    first = add_nights(store, 5, merge=2)[0]
    tqperf("accept", GET)
    tqperf("exclude", first)
    assert check() == (0, [("accepted", 10)])
    tqperf("accept", GET, "--undo")
    assert check() == (1, [("confirmed", 10)])


def test_accepting_one_slow_night_does_not_accept_a_later_regression(store, tqperf, check):
    add_nights(store, 10)
    add_nights(store, 1, merge=2)
    tqperf("accept", GET)
    add_nights(store, 4)
    add_nights(store, 4, merge=2)
    assert check() == (1, [("confirmed", 15)])


def test_excluded_runs_leave_the_history_and_can_return(store, tqperf, check):
    add_nights(store, 10)
    bad = add_nights(store, 3, merge=2)
    assert tqperf("exclude", *bad, "--reason", "a busy host").status == 0
    assert check() == (0, [])
    tqperf("exclude", *bad, "--undo")
    assert check() == (1, [("confirmed", 10)])


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"machine": MACHINE | {"cpu_model": "Slower CPU"}}, "hardware"),
        ({"transport": "rdma"}, "transport"),
        ({"bytes": 2**21}, "payload"),
        ({"nodes": {"writer": "a", "reader": "b"}}, "placement"),
        ({"suite": {"iterations": 9}}, "suite settings"),
        ({"suite": {"variants": {"tcp": {"config": {"units": 4}}}}}, "suite settings"),
    ],
)
def test_other_conditions_start_another_series(store, tqperf, other, cause):
    add_nights(store, 8)
    add_nights(store, 4, merge=3, **other)
    document = tqperf("check", "--format", "json").json
    assert document["changes"] == []
    assert {GET, f"{GET}#2"} <= {series["series"] for series in document["series"]}
    assert f"because its {cause} changed" in document["warnings"][0]
    assert [(jump["series"], jump["changed"]) for jump in document["jumps"]] == [(f"{GET}#2", cause)]


def test_a_little_less_memory_and_other_scales_keep_the_series(store, check):
    add_nights(store, 8)
    add_nights(store, 4, merge=3, machine=MACHINE | {"memory_bytes": 2**36 - 2**22}, suite={"scales": ["a", "b"]})
    assert check() == (1, [("confirmed", 8)])


def test_a_series_goes_on_once_its_metadata_mode_is_recorded_and_starts_anew_in_another(store):
    add_nights(store, 8)
    add_nights(store, 2, metadata="http")
    add_nights(store, 1, metadata="p2p", suite={"variants": {"tcp": {"config": {"metadata_server": "P2PHANDSHAKE"}}}})
    found = {series.name: len(series.points) for series in stored_history(store).series}
    assert (found[GET], found[f"{GET}#2"]) == (10, 1)


def test_bisections_and_unfinished_runs_are_not_history(store, tqperf):
    add_nights(store, 8)
    add_nights(store, 3, merge=3, kind="bisect")
    add_nights(store, 1, outcome=None)
    assert [series["points"] for series in tqperf("check", "--format", "json").json["series"]] == [8, 8]


def test_an_empty_store_passes_with_a_warning(tqperf):
    done = tqperf("check")
    assert (done.status, "no history yet" in done.err) == (0, True)


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "series.csv").write_text(text)
        return "--series", tmp_path / "series.csv", "--value", "rate"

    return write


RATES = [100.5 + night % 3 - 30 * (night >= 8) for night in range(14)]


def test_any_series_can_be_checked_in_either_sense_and_accepted(table, check, tqperf):
    options = table("job,rate\n" + "".join(f"a,{rate}\nb,7\n" for rate in RATES))
    assert check(*options, "--by", "job") == (0, [("improved", 8)])
    options = (*options, "--by", "job", "--higher-is-better")
    assert check(*options) == (1, [("confirmed", 8)])
    tqperf("accept", "a", *options)
    assert check(*options) == (0, [("accepted", 8)])


def test_a_spreadsheets_series_with_a_gap_and_the_newest_row_first_reads_alike(table, check):
    rows = [
        f"2026-03-{night + 1:02};{'' if night == 2 else rate}".replace(".", ",") for night, rate in enumerate(RATES)
    ]
    options = table("\n".join(["Nightly rates", "", "Date;Rate", *reversed(rows)]))
    assert check(*options, "--higher-is-better") == (1, [("confirmed", 8)])


@pytest.mark.parametrize(
    ("text", "cause"),
    [("rate\n5\n0\n", "line 3"), ("rate\nfast\n", "line 2"), ("time\n1\n", "'rate'"), ("a,rate\nb,\n", "no values")],
)
def test_a_bad_series_is_refused_with_its_cause(table, tqperf, text, cause):
    done = tqperf("check", *table(text))
    assert (done.status, cause in done.err) == (2, True)


@pytest.mark.parametrize(
    "arguments",
    [
        ("accept",),
        ("accept", "nothing"),
        ("exclude",),
        ("exclude", "nothing"),
        ("check", "nothing"),
        ("check", "--by", "x"),
        ("check", "--max-age", "2"),
        ("check", "--max-age", "2d", "--series", "a.csv", "--value", "a"),
    ],
)
def test_bad_usage_exits_2_and_leaves_no_note(store, tqperf, arguments):
    add_nights(store, 1)
    assert tqperf(*arguments).status == 2
    assert store.location.files("notes") == []
