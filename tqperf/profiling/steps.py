"""A profile as a series of steps, so that two can be compared.

`tqperf compare A B` takes two folders, and judges the step and each kind of call. A step ends where the job clears
samples, and a verdict needs several on each side. Calls or bytes that differ by more than 5% a step are listed. Two
profiles did not take turns, so the interval allows for a drift of the host, and only a change of about a third or more
is found. Measure a smaller one, or confirm a cause, by replaying one under `ab`.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqperf.errors import InputError
from tqperf.profiling.format import SUFFIX, Call, Decoder, profile_files, read_calls
from tqperf.results.cells import summarise
from tqperf.results.rows import Iteration
from tqperf.results.steps import step_rows
from tqperf.units import format_bytes
from tqperf.verdicts.compare import Difference, compare_matches, left_out
from tqperf.verdicts.comparing.sides import Contrast
from tqperf.verdicts.comparing.turns import USUAL_DRIFT, matches

MOST_CALLS = 200_000
_LIKE_WORK = 0.05  # the share by which two jobs' calls or bytes may differ without a word
_NOT_IN_TURNS = (
    "Two profiles are two starts at different times, so only a large change shows. "
    "To find a small one, or its cause, replay one on both sides: `tqperf ab BASE NEW scenario=FOLDER`."
)


def is_profile(path: Path) -> bool:
    return any(file.suffix == SUFFIX for file in profile_files(path))


def finished_calls(folder: Path) -> tuple[list[Call], list[str]]:
    """In the order of their starts, and warnings."""
    calls, warnings = [], list[str]()
    for file in profile_files(folder):
        for call in read_calls(Decoder(file), warnings):
            calls.append(call)
            if len(calls) > MOST_CALLS:
                raise InputError(f"{folder} has more than the limit of {MOST_CALLS:,} calls. Profile fewer steps.")
    if not calls:
        raise InputError(" ".join([f"{folder} holds no call that `tqperf profile` recorded.", *warnings[:3]]))
    return sorted(calls, key=lambda call: call.start_ns), warnings


def contrast_profiles(a: Path, b: Path, tolerance: float) -> Contrast:
    names = (a.name, b.name) if a.name and b.name and a.name != b.name else (f"A ({a})", f"B ({b})")
    warnings, sides = [_NOT_IN_TURNS], []
    for folder, name in zip((a, b), names, strict=True):
        calls, own = finished_calls(folder)
        sides.append([row for number, step in enumerate(_steps(calls)) for row in _rows(step, name, number)])
        warnings += own
    found = matches(sides[0], sides[1], one_run=False)
    comparisons = compare_matches([dataclasses.replace(match, drift=USUAL_DRIFT) for match in found], tolerance)
    warnings += left_out(summarise(sides[0]), summarise(sides[1]), names)
    if any(found.interval is None for found in comparisons):
        warnings.append("A verdict needs several steps on each side. A step ends where the job clears samples.")
    return Contrast(comparisons, list(_other_work(*sides)), warnings)


def _steps(calls: Sequence[Call]) -> Iterator[list[Call]]:
    """A step ends with its clears."""
    step: list[Call] = []
    for call in (call for call in calls if not call.operation.failed and call.total_ns):
        if step and step[-1].operation.kind == "clear" != call.operation.kind:
            yield step
            step = []
        step.append(call)
    if step:
        yield step


def _rows(step: Sequence[Call], name: str, number: int) -> list[Iteration]:
    operations = [dataclasses.replace(call.operation, kind=call.kind) for call in step]
    return step_rows(operations, variant=name, scale="profile", payload="recorded", bytes=0, round=0, iteration=number)


def _other_work(a: Sequence[Iteration], b: Sequence[Iteration]) -> Iterator[Difference]:
    for op in dict.fromkeys(row.op for row in a if any(other.op == row.op for other in b)):
        for name, column, spell in (("calls", "calls", "{:,}".format), ("bytes", "moved_bytes", format_bytes)):
            sizes = [[getattr(row, column) for row in side if row.op == op] for side in (a, b)]
            left, right = (round(sum(own) / len(own)) for own in sizes)
            if abs(right - left) > _LIKE_WORK * left:
                yield Difference(f"{op}: {name} in a step", spell(left), spell(right))
