"""From a suite's `scenario` to its workloads, and from a workload to the scenario that plays it."""

from pathlib import Path

from tqperf.bench.iteration import LiveIteration
from tqperf.bench.scenarios import cycle, scripted
from tqperf.bench.scenarios.recorded import recorded_script
from tqperf.bench.scenarios.script import ScriptedWork
from tqperf.bench.scenarios.training import rl_step, stream
from tqperf.probe.stages import OPERATIONS, STEP
from tqperf.suites.schema import CYCLE, RL_STEP, STREAM, Suite
from tqperf.suites.workload import scenario_label

_SHIPPED = {RL_STEP: rl_step, STREAM: stream}


def play(iteration: LiveIteration) -> None:
    (scripted if iteration.is_scripted else cycle).play(iteration)


def scripted_workloads(suite: Suite) -> list[ScriptedWork]:
    return [
        ScriptedWork.of(name, "multimodal" if suite.step.images else "rollout", _SHIPPED[name](suite.step, suite.seed))
        if name in _SHIPPED
        else ScriptedWork.of(scenario_label(name), "recorded", recorded_script(Path(name)))
        for name in suite.scenario
        if name != CYCLE
    ]


def operations_of(suite: Suite) -> list[str]:
    kinds = [call.kind for work in scripted_workloads(suite) for call in work.script.calls()]
    return list(dict.fromkeys([*(OPERATIONS if CYCLE in suite.scenario else ()), *([STEP, *kinds] if kinds else ())]))
