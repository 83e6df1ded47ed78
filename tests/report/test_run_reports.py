import base64
import dataclasses
import io
import re

import pytest
from matplotlib.text import Text
from PIL import Image, ImageColor
from rich.console import Console
from support.browser import RENDERED_CHARTS, browser
from support.made_runs import iterations, run_of

from tqperf.probe.stages import STAGES, stage
from tqperf.report import breakdown, comparison_charts, words
from tqperf.report.document import run_document
from tqperf.report.markdown import run_markdown
from tqperf.report.publish import publish, render_files
from tqperf.report.render import figures, markdown
from tqperf.report.terminal import print_run
from tqperf.results.rows import Ceiling
from tqperf.results.run import Outcome
from tqperf.results.store import Store
from tqperf.verdicts.assessment import assess

HOSTILE = "_<script>document.title='x'</script> $\\frac{$ [red]|![](x)"
FALLBACK = "asked for RDMA, ran over TCP"


def terminal(rows, verbose=False, width=140, **options):
    console = Console(file=io.StringIO(), width=width)
    print_run(assess(run_of(rows, **options)), console, verbose)
    return console.file.getvalue()


@pytest.fixture(scope="module")
def hostile():
    rows = iterations("plain", HOSTILE, rounds=3, noise=0.01)
    rows += iterations(HOSTILE, HOSTILE, stages={"transfer": 2}, rounds=3, noise=0.01, fallback=FALLBACK)
    assessment = assess(run_of(rows, name=HOSTILE, outcome=Outcome(status="partial", errors=[HOSTILE])))
    return assessment, render_files(assessment)


@pytest.fixture
def drawn(monkeypatch):
    """Draws a breakdown, and returns the PNG and each visible text with its box."""

    def draw(rows):
        texts = []

        def spy(figure):
            figure.canvas.draw()
            owners = [figure, *figure.axes, *figure.legends]
            shown = [text for owner in owners for text in owner.texts if isinstance(text, Text)]
            texts.extend((text.get_text(), text.get_window_extent().frozen()) for text in shown)
            return figures.to_png(figure)

        monkeypatch.setattr(breakdown, "to_png", spy)
        return breakdown.breakdown_chart(words.by_scale(assess(run_of(rows))), "example"), texts

    return draw


def test_the_summary_has_time_rate_batches_and_largest_stage():
    text = terminal(iterations())
    assert re.search(r"tcp +PUT +100 ms +100 ms +±0% +4 +21.5 Gb/s +24 +transfer +70%", text)
    assert "merge" not in text and re.search(r"merge +33.0 ms +22%", terminal(iterations(), verbose=True))
    assert "GET less PUT is 50.0 ms" in text


def test_the_answer_names_its_variants_and_says_which_way_an_unsettled_result_leans():
    settled = terminal(iterations("old", rounds=5, noise=0.01) + iterations("new", slower=2, rounds=5, noise=0.01))
    assert re.search(r"GET at small is (1.99|2.0\d)× slower in new than in old: 299 ms against 1\d\d ms", settled)
    noisy = terminal(iterations("old", rounds=2, noise=0.2) + iterations("new", slower=0.7, rounds=2, noise=0.2))
    assert re.search(r"GET at small is not settled, but leans 1.\d+× faster in new than in old: .* rounds=\d+ w", noisy)


def test_the_answer_describes_a_reference_only_if_its_variant_has_no_results():
    variants = {"tcp": {}, "tcp@reference": {"reference_of": "tcp"}}
    own, twin = iterations(), iterations("tcp@reference", slower=2)
    for row in own + twin:
        row.stages_s["socket_wait"] = row.total_s / 2
    both, alone = terminal(own + twin, variants=variants), terminal(twin, variants=variants)
    assert "tcp at small: PUT takes" in both and "tcp's GET at small waits" in both
    assert not re.search("tcp@reference at small|tcp@reference's", both)
    assert "tcp@reference at small: PUT takes" in alone and "tcp@reference's GET at small waits" in alone


def test_variants_keep_the_suites_order_whichever_had_the_first_turn():
    rows = iterations("b", "tiny") + iterations("a", "tiny") + iterations("a", "small") + iterations("b", "small")
    run = run_of(rows, variants={"a": {}, "b": {}})
    puts = [(cell.variant, cell.scale) for cell in run.cells if cell.op == "put"]
    assert puts == [("a", "tiny"), ("a", "small"), ("b", "tiny"), ("b", "small")]
    assert run.variants == ["a", "b"]


