"""What a run counts, soaks, times and samples, and for how long."""

import dataclasses
import math
from collections.abc import Collection, Sequence
from functools import cached_property, partial

from tqperf.bench import soaking
from tqperf.bench.budget import Budget, multiplies_iterations, round_seconds
from tqperf.bench.plan import Plan
from tqperf.bench.strategy import FEWEST_ROUNDS, SuiteRounds, Trial, Work
from tqperf.bench.untimed import SAMPLING_S
from tqperf.results.kinds import kind_named
from tqperf.results.rows import Iteration
from tqperf.verdicts.comparing.settling import compared_pairs, seeming_slower, unsettled
from tqperf.verdicts.comparing.turns import references
from tqperf.verdicts.comparing.work import Counted, is_all_untouched

_SOAKING_SHARE, _SAMPLING_SHARE, _OVERRUN = 0.2, 0.2, 0.05  # the most, of a budget
_MARGIN = 1.5  # on the estimate of a round
_FIRST_LOOK, _LATE_LOOK = 48, 120  # steps of a review's soak


class Agenda:
    def __init__(self, plan: Plan, kind: str, budget: Budget) -> None:
        self.counted: Counted = {}  # once the work is counted
        self._plan, self._kind, self._suite = plan, kind, dataclasses.asdict(plan.suite)
        self._names, self._is_review = [each.name for each in plan.variants], kind_named(kind).of_versions
        # Without a comparison there is nothing to spend it on.
        self._budget = budget if compared_pairs(self._suite, kind, self._names) else Budget(None)
        self._asked_to_soak_s = plan.suite.soak_s if ("soak_s",) in plan.suite.given.overridden else None

    def check_budget(self, rounds: int) -> None:
        self._budget.check(self._plan, rounds, self._round_s, len(self.counting().variants), self._asked_to_soak_s or 0)

    def counting(self, only: Collection[Work] | None = None) -> Trial:
        """Of references and their variants, and of the others too where hotspots, a soak or the history will use it."""
        plan, suite, twins = self._plan, self._plan.suite, references(self._suite)
        is_for_all = suite.hotspots or suite.soak_s or suite.check
        names = [name for name in self._probed() if is_for_all or name in (*twins, *twins.values())]
        works = plan.workloads
        if suite.soak_s and not self._is_review:
            works += [work for work in soaking.long_job(plan) if work not in works]
        return Trial(names, only, purpose="counting", workloads=works)

    def soaking(self) -> Trial:
        """A review soaks only where changed code runs, and for longer if the counts already rise."""
        if not (soak_s := self._plan.suite.soak_s):
            return Trial([], purpose="soaking")
        works = soaking.changed_job(self._plan, self.counted) if self._is_review else soaking.long_job(self._plan)
        most_s = _SOAKING_SHARE * self._budget.seconds
        if self._is_review:  # cut short, it would take a cache that is still filling for a leak
            most_s = max(most_s, self._budget.left_s - _MARGIN * FEWEST_ROUNDS * self._round_s)
        spare_s = self._asked_to_soak_s or min(soak_s, most_s)
        adds_lines = any(work.added_lines[1] > max(work.added_lines[0], 0) for work in self.counted.values())
        first_look = (_LATE_LOOK if adds_lines else _FIRST_LOOK) if self._is_review else math.inf
        return Trial(self._names, None, spare_s, purpose="soaking", workloads=works, first_look=first_look)

    def timing(self) -> SuiteRounds:
        if self._budget.seconds == math.inf:
            return SuiteRounds(self._names, self._plan.suite.rounds)
        still_open = partial(unsettled, self._suite, self._kind, counted=self.counted)
        left_s = max(self._budget.left_s, 1e-9)  # none at all would mean that there is no budget
        return SuiteRounds(self._names, self._plan.suite.rounds, left_s, still_open, kept_back_s=self._sampling_s)

    @property
    def takes_further_turns(self) -> bool:
        """Later iterations can be faster than the first, so a time that the history follows gets none."""
        return self._is_review and not is_all_untouched(self.counted)

    def sampling(self, rows: Sequence[Iteration], failed: Collection[str] = ()) -> Trial:
        """Of everything if the suite says so, and otherwise of what is slower than its reference."""
        slower, able = seeming_slower(self._suite, rows, self.counted), set(self._probed()).difference(failed)
        wanted = rows if self._plan.suite.hotspots else [side[0] for match in slower for side in (match.a, match.b)]
        only = {row.key[:3] for row in wanted if row.variant in able}
        return Trial(
            sorted({work[0] for work in only}),
            only,
            # A slowdown that showed only in the last round finds nothing kept back for it.
            max(self._budget.left_s, _OVERRUN * self._budget.seconds),
            purpose="sampling",
            slower={match.a[0].key[1:] for match in slower},
            round=1 + max((row.round for row in rows), default=0),
        )

    @cached_property
    def _round_s(self) -> float:
        return round_seconds(self._plan, multiplies_iterations(self._kind, self._plan.suite))

    def _sampling_s(self, rows: Sequence[Iteration]) -> float:
        return min(SAMPLING_S * len(self.sampling(rows).only or ()), _SAMPLING_SHARE * self._budget.seconds)

    def _probed(self) -> list[str]:
        return [
            each.name for each in self._plan.variants if each.backend.uses_transferqueue and self._plan.suite.probes
        ]
