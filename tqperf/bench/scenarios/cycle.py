"""The scenario `cycle`: prepare, PUT, list, GET and clear, each verified outside its timer.

Each writer sends a whole payload to a partition of its own. Reader r reads that of writer r modulo writers. The methods
that are named here are those of `CycleClient`.

A writer and a reader run as Ray actors. The writer builds a payload and calls `kv_batch_put`; the reader calls
`kv_list` and `kv_batch_get`; the writer calls `kv_clear`. Every iteration of every scenario has fresh keys. Each call
is timed inside its actor, and payloads never reach the driver or Prefect. An accelerator is synchronised at both ends
of the timer. A GET ends when the data is on the requested device, so on the host path it includes `h2d`.

Each call also records its client's CPU time, page faults, resident memory and peak resident memory, and the costs of
the other processes. All are read outside the timer.

Whether glibc keeps a PUT's freed buffers is a matter of chance that lasts for a whole start, and spreads the starts at
16 MiB by about 15%. `trim_heap` gives free memory back before each iteration, which halves that. Times then include
faulting it in again, so only `review` uses it.

With `writers=4 readers=2`, each writer sends a whole payload to a partition of its own, and reader *r* lists and gets
that of writer *r* modulo `writers`. The clients of an operation start at one agreed moment; across nodes, clock offsets
are estimated from round trips. Payloads that no reader takes are still read back and verified, untimed.

The scale is then labelled `small/4w2r`. A cell's `total_s` is the latency of a client, `client_s` lists each client's
own, and `aggregate_gbit_per_s` is all their bytes over the time from the first start to the last end. A sweep over
`clients` sets both counts, and starts fresh processes for each value.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from tqperf.bench.iteration import LiveIteration
from tqperf.bench.launch import RemoteClient, Request
from tqperf.bench.session import Session
from tqperf.errors import MeasurementError
from tqperf.probe.operation import Operation
from tqperf.suites.workload import Workload


def play(iteration: LiveIteration) -> None:
    put(iteration, first=[_preparing(iteration)])
    list_keys(iteration)
    get(iteration)
    clear(iteration)


def prepare(iteration: LiveIteration) -> None:
    iteration.session.request(_preparing(iteration))


def put(iteration: LiveIteration, first: Sequence[Request] = ()) -> None:
    session, looking = iteration.session, "Looking into storage"
    noting = Request.to_all(looking, "note_stored", session.writers)
    operations = session.time("PUT", session.writers, "put", first, then=[noting])
    iteration.operations += _checking_path(iteration, "PUT", operations)
    if session.storage_is_visible is None:
        session.storage_is_visible = all(session.call(looking, session.writers, "count_stored"))
        if not session.storage_is_visible:
            session.warnings.append(
                f"tqperf cannot see what the storage of '{iteration.variant}' holds, "
                "so clear is verified against the controller alone."
            )


def list_keys(iteration: LiveIteration) -> None:
    session, readers = iteration.session, iteration.session.readers
    expecting = _expecting(iteration, {reader: index % len(session.writers) for index, reader in enumerate(readers)})
    verifying = Request.to_all("Verifying the list", "verify_list", readers)
    iteration.operations += session.time("list", readers, "list", [expecting], then=[verifying])


def get(iteration: LiveIteration) -> None:
    session, readers = iteration.session, iteration.session.readers

    def verified(clients: Sequence[RemoteClient], *first: Request) -> list[Operation]:
        then = session.reading_counters(clients), Request.to_all("Verifying the GET", "verify_get", clients)
        return session.time("GET", clients, "get", first, then)

    iteration.operations += _checking_path(iteration, "GET", verified(readers))
    # With fewer readers than writers, the remaining payloads are read for their check alone.
    for unread in range(len(readers), len(session.writers)):
        verified(readers[:1], _expecting(iteration, {readers[0]: unread}))


def clear(iteration: LiveIteration) -> None:
    session, writers = iteration.session, iteration.session.writers
    verifying = Request.to_all("Verifying the clear", "verify_clear", writers)
    ending = session.ending_iteration(writers[0])
    iteration.operations += session.time("clear", writers, "clear", then=[verifying, ending])
    if left := iteration.end(ending) or max(reply.value for reply in verifying.replies):
        raise MeasurementError(
            f"Verifying the clear failed: Storage still holds {left} values after clear, "
            "though the controller lists none."
        )


def _preparing(iteration: LiveIteration) -> Request:
    batches = {client: _batch(iteration, index) for index, client in enumerate(iteration.session.writers)}
    return Request("Preparing the data", "prepare", batches)


def _expecting(iteration: LiveIteration, writers: Mapping[RemoteClient, int]) -> Request:
    return Request("Preparing the data", "expect", {client: _batch(iteration, own) for client, own in writers.items()})


def _batch(iteration: LiveIteration, writer: int) -> tuple[Workload, int, int, str, str]:
    """The arguments with which a client finds that writer's batch."""
    identity, suite = f"{iteration.variant}/{iteration.work.scale}/{iteration.turn}", iteration.session.plan.suite
    return iteration.work, suite.seed, writer, identity, iteration.stamp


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
