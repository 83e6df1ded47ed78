import csv
import io

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tqperf.report.escape import csv_bytes, markdown_table, markdown_text, one_line, printable

MARKUP = st.text("ab \n`*_[]()<>|~&#!\\$-+=:/;", min_size=1).filter(str.strip)


@given(MARKUP)
def test_markdown_shows_any_text_as_it_is(text):
    opening, inline, _ = MarkdownIt().enable("strikethrough").parse(markdown_text(text))
    assert opening.type == "paragraph_open"
    assert [(token.type, token.content) for token in inline.children] == [("text", one_line(text))]


@given(MARKUP)
def test_a_cell_never_breaks_its_markdown_table(text):
    tokens = MarkdownIt().enable("table").parse(markdown_table(["a", "b"], [[text, "end"]]))
    cells = ["".join(child.content for child in token.children) for token in tokens if token.type == "inline"]
    assert cells == ["a", "b", one_line(text), "end"]


def test_csv_text_is_never_a_formula_and_numbers_stay_numbers():
    data = csv_bytes(["=a"], [["=1+1", " @x", "-2", -2.5, None, "a,b"]]).decode()
    assert list(csv.reader(io.StringIO(data))) == [["'=a"], ["'=1+1", "' @x", "'-2", "-2.5", "", "a,b"]]


def test_terminal_control_characters_are_replaced():
    assert printable("a\x1b[2J\nb") == "a\ufffd[2J\nb"