def test_a_narrow_terminal_splits_a_table_and_breaks_no_number():
    text = terminal(iterations(), width=45)
    assert re.search(r"tcp +PUT +100 ms +100 ms +±0%", text)
    assert re.search(r"tcp +PUT .*transfer +70%", text)
    assert "21.5 Gb/s" in text


def test_verbose_adds_a_tree_for_every_iteration():
    assert "iteration" not in terminal(iterations())
    headings = re.findall(r"tcp, round 0, iteration \d.*", terminal(iterations(), verbose=True))
    assert (len(headings), "warm-up" in headings[0], "warm-up" in headings[1]) == (5, True, False)


def test_without_probes_no_stage_is_shown_as_zero():
    text = terminal(iterations(probes=False, batches=None))
    assert "100 ms" in text
    assert not re.search("Largest stage|Batches|unattributed", text)


def test_hidden_retries_are_counted_in_the_table():
    rows = [dataclasses.replace(row, retries=int(row.iteration == 2)) for row in iterations()]
    assert re.search(r"PUT .* 1 of 4", terminal(rows))


@pytest.mark.parametrize(
    ("observed", "expected"),
    [
        ({"gdr": True, "device": "gpu", "transport": "rdma"}, "MooncakeStore over RDMA, GDR path, GPU data, one node"),
        ({"device": "gpu", "nodes": {"writer": "a", "reader": "b"}}, "over TCP, host path, GPU data, 2 nodes"),
        (dict.fromkeys(("backend", "transport", "gdr", "device", "tq_version")) | {"nodes": {}}, "not recorded"),
    ],
)
def test_titles_say_what_was_observed_whatever_the_variant_is_called(observed, expected):
    assert expected in terminal(iterations("gdr", **observed))


def test_a_fallback_is_marked_in_every_table_row_and_in_the_chart(drawn):
    rows = iterations("gdr", fallback=FALLBACK)
    ceilings = [Ceiling(kind="tcp", bytes=2**28, gbit_per_s=40, source="a", target="b")]
    table_rows = [line for line in terminal(rows, ceilings=ceilings).splitlines() if re.match(r"(small +)?gdr ", line)]
    assert len(table_rows) == 7  # with the sentence of the answer
    assert all("(fallback)" in line for line in table_rows)
    assert any(FALLBACK in text for text, _ in drawn(rows)[1])


def test_the_chart_has_each_stage_in_its_colour_and_no_labels_collide(drawn):
    rows = iterations("a-long-name-for-a-variant", noise=0.2) + iterations("quick", slower=0.01, device="gpu")
    png, texts = drawn(rows + iterations("quick", "tiny", slower=0.001, probes=False))
    colours = {colour for _, colour in Image.open(io.BytesIO(png)).convert("RGB").getcolors(10**6)}
    shown = {name for name in STAGES if ImageColor.getrgb(stage(name).colour) in colours}
    assert shown >= {"transfer", "merge", "alloc", "notify"}
    assert not shown & {"d2h", "d2d", "h2d"}
    assert [(a, b) for i, (a, box) in enumerate(texts) for b, other in texts[:i] if box.overlaps(other)] == []


def test_a_comparison_names_each_scale_once_however_many_rows_it_takes(monkeypatch):
    texts = []
    monkeypatch.setattr(comparison_charts, "to_png", lambda figure: texts.append([t.get_text() for t in figure.texts]))
    rows = []
    for scale in ("tiny", "small"):
        rows += iterations("a", scale, rounds=3, noise=0.01) + iterations("b", scale, slower=2, rounds=3, noise=0.01)
    comparison_charts.comparison_charts(assess(run_of(rows)).comparisons)
    shown = [found[0] for text in texts[0] if (found := re.match("tiny|small|PUT|GET|list|clear", text))]
    assert shown == ["tiny", "PUT", "GET", "list", "clear", "small", "PUT", "GET", "list", "clear"]


def test_the_json_has_the_promised_keys(hostile):
    document = run_document(hostile[0])
    assert document.keys() >= {"run_id", "status", "errors", "warnings", "files", "comparisons", "cells"}
    put = document["cells"][0]
    assert put.keys() >= {"variant", "scale", "payload", "op", "n", "bytes", "median_s", "batches", "transport"}
    assert sum(put["stages_s"].values()) == pytest.approx(put["total_s"])
    assert (document["comparisons"][0]["verdict"], document["comparisons"][0]["stage"]) == ("slower", "transfer")


