"""The scenario of a breakdown: prepare, PUT, list, GET and clear, each verified outside its timer."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from tqperf.bench.crew import Member
from tqperf.bench.iterated import Iterated
from tqperf.bench.lap import Lap
from tqperf.bench.scenario import JobStep
from tqperf.bench.scripts.play import play
from tqperf.bench.scripts.script import ScriptedWork
from tqperf.bench.session import Session
from tqperf.errors import MeasurementError
from tqperf.probe.operation import Operation
from tqperf.probe.usage import trim_heap


class Cycle(Iterated):
    """Each writer sends a whole payload to a partition of its own. Reader r reads that of writer r modulo writers.

    A suite's other scenarios are scripts, which the same clients play.
    """

    client_class = "tqperf.bench.cycle_client:CycleClient"

    def steps(self, lap: Lap) -> Iterator[JobStep]:
        if isinstance(lap.work, ScriptedWork):
            yield JobStep("step", partial(play, lap, lap.work.script), f"step {lap.label}")
            return
        yield JobStep("data prep", partial(_prepare, lap), f"prepare {lap.label}")
        for name, action in {"PUT": _put, "list": _list, "GET": _get, "clear": _clear}.items():
            yield JobStep(name, partial(action, lap), f"{name} {lap.label}")


def _prepare(lap: Lap) -> None:
    writers, readers = lap.session.writers, lap.session.readers
    _assign(lap, "prepare", writers, range(len(writers)))
    _assign(lap, "expect", readers, [index % len(writers) for index in range(len(readers))])
    if lap.session.plan.suite.trim_heap:
        lap.session.insight.ask_all(trim_heap)


def _put(lap: Lap) -> list[Operation]:
    session = lap.session
    operations = _checking_path(lap, "PUT", session.time("PUT", session.writers, "put"))
    first_time = session.storage_is_visible is None
    counts = session.call("Looking into storage", session.writers, "verify_stored", first_time)
    if first_time:
        session.storage_is_visible = all(counts)
        if not session.storage_is_visible:
            session.warnings.append(
                f"tqperf cannot see what the storage of '{session.variant.name}' holds, "
                "so clear is verified against the controller alone."
            )
    return operations


def _list(lap: Lap) -> list[Operation]:
    operations = lap.session.time("list", lap.session.readers, "list")
    lap.session.call("Verifying the list", lap.session.readers, "verify_list")
    return operations


def _get(lap: Lap) -> list[Operation]:
    session, readers = lap.session, lap.session.readers
    operations = _checking_path(lap, "GET", session.time("GET", readers, "get"))
    session.call("Verifying the GET", readers, "verify_get")
    # With fewer readers than writers, the remaining payloads are read for their check alone.
    for unread in range(len(readers), len(session.writers)):
        _assign(lap, "expect", readers[:1], [unread])
        session.time("GET", readers[:1], "get")
        session.call("Verifying the GET", readers[:1], "verify_get")
    return operations


def _clear(lap: Lap) -> list[Operation]:
    operations = lap.session.time("clear", lap.session.writers, "clear")
    lap.session.call("Verifying the clear", lap.session.writers, "verify_clear")
    return operations


def _assign(lap: Lap, method: str, members: Sequence[Member], writers: Sequence[int]) -> None:
    suite = lap.session.plan.suite
    iteration = f"{lap.session.variant.name}/{lap.work.scale}/{lap.turn}"
    calls = {
        member: member.actor.call.remote(method, lap.work, suite.seed, writer, iteration)
        for member, writer in zip(members, writers, strict=True)
    }
    lap.session.crew.wait("Preparing the data", calls, suite.deadline_s)


def _checking_path(lap: Lap, what: str, operations: list[Operation]) -> list[Operation]:
    session = lap.session
    for operation in operations if lap.work.has_tensors else ():
        if operation.device != session.variant.device:
            raise MeasurementError(
                f"The data of the {what} was on the {operation.device}, not the {session.variant.device}."
            )
        if session.observed.gdr and not any(span.stage == "d2d" for span in operation.spans):
            _without_staging(session, what, operation)
    return operations


def _without_staging(session: Session, what: str, operation: Operation) -> None:
    """Only the lack of a probe on the way to the staging buffer excuses this."""
    if not session.plan.suite.probes:
        return
    (probed,) = session.insight.ask({session.writers[0].name: _staging_is_probed}).values()
    if probed or any(span.stage in ("d2h", "h2d") for span in operation.spans):
        raise MeasurementError(f"GDR was set up, but the {what} never copied to its staging buffer.")


def _staging_is_probed(client: Any) -> bool:
    return not any(point.stage == "d2d" or point.name.endswith("_gdr") for point in client.recorder.missing)
