"""Exports a profile, or the spans of a stored run."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tqperf.errors import InputError
from tqperf.probe import stages
from tqperf.probe.inside import Servers
from tqperf.probe.operation import Operation
from tqperf.profiling.chrome import Detailed, write_chrome_trace
from tqperf.profiling.format import Call, Decoder, profile_files, read_calls, server_logs
from tqperf.results.files import replacing
from tqperf.results.rows import ITERATIONS, SPANS, WAITS, Iteration, OfIteration
from tqperf.results.store import Store


@dataclass(frozen=True)
class Exported:
    file: Path
    operations: int
    warnings: list[str]


def export_profile(path: Path, output: Path) -> Exported:
    """Write the profile in a folder, or one of its files, as Chrome trace JSON."""
    files = profile_files(path)
    if output.resolve() in [file.resolve() for file in files]:
        raise InputError(f"{output} is the profile itself. Name another --output.")
    warnings: list[str] = []
    decoders = {file: Decoder(file) for file in files}
    origin = min((each.started_at for each, _ in _profiled(decoders, warnings)), default=None)
    if origin is None:
        raise InputError(" ".join([f"{path} holds no operation that `tqperf profile` recorded.", *warnings[:3]]))
    servers = Servers(server_logs((each.actor, each.log) for each in decoders.values()))
    again = _profiled({file: Decoder(file) for file in files}, [])
    joined = ((servers.joined([operation])[0], details) for operation, details in again)
    return Exported(output, _write(joined, origin, output), warnings)


def export_run(store: Store, run_id: str, output: Path) -> Exported:
    """Write the spans of a stored run as Chrome trace JSON."""
    spans = defaultdict(list)
    for row in store.rows(run_id, SPANS):
        spans[_key(row)].append(row)
    waits = defaultdict(list)
    for wait in store.rows(run_id, WAITS):
        waits[_key(wait)].append(replace(wait, process=f"{wait.variant}, round {wait.round + 1}, {wait.process}"))
    operations = [
        (
            Operation(
                each.op,
                each.started_at.timestamp(),
                spans[_key(each)],
                process=f"{each.variant}, round {each.round + 1}, {stages.operation(each.op).role} {each.client}",
                waits=waits[_key(each)],
            ),
            {name: getattr(each, name) for name in ("scale", "payload", "iteration", "warmup", "bytes")},
        )
        for each in store.rows(run_id, ITERATIONS)
        if each.started_at is not None and _key(each) in spans
    ]
    if not operations:
        raise InputError(f"Run {run_id} has no spans. Only runs that were measured with probes have them.")
    operations.sort(key=lambda each: each[0].started_at)
    return Exported(output, _write(iter(operations), operations[0][0].started_at, output), [])


def _key(row: OfIteration | Iteration) -> tuple[object, ...]:
    return row.variant, row.scale, row.payload, row.op, row.round, row.iteration, row.client


def _profiled(decoders: Mapping[Path, Decoder], warnings: list[str]) -> Iterator[Detailed]:
    for path, decoder in decoders.items():
        for call in read_calls(decoder, path, warnings):
            yield _detailed(call, {"bytes": call.operation.bytes, "keys": call.keys, "failed": call.operation.failed})
        if left := decoder.open_calls():
            warnings.append(f"{path.name}: {len(left):,} of its calls had not returned. They are marked as open.")
        for call in left:
            yield _detailed(replace(call, name=f"{call.name} (open)"), {})


def _detailed(call: Call, details: dict[str, Any]) -> Detailed:
    process = " ".join(filter(None, (call.actor, call.operation.process)))
    return replace(call.operation, process=process), {"call": call.name, "site": call.site, **details}


def _write(operations: Iterator[Detailed], origin: float, output: Path) -> int:
    with replacing(output) as draft, draft.open("w", encoding="utf-8") as file:
        return write_chrome_trace(operations, origin, file)
