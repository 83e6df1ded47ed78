"""One iteration of one variant while it is under way, and the rows that its operations become."""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from tqperf.bench.launch import Request
from tqperf.bench.scenarios.script import ScriptedWork
from tqperf.bench.session import Ending, Session
from tqperf.probe import stages
from tqperf.probe.inside import Servers, split
from tqperf.probe.operation import Attribution, Operation, attribute
from tqperf.probe.server_log import Log
from tqperf.probe.steady import collect_if_due
from tqperf.probe.transfers import with_transfers
from tqperf.results.rows import Iteration, SpanRow, WaitRow
from tqperf.results.steps import by_kind, step_rows
from tqperf.suites.workload import Workload, scale_label

TIMING_MARK = "[TQ-TIMING] "
_COUNTED = ("cpu_by_process_s", "rss_by_process_bytes", "gc_by_process_s", "master_counts", "path_shares")


class LiveIteration:
    """`index` counts from 0 within the round, warm-up included. Iterations of one `turn` are compared as pairs."""

    def __init__(self, session: Session, work: Workload, round_number: int, index: int, turn: int) -> None:
        self.session, self.work, self.round, self.index, self.turn = session, work, round_number, index, turn
        self.variant = session.variant.name
        self.number = index - session.plan.suite.warmup + 1  # from 1, after the warm-up
        self.warmup = self.number < 1
        session.iterations += 1
        self.stamp = f"-{session.iterations:07}"  # ends its keys, since a real job never writes a key again
        self.is_scripted = isinstance(work, ScriptedWork)
        self.operations: list[Operation] = []  # a scenario adds those that it timed
        self.logs: Mapping[str, Log] = {}  # by server, once it has ended
        self._deferred_gc_s: dict[str, float] = {}
        self.rows: list[Iteration] = []
        self.spans: list[SpanRow] = []
        self.waits: list[WaitRow] = []

    @property
    def label(self) -> str:
        subject = f"{self.variant} {self.work.scale} {self.work.payload}, round {self.round + 1}"
        return f"{subject}, warm-up {self.index + 1}" if self.warmup else f"{subject}, iteration {self.number}"

    def end(self, ending: Request) -> int:
        """For a scenario, once `Session.ending_iteration` is answered. It counts the values that the servers hold."""
        told: Mapping[str, Ending] = ending.replies[0].value
        self.logs = {server: each.log for server, each in told.items()}
        if self.session.is_steady:
            self._deferred_gc_s = {name: s for name, s in self.session.ask_all(collect_if_due).items() if s}
        return sum(each.values_held for each in told.values())

    def parse(self, with_spans: bool = True) -> None:
        """Join the operations to the servers' logs, and split them into stages."""
        session, work, self._with_spans = self.session, self.work, with_spans
        operations = with_transfers(Servers(self.logs).joined(self.operations), session.transfer_readings())
        columns = {
            **{name: getattr(work, name) for name in ("samples", "fields", "length", "writers", "readers")},
            **{name: value for name, value in vars(session.observed).items() if name != "variables"},
            "backend": session.variant.requested.backend,
            "gdr": session.observed.gdr and work.has_tensors,
            "device": next((each.device for each in operations if each.device), None),
            "warmup": self.warmup,
            "verified": True,
            "turn": self.turn,
            "deferred_gc_s": self._deferred_gc_s,
        }
        if isinstance(work, ScriptedWork):
            self._parse_step(operations, columns | {"bytes": work.bytes, "device": "cpu"})
        else:
            for together in by_kind(operations).values():
                self._parse_call(together, columns)

    @property
    def _place(self) -> dict[str, Any]:
        subject = {"variant": self.variant, "scale": self.work.scale, "payload": self.work.payload}
        return subject | {"round": self.round, "iteration": self.index}

    def _parse_call(self, together: Sequence[Operation], columns: Mapping[str, Any]) -> None:
        """A row for each client that made the call."""
        window_s = max(each.started_at + each.total_s for each in together) - min(each.started_at for each in together)
        for client, operation in enumerate(together):
            shares = attribute(operation.spans) if self.session.plan.suite.probes else Attribution({}, {})
            costs: dict[str, Any] = {name: dict(getattr(operation, name)) for name in _COUNTED}
            counted = "transfer" in shares.stages_s and operation.batches > 0
            self.rows.append(
                Iteration(
                    **self._place,
                    **columns,
                    **vars(shares),
                    **vars(split(operation)),
                    **costs,
                    **(vars(operation.usage) if operation.usage else {}),
                    op=operation.kind,
                    client=client,
                    bytes=operation.bytes or 0,
                    missing_stages=operation.missing_stages,
                    started_at=datetime.fromtimestamp(operation.started_at, UTC),
                    total_s=operation.total_s,
                    window_s=window_s if len(together) > 1 else None,
                    batches=operation.batches if counted else None,
                    retries=operation.retries if counted else None,
                )
            )
            self._keep_spans(operation, client)

    def _parse_step(self, operations: Sequence[Operation], columns: Mapping[str, Any]) -> None:
        """A row for each kind of call. Spans are kept of its slowest, which also gives the row's start."""
        probed = self.session.plan.suite.probes
        slowest = {each.kind: each for each in sorted(operations, key=lambda each: each.total_s) if probed}
        slowest.pop(stages.STEP, None)
        for row in step_rows(operations, probed, **self._place, **columns):
            if call := slowest.get(row.op):
                row = dataclasses.replace(row, started_at=datetime.fromtimestamp(call.started_at, UTC))
                self._keep_spans(call, 0)
            self.rows.append(row)

    def _keep_spans(self, operation: Operation, client: int) -> None:
        if not self._with_spans:
            return
        key: dict[str, Any] = self._place | {"op": operation.kind, "client": client}
        if self.session.plan.suite.probes:
            self.spans += [SpanRow(*dataclasses.astuple(span), **key) for span in operation.spans]
        self.waits += [WaitRow(*dataclasses.astuple(wait), **key) for wait in operation.waits]

    def timing_log(self) -> str:
        """The lines that a private build printed, in the old script's layout."""
        if self.warmup or self.is_scripted:
            return ""
        number = self.round * self.session.plan.suite.iterations + self.number
        lines = [f"=== scale={scale_label(self.work.scale, self.work.payload)} iter={number} ==="]
        for kind, (first, *_) in by_kind(self.operations).items():
            if stages.operation(kind).moves_payload:
                lines.append(f"--- {kind.upper()} captured stdout ---")
                lines += [line for line in first.output.splitlines() if TIMING_MARK in line]
        return "\n".join(lines) + "\n"
