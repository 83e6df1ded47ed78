"""Notes beside the runs: what was accepted, excluded or announced. The runs themselves never change."""

import dataclasses
import json
import math
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tqperf.errors import StoreError
from tqperf.redaction import redact_text
from tqperf.results.store import Store
from tqperf.validation import validated

ACCEPT, EXCLUDE, ANNOUNCE = "accept", "exclude", "announce"
_FOLDER = "notes"


@dataclass(frozen=True, kw_only=True)
class Note:
    """About a run (exclude), a change in a series (accept, announce) or a problem of the history (announce)."""

    kind: str
    run_id: str | None = None
    problem_id: str | None = None
    series_id: str | None = None
    series: str | None = None
    start: float = 0.0  # `SeriesPoint.order` of the change's first point
    seen_until: float = 0.0  # and of the series' last point when the note was made
    level: float = 0.0
    reason: str = ""
    withdrawn: bool = False  # takes back the earlier note about the same thing
    made_at: str = field(default_factory=lambda: datetime.now(UTC).isoformat())

    @property
    def subject(self) -> tuple[object, ...]:
        return self.kind, self.run_id, self.series_id or self.problem_id, self.start


def add_note(store: Store, note: Note) -> None:
    """Each note is a file of its own, so that two writers never lose one."""
    document = dataclasses.asdict(note) | {"reason": redact_text(note.reason)}
    name = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{note.kind}-{secrets.token_hex(2)}.json"
    store.location.write(f"{_FOLDER}/{name}", json.dumps(document, indent=2).encode())


def withdraw(store: Store, note: Note, reason: str = "") -> None:
    add_note(store, dataclasses.replace(note, withdrawn=True, reason=reason, made_at=datetime.now(UTC).isoformat()))


def standing_notes(store: Store) -> tuple[list[Note], dict[str, str]]:
    """The notes that have not been withdrawn, oldest first; and for each that cannot be read, what to tell people."""
    latest, faults = {}, {}
    try:
        names = [f"{_FOLDER}/{name}" for name in store.location.files(_FOLDER) if name.endswith(".json")]
    except StoreError as error:
        store.location.check_reachable()
        return [], {_FOLDER: f"{error} No note is applied."}
    for name in names:
        try:
            note = _read(store, name)
            latest[note.subject] = note
        except (RecursionError, StoreError, ValueError) as error:
            if isinstance(error, StoreError):
                store.location.check_reachable()
            faults[name] = f"The note {store.location.address(name)} is passed over; mend or delete it: {error}"
    return [note for note in latest.values() if not note.withdrawn], faults


def _read(store: Store, name: str) -> Note:
    note = validated(Note, json.loads(store.location.read(name) or b""))
    if note.kind == EXCLUDE and not note.run_id:
        raise ValueError("'run_id' is missing.")
    if note.kind in (ACCEPT, ANNOUNCE) and not note.problem_id and not 0 < note.level < math.inf:
        raise ValueError(f"'level' should be above zero, not {note.level}.")
    return note
