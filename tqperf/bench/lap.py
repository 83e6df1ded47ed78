"""One iteration of one variant, and the rows that its operations become."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from tqperf.bench.scripts.script import ScriptedWork
from tqperf.bench.session import Session
from tqperf.probe import stages
from tqperf.probe.inside import split
from tqperf.probe.operation import Attribution, Operation, attribute
from tqperf.results.rows import Iteration, SpanRow, WaitRow
from tqperf.results.steps import by_kind, step_rows
from tqperf.suites.workload import Workload, scale_label

TIMING_MARK = "[TQ-TIMING] "
_COUNTED = ("cpu_by_process_s", "rss_by_process_bytes", "gc_by_process_s", "master_counts")


@dataclass(frozen=True)
class Lap:
    session: Session
    work: Workload
    round: int
    index: int  # from 0 within the round, warm-up included
    turn: int

    @property
    def number(self) -> int:
        """From 1, after the warm-up."""
        return self.index - self.session.plan.suite.warmup + 1

    @property
    def warmup(self) -> bool:
        return self.number < 1

    @property
    def label(self) -> str:
        subject = f"{self.session.variant.name} {self.work.scale} {self.work.payload}, round {self.round + 1}"
        return f"{subject}, warm-up {self.index + 1}" if self.warmup else f"{subject}, iteration {self.number}"

    def rows(self, operations: Sequence[Operation]) -> tuple[list[Iteration], list[SpanRow], list[WaitRow]]:
        operations = self.session.insight.servers().joined(operations)
        session, work, probed = self.session, self.work, self.session.plan.suite.probes
        subject = {
            **{name: getattr(work, name) for name in ("samples", "fields", "length", "writers", "readers")},
            **{name: value for name, value in vars(session.observed).items() if name != "variables"},
            "backend": session.variant.requested.backend,
            "gdr": session.observed.gdr and work.has_tensors,
            "device": next((each.device for each in operations if each.device), None),
        }
        place = {"variant": session.variant.name, "scale": work.scale, "payload": work.payload}
        if isinstance(work, ScriptedWork):
            return self._step_rows(operations, place, subject | {"bytes": work.bytes, "device": "cpu"})
        iterations, spans, waits = [], [], []
        for kind, together in by_kind(operations).items():
            window_s = max(each.started_at + each.total_s for each in together) - min(
                each.started_at for each in together
            )
            for client, operation in enumerate(together):
                key: dict[str, Any] = place | {
                    "op": kind,
                    "round": self.round,
                    "iteration": self.index,
                    "client": client,
                }
                shares = attribute(operation.spans) if probed else Attribution({}, {})
                costs: dict[str, Any] = {name: dict(getattr(operation, name)) for name in _COUNTED}
                counted = "transfer" in shares.stages_s and operation.batches > 0
                iterations.append(
                    Iteration(
                        **key,
                        **subject,
                        **vars(shares),
                        **vars(split(operation)),
                        **costs,
                        **(vars(operation.usage) if operation.usage else {}),
                        bytes=operation.bytes or 0,
                        missing_stages=operation.missing_stages,
                        warmup=self.warmup,
                        started_at=datetime.fromtimestamp(operation.started_at, UTC),
                        total_s=operation.total_s,
                        window_s=window_s if len(together) > 1 else None,
                        batches=operation.batches if counted else None,
                        retries=operation.retries if counted else None,
                        verified=True,
                        turn=self.turn,
                    )
                )
                spans += [SpanRow(*dataclasses.astuple(span), **key) for span in operation.spans if probed]
                waits += [WaitRow(*dataclasses.astuple(wait), **key) for wait in operation.waits]
        return iterations, spans, waits

    def _step_rows(
        self, operations: Sequence[Operation], place: Mapping[str, Any], subject: Mapping[str, Any]
    ) -> tuple[list[Iteration], list[SpanRow], list[WaitRow]]:
        """Spans are kept of the slowest call of each kind, which also gives its row's start."""
        probed, key = self.session.plan.suite.probes, {**place, "round": self.round, "iteration": self.index}
        rows = step_rows(operations, probed, **key, **subject, warmup=self.warmup, verified=True, turn=self.turn)
        slowest = {each.kind: each for each in sorted(operations, key=lambda each: each.total_s) if probed}
        slowest.pop(stages.STEP, None)
        kept: list[tuple[dict[str, Any], Operation]]
        kept = [(key | {"op": kind, "client": 0}, each) for kind, each in slowest.items()]
        starts = {kind: datetime.fromtimestamp(each.started_at, UTC) for kind, each in slowest.items()}
        return (
            [dataclasses.replace(row, started_at=starts.get(row.op, row.started_at)) for row in rows],
            [SpanRow(*dataclasses.astuple(span), **own) for own, each in kept for span in each.spans],
            [WaitRow(*dataclasses.astuple(wait), **own) for own, each in kept for wait in each.waits],
        )

    def timing_log(self, operations: Sequence[Operation]) -> str:
        """The lines that a private build printed, in the old script's layout."""
        if self.warmup or isinstance(self.work, ScriptedWork):
            return ""
        number = self.round * self.session.plan.suite.iterations + self.number
        lines = [f"=== scale={scale_label(self.work.scale, self.work.payload)} iter={number} ==="]
        for kind, (first, *_) in by_kind(operations).items():
            if stages.operation(kind).moves_payload:
                lines.append(f"--- {kind.upper()} captured stdout ---")
                lines += [line for line in first.output.splitlines() if TIMING_MARK in line]
        return "\n".join(lines) + "\n"
