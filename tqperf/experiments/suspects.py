"""Which commits can be behind a slowdown, from the work that the two ends were counted to do in its cell."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from tqperf.cluster.git import Repository
from tqperf.errors import InputError
from tqperf.probe.code import PACKAGE
from tqperf.probe.statements import Statements
from tqperf.verdicts.comparing.work import Work

Functions = dict[tuple[str, str], str]  # digests, by file and name


@dataclass(frozen=True)
class Suspects:
    """They only say where to look. Whichever commit is named has been measured against the one before it."""

    touching: frozenset[str]  # they change code that the cell runs
    working: frozenset[str]  # of those, the ones in whose functions it runs more or fewer lines


def find_suspects(repository: Repository, line: Sequence[str], work: Work) -> Suspects:
    """Among the commits after the first of `line`. What differs outside the calls may bear on any cell."""
    edited = {(edit.file, edit.function) for edit in work.edits}
    busier = {(edit.file, edit.function) for edit in work.edits if edit.lines}
    files = sorted({file for file, _ in edited})

    @cache
    def functions(texts: tuple[tuple[str, str], ...]) -> Functions:
        return {(each.file, each.name): each.digest for each in Statements(dict(texts)).functions()}

    def state(commit: str) -> tuple[object, Functions]:
        """The package's checksums, and the functions of the edited files."""
        try:
            archive = zipfile.ZipFile(io.BytesIO(repository.archive(commit, PACKAGE)))
        except InputError:  # it has no package
            return None, {}
        texts = ((file, archive.read(file).decode(errors="replace")) for file in files if file in archive.namelist())
        return [(entry.filename, entry.CRC) for entry in archive.infolist()], functions(tuple(texts))

    touching, working = set(), set()
    for commit, ((old_files, old), (new_files, new)) in zip(line[1:], pairwise(map(state, line)), strict=True):
        changed = {name for name in edited if old.get(name) != new.get(name)}
        if changed or (work.doubt and old_files != new_files):
            touching.add(commit)
        if changed & busier:
            working.add(commit)
    return Suspects(frozenset(touching), frozenset(working))
