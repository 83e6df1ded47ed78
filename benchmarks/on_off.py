"""What the benchmarks of an instrument's cost share: turns in a random order, and their summary."""

import importlib.util
import math
import random
import statistics
import sys
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from scipy import stats

ON, OFF, BEFORE = "on", "off", "before"
_TRIMMED = 0.2  # at each end, since one pause of the host can double a time
# Each after those that it imports.
_INSTRUMENTS = (
    *(f"tqperf.probe.{name}" for name in ("recorder", "patches", "install", "server_log")),
    *(f"tqperf.profiling.{name}" for name in ("format", "payload", "recording")),
)


def compare(title, measure, seconds, sides=(OFF, ON)):
    """Print what each side adds to `OFF`. `measure` takes a side, and gives seconds by name."""
    shuffled = random.Random(0).sample
    for side in sides:
        measure(side)
    turns, end = [], time.monotonic() + seconds
    while time.monotonic() < end or len(turns) < 5:
        turns.append({side: measure(side) for side in shuffled(sides, len(sides))})
    for name in turns[0][OFF]:
        off_s = statistics.median(turn[OFF][name] for turn in turns)
        for side in (side for side in sides if side != OFF):
            logs = [math.log(turn[side][name] / turn[OFF][name]) for turn in turns]
            change = math.expm1(stats.trim_mean(logs, _TRIMMED))
            low, high = map(math.expm1, stats.mstats.trimmed_mean_ci(logs, limits=(_TRIMMED, _TRIMMED)))
            print(
                f"{title:16}{name:20}{off_s * 1e3:8.1f} ms, {len(turns)} pairs, {side:6} "
                f"{change * off_s * 1e3:+7.2f} ms, {change:+.1%} (95%: {low:+.1%} to {high:+.1%})",
                flush=True,
            )


@cache
def instruments(checkout=None):
    """The modules that probe and record: this tqperf's, or those of a checkout with the same files, beside them."""
    own = {name: importlib.import_module(name) for name in _INSTRUMENTS}
    try:
        for name in _INSTRUMENTS if checkout else ():
            spec = importlib.util.spec_from_file_location(name, Path(checkout, *name.split(".")).with_suffix(".py"))
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
        return SimpleNamespace(**{name.rpartition(".")[2]: sys.modules[name] for name in _INSTRUMENTS})
    finally:
        sys.modules.update(own)
