"""A result counts once, however many files repeat it. A rerun differs from it in its time or its figures.

A result counts once. One with the same time and figures in another file, such as a sweep's `summary.json`, is a copy,
and the point names the file that holds least else. A rerun differs in its time or figures, and is a point of its own.
So are equal results of two jobs or two servers, and equal lines of one file if their duration was rounded.
"""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from tqperf.results.points import Result
from tqperf.serving.dates import has_date
from tqperf.serving.inferencex import AGGREGATE
from tqperf.serving.jobs import ResultFile
from tqperf.serving.servers import Server
from tqperf.stats.summary import grouped

_SPARE = re.compile(r"(?<![a-z])(?:latest|backups?|bak|copy|summary|merged|combined)(?![a-z])", re.IGNORECASE)


@dataclass(slots=True)
class Found:
    """A result where it was read."""

    file: ResultFile
    line: int
    result: Result
    identity: str
    server: Server
    measured_at: datetime | None  # as its record says
    repeat: int | None
    is_described: bool  # an aggregate names its whole deployment, so its folder does not


def without_copies(found: Sequence[Found], warnings: list[str]) -> list[Found]:
    copied: dict[int, tuple[Found, Found]] = {}  # each copy and its original
    if repeated := [alike for alike in grouped(found, _figures).values() if len(alike) > 1]:
        sizes = Counter(place for one in found for place in (one.file.path, os.path.dirname(one.file.path)))
        for alike in repeated:
            originals: dict[str | None, list[Found]] = {}  # by job, since two jobs never share a result
            for one in sorted(alike, key=lambda one: _remoteness(one, sizes)):
                job = one.file.job.id
                rivals = originals.get(job, []) if job else (other for own in originals.values() for other in own)
                if original := next((other for other in rivals if _is_copy(one, other)), None):
                    copied[id(one)] = one, original
                else:
                    originals.setdefault(job, []).append(one)
    strays = [pair for pair in copied.values() if len({os.path.dirname(one.file.path) for one in pair}) > 1]
    if strays:
        copy, original = strays[0]
        warnings.append(
            f"Copies in other folders count once: {len(strays):,}, such as {copy.file.path}, line {copy.line}, "
            f"which repeats {original.file.path}."
        )
    return _with_aggregates_joined([one for one in found if id(one) not in copied])


def likeness(model: str | None, concurrency: int | None, output_tps: float | None) -> tuple[object, ...]:
    """What an aggregate keeps of a result. Dividing by the GPUs and multiplying again costs the last digits."""
    return model, concurrency, f"{output_tps or 0:.10g}"


def _figures(one: Found) -> tuple[object, ...]:
    result = one.result
    load = result.model, result.concurrency, result.request_rate, result.completed
    return *load, one.measured_at, result.duration_s, result.output_tps, result.ttft_s.get("mean")


def _remoteness(one: Found, sizes: Counter[str]) -> tuple[object, ...]:
    """The original is the one that says most of itself, in the file and folder that hold the least else."""
    path = one.file.path
    marks = not one.file.job.id, not one.server.name, len(_SPARE.findall(path)), not has_date(path)
    # Each night's copy of a growing file holds the earlier nights too.
    return *marks, sizes[path], sizes[os.path.dirname(path)], path


def _is_copy(one: Found, other: Found) -> bool:
    if one.server.name and one.server.name != other.server.name:
        return False
    # Within one file, figures that were rounded may be equal by chance. A clock's last digits are not.
    duration = one.result.duration_s or 0
    return one.file is not other.file or one.repeat is not None or duration != round(duration, 3)


def _with_aggregates_joined(found: list[Found]) -> list[Found]:
    """A result has the time and the counts, and its aggregate the deployment."""

    def key(one: Found) -> tuple[object, ...]:
        return likeness(one.result.model, one.result.concurrency, one.result.output_tps)

    aggregates = {key(one): one for one in found if one.result.tool == AGGREGATE and one.result.output_tps}
    joined = set()
    for one in found if aggregates else ():
        if one.result.tool != AGGREGATE and (aggregate := aggregates.pop(key(one), None)):
            one.server, one.is_described = aggregate.server, True
            one.result = replace(one.result, isl=aggregate.result.isl, osl=aggregate.result.osl)
            joined.add(id(aggregate))
    return [one for one in found if id(one) not in joined]
