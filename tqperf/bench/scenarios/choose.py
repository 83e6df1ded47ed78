"""From a suite's `scenario` to its workloads, and from a workload to the scenario that plays it."""

from collections.abc import Iterator
from pathlib import Path

from tqperf.bench.iteration import LiveIteration
from tqperf.bench.scenarios import cycle, scripted
from tqperf.bench.scenarios.recorded import recorded_script
from tqperf.bench.scenarios.rl_step import rl_step
from tqperf.bench.scenarios.script import ScriptedWork
from tqperf.bench.scenarios.stream import stream
from tqperf.errors import InputError
from tqperf.probe.stages import OPERATIONS, STEP
from tqperf.suites.schema import COPIES, CYCLE, MOST_CLIENTS, RL_STEP, STREAM, Suite
from tqperf.suites.workload import load_label, scenario_label, steps

_SHIPPED = {RL_STEP: rl_step, STREAM: stream}


def play(iteration: LiveIteration) -> None:
    (scripted if iteration.is_scripted else cycle).play(iteration)


def scripted_workloads(suite: Suite) -> list[ScriptedWork]:
    names = (name for name in suite.scenario if name != CYCLE)
    return [work for name in names for work in (_shipped if name in _SHIPPED else _recorded)(name, suite)]


def operations_of(suite: Suite) -> list[str]:
    kinds = [call.kind for work in scripted_workloads(suite) for call in work.script.calls()]
    return list(dict.fromkeys([*(OPERATIONS if CYCLE in suite.scenario else ()), *([STEP, *kinds] if kinds else ())]))


def _shipped(name: str, suite: Suite) -> Iterator[ScriptedWork]:
    for label, step in steps(name, suite).items():
        yield ScriptedWork.of(label, "multimodal" if step.images else "rollout", _SHIPPED[name](step, suite.seed))


def _recorded(folder: str, suite: Suite) -> Iterator[ScriptedWork]:
    script, name = recorded_script(Path(folder)), scenario_label(folder)
    if not suite.sweep or suite.sweep.over != COPIES:
        yield ScriptedWork.of(name, "recorded", script)
        return
    if (needed := suite.sweep.values[-1] * script.processes) > MOST_CLIENTS:
        raise InputError(
            f"{suite.sweep.values[-1]:,} copies of the profile in {folder} are {needed:,} processes, and up to "
            f"{MOST_CLIENTS} are replayed."
        )
    for copies in suite.sweep.values:
        yield ScriptedWork.of(load_label(name, COPIES, copies), "recorded", script.copied(copies))
