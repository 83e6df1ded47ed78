"""A run's budget, which covers all that it does from when it has the host to itself.

`budget_s`, or `--budget`, covers a whole run from when it has the host to itself: starting Ray, counting, the soak, the
rounds, the search for culprits and the report. No round after the second begins unless it is likely to fit, and one
that runs late is cut short. Up to a fifth is kept back for sampling once a call seems slower. A budget that is too
short for two rounds is refused with the time that they need, as estimated for two slow cores. On a host that is slower
still, those two rounds overrun it.
"""

import math
import time

from tqperf.bench.payloads.layout import payload_bytes
from tqperf.bench.plan import Plan
from tqperf.bench.scenarios.script import ScriptedWork
from tqperf.errors import InputError
from tqperf.suites.schema import Suite
from tqperf.suites.workload import Workload

FEWEST_SOAKED = 24  # iterations, whatever the time
# As measured on two shared cores. They only tell a budget that is far too short, and a faster host ends sooner.
_SETTING_UP_S, _REPORT_S, _START_S, _COUNTING_S = 10.0, 5.0, 1.5, 3.0
_CALL_S, _VALUE_S, _BYTE_S = 0.005, 1e-4, 2e-9
_CHEAP_S, _MOST_MULTIPLE = 0.4, 8
_REPORT_SHARE = 0.015  # of the budget: more rows take longer to judge


class Budget:
    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds or math.inf
        self._end = time.monotonic() + (seconds * (1 - _REPORT_SHARE) - _REPORT_S if seconds else math.inf)

    @property
    def left_s(self) -> float:
        """For measuring: what the report needs is set aside."""
        return max(0.0, self._end - time.monotonic())

    def check(self, plan: Plan, rounds: int, round_s: float, counted: int, soak_s: float) -> None:
        """Raises if it is too short for these `rounds`, for counting so many variants, and for that soak."""
        if self.seconds == math.inf:
            return
        each_s = [_iteration_s(work, plan.suite.seed) for work in plan.workloads]
        counting_s = counted * (len(plan.groups) * _START_S + _COUNTING_S + 6 * sum(each_s))
        soaking_s = len(plan.variants) * (_START_S + FEWEST_SOAKED * min(each_s)) if plan.suite.soak_s else 0
        measuring_s = counting_s + max(soaking_s, soak_s) + rounds * round_s
        needed_s = 5 * math.ceil((_SETTING_UP_S + measuring_s + _REPORT_S) / 5)
        if self.seconds < needed_s:
            raise InputError(
                f"A budget of {self.seconds:g} s is too short: the least that gives a verdict, {rounds} rounds, takes "
                f"about {needed_s:,} s. Give budget_s={needed_s} or more, or measure fewer scales or iterations."
            )


def iterations_due(suite: Suite, work: Workload, multiplied: bool) -> int:
    """Of one variant in one round, with the warm-up.

    Short calls are the noisiest, and cost little. Their multiple goes by size: one that varied would move a series.
    """
    multiple = min(_MOST_MULTIPLE, int(_CHEAP_S / _iteration_s(work, suite.seed))) if multiplied else 1
    return suite.warmup + suite.iterations * max(1, multiple)


def round_seconds(plan: Plan, multiplied: bool) -> float:
    """An estimate, without further turns."""
    suite = plan.suite
    turns_s = sum(iterations_due(suite, work, multiplied) * _iteration_s(work, suite.seed) for work in plan.workloads)
    return len(plan.variants) * (len(plan.groups) * _START_S + turns_s)


def multiplies_iterations(kind: str, suite: Suite) -> bool:
    """A run that may take its time has more of those that are cheap."""
    return kind == "breakdown" and bool(suite.budget_s)


def _iteration_s(work: Workload, seed: int) -> float:
    if isinstance(work, ScriptedWork):
        return sum(_CALL_S for _ in work.script.calls()) + work.values * _VALUE_S + work.bytes * _BYTE_S
    return 4 * _CALL_S + work.writers * (work.samples * work.fields * _VALUE_S + payload_bytes(work, seed) * _BYTE_S)
