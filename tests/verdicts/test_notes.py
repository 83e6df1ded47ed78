import pytest
from support.made_history import add_nights

from tqperf.results.store import Store
from tqperf.verdicts.history.notes import standing_notes


def test_a_note_from_a_later_release_is_read():
    Store().location.write("notes/a.json", b'{"kind": "exclude", "run_id": "x", "start": 0, "later": true}')
    assert [note.subject for note in standing_notes(Store())[0]] == [("exclude", "x", None, 0.0)]


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b'{"run_id": "x"}', "'kind' is missing"),
        (b'{"kind": "accept", "level": "high"}', "'level' should be a valid number"),
        (b"", "line 1 column 1"),
        (b"{}", "'kind' is missing"),
        (b'{"kind": "accept", "series_id": "x"}', "'level' should be above zero"),
        (b'{"kind": "exclude"}', "'run_id' is missing"),
        pytest.param(b"[" * 200_000, "", id="deep"),
        (b"[]", "it should hold 'name: value' pairs"),
        (b'{"kind": "acc', "line 1 column 10"),
    ],
)
def test_a_damaged_note_is_named_with_its_fault_and_hides_no_regression(tqperf, content, fault):
    add_nights(Store(), 6)
    add_nights(Store(), 3, merge=2)
    Store().location.write("notes/a.json", content)
    done = tqperf("check", "--format", "json")
    assert (done.status, done.json["health"]) == (1, "incomplete")
    assert "notes/a.json is passed over" in done.json["warnings"][0]
    assert fault in done.json["warnings"][0]
