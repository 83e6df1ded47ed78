"""A review's headline and answer, in every form."""

import io
import math
import re
from dataclasses import replace

import pytest
from rich.console import Console
from support.made_history import add_nights
from support.made_reviews import review, swapped
from support.made_runs import iterations, run_of

from tqperf.report.document import run_document
from tqperf.report.history import nightly_report
from tqperf.report.markdown import run_markdown
from tqperf.report.render import html, markdown
from tqperf.report.run import run_report
from tqperf.report.terminal import print_run
from tqperf.results.run import Outcome
from tqperf.results.store import Store
from tqperf.verdicts.assessment import assess
from tqperf.verdicts.changes import check

SCALES = [f"s{number}" for number in range(10)]
BROKEN = Outcome(status="partial", errors=["b: the controller died."])


def forms(run):
    assessment, console = assess(run), Console(file=io.StringIO(), width=140)
    print_run(assessment, console)
    page = html.render(run_report(assessment), {}).decode().partition("<main>")[2]
    return {
        "terminal": console.file.getvalue().strip(),
        "markdown": markdown.render(run_report(assessment)).removeprefix("# "),
        "prefect": run_markdown(assessment, {}).removeprefix("# "),
        "page": re.sub("<.*?>", "", page),
        "json": run_document(assessment)["headline"],
    }


@pytest.mark.parametrize(
    ("make", "verdict", "advice"),
    [
        (lambda: review(10), "Slower", "Do not merge as it is."),
        (lambda: review(10, outcome=BROKEN), "Slower", "Do not merge as it is."),
        (lambda: swapped(review(10)), "Faster", "Safe to merge."),
        (lambda: review(None), "No change", "Safe to merge."),
        (lambda: review(1, noise=0.7), "Undecided", "Not cleared to merge yet."),
        (lambda: review(None, outcome=BROKEN), "Failed", "Do not merge on this evidence."),
        (lambda: replace(review(None, outcome=BROKEN), iterations=[]), "Failed", "Do not merge on this evidence."),
        (lambda: review(None, outcome=replace(BROKEN, cancelled=True)), "Cancelled", "Do not merge on this evidence."),
    ],
)
def test_every_form_is_headed_by_the_verdict_and_both_commits(make, verdict, advice):
    for text in forms(make()).values():
        assert text.startswith(f"{verdict}: ") and not re.search(r"\bok\b", text)
        for expected in ("5e6f7a8b “Check every key twice”", "1a2b3c4d “Release", advice):
            assert expected in text[:250]


def test_an_undecided_review_names_its_open_cells_and_what_would_settle_them():
    run = review(1, noise=0.4, scales=SCALES[:3])
    run.manifest.suite["budget_s"] = 60
    document = run_document(assess(run))
    unsettled = [each for each in document["comparisons"] if each["verdict"] == "inconclusive"]
    leaning, needed = (
        max(unsettled, key=lambda each: abs(math.log(each["ratio"]))),
        max(e["budget_needed_s"] or 0 for e in unsettled),
    )
    assert f"Still open: {leaning['op'].upper()} at {leaning['scale']} (leans " in document["headline"]
    assert needed <= int(re.search(r"budget_s=(\d+) would settle", document["headline"])[1]) < needed + 60


def test_a_speed_up_beside_a_cell_that_could_be_slower_is_not_cleared():
    quiet, noisy = swapped(review(10, scales=["s", "t"])), review(1, noise=0.9, scales=["t"])
    rows = [row for row in quiet.iterations if row.scale == "s"] + noisy.iterations
    assert re.match("Faster, partly undecided.* Not cleared", forms(replace(quiet, iterations=rows))["json"])


def test_a_review_stored_without_subjects_or_counts_is_headed_by_its_commits():
    rows = iterations("base", rounds=4, tq_commit="a" * 40) + iterations("new", slower=2, rounds=4, tq_commit="b" * 40)
    run = run_of(rows, variants={"base": {"reference_of": "new"}, "new": {}})
    for text in forms(replace(run, manifest=replace(run.manifest, kind="ab"))).values():
        assert text.startswith("Slower: bbbbbbbb against aaaaaaaa")


def test_one_cause_is_told_once_on_one_screen_with_its_diff_and_its_calls():
    shown = forms(review(10, scales=SCALES))
    for text in (shown["terminal"], shown["markdown"].partition("<details>")[0]):
        assert len(text.splitlines()) <= 24
        assert text.count("Culprit: check") == 1 and re.search(r"- +8  keys = 1\n\+ +8  keys = 2", text)
        assert text.count("× slower: ") == 4 and re.search(r"Also slower: (PUT at s\d(, )?){4} and 2 more", text)
        assert "No code that differs runs in 10 cells." in text and "GET" not in text
    assert not re.search("(?m)^#", re.sub("(?s)<details>.*</details>", "", shown["markdown"]))


def test_a_night_is_short_and_is_not_called_ok_when_slower_than_its_reference():
    run = review(10, scales=SCALES)
    text = forms(replace(run, manifest=replace(run.manifest, kind="breakdown")))["terminal"]
    assert text.startswith("Slower: ") and "merge as" not in text and len(text.splitlines()) <= 24


def test_a_confirmed_regression_heads_its_night():
    store = Store()
    for merge, count in ((1, 8), (2, 4)):
        for name in ("one", "two"):
            run_id = add_nights(store, count, merge=merge, name=name)[-1]
    history = nightly_report(check(store), run_id, None)
    text = run_markdown(assess(run_of(iterations())), {}, markdown.section(history), history.headline)
    assert re.match(r"# Slower: \w+.* by \d\d\.\d% in c\d+\.\.c\d+\n", text)


def test_an_answer_that_tells_of_some_changes_names_the_others():
    rows = [row for scale in "st" for row in iterations("a", scale, rounds=4) + iterations("b", scale, 2, rounds=4)]
    text = forms(run_of(rows))["terminal"]
    assert "8 slower" in text and "Also slower: clear at s, clear at t, list at s, list at t." in text


def test_a_stage_is_explained_with_its_calls_verdict_and_with_what_it_was_judged_against():
    noisy = iterations("a", rounds=4, noise=0.01) + iterations("b", stages={"merge": 0.1, "alloc": 1.05}, rounds=4)
    noisy = [row for row in noisy if row.op == "get"]
    for row in noisy:
        row.stages_s["transfer"] *= 1 + (row.round % 2 == (row.variant == "a"))
    rows = [replace(row, total_s=sum(row.stages_s.values())) for row in noisy]
    page = forms(run_of(rows))["page"]
    assert re.search(r"Within GET at small, merge is faster.*? The verdict on the whole call is inconclusive", page)
    assert "Same within" in page and re.search(r"alloc12.0 ms12.6 ms\+\d+ µssame[^±]*±2.\d\d ms", page)


def test_the_ratio_and_its_interval_come_before_the_columns_that_prefect_cuts_off():
    assert "| Scale | Op | Verdict | Basis | B/A | Interval |" in forms(review(10))["prefect"]