def test_a_failed_run_without_results_still_gets_its_page():
    run = run_of([], outcome=Outcome(status="failed", errors=["No RDMA adapter."]))
    files = publish(assess(run), Store().begin(run.manifest))
    assert list(files) == ["report.html"]
    assert b"No RDMA adapter." in Store().read(run.run_id, "report.html")
    assert "No RDMA adapter." in run_markdown(assess(run), files)
    assert "error: No RDMA adapter." in terminal([], outcome=run.outcome)


def test_a_sweep_over_clients_gets_growth_clients_and_ceilings():
    rows = [
        row
        for clients in (1, 2, 4)
        for client in range(clients)
        for row in iterations(
            scale=f"x{clients}",
            stages={"notify": clients**2.5},
            noise=0.01,
            writers=clients,
            client=client,
            window_s=0.5,
        )
    ]
    ceilings = [Ceiling(kind="tcp", bytes=2**28, gbit_per_s=61.36, source="a", target="b")]
    options = {"ceilings": ceilings, "sweep": {"over": "clients"}}
    files = render_files(assess(run_of(rows, **options)))
    assert set(files) == {"breakdown.png", "growth.png", "clients.png", "ceilings.png", "report.html"}
    text = terminal(rows, **options)
    assert re.search(r"x4 +tcp +PUT +(\d+ ms, ){3}\d+ ms +17.2 Gb/s", text)
    assert re.search(r"PUT transfer +TCP stream, 61.4 Gb/s .* 50%", text)
    assert "notify (power 2.5)" in text


def test_markdown_carries_small_charts_and_only_those(hostile):
    page = run_markdown(*hostile)
    images = [base64.b64decode(data) for data in re.findall(r"(?<!\\)!\[.*?\]\(data:image/png;base64,(.*?)\)", page)]
    assert len(images) == page.count("![") == 3
    assert all(len(image) < 100_000 and Image.open(io.BytesIO(image)).width > 1000 for image in images)
    assert "<script" not in page.replace("\\<", "")


def test_charts_beyond_the_budget_are_named_instead(hostile, monkeypatch):
    monkeypatch.setattr(markdown, "_IMAGE_BUDGET_BYTES", 1)
    assert "in the run's folder: breakdown.png, comparison.png" in run_markdown(*hostile)


@pytest.mark.system
def test_chromium_shows_the_page_offline_with_names_as_text(hostile, tmp_path):
    (tmp_path / "report.html").write_bytes(hostile[1]["report.html"])
    with browser(tmp_path / "chromium") as page:
        page.open((tmp_path / "report.html").as_uri())
        assert page.evaluate(RENDERED_CHARTS) == 3
        headings = page.evaluate("[...document.querySelectorAll('h1, h2')].map(h => h.textContent)")
        assert headings == [HOSTILE, "Breakdown", "Comparisons"]
        assert page.evaluate("document.scripts.length + performance.getEntriesByType('resource').length") == 0
        assert "Example CPU" in page.evaluate("document.body.textContent")


def test_a_stage_and_an_operation_that_no_table_lists_are_shown_and_drawn(drawn):
    def renamed(row):
        stages_s = {name.replace("transfer", "compress"): seconds for name, seconds in row.stages_s.items()}
        return dataclasses.replace(row, op=row.op.replace("clear", "evict"), stages_s=stages_s)

    rows = [renamed(row) for row in iterations()]
    assert re.search(r"tcp +evict +20.0 ms .* compress +60%", terminal(rows))
    png, texts = drawn(rows)
    assert {"evict", "compress"} <= {text for text, _ in texts}
    colours = {colour for _, colour in Image.open(io.BytesIO(png)).convert("RGB").getcolors(10**6)}
    assert ImageColor.getrgb(stage("compress").colour) in colours


def test_long_names_with_one_start_get_different_labels(drawn):
    rows = [row for end in ("on", "off") for row in iterations(f"mooncake-over-rdma-with-gdr-{end}")]
    assert len({text for text, _ in drawn(rows)[1] if text.startswith("mooncake-o") and ":" not in text}) == 2


def test_an_rdma_run_names_its_metadata_mode_and_its_ceiling():
    text = terminal(iterations(transport="rdma", metadata="p2p", adapter_gbit_per_s=200.0))
    assert "MooncakeStore over RDMA with p2p metadata" in text
    assert re.search(r"PUT transfer +RDMA ports' stated rate, 200 Gb/s .* 15%", text)
