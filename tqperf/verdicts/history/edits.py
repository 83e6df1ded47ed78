"""Steps that a whole call's ratio is too noisy to show, found in the parts whose code changed that night.

A part is the client's or the servers' share of a stage. Its series is what the ratio to the reference would be if only
that part differed, and has only that part's noise.

A step counts if it begins on the night on which its part's statements changed. Sure steps of other parts in the
opposite direction are taken off, since work may only have moved. What is left must reach `--min-change`, and the whole
ratio must agree within 2.5 standard errors. The change then has the `basis` `changed_code`. A further request costs
time outside those parts, and is left to the whole ratio and to the counts.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

from tqperf.probe.inside import Inside
from tqperf.probe.stages import OTHER, SERVER_PARTS, code_part
from tqperf.stats.steps import LevelStep, Shape, find_steps
from tqperf.stats.summary import middle_mean
from tqperf.verdicts.history.series import Reading

_SMALLEST_PART = 1 / 3  # of the smallest change, since one edit can slow several parts
_NEAR, _FAR = 2, 10  # nights by which a part's step, and the whole's, may be misplaced
_ERRORS = 2.5  # by which the whole may fall short of what its parts show
_LOWEST = 0.01


def edited_nights(readings: Sequence[Reading]) -> list[int]:
    """Those on which the cell began to run other statements."""
    codes = [reading.code_digest for reading in readings]
    return [at for at, pair in enumerate(pairwise(codes), 1) if all(pair) and pair[0] != pair[1]]


def with_code_steps(shape: Shape, readings: Sequence[Reading], min_change: float) -> Shape:
    """The shape of a series of ratios, with the steps that only their parts show."""
    is_noisy = shape.smallest_change is not None and shape.smallest_change > min_change
    if not is_noisy or not all(reading.reference_s for reading in readings) or not edited_nights(readings):
        return shape
    steps = list(shape.steps)
    for own in _code_steps(readings, min_change, shape.noise or 0):
        alike = [step for step in shape.steps if abs(step.index - own.index) <= _FAR and _size(step) * _size(own) > 0]
        if any(step.index == own.index or abs(_size(step)) > 2 * abs(_size(own)) for step in alike):
            continue
        steps = [step for step in steps if step not in alike] + [own]
    return replace(shape, steps=sorted(steps, key=lambda step: step.index))


def part_seconds(stages_s: Mapping[str, float], inside_s: Inside) -> dict[str, float]:
    """They add up to the call. A stage's own name has what neither side's code took, or all if it is not split."""
    seconds = dict(stages_s)
    for stage in stages_s.keys() & inside_s.keys():
        for in_client, names in ((True, (OTHER,)), (False, SERVER_PARTS)):
            seconds[code_part(stage, in_client)] = own_s = sum(inside_s[stage].get(name, 0.0) for name in names)
            seconds[stage] -= own_s
    return seconds


def _code_steps(readings: Sequence[Reading], min_change: float, noise: float) -> Iterator[LevelStep]:
    excess = [part_seconds(reading.stages(), reading.parts()) for reading in readings]
    ratios = [reading.value for reading in readings]
    names = {name for own in excess for name in own}
    edited = {at: _edited_parts(readings[at - 1], readings[at], names) for at in edited_nights(readings)}

    @cache
    def steps_of(name: str) -> list[LevelStep]:
        values = [
            max(1 + own.get(name, 0.0) / (reading.reference_s or 1), _LOWEST)
            for own, reading in zip(excess, readings, strict=True)
        ]
        return find_steps(values, _SMALLEST_PART * min_change, [at for at in edited if name in edited[at]]).steps

    for night, parts in edited.items():
        if not (own := {name: step for name in sorted(parts) for step in steps_of(name) if step.index == night}):
            continue
        part, chief = max(own.items(), key=lambda item: abs(_size(item[1])))
        # Work that has only moved is gained in one part and lost in another, edited or not.
        others = (step for name in names - parts for step in steps_of(name) if abs(step.index - night) <= _NEAR)
        moved = [step for step in others if _size(step) * _size(chief) < 0]
        change = sum(step.after - step.before for step in (*own.values(), *moved))
        old, new = ratios[chief.old.start : night], ratios[night : chief.end]
        before, error = middle_mean(old), noise * math.sqrt(1 / len(old) + 1 / len(new))
        found = replace(chief, earliest=night, latest=night, before=before, after=max(before + change, _LOWEST))
        whole = math.copysign(1, change) * math.log(middle_mean(new) / before)
        is_large = change * _size(chief) > 0 and abs(_size(found)) >= math.log1p(min_change)
        if is_large and whole >= abs(_size(found)) - _ERRORS * error:
            yield replace(found, stage=part.partition("/")[0])


def _edited_parts(before: Reading, after: Reading, timed: set[str]) -> set[str]:
    old, new = before.code_parts(), after.code_parts()
    parts = {name for name in {*old, *new} if old.get(name) != new.get(name)} if old and new else set()
    return {name if name in timed else name.partition("/")[0] for name in parts} & timed


def _size(step: LevelStep) -> float:
    return math.log(step.after / step.before)
