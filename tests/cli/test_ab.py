"""`tqperf ab`."""

import json
from itertools import pairwise

import pytest
from support.scratch import UNITS, Scratch

from tqperf.results.store import Store


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["main", "0.1.11"], "name its repository with --repo"),
        (["installed", "", "--repo", "."], "is not a release"),
        (["installed", "installed", "--budget", "soon"], "--budget needs a length of time"),
        (["installed", "installed", "--budget", "20s"], "Give budget_s="),
        (["installed", "installed", "soak_s=600"], "A budget of 300 s is too short"),
        (["installed", "installed", "--new-library", "pyzmq>=26"], "neither NAME==VERSION nor an existing wheel"),
        (["installed", "installed", "--base-library", "Ray==2.50.0"], "Ray must be the cluster's own"),
        (["installed", "installed", "--budget", "2d"], "must be from 0 to 43,200"),
        (["installed", "installed", "--tolerance", "5"], "such as 0.05 for 5%"),
        (["installed", "installed", "variants.simple.backend=Ray"], "No variant of the suite 'review' uses"),
        (["installed", "installed", "variants.simple.reference_of=simple"], "a variant that is no reference"),
        (["installed", "installed", "reference=0.1.10"], "'reference' has no effect"),
        (["installed", "installed", "check=true"], "'check' has no effect"),
        (["installed", "installed", "variants.simple.transferqueue=0.1.9"], "ab chooses the versions"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(tqperf, arguments, cause):
    done = tqperf("ab", *arguments)
    assert done.status == 2 and cause in done.err


@pytest.mark.system
def test_a_slower_branch_is_found_with_its_stage_in_turns_and_stays_out_of_the_history(tqperf, tmp_path, ray_address):
    scratch = Scratch(tmp_path / "repo")
    base = scratch.commit("Start")
    new = scratch.plant(UNITS, "_group_by_hash", "import time; time.sleep(0.03)").commit("Route more carefully")
    where = ["--repo", scratch.folder, "--ray-address", ray_address, "--budget", "2m", "--tolerance", "0.3"]
    done = tqperf("ab", base, "main", "scales=[tiny]", *where, "--fail-on-regression", "--format", "markdown")
    assert done.status == 1, done.err
    assert done.out.startswith(f"# Slower: {new[:8]} “Route more carefully” against {base[:8]} “Start”")
    assert "| Verdict |" in done.out
    found = {each["op"]: each for each in tqperf("report", "--format", "json").json["comparisons"]}
    assert (found["put"]["verdict"], found["put"]["stage"], found["put"]["paired"]) == ("slower", "route", True)
    assert found["put"]["stage_verdicts"]["route"]["verdict"] == "slower" != found["list"]["verdict"]
    culprit = found["put"]["culprits"][0]
    assert (culprit["process"], culprit["function"], culprit["changed"]) == ("writer", "_group_by_hash", True)
    assert culprit["delta_s"] == pytest.approx(0.03, rel=0.3)
    assert done.out.count(r"Culprit: \_group\_by\_hash") == 1
    assert found["list"]["culprits"] == []

    run = Store().load()
    assert {(cell.variant, cell.tq_commit) for cell in run.cells} == {("base", base), ("new", new)}
    calls = sorted(run.iterations, key=lambda row: row.started_at)
    assert all(a.started_at.timestamp() + a.total_s < b.started_at.timestamp() for a, b in pairwise(calls))
    puts = [row for row in calls if row.op == "put"]
    turns = list(zip(puts[::2], puts[1::2], strict=True))
    assert all(a.turn == b.turn for a, b in turns) and {a.variant for a, _ in turns} == {"base", "new"}
    starts = json.loads((tmp_path / "results" / "runs" / run.run_id / "starts.json").read_text())["starts"]
    assert len({start["processes"]["controller"]["pid"] for start in starts}) == len(starts) >= 8
    assert all(start["forked"] for start in starts)
    assert tqperf("check", "--format", "json").json["series"] == []
