"""The scenario `cycle`: prepare, PUT, list, GET and clear, each verified outside its timer.

Each writer sends a whole payload to a partition of its own. Reader r reads that of writer r modulo writers. The methods
that are named here are those of `CycleClient`.
"""

from collections.abc import Sequence
from typing import Any

from tqperf.bench.iteration import LiveIteration
from tqperf.bench.launch import RemoteClient
from tqperf.bench.session import Session
from tqperf.errors import MeasurementError
from tqperf.probe.operation import Operation
from tqperf.probe.usage import trim_heap


def play(iteration: LiveIteration) -> None:
    for action in (prepare, put, list_keys, get, clear):
        action(iteration)


def prepare(iteration: LiveIteration) -> None:
    session, writers = iteration.session, len(iteration.session.writers)
    _assign(iteration, "prepare", session.writers, range(writers))
    _assign(iteration, "expect", session.readers, [index % writers for index in range(len(session.readers))])
    if session.plan.suite.trim_heap:
        session.ask_all(trim_heap)


def put(iteration: LiveIteration) -> None:
    session = iteration.session
    iteration.operations += _checking_path(iteration, "PUT", session.time("PUT", session.writers, "put"))
    first_time = session.storage_is_visible is None
    counts = session.call("Looking into storage", session.writers, "verify_stored", first_time)
    if first_time:
        session.storage_is_visible = all(counts)
        if not session.storage_is_visible:
            session.warnings.append(
                f"tqperf cannot see what the storage of '{iteration.variant}' holds, "
                "so clear is verified against the controller alone."
            )


def list_keys(iteration: LiveIteration) -> None:
    session = iteration.session
    iteration.operations += session.time("list", session.readers, "list")
    session.call("Verifying the list", session.readers, "verify_list")


def get(iteration: LiveIteration) -> None:
    session, readers = iteration.session, iteration.session.readers
    iteration.operations += _checking_path(iteration, "GET", session.time("GET", readers, "get"))
    session.call("Verifying the GET", readers, "verify_get")
    # With fewer readers than writers, the remaining payloads are read for their check alone.
    for unread in range(len(readers), len(session.writers)):
        _assign(iteration, "expect", readers[:1], [unread])
        session.time("GET", readers[:1], "get")
        session.call("Verifying the GET", readers[:1], "verify_get")


def clear(iteration: LiveIteration) -> None:
    session = iteration.session
    iteration.operations += session.time("clear", session.writers, "clear")
    session.call("Verifying the clear", session.writers, "verify_clear")


def _assign(iteration: LiveIteration, method: str, clients: Sequence[RemoteClient], writers: Sequence[int]) -> None:
    work, seed = iteration.work, iteration.session.plan.suite.seed
    identity = f"{iteration.variant}/{work.scale}/{iteration.turn}"
    arguments = {client: (work, seed, writer, identity) for client, writer in zip(clients, writers, strict=True)}
    iteration.session.call_each("Preparing the data", method, arguments)


def _checking_path(iteration: LiveIteration, what: str, operations: list[Operation]) -> list[Operation]:
    session = iteration.session
    for operation in operations if iteration.work.has_tensors else ():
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
    (probed,) = session.ask({session.writers[0].name: _staging_is_probed}).values()
    if probed or any(span.stage in ("d2h", "h2d") for span in operation.spans):
        raise MeasurementError(f"GDR was set up, but the {what} never copied to its staging buffer.")


def _staging_is_probed(client: Any) -> bool:
    return not any(point.stage == "d2d" or point.name.endswith("_gdr") for point in client.recorder.missing)
