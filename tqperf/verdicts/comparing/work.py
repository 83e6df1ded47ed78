"""What a change touches: from the statements that two sides ran, whether each cell runs anything that differs.

A cell is touched if it runs a statement that differs, or if, beside such a change, its lines, requests or bytes differ.

Comments, docstrings, annotations, layout and moved lines are no difference. Nor are functions and branches that never
run, or constants that nothing names. The order of statements and the blocks around them are. So are the defaults and
decorators of a function that runs, and the constants, attributes and imports that a statement names, however
indirectly.

Some differences lie outside the calls, and touch every cell. `work.doubt` names the first:

- code that runs at import, at the start, in the warm-up alone, between calls or in the background;
- a class that is in use, a newly imported library, or a Ray actor whose process is not traced;
- `config.yaml`, but for its comments and the sections of other backends, and any other file of the package, such as a
  native library;
- the variants' backend, device, `config`, `settings`, `env` or `libraries`.

An untouched cell is `same` after the suite's `rounds`, unless its time leans beyond the tolerance. Changed code can
leave native code more to do in a later call, which no line shows. So while any other cell is touched, a hint of a
slowdown keeps it open, and the time must also rule out one of 15% beyond the tolerance. A smaller effect of that kind
can be missed.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from operator import attrgetter

from tqperf.probe.statements import AT_IMPORT, label_of
from tqperf.results.rows import RequestCount, WorkRow
from tqperf.results.run import Run
from tqperf.stats.summary import grouped
from tqperf.suites.schema import VARIANT_SETTINGS
from tqperf.verdicts.comparing.turns import references

_OUTSIDE = ("", "", "")  # in place of a cell
_SLACK = 1.01  # ids vary in length, and calls that overlap vary in what they find

Place = tuple[str, str]  # stage, and the role of a process


@dataclass(frozen=True, kw_only=True)
class Edit:
    """A function that runs other statements than on the other side, or that only one side has."""

    stage: str
    process: str
    file: str
    function: str
    line: int  # of the first statement that differs: in B, unless only A runs the function
    code: str
    lines: float  # how many more B runs in it
    callers: frozenset[str]

    @property
    def label(self) -> str:
        return label_of(self.function, self.file)


@dataclass(frozen=True, kw_only=True)
class Work:
    """Of one call, as A's and B's."""

    lines: tuple[float, float]
    requests: tuple[float, float]
    request_bytes: tuple[float, float]
    added_lines: tuple[float, float] = (0, 0)  # from one iteration to the next
    edits: list[Edit] = field(default_factory=list)
    other_lines: frozenset[Place] = frozenset()  # where surely more or fewer run
    reaching: list[Edit] = field(default_factory=list)  # edits again, under each such stage whose code they call
    other_requests: frozenset[str] = frozenset()  # the stages that ask more or less of the servers
    doubt: str | None = None  # what differs outside the calls, and so may bear on any
    beside_change: bool = False  # another cell is touched, and may leave this one more to do

    @property
    def changed(self) -> bool:
        return bool(self.edits or self.other_lines or self.other_requests or self.doubt)


Counted = Mapping[tuple[str, ...], Work]  # by A's variant, scale, payload and operation


def compare_work(run: Run) -> Counted:
    """Each reference against its variant, if all the calls of both were counted."""
    pairs = references(run.manifest.suite).items()
    return {key: work for a, b in pairs for key, work in _compare(run, a, b).items()} if run.work else {}


def is_all_untouched(counted: Counted) -> bool:
    return bool(counted) and not any(work.changed for work in counted.values())


def _compare(run: Run, a: str, b: str) -> Counted:
    left, right = (grouped((row for row in run.work if row.variant == name), _cell) for name in (a, b))
    if left.keys() != right.keys() or not left or not {cell.key[1:] for cell in run.cells} <= left.keys():
        return {}
    digests = {(each.variant, each.file, each.name): each.digest for each in run.functions}
    at_import = grouped((row for row in run.work if row.function == AT_IMPORT), attrgetter("variant"))
    in_a, in_b = ({digest for row in at_import.get(name, ()) for digest in row.digests} for name in (a, b))
    shared = in_a & in_b

    def is_rewritten(row: WorkRow) -> bool:
        """A function that is the same throughout takes another branch only by chance, or for another's change.

        Likewise, a call may run a lambda of a module's that the other side has too, and does not run there.
        """
        if row.function == AT_IMPORT:
            return not shared.issuperset(row.digests)
        return digests.get((a, row.file, row.function)) != digests.get((b, row.file, row.function))

    outside = left.pop(_OUTSIDE), right.pop(_OUTSIDE)
    doubt = _other_settings(run, a, b) or _doubt(*outside, is_rewritten)
    edits = {cell: _edits(left[cell], right[cell], is_rewritten) for cell in left}
    requests, found = grouped(run.request_counts, attrgetter("key")), {}
    for cell in left:
        asked = [requests.get((name, *cell), []) for name in (a, b)]
        work = Work(
            lines=(_total(left[cell], "lines"), _total(right[cell], "lines")),
            requests=(_total(asked[0], "requests"), _total(asked[1], "requests")),
            request_bytes=(_total(asked[0], "bytes"), _total(asked[1], "bytes")),
            added_lines=(_total(left[cell], "added_lines"), _total(right[cell], "added_lines")),
        )
        # Where no statement differs, counts differ only by timing.
        if doubt or any(edits.values()):
            other_lines, other_requests = _other_lines(left[cell], right[cell]), _other_requests(*asked)
            stages = other_requests | {stage for stage, _ in other_lines}
            work = replace(
                work,
                edits=edits[cell],
                other_lines=other_lines,
                reaching=_reaching(edits[cell], stages, [*left[cell], *right[cell]]),
                other_requests=other_requests,
                doubt=doubt,
                beside_change=True,
            )
        found[a, *cell] = work
    return found


def _cell(row: WorkRow) -> tuple[str, ...]:
    return row.key[1:]


def _total(rows: Iterable[object], column: str) -> float:
    return round(sum(float(getattr(row, column)) for row in rows), 6)


def _other_settings(run: Run, a: str, b: str) -> str | None:
    left, right = (run.manifest.suite["variants"][name] for name in (a, b))
    differing = [key for key in VARIANT_SETTINGS if left.get(key) != right.get(key)]
    return f"the variants' {differing[0]}" if differing else None


def _doubt(left: Sequence[WorkRow], right: Sequence[WorkRow], is_rewritten: Callable[[WorkRow], bool]) -> str | None:
    """Code that runs at import is compared across files, since it does the same in any."""
    for own, other in ((right, left), (left, right)):
        known = {digest for row in other if row.function == AT_IMPORT for digest in row.digests}
        for row in own:
            for digest, line in zip(row.digests, row.at, strict=True):
                if row.function == AT_IMPORT and digest not in known:
                    return f"{row.file}:{line}" if line else row.file
    before, after = ([row for row in rows if row.function != AT_IMPORT] for rows in (left, right))
    edits = _edits(before, after, is_rewritten)
    return edits[0].label if edits else None


def _edits(left: Sequence[WorkRow], right: Sequence[WorkRow], is_rewritten: Callable[[WorkRow], bool]) -> list[Edit]:
    before, after = (grouped(rows, attrgetter("stage", "process", "file", "function")) for rows in (left, right))
    edits = []
    for key in dict.fromkeys([*after, *before]):
        old, new = (_statements(side.get(key, [])) for side in (before, after))
        rows = after.get(key) or before[key]
        if list(old) != list(new) and any(map(is_rewritten, [*before.get(key, ()), *after.get(key, ())])):
            shown = new or old
            # Where statements were only removed or reordered, the function's own line stands for them.
            line, code = next(
                (at for digest, at in new.items() if old and digest not in old), next(iter(shown.values()))
            )
            stage, process, file, function = key
            edits.append(
                Edit(
                    stage=stage,
                    process=process,
                    file=file,
                    function=function,
                    line=line,
                    code=code,
                    lines=_total(after.get(key, []), "lines") - _total(before.get(key, []), "lines"),
                    callers=frozenset(caller for row in rows for caller in row.callers),
                )
            )
    return edits


def _reaching(edits: Sequence[Edit], stages: Set[str], rows: Sequence[WorkRow]) -> list[Edit]:
    """A stage runs more or less of its unchanged code for a changed caller, such as one that asks once more."""
    unedited = stages - {edit.stage for edit in edits}
    called = {(row.stage, row.process, caller) for row in rows if row.stage in unedited for caller in row.callers}
    return [
        replace(edit, stage=stage)
        for stage in sorted(unedited)
        for edit in edits
        if (stage, edit.process, edit.label) in called
    ]


def _statements(rows: Iterable[WorkRow]) -> dict[tuple[str, int], tuple[int, str]]:
    """Line and code in the order of the file, by digest and by how often that has come before."""
    found: dict[tuple[str, int], tuple[int, str]] = {}
    for line, digest, code in sorted(
        {each for row in rows for each in zip(row.at, row.digests, row.code, strict=True)}
    ):
        found[digest, sum(earlier == digest for earlier, _ in found)] = line, code
    return found


def _other_lines(left: Sequence[WorkRow], right: Sequence[WorkRow]) -> frozenset[Place]:
    before, after = (grouped(rows, attrgetter("stage", "process")) for rows in (left, right))
    return frozenset(
        place
        for place in {*before, *after}
        for old, new in [(before.get(place, []), after.get(place, []))]
        if any(_total(more, "lines") > _SLACK * _total(less, "most_lines") for more, less in ((old, new), (new, old)))
    )


def _other_requests(left: Sequence[RequestCount], right: Sequence[RequestCount]) -> frozenset[str]:
    before, after = (grouped(rows, attrgetter("stage")) for rows in (left, right))
    return frozenset(
        stage
        for stage in {*before, *after}
        for old, new in [(before.get(stage, []), after.get(stage, []))]
        if _total(old, "requests") != _total(new, "requests")
        or any(_total(more, "bytes") > _SLACK * _total(less, "bytes") for more, less in ((old, new), (new, old)))
    )
