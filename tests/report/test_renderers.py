"""What holds for every document, in all three renderers."""

import io
from html.parser import HTMLParser

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from tqperf.report.render import html, markdown, terminal
from tqperf.report.render.blocks import Bullets, Chart, Code, Document, Drawing, Phrase, Section, Table, Tree
from tqperf.report.render.escape import one_line

PIECES = [*"ab1. \n\t`*_[]()<>|~&#!\\$-+=:/;\"'\x1b\u202e", "```", "[red]", "</pre>", "<b>", "&lt;", ":smile:", "www."]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(str.strip)


class Read(HTMLParser):
    """The elements of some HTML, and its text without white space."""

    def __init__(self, page):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, [name for name, _ in attrs]))

    def handle_data(self, data):
        self.text += "".join(data.replace("\u2060", "").split())


def in_terminal(document, verbose=False):
    console = Console(file=io.StringIO(), width=200)
    terminal.render(document, console, verbose)
    return console.file.getvalue()


def read_terminal(document):
    read = Read("")
    read.handle_data(in_terminal(document).replace("─", ""))
    return read


READERS = {
    "terminal": read_terminal,
    "markdown": lambda document: Read(
        MarkdownIt().enable(["table", "strikethrough"]).render(markdown.render(document))
    ),
    "html": lambda document: Read(html.render(document, {}).decode()),
}


def everywhere(text):
    blocks = [
        text,
        (Phrase(text, "bad"), " and ", Phrase(text, link="https://example.org/" + text, hint=text)),
        Bullets([text]),
        Bullets([text], numbered=True),
        Table(text, [text, "n"], [[text, None]], notes=[text]),
        Tree(text, [Tree(text)]),
        Code(text),
    ]
    sections = [Section(text, blocks, anchor=text), Section(text, [text], "folded")]
    return Document(text, [text], sections, errors=[text], warnings=[text], files=[text])


@pytest.mark.parametrize("renderer", READERS)
@settings(derandomize=True, max_examples=120, deadline=None)
@given(TEXTS)
@example("1. one")
@example("    indented")
def test_any_text_stays_text_wherever_it_stands(renderer, text):
    harmless, found = READERS[renderer](everywhere("QQQ")), READERS[renderer](everywhere(text))
    assert harmless.text.count("QQQ") >= 19
    assert found.elements == harmless.elements
    assert found.text == harmless.text.replace("QQQ", one_line(text).replace(" ", ""))


def test_a_drawing_is_text_unless_it_was_built_as_markup():
    page = html.render(Document("t", [Drawing("<svg>a</svg>"), Drawing(html.tag("svg", "<b>", id='"'))]), {}).decode()
    assert "&lt;svg&gt;a&lt;/svg&gt;" in page and '<svg id="&#34;">&lt;b&gt;</svg>' in page


def test_a_link_never_runs_a_script_and_markdown_keeps_only_web_addresses():
    links = ["javascript:alert(1)", "#put", "../runs/a b/report.html", "https://example.org/a?b=1&c=(2)"]
    document = Document("t", [Phrase("x", link=link) for link in links])
    page = html.render(document, {}).decode()
    for address in ("javascript%3Aalert%281%29", "#put", "../runs/a%20b/report.html"):
        assert f'<a href="{address}">' in page
    assert markdown.render(document) == "# t\n\nx\n\nx\n\nx\n\n[x](https://example.org/a?b=1&c=%282%29)"


def test_each_renderer_shows_its_share_of_the_sections_with_the_answer_where_it_is_read():
    sections = [Section(f"{shown}-title", [f"{shown}-text"], shown) for shown in ("open", "folded", "detail")]
    document = Document("t", ["answer-text"], [*sections, Section("empty-title", [Chart("c", "c"), Table("", [], [])])])

    def shown(output):
        assert "empty-title" not in output
        names = [name for name in ("answer", "open", "folded", "detail") if f"{name}-text" in output]
        return sorted(names, key=lambda name: output.index(f"{name}-text"))

    assert shown(in_terminal(document)) == ["open", "folded", "answer"]
    assert shown(in_terminal(document, verbose=True)) == ["open", "folded", "detail", "answer"]
    assert shown(markdown.artifact(document, {})) == ["answer", "open"]
    assert shown(markdown.render(document)) == ["answer", "open", "folded"]
    assert shown(html.render(document, {}).decode()) == ["answer", "open", "folded", "detail"]


def test_markdown_too_long_for_a_comment_loses_its_folded_sections_and_says_so():
    text = markdown.render(Document("t", ["kept"], [Section("long", ["word " * 20_000], "folded")]))
    assert ("kept" in text, "word" in text, "left out" in text) == (True, False, True)


def test_markdown_indents_without_entities_which_prefect_shows_as_text():
    text = markdown.artifact(Document("t", ["  Culprit", Table("", ["Part"], [["  PUT"]])]), {})
    assert "&" not in text and "\xa0\xa0Culprit" in text and "| \xa0\xa0PUT |" in text


@pytest.mark.parametrize("renderer", ["markdown", "html"])
def test_a_command_between_backticks_is_code_and_what_it_holds_stays_text(renderer):
    message = "Run `tqperf accept <b>`."
    read = READERS[renderer](Document("t", [message], warnings=[message]))
    names = [name for name, _ in read.elements]
    assert (names.count("code"), names.count("b"), read.text.count("Runtqperfaccept<b>.")) == (2, 0, 2)


def test_only_the_page_stands_between_the_answer_and_the_prompt():
    with_page = in_terminal(Document("t", ["answer"], files=["a.png", "report.html", "status.json"]))
    assert with_page.split() == ["t", "a.png", "status.json", "answer", "report.html"]
    assert in_terminal(Document("t", ["answer"], files=["a.csv"])).split() == ["t", "answer", "a.csv"]
