"""The scenarios `rl-step` and `stream`, and a profile: one training step of a script, phase by phase."""

from dataclasses import replace

from tqperf.bench.iteration import LiveIteration
from tqperf.bench.launch import RemoteClient, Request
from tqperf.bench.scenarios.ledger import Ledger
from tqperf.bench.scenarios.script import TRAINER, Done, ScriptedWork
from tqperf.probe.operation import Operation


def play(iteration: LiveIteration) -> None:
    """Times every call, and for each phase one operation of the kind `step`, which has what it cost the processes."""
    assert isinstance(iteration.work, ScriptedWork)
    session, suite, script, ledger = iteration.session, iteration.session.plan.suite, iteration.work.script, Ledger()
    begun = set[RemoteClient]()
    for number, phase in enumerate(script.phases):
        parts = {
            session.readers[0] if process == TRAINER else session.writers[process]: [
                call.with_fresh_keys(iteration.stamp) for call in part
            ]
            for process, part in phase.items()
            if part
        }
        if not parts:
            continue
        identity, clients = f"{suite.seed}/{session.variant.name}/{iteration.turn}/{number}", list(parts)
        arguments = {client: (part, f"{identity}/{client.name}", ledger.indexes) for client, part in parts.items()}
        what = f"phase {number + 1} of {iteration.work.scale}"
        taking = Request.to_all(f"Verifying {what}", "take", clients)
        trimming = Request.to_all(
            "Preparing the data", "trim", [each for each in clients if suite.trim_heap and each not in begun]
        )
        begun.update(clients)
        first = trimming, Request("Preparing the data", "rehearse", arguments)
        wholes = session.time(what.capitalize(), clients, "perform", first, [session.reading_counters(clients), taking])
        made = [
            (call, _on_the_drivers_clock(done, whole))
            for whole, part, taken in zip(wholes, parts.values(), taking.replies, strict=True)
            for call, done in zip(part, taken.value, strict=True)
        ]
        ledger.enter(made)
        if number >= script.untimed:
            iteration.operations += [each for _, done in made for each in (*done.tries, done.operation)]
            iteration.operations.append(_together(wholes))
    trainer = session.readers[0]
    tidying, ending = Request("Clearing up", "tidy", {trainer: [ledger.occupied()]}), session.ending_iteration(trainer)
    session.request(tidying, ending)
    iteration.end(ending)
    ledger.check_tags("After the step, kv_list", tidying.replies[0].value)


def _on_the_drivers_clock(done: Done, whole: Operation) -> Done:
    *tries, last = (
        replace(call, started_at=whole.started_at + call.started_at, process=whole.process)
        for call in (*done.tries, done.operation)
    )
    return replace(done, operation=last, tries=tries)


def _together(wholes: list[Operation]) -> Operation:
    """Each client watched every process, and the one that went on longest saw most."""
    longest = max(wholes, key=lambda each: each.total_s)
    collecting = {name: seconds for each in wholes for name, seconds in each.gc_by_process_s.items()}
    return replace(longest, gc_by_process_s=collecting)
