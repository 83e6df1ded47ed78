"""Names the deployment of results that belong to no job, after their folder.

The name must be the same whichever path led to the file, and on every night, so whatever in a folder's name tells of
a time, a commit, a load or a length is dropped.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from tqperf.results.points import Result
from tqperf.serving.jobs import RESULT_FOLDER
from tqperf.serving.records import name

Place = tuple[str, ...]  # what is left of the folders above a file, outermost first

_DATE = r"20\d\d[-_.]?[01]\d[-_.]?[0-3]\d(?:[T_ -]?\d\d[-_:]?\d\d(?:[-_:]?\d\d)?Z?)?"
_SETTING = r"(?:(?:max[-_])?concurrency|conc|(?:req(?:uest)?[-_])?rate|qps|rps|isl|osl)[-_=]?(?:\d+(?:\.\d+)?|inf)"
_REPEAT = r"(?:run|trial|build|night|day)[-_=]?\d+"
_COMMIT = r"(?=[a-f]*\d)(?=\d*[a-f])[a-f\d]{7,40}"
_PASSING = re.compile(rf"(?:^|[-_ .])(?:{_DATE}|{_SETTING}|{_REPEAT}|{_COMMIT})(?![a-z\d])", re.IGNORECASE)
# NVIDIA's tools write below artifacts/. A long number is a year, a time of day or a build.
_NO_NAME = re.compile(r"artifacts|\d{3,}|0\d|20\d\d-[01]\d|\d\d-\d\d-\d\d", re.IGNORECASE)
_YEAR = re.compile(r"20\d\d(?:-[01]\d)?")


def place_of(path: str, results: Iterable[Result]) -> Place:
    """A short number may count replicas, so it is dropped only where it is the file's load, a month or a day."""
    loads = {f"{load:g}" for result in results for load in (result.concurrency, result.request_rate) if load}
    kept, dated = [], False
    for folder in Path(os.path.abspath(path)).parent.parts[1:]:
        dated = bool(_YEAR.fullmatch(folder)) or (dated and folder.isdecimal())
        is_load = len(loads) <= 2 and folder.removeprefix("c") in loads
        if not (dated or is_load or _NO_NAME.fullmatch(folder) or RESULT_FOLDER.fullmatch(folder)):
            kept.append(name(_PASSING.sub("", folder).strip("-_ ")))
    return tuple(filter(None, kept))


def distinct_names(places: Iterable[Place], taken: Collection[str] = ()) -> dict[Place, str | None]:
    """The last folder of each, with as many above it as tell it from the others and from the `taken` names."""
    names: dict[Place, str | None] = {}
    unnamed, depth = set(places), 0
    while unnamed:
        depth += 1
        namesakes = defaultdict(list)
        for place in unnamed:
            namesakes["/".join(place[-depth:])].append(place)
        for text, alike in namesakes.items():
            for place in alike:
                if (len(alike) == 1 and text not in taken) or depth >= len(place):
                    names[place] = text or None
        unnamed -= names.keys()
    return names
