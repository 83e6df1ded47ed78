"""What a started variant really is, set against what was asked for.

Mooncake takes TCP when it finds no adapter, and TransferQueue takes the host path when CUDA is not initialised, both
without a word. So each is read back, from the following, and stored with each cell:

- Mooncake's transport: Each client's entry in the metadata server; with `P2PHANDSHAKE` or etcd, whether the process has
  an adapter open.
- `metadata`: The server that the first client was set up with: `p2p`, `http` or `etcd`.
- `adapter_gbit_per_s`: The rates that a client's open RDMA ports state, added up; of several clients, the lowest.
- GDR: Each client's staging buffer, and a `d2d` span in every PUT and GET.
- Device: The tensors that were sent and those that came back.
- Nodes, TransferQueue version and commit: Each process.
- `link_bytes`: The byte counters of the RDMA ports that the client has open, or without any, of the interface that has
  the node's address. They include other jobs' traffic. It is null where they cannot be read; Soft-RoCE has none.

A mismatch fails the variant. With `allow_fallback=true` it runs, and every table and title says what really ran. A
variant that asks for RDMA gets `MC_TCP_MAX_QUEUED_TRANSFERS_PER_PEER=65535`, or GDR's batches would not pass over TCP.
GPU and adapter topology are in the manifest.

Across two nodes, both hold part of the data, so each operation sends only part of the payload over the link.
`gbit_per_s` is application throughput; compare `link_bytes` with the link's rate.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from tqperf.bench.actor import Opened
from tqperf.bench.backends.base import Process
from tqperf.bench.plan import Placement, VariantPlan
from tqperf.errors import MeasurementError


@dataclass(frozen=True)
class Observed:
    transport: str
    gdr: bool | None
    metadata: str | None
    adapter_gbit_per_s: float | None
    fallback: str | None
    nodes: dict[str, str]
    tq_version: str | None
    tq_commit: str | None
    variables: dict[str, str]


def observe(
    variant: VariantPlan,
    placement: Placement,
    clients: Mapping[str, Opened],
    processes: Mapping[str, Process],
    source_folders: Sequence[str],
    allow_fallback: bool,
) -> Observed:
    """Raises on a mismatch. `allow_fallback` excuses another transport, path or device, and nothing else."""
    for (name, client), node in zip(clients.items(), placement.clients, strict=True):
        if node.node_id and client.process.address != node.address:
            raise MeasurementError(f"The {name} runs on {client.process.address}, not on {node.address}.")
    _check_one_transferqueue(processes, source_folders)
    first = next(iter(clients.values()))
    requested = variant.backend.requested_path(variant.chosen)
    transport = "+".join(sorted({client.path.transport for client in clients.values()}))
    gdr = None if requested.gdr is None else all(client.path.gdr for client in clients.values())
    differences = []
    if transport != requested.transport:
        differences.append(f"{transport} instead of {requested.transport}")
    if gdr != requested.gdr:
        differences.append("GDR instead of the host path" if gdr else "host path instead of GDR")
    if variant.device != variant.requested.device:
        differences.append(f"{variant.device} instead of {variant.requested.device}")
    if differences and not allow_fallback:
        raise MeasurementError(
            f"What started is not what was asked for: {', '.join(differences)}. "
            "Mend the node, or pass allow_fallback=true to measure it as it is."
        )
    return Observed(
        transport=transport,
        gdr=gdr,
        metadata=first.path.metadata,
        adapter_gbit_per_s=min(client.path.adapter_gbit_per_s or 0 for client in clients.values()) or None,
        fallback=", ".join(differences) or None,
        nodes={name: process.address for name, process in processes.items()},
        tq_version=first.process.version,
        tq_commit=first.process.commit,
        variables=first.variables,
    )


def _check_one_transferqueue(processes: Mapping[str, Process], source_folders: Sequence[str]) -> None:
    loaded = {name: process for name, process in processes.items() if process.package_file}
    for name, process in loaded.items():
        if source_folders and str(PurePath(process.package_file or "").parents[1]) not in source_folders:
            raise MeasurementError(f"The {name} loaded {process.package_file}, not the TransferQueue under test.")
    if len({(process.version, process.commit) for process in loaded.values()}) > 1:
        listing = ", ".join(
            f"{name} {process.version} {process.commit or ''}".strip() for name, process in loaded.items()
        )
        raise MeasurementError(
            f"The processes loaded different TransferQueues: {listing}. Install the same everywhere."
        )
