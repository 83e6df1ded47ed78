"""A run's budget, which covers all that it does from when it has the host to itself."""

import math
import time

from tqperf.bench.payloads.layout import payload_bytes
from tqperf.bench.plan import Plan
from tqperf.bench.scenarios.script import ScriptedWork
from tqperf.bench.soaking import FEWEST_ITERATIONS
from tqperf.errors import InputError
from tqperf.suites.workload import Workload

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

    def check(self, plan: Plan, rounds: int, counted: int, soak_s: float) -> None:
        """Raises if it is too short for these `rounds`, for counting so many variants, and for at least that soak."""
        if self.seconds == math.inf:
            return
        suite, starts = plan.suite, len(plan.variants) * len(plan.groups)
        each_s = [_iteration_s(work, suite.seed) for group in plan.groups for work in group.workloads]
        turn_s = sum(each_s)
        round_s = starts * _START_S + len(plan.variants) * (suite.warmup + suite.iterations) * turn_s
        counting_s = counted * (len(plan.groups) * _START_S + _COUNTING_S + 6 * turn_s)
        soaking_s = len(plan.variants) * (_START_S + FEWEST_ITERATIONS * min(each_s)) if suite.soak_s else 0
        needed_s = 5 * math.ceil(
            (_SETTING_UP_S + counting_s + max(soaking_s, soak_s) + rounds * round_s + _REPORT_S) / 5
        )
        if self.seconds < needed_s:
            raise InputError(
                f"A budget of {self.seconds:g} s is too short: the least that gives a verdict, {rounds} rounds, takes "
                f"about {needed_s:,} s. Give budget_s={needed_s} or more, or measure fewer scales or iterations."
            )


def multiple_of_iterations(work: Workload, seed: int) -> int:
    """Short calls are the noisiest, and cost little. This goes by size: a number that varied would move a series."""
    return max(1, min(_MOST_MULTIPLE, int(_CHEAP_S / _iteration_s(work, seed))))


def _iteration_s(work: Workload, seed: int) -> float:
    if isinstance(work, ScriptedWork):
        return sum(_CALL_S for _ in work.script.calls()) + work.values * _VALUE_S + work.bytes * _BYTE_S
    return 4 * _CALL_S + work.writers * (work.samples * work.fields * _VALUE_S + payload_bytes(work, seed) * _BYTE_S)
