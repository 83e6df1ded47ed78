"""The pages in Chromium: on a phone, on a desk and on paper."""

import base64
import itertools
import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from support.browser import browser
from support.made_history import add_nights
from support.made_reviews import review, sampled, swapped
from support.made_soaks import readings
from support.programs import need_program

from tqperf.cli.stored import report
from tqperf.report.history import history_page
from tqperf.report.publish import render_files
from tqperf.report.render import figures, html
from tqperf.report.render.blocks import Chart, Document, Section, Table, Tree
from tqperf.report.run import run_report
from tqperf.results.rows import KeptMemory
from tqperf.results.store import Store
from tqperf.verdicts.assessment import assess
from tqperf.verdicts.changes import check

pytestmark = pytest.mark.system

STORE = Path(__file__).parents[1] / "fixtures" / "store-format-1"
PHONE, DESK, HEIGHT = 390, 1280, 720
PAPERS = {"A4": (8.27, 11.69), "Letter": (8.5, 11)}
PRINTED_WIDTH = 703  # A4 less the margins, in pixels
HOSTILE = "</script><img src=x onerror=document.title='ran'>\"'&lt;"


@pytest.fixture(scope="module")
def show(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("pages"), itertools.count()
    with browser(folder / "chromium") as page:

        def opened(content, width=PHONE, media=""):
            (file := folder / f"{next(numbers)}.html").write_bytes(content)
            page.send("Emulation.setEmulatedMedia", media=media)
            page.open(file.as_uri(), width, HEIGHT)
            page.wait_for(f"location.href == '{file.as_uri()}' && document.readyState == 'complete'")
            return page

        yield opened


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    made = {"review": render_files(assess(sampled(review(10))))[html.PAGE]}
    for kind, run_id in (("run", "7480"), ("replay", "ce8b"), ("serving", "1524")):
        report(run_id, output=folder / kind, results=str(STORE))
        made[kind] = (folder / kind / html.PAGE).read_bytes()
    store = Store(folder / "nights")
    add_nights(store, 8)
    add_nights(store, 22, merge=1.82)
    return made | {"history": history_page(check(store))}


def page_of(run):
    return html.render(run_report(assess(run)), {})


def boxes(page, selector):
    found = f"[...document.querySelectorAll({json.dumps(selector)})].filter(each => each.checkVisibility())"
    return page.evaluate(f"{found}.map(each => ({{...each.getBoundingClientRect().toJSON(), text: each.textContent}}))")


def printed(page, paper):
    """The text of each sheet."""
    pdf = page.send("Page.printToPDF", paperWidth=PAPERS[paper][0], paperHeight=PAPERS[paper][1])["data"]
    command = [need_program("pdftotext"), "-raw", "-", "-"]
    return subprocess.check_output(command, input=base64.b64decode(pdf)).decode().split("\f")


@pytest.mark.parametrize("width", [PHONE, DESK])
def test_the_first_screen_says_whether_to_merge_and_names_the_function(show, width):
    place = {"variant": "b", "scale": "s", "payload": "dense", "process": "controller", "file": "controller.py"}
    kept = KeptMemory(**place, function="remember", line=7, code="seen.append(keys)", bytes=3500)
    leaking = replace(review(), soak=readings("a") + readings("b", lambda at: 4000 * at), kept_memory=[kept])
    for run, expected in (
        (review(10), ["Slower", "Do not merge", "Culprit: check"]),
        (swapped(review(10)), ["Faster", "Safe to merge", "Speed-up: check"]),
        (leaking, ["Leak", "Do not merge", "Culprit: remember"]),
        (review(None), ["No change", "Safe to merge", "No code that differs runs"]),
    ):
        found = boxes(show(page_of(run), width), "h1, p")
        seen = " ".join(box["text"] for box in found if box["bottom"] <= HEIGHT and box["right"] <= width)
        assert [text for text in [*expected, "5e6f7a8b", "1a2b3c4d", "<b>0.1.11</b>"] if text not in seen] == []


def test_a_review_is_short_and_its_contents_open_its_sections(show, pages):
    page = show(pages["review"], DESK)
    assert page.evaluate("document.documentElement.scrollHeight") < 2 * HEIGHT and not boxes(page, "img")
    page.click("nav a:nth-of-type(2)")
    assert page.wait_for("document.querySelector('details[open] > summary')?.textContent") == "Comparisons"


@pytest.mark.parametrize("kind", ["review", "run", "replay", "serving", "history"])
def test_charts_labels_and_commands_are_whole_on_a_phone_and_so_are_tables_on_paper(show, pages, kind):
    for width, media, selector in ((PHONE, "", ""), (PRINTED_WIDTH, "print", ", th, td, pre")):
        page = show(pages[kind], width, media)
        if not media:
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        found = boxes(page, f"img, .trend text, .listing{selector}")
        assert found and [box for box in found if box["left"] < 0 or box["right"] > width + 0.5] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.querySelectorAll('.listing')].every(e => e.scrollWidth <= e.clientWidth)")
    if kind == "history":
        assert "+41% confirmed" in [box["text"] for box in found] and "`" not in page.evaluate(
            "document.body.innerText"
        )


