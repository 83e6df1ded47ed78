import csv
import io

from tqperf.report.render.escape import csv_bytes, markdown_text, printable


def test_csv_text_is_never_a_formula_and_numbers_stay_numbers():
    data = csv_bytes(["=a"], [["=1+1", " @x", "-2", -2.5, None, "a,b"]]).decode()
    assert list(csv.reader(io.StringIO(data))) == [["'=a"], ["'=1+1", "' @x", "'-2", "-2.5", "", "a,b"]]


def test_terminal_control_characters_are_replaced():
    assert printable("a\x1b[2J\nb") == "a\ufffd[2J\nb"


def test_a_commits_subject_notifies_nobody():
    assert markdown_text("Drop @ray.remote, says a@b.org") == "Drop @\u2060ray.remote, says a@b.org"
