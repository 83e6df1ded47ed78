"""Where the time went, as stacks for speedscope.

A cell's stacks add up to its time. Below each stage stand its sampled stacks if the run has any, and otherwise the
parts of its waits. A profile's stacks are the calling line, the call and the stage. Their time is summed over calls, so
calls that overlap count in full. The order of stacks means nothing: use the views Left Heavy and Sandwich.

Of a profile, only `chrome` has the calls that had not returned. The other formats count them in a warning.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from tqperf import __version__
from tqperf.probe.operation import attribute
from tqperf.profiling.format import Call
from tqperf.report import words
from tqperf.report.flames import frame_names
from tqperf.results.rows import Cell
from tqperf.results.run import Run
from tqperf.verdicts.explaining.hotspots import fitted

Stack = tuple[str, ...]  # outermost first
Weighted = Iterable[tuple[Stack, float]]  # with seconds
_SLIVER_S = 1e-9


def of_run(run: Run) -> bytes:
    """One of speedscope's profiles for each cell. It adds up to the cell's time."""
    profiles = {
        f"{words.variant_name(cell)}, {words.operation(cell.op)} at {words.scale_name(cell)}": _stacks(run, cell)
        for cell in run.cells
    }
    return _file(run.run_id, profiles)


def of_profile(name: str, calls: Iterable[Call]) -> bytes:
    """The calls' summed time, by the line that made them and by stage: of all processes, and then of each."""
    profiles: dict[str, dict[Stack, float]] = defaultdict(lambda: defaultdict(float))
    for call in calls:
        process = " ".join(filter(None, (call.actor, call.operation.process)))
        for stage, seconds in attribute(call.operation.spans).stages_s.items():
            stack = tuple(filter(None, (call.site, call.name, stage)))
            for title in ("All processes", process):
                profiles[title][stack] += seconds
    return _file(name, {title: stacks.items() for title, stacks in profiles.items()})


def _stacks(run: Run, cell: Cell) -> Iterator[tuple[Stack, float]]:
    """Below each stage its sampled stacks, or else the parts of its waits."""
    call, samples = words.operation(cell.op), fitted(run, cell)
    if not cell.stages_s:
        yield (call,), cell.total_s
    for stage, seconds in cell.stages_s.items():
        below = [(frame_names(sample), sample.seconds) for sample in samples if sample.stage == stage]
        below = below or [((stage, part), own) for part, own in cell.inside_s.get(stage, {}).items()]
        yield from (((call, *stack), own) for stack, own in below)
        yield (call, stage), seconds - sum(own for _, own in below)


def _file(name: str, profiles: Mapping[str, Weighted]) -> bytes:
    frames: dict[str, int] = {}
    written = []
    for title, weighted in profiles.items():
        stacks = [(stack, seconds) for stack, seconds in weighted if seconds > _SLIVER_S]
        written.append(
            {
                "type": "sampled",
                "name": title,
                "unit": "seconds",
                "startValue": 0,
                "endValue": sum(seconds for _, seconds in stacks),
                "samples": [[frames.setdefault(frame, len(frames)) for frame in stack] for stack, _ in stacks],
                "weights": [seconds for _, seconds in stacks],
            }
        )
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "name": name,
        "exporter": f"tqperf {__version__}",
        "shared": {"frames": [{"name": frame} for frame in frames]},
        "profiles": written,
    }
    return json.dumps(document).encode()
