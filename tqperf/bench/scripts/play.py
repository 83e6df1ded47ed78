"""Plays one step of a script, phase by phase."""

from dataclasses import replace

from tqperf.bench.lap import Lap
from tqperf.bench.scripts.ledger import Ledger
from tqperf.bench.scripts.script import TRAINER, Script
from tqperf.probe.operation import Operation
from tqperf.probe.usage import trim_heap


def play(lap: Lap, script: Script) -> list[Operation]:
    """Every call, and for each phase one operation of the kind `step`, which has what it cost the processes."""
    session, suite, ledger, operations = lap.session, lap.session.plan.suite, Ledger(), []
    if suite.trim_heap:
        session.insight.ask_all(trim_heap)
    for number, phase in enumerate(script.phases):
        parts = {
            session.readers[0] if process == TRAINER else session.writers[process]: part
            for process, part in phase.items()
            if part
        }
        if not parts:
            continue
        identity, members = f"{suite.seed}/{session.variant.name}/{lap.turn}/{number}", list(parts)
        calls = {
            member: member.actor.call.remote("rehearse", part, f"{identity}/{member.name}", ledger.indexes)
            for member, part in parts.items()
        }
        session.crew.wait("Preparing the data", calls, suite.deadline_s)
        what = f"phase {number + 1} of {lap.work.scale}"
        wholes = session.time(what.capitalize(), members, "perform")
        made = [
            (call, replace(done, operation=_within(whole, done.operation)))
            for whole, part, taken in zip(
                wholes, parts.values(), session.call(f"Verifying {what}", members, "take"), strict=True
            )
            for call, done in zip(part, taken, strict=True)
        ]
        ledger.enter(made)
        if number >= script.untimed:
            operations += [*(done.operation for _, done in made), _together(wholes)]
    (left,) = session.call("Clearing up", session.readers[:1], "tidy", ledger.occupied())
    ledger.check_tags("After the step, kv_list", left)
    return operations


def _within(whole: Operation, call: Operation) -> Operation:
    return replace(call, started_at=whole.started_at + call.started_at, process=whole.process)


def _together(wholes: list[Operation]) -> Operation:
    """Each client watched every process, and the one that went on longest saw most."""
    longest = max(wholes, key=lambda each: each.total_s)
    collecting = {name: seconds for each in wholes for name, seconds in each.gc_by_process_s.items()}
    return replace(longest, gc_by_process_s=collecting)
