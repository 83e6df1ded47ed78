"""A run's folder while the run is under way."""

import dataclasses
from collections import defaultdict
from typing import Any

from tqperf.bench.parse import Parsed
from tqperf.bench.plan import Plan
from tqperf.bench.progress import follower
from tqperf.bench.session import Session
from tqperf.redaction import redact, redact_text
from tqperf.results.rows import CEILINGS, CELLS, ITERATIONS, SPANS, Ceiling, Iteration, SpanRow
from tqperf.results.run import Manifest, Outcome, Run
from tqperf.results.store import Store
from tqperf.verdicts.assessment import Assessment, assess

_MOST_LOG_CHARACTERS = 20_000_000


class Record:
    """Iterations are stored as they finish, so a killed run keeps them. Spans follow at the end of each start."""

    def __init__(self, store: Store, plan: Plan, kind: str) -> None:
        environment = plan.site.environment(plan.nodes)
        manifest = Manifest.new(kind, plan.suite.name, redact(dataclasses.asdict(plan.suite)), redact(environment))
        self.writer = store.begin(manifest)
        self.errors: list[str] = []
        self.warnings = list(plan.warnings)
        self.iterations: list[Iteration] = []
        self.ceilings: dict[str, Ceiling] = {}
        self.timing_logs: dict[str, str] = defaultdict(str)
        self.closed = False
        self._spans: list[SpanRow] = []
        self._starts: list[dict[str, Any]] = []
        self._log: list[str] = []
        self._log_room = _MOST_LOG_CHARACTERS

    def log(self, source: str, text: str) -> None:
        if text.strip() and self._log_room > 0:
            self._log.append("".join(f"[{source}] {line}\n" for line in text[: self._log_room].splitlines()))
            self._log_room -= len(text)

    def add(self, parsed: Parsed) -> None:
        self.writer.append(ITERATIONS, parsed.iterations)
        self.iterations += parsed.iterations
        self._spans += parsed.spans
        self.timing_logs[parsed.iterations[0].variant] += parsed.timing_log

    def add_start(self, session: Session, round_number: int) -> None:
        self.warnings += session.warnings
        self._starts.append(
            {
                "variant": session.variant.name,
                "round": round_number,
                "config": session.config,
                "variables": session.observed.variables,
                "processes": {
                    name: {"address": process.address, "pid": process.pid, "transferqueue": process.package_file}
                    for name, process in session.processes.items()
                },
            }
        )

    def store_spans(self) -> None:
        spans, self._spans = self._spans, []
        self.writer.append(SPANS, spans)

    def summarise(self) -> Assessment:
        """Store everything that is left but the report and the status."""
        self.store_spans()
        self.writer.append(CEILINGS, self.ceilings.values())
        run = self._run(self._outcome())
        self.writer.append(CELLS, run.cells)
        self.writer.write_json("starts.json", {"starts": self._starts})
        for index, log in enumerate(self.timing_logs.values()):
            if "[TQ-TIMING]" in log:
                self.writer.write(f"tq-timing-{index + 1}.log", redact_text(log).encode())
        self.log("driver", follower().output())
        self.writer.write("run.log", redact_text("".join(self._log)).encode())
        return assess(run)

    def close(self) -> Assessment:
        self.closed = True
        assessment = assess(self._run(self.writer.finish(self._outcome())))
        follower().finished(assessment, self.timing_logs)
        return assessment

    def _outcome(self) -> Outcome:
        measured = any(not row.warmup for row in self.iterations)
        status = "ok" if not self.errors else "partial" if measured else "failed"
        warnings = list(dict.fromkeys([*self.warnings, *self.writer.warnings]))
        return Outcome(status=status, errors=redact(self.errors), warnings=redact(warnings))

    def _run(self, outcome: Outcome) -> Run:
        return Run(
            manifest=self.writer.manifest,
            outcome=outcome,
            iterations=self.iterations,
            ceilings=list(self.ceilings.values()),
            files=self.writer.files,
        )
