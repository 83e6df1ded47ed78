"""From a suite's `scenario` to its scripts."""

from pathlib import Path

from tqperf.bench.scripts.recorded import recorded_script
from tqperf.bench.scripts.script import ScriptedWork
from tqperf.bench.scripts.training import rl_step, stream
from tqperf.probe.stages import OPERATIONS, STEP
from tqperf.suites.schema import CYCLE, RL_STEP, STREAM, Suite
from tqperf.suites.workload import scenario_label

_SHIPPED = {RL_STEP: rl_step, STREAM: stream}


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
    return list(dict.fromkeys([*(OPERATIONS if CYCLE in suite.scenario else ()), *[STEP] * bool(kinds), *kinds]))