@pytest.mark.parametrize("paper", PAPERS)
def test_paper_has_closed_sections_last_columns_and_each_heading_with_its_chart(show, paper):
    with figures.chart(12, 7) as figure:
        png = figures.to_png(figure)
    wide = Table("", [f"column{number}" for number in range(14)], [["1.00 ms"] * 13 + ["255 ns"]])
    charts = [Section(f"heading{n}", [Chart("c", "c", f"caption{n}"), *["text"] * 4 * n]) for n in range(6)]
    closed = Section("closed", [Section("inner", [wide, Tree("long " * 60 + "ending")], "detail")], "folded")
    sheets = printed(show(html.render(Document("t", [], [*charts, closed]), {"c.png": png})), paper)
    headings, captions = ([re.findall(rf"{name}(\d)", sheet) for sheet in sheets] for name in ("heading", "caption"))
    assert headings == captions
    assert len(sheets) > 3 and re.search(r"(?s)heading5.*column13.*255\sns.*ending", "".join(sheets))


def test_on_a_phone_a_rows_names_stay_while_it_scrolls_and_a_chart_grows_at_a_tap(show):
    with figures.chart(12, 2) as figure:
        png = figures.to_png(figure)
    long = "unbroken" * 30
    rows = [["small", op, *["1.00 ms"] * 11, "last"] for op in ("PUT", "GET")]
    blocks = [Chart("c", "c"), Table("", ["column"] * 14, rows, 2), Tree(long)]
    page = show(html.render(Document(long, [long], blocks, warnings=[long]), {"c.png": png}))
    page.evaluate("document.querySelector('table').parentElement.scrollLeft = 10000")
    seen = [box["text"] for box in boxes(page, "td") if box["left"] >= 0 and box["right"] <= PHONE]
    assert [text for text in seen if text != "1.00 ms"] == ["small", "PUT", "last", "small", "GET", "last"]
    page.click("img")
    assert boxes(page, "img")[0]["width"] == 1320 and page.evaluate("document.documentElement.scrollWidth") <= PHONE


def test_a_flame_graph_zooms_searches_and_colours_offline_and_runs_no_name(show):
    page = show(page_of(sampled(review(10), HOSTILE)), DESK)
    page.wait_for("Boolean(document.querySelector('.culprit'))")
    names = [box["text"] for box in boxes(page, ".frames div")]
    assert not any("span_wrapper" in name for name in names) and any(name.startswith(HOSTILE) for name in names)
    fills = page.evaluate("[...document.querySelectorAll('.frames rect')].map(each => each.getAttribute('fill'))")
    colours = {name.partition(" ")[0]: fill[:7] for name, fill in zip(names, fills, strict=True)}
    assert (colours["TransferQueueController.check"], colours["transfer"]) == ("#D55E00", "#BBBBBB")

    (whole,), (before,) = boxes(page, ".frames svg"), boxes(page, ".culprit rect")
    page.click(".culprit rect")
    assert before["width"] < whole["width"] / 2 < boxes(page, ".culprit rect")[0]["width"]
    page.click(".controls button")
    assert boxes(page, ".culprit rect")[0]["width"] == pytest.approx(before["width"])

    page.click(".controls input")
    page.send("Input.insertText", text="CHECK (")
    assert re.fullmatch(r"4\d\.\d% of the time matches\.", boxes(page, "output")[0]["text"])
    assert page.evaluate("document.title != 'ran' && !document.images.length")
    assert page.evaluate("performance.getEntriesByType('resource').length") == 0


def test_on_a_phone_and_on_paper_a_flame_graph_shows_a_small_culprit_by_its_whole_name(show):
    page = show(page_of(sampled(review(2.5))))
    page.wait_for("Boolean(document.querySelector('.culprit'))")
    (label,) = boxes(page, ".culprit div")
    assert "check" in label["text"] and 0 <= label["left"] < label["right"] <= PHONE
    assert page.evaluate("(label => label.scrollWidth <= label.clientWidth)(document.querySelector('.culprit div'))")
    # The hotspots' graphs are in a closed section, and have not been drawn yet.
    assert "pack" in "".join(printed(page, "A4")).partition("Hotspots")[2].partition("serve")[2]
