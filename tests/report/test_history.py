import re

import pytest
from support.browser import browser
from support.made_history import add_nights

from tqperf.report.history import history_page, nightly_report
from tqperf.report.render import markdown
from tqperf.results.store import Store
from tqperf.verdicts.changes import check

HOSTILE = "<script>alert(1)</script>|![x](http://h/x)"


def history_markdown(found, run_id, page):
    return markdown.section(nightly_report(found, run_id, page))


def regressed(**names):
    store = Store()
    add_nights(store, 8, **names)
    return add_nights(store, 4, merge=2, **names)[-1], check(store)


def test_the_page_gives_the_verdict_first_and_marks_the_change():
    page = history_page(regressed()[1]).decode()
    order = [page.index(text) for text in ("1 confirmed regression", "<h2>Trends", "+50% confirmed", "Example CPU")]
    assert order == sorted(order)
    assert page.count("<svg") == 2


def test_names_stay_text():
    run_id, found = regressed(name=HOSTILE, tq_version=HOSTILE)
    assert "<script" not in history_page(found).decode()
    text = history_markdown(found, run_id, None)
    assert r"\<script\>" in text
    assert "![x]" not in re.sub(r"(?s)```.*?```", "", text)


def test_the_artifact_says_when_tonights_run_is_not_in_the_history():
    run_id, found = regressed()
    assert "adds no point" not in history_markdown(found, run_id, None)
    assert "adds no point" in history_markdown(found, "failed-run", None)


@pytest.mark.system
def test_chromium_draws_the_trends_offline_and_runs_no_name(tmp_path):
    (tmp_path / "history.html").write_bytes(history_page(regressed(name=HOSTILE)[1]))
    with browser(tmp_path / "profile") as page:
        page.open((tmp_path / "history.html").as_uri())
        assert (
            page.evaluate("[...document.querySelectorAll('.dots')].map(dots => dots.getBBox().width > 500)")
            == [True] * 2
        )
        assert page.evaluate("document.querySelector('.change.confirmed text').textContent") == "+50% confirmed"
        assert page.evaluate("document.querySelector('h3').textContent").startswith(HOSTILE)
        assert page.evaluate("document.scripts.length + performance.getEntriesByType('resource').length") == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_series_that_one_run_slowed_are_one_finding():
    store = Store()
    add_nights(store, 8)
    run_id = add_nights(store, 4, merge=2, transfer=1.2)[-1]
    (finding,) = re.findall("(?m)^- .*confirmed.*", history_markdown(check(store), run_id, None))
    assert re.search(r"get: confirmed, \+\d\d.*With the same run: .*put \(\+\d\d", finding, re.IGNORECASE)
