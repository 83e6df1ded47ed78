from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.scratch import CONTROLLER, UNITS, Scratch
from support.simulation import Host

from tqperf.cluster.git import Repository
from tqperf.errors import MeasurementError
from tqperf.experiments.search import Search
from tqperf.experiments.suspects import Suspects, find_suspects
from tqperf.verdicts.comparing.work import Edit, Work


def bench(extra_s, broken=(), **noise):
    """Commits '0', '1', … whose PUT spends `extra_s(number)` more in key_gen."""

    def stages(name, scale, op):
        commit = name.partition("@")[2]
        return commit not in broken and {"transfer": 1, "key_gen": 0.01 + (op == "put") * extra_s(int(commit))}

    return Host(stages, **noise)


def search(host, count=12, most_rounds=8):
    return host.follow(Search("0", [str(number) for number in range(1, count + 1)], ["v"], most_rounds)).bisection


@settings(max_examples=25)
@given(st.integers(1, 12), st.integers(0, 1000))
def test_the_first_slow_commit_and_its_stage_are_found(slow, seed):
    found = search(bench(lambda number: 0.5 * (number >= slow), seed=seed))
    assert (found.outcome, found.candidates, found.last_good) == ("found", [str(slow)], str(slow - 1))
    assert (found.change.op, found.change.stage, found.certain) == ("put", "key_gen", True)


def test_the_first_of_two_slowdowns_is_found():
    assert search(bench(lambda number: 0.5 * (number >= 3) + 0.6 * (number >= 9))).candidates == ["3"]


def test_a_commit_that_does_not_run_is_skipped():
    found = search(bench(lambda number: 0.5 * (number >= 9), broken={"6"}))
    assert found.candidates == ["9"]
    assert [(each.commit, each.reason) for each in found.tried if each.verdict == "skipped"] == [
        ("6", "The commit 6 does not run. It does not import.")
    ]


def test_a_skipped_neighbour_leaves_a_range():
    found = search(bench(lambda number: 0.5 * (number >= 7), broken={"6"}))
    assert (found.outcome, found.candidates) == ("range", ["6", "7"])


def test_noise_is_met_with_more_rounds():
    quiet, noisy = (bench(lambda number: 0.3 * (number >= 5), starts=spread) for spread in (0.005, 0.06))
    assert search(quiet).candidates == search(noisy).candidates == ["5"]
    assert len(noisy.trials) > len(quiet.trials)


def test_the_ends_stay_alive_between_clear_steps_and_the_answer_is_confirmed_on_fresh_starts():
    host = bench(lambda number: 0.5 * (number >= 5))
    found = search(host)
    assert [each.rounds for each in found.tried] == [1] * len(found.tried)
    assert host.started.count("v@0") == host.started.count("v@12") == found.ends[0].rounds[0]
    assert host.started.count("v@5") == 1 + found.change.rounds[0] > 2 and found.change.paired


def test_identical_commits_are_seldom_blamed_however_often_the_search_looks():
    blamed = [search(bench(lambda number: 0, starts=0.08, turns=4, seed=seed)).candidates for seed in range(150)]
    assert sum(map(bool, blamed)) <= 3


def test_no_commit_is_blamed_without_a_slowdown():
    found = search(bench(lambda number: 0, starts=0.005))
    assert (found.outcome, found.candidates) == ("no_slowdown", [])


def test_an_end_that_does_not_run_is_an_error():
    with pytest.raises(MeasurementError, match="does not import"):
        search(bench(lambda number: 0, broken={"12"}))


def test_a_wrong_turn_is_taken_back_when_the_confirmation_clears_its_commit():
    def is_unlucky(number):
        return number == 6 and host.started.count("v@6") == 1

    host = bench(lambda number: 0.5 * (number >= 9 or is_unlucky(number)))
    found = search(host)
    assert (found.outcome, found.candidates, found.change.verdict) == ("found", ["9"], "slower")
    assert host.started.count("v@6") > 2


def test_no_commit_is_named_that_is_not_slower_than_the_one_before():
    found = search(bench(lambda number: 0.02 * number, starts=0.002))
    assert (found.outcome, found.candidates, found.change, found.certain) == ("inconclusive", [], None, False)
    assert found.tried


def with_suspects(host, touching, working=(), count=40):
    suspects = Suspects(frozenset(map(str, touching)), frozenset(map(str, working)))
    commits = [str(number) for number in range(1, count + 1)]
    return host.follow(Search("0", commits, ["v"], 8, suspects=lambda change: suspects)).bisection


def test_commits_that_do_not_touch_the_cell_are_never_tried():
    found = with_suspects(bench(lambda number: 0.5 * (number >= 17)), [17])
    assert (found.candidates, found.last_good, found.tried, len(found.untouched)) == (["17"], "16", [], 39)


def test_the_commit_that_changes_the_work_is_tried_first():
    found = with_suspects(bench(lambda number: 0.5 * (number >= 3)), [3, 9, 14, 20, 26, 31, 38], working=[3])
    assert (found.candidates, [each.commit for each in found.tried]) == (["3"], ["3"])


@settings(max_examples=25)
@given(st.integers(1, 40), st.sets(st.integers(1, 40), max_size=6), st.integers(0, 1000))
def test_wrong_suspects_cost_time_and_never_the_answer(slow, touching, seed):
    found = with_suspects(bench(lambda number: 0.5 * (number >= slow), seed=seed), touching, sorted(touching)[:1])
    assert (found.candidates, found.last_good) == ([str(slow)], str(slow - 1))


def test_a_suspect_that_does_not_run_leaves_the_search_to_go_on():
    assert with_suspects(bench(lambda number: 0.5 * (number >= 30), broken={"9"}), [9, 30]).candidates == ["30"]


def test_the_suspects_are_the_commits_that_change_an_edited_function(tmp_path):
    scratch = Scratch(tmp_path / "repo")
    line = [
        scratch.commit("Start"),
        scratch.append(UNITS, "# a comment").commit("Comment"),
        scratch.plant(UNITS, "_group_by_hash", "more = 1").commit("Route"),
        scratch.plant(CONTROLLER, "reset_consumption", "never = 1").commit("Elsewhere"),
        scratch.plant(UNITS, "_pack_field_values", "other = 1").commit("Pack"),
    ]
    place = {
        "stage": "",
        "process": "",
        "file": f"transfer_queue/{UNITS}",
        "line": 0,
        "code": "",
        "callers": frozenset(),
    }
    edits = [Edit(**place, function="_group_by_hash", lines=1), Edit(**place, function="_pack_field_values", lines=0)]
    work, repository = (
        Work(lines=(1, 2), requests=(1, 1), request_bytes=(1, 1), edits=edits),
        Repository(str(scratch.folder)),
    )
    repository.resolve("main")
    assert find_suspects(repository, line, work) == Suspects({line[2], line[4]}, {line[2]})
    assert find_suspects(repository, line, replace(work, doubt="config.yaml")).touching == set(line[1:])
