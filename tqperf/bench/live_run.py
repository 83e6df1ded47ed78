"""A run's folder while the run is under way."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from tqperf.bench.budget import multiplies_iterations
from tqperf.bench.iteration import TIMING_MARK, LiveIteration
from tqperf.bench.plan import Plan
from tqperf.bench.progress import follower
from tqperf.bench.run_log import RunLog
from tqperf.bench.session import Session
from tqperf.redaction import redact, redact_text
from tqperf.results.rows import CEILINGS, CELLS, ITERATIONS, SPANS, WAITS, Ceiling, Iteration, SpanRow, WaitRow
from tqperf.results.run import Manifest, Outcome, Run
from tqperf.results.schema import Row, StoredTable
from tqperf.results.store import Store
from tqperf.results.writer import RunWriter
from tqperf.verdicts.comparing.environment import method


class LiveRun:
    """Iterations are stored as they finish, so a killed run keeps them. Spans follow at the end of each start."""

    writer: RunWriter
    multiplies_iterations: bool

    def __init__(self, store: Store, plan: Plan) -> None:
        self.plan = plan
        self.state = "new"  # then begun, reporting and closed
        self.activity = "setting up"
        self.done, self.total, self.unit = 0, 0, "iterations"
        self.errors: list[str] = []
        self.cancelled = False
        self.warnings = list(plan.warnings)
        self.has_results = False  # to stand beside its errors
        self.turns = 0
        self.iterations: list[Iteration] = []
        self.ceilings: dict[str, Ceiling] = {}
        self.kept: dict[str, list[Any]] = defaultdict(list)  # the run's further tables, by name
        self.failed: set[str] = set()  # variants
        self.ceiling_devices: set[str] = set()  # whose ceilings have been tried
        self.timing_logs: dict[str, str] = defaultdict(str)  # by variant
        self._store = store
        self._waits: list[WaitRow] = []
        self._spans: list[SpanRow] = []
        self._sessions: list[Session] = []
        self._began = time.monotonic()
        self.log = RunLog()

    def begin(self, kind: str, name: str, settings: Mapping[str, Any], total: int) -> None:
        environment = self.plan.site.environment(self.plan.nodes)
        environment["trigger"] = follower().trigger()
        self.multiplies_iterations = multiplies_iterations(kind, self.plan.suite)
        in_turns = any(len(team) > 1 for team in self.plan.teams)
        environment["method"] = method(self.plan.forks, in_turns, self.multiplies_iterations)
        installed = environment["contents"].pop("transferqueue", None)
        environment["under_test"] = {each.name: each.source.content or installed for each in self.plan.variants}
        if known := [each for each in self.plan.variants if each.source.commit]:
            environment["commits"] = {each.name: [each.source.commit, each.source.subject] for each in known}
        if having := [each for each in self.plan.variants if each.libraries]:
            environment["libraries"] = {
                each.name: {name: source.digest for name, source in each.libraries.items()} for each in having
            }
        if twins := {each.name: each.source.digest for each in self.plan.variants if each.requested.reference_of}:
            environment["references"] = twins
        self.writer = self._store.begin(Manifest.new(kind, name, redact(settings), redact(environment)))
        self.state, self.total = "begun", total
        follower().begun(self.writer.manifest)

    def doing(self, activity: str) -> None:
        self.activity = activity
        # A search takes as many rounds as it needs, so it can outgrow its total.
        done, total = self.done, self.total if self.total >= max(self.done, 1) else None
        unit = self.unit
        # With a budget, a run needs both the suite's own iterations and its seconds. The one that is behind counts.
        if (budget_s := math.ceil(self.plan.suite.budget_s or 0)) and total and unit == "iterations":
            used_s = min(int(time.monotonic() - self._began), budget_s - 1)
            if used_s / budget_s < done / total:
                done, total, unit = used_s, budget_s, "seconds of the budget"
        follower().doing(activity[0].upper() + activity[1:], done, total, unit)

    def add(self, *parsed: LiveIteration) -> None:
        rows = [row for iteration in parsed for row in iteration.rows]
        self.writer.append(ITERATIONS, rows)
        self.iterations += rows
        suite = self.plan.suite
        due = [each for each in parsed if each.round < suite.rounds and each.index < suite.warmup + suite.iterations]
        self.done += len(due if suite.budget_s else parsed)
        for iteration in parsed:
            self._spans += iteration.spans
            self._waits += iteration.waits
            self.timing_logs[iteration.variant] += iteration.timing_log()
            self.has_results |= not iteration.warmup

    def keep(self, table: StoredTable[Row], rows: Sequence[Row]) -> None:
        self.writer.append(table, rows)
        self.kept[table.name] += rows

    def add_start(self, session: Session) -> None:
        if session not in self._sessions:
            self._sessions.append(session)

    def store_spans(self) -> None:
        spans, waits, self._spans, self._waits = self._spans, self._waits, [], []
        self.writer.append(SPANS, spans)
        self.writer.append(WAITS, waits)

    def store_cells(self) -> None:
        self.store_spans()
        self.writer.append(CEILINGS, self.ceilings.values())
        self.writer.append(CELLS, self.run().cells)

    def store_logs(self) -> None:
        for number, log in enumerate(self.timing_logs.values(), 1):
            if TIMING_MARK in log:
                self.writer.write(f"tq-timing-{number}.log", redact_text(log).encode())
        self.writer.write_json("starts.json", {"starts": list(map(_start, self._sessions))})
        self.log.add("driver", follower().output())
        self.writer.write("run.log", redact_text(self.log.text()).encode(errors="replace"))

    def run(self) -> Run:
        """The run so far."""
        status = "ok" if not self.errors else "partial" if self.has_results else "failed"
        of_sessions = (warning for session in self._sessions for warning in session.warnings)
        warnings = list(dict.fromkeys(map(redact_text, [*self.warnings, *of_sessions, *self.writer.warnings])))
        errors = [*map(redact_text, self.errors)]
        return self._run(Outcome(status=status, errors=errors, warnings=warnings, cancelled=self.cancelled))

    def close(self) -> Run:
        """Write the status, which marks the run as ended."""
        self.state = "closed"
        return self._run(self.writer.finish(self.run().outcome))

    def _run(self, outcome: Outcome) -> Run:
        return Run(
            manifest=self.writer.manifest,
            outcome=outcome,
            iterations=self.iterations,
            ceilings=list(self.ceilings.values()),
            files=self.writer.files,
            **self.kept,
        )


def _start(session: Session) -> dict[str, Any]:
    return {
        "variant": session.variant.name,
        "round": session.round,
        "start_s": session.start_s,
        "forked": session.forked,
        "config": session.config,
        "variables": session.observed.variables,
        "processes": {
            name: {"address": process.address, "pid": process.pid, "transferqueue": process.package_file}
            for name, process in session.processes.items()
        },
    }
