"""What a variant needs of one node's memory, accelerators and RDMA adapters.

On one node, a run needs 2.5 GiB plus four times the payload. In general, a node needs the sum of these:

- Ray and the servers: 1.7 GiB, and 270 MiB for each storage unit past the second.
- Each client: 0.4 GiB, and one payload for a writer or two for a reader.
- The stored data: The node's share. Over RDMA, each client pins its whole segment and `local_buffer_size` (1 GiB),
  which count instead.
- Bookkeeping: 3 kB a value and 2.4 kB a sample, as SimpleStorage grew at `10000x10x1` and `100000x1x1`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tqperf.bench.backends.base import Requirement
from tqperf.bench.backends.mooncake import GDR_LIBRARIES
from tqperf.bench.plan import Group, VariantPlan
from tqperf.cluster.facts import VISIBLE_DEVICES
from tqperf.cluster.survey import Node
from tqperf.units import GIB, MIB, format_bytes

ACCELERATORS = {
    "gpu": Requirement(
        "use CUDA in torch",
        "import torch; assert torch.version.cuda, f'torch {torch.__version__} is built without CUDA'",
        "Install a CUDA build of torch.",
    ),
    "npu": Requirement("load torch_npu", "import torch, torch_npu", "Install torch_npu and the CANN toolkit."),
}
_FALLBACK = "or pass allow_fallback=true to measure what is there."
_SMALLER = "Choose a smaller scale or fewer clients."
_CUDA_CONTEXT_BYTES = GIB // 2

SHARED_BYTES = GIB  # of what a variant needs, the part that is Ray and the driver
_USUAL_ACTORS = 3  # the controller and two storage units
# What a further unit, and the keys and metadata of each sample and value, add to all the processes together.
_UNIT_BYTES, _SAMPLE_BYTES, _VALUE_BYTES = 270 * MIB, 2400, 3000


@dataclass(frozen=True)
class Obstacle:
    text: str  # what is wrong, and what to do
    variant: str | None = None
    library: bool = False  # a backend cannot load
    warning: bool = False  # the run may suffer from it, and goes ahead


class Fit:
    """One variant's clients on one node. `where` names the node, and `nodes` is the size of its cluster."""

    def __init__(self, variant: VariantPlan, group: Group, node: Node, where: str, nodes: int) -> None:
        self._variant, self._group, self._node, self._where = variant, group, node, where
        self._config = variant.chosen
        self._extra_units = math.ceil(max(0, variant.backend.ray_cpus(self._config) - _USUAL_ACTORS) / nodes)
        self._path = variant.backend.requested_path(self._config)
        self._variables = {**node.facts.get("variables", {}), **variant.requested.env}
        self._payload = group.demand.bytes // len(group.placement.writers)
        self._writers = sum(other.node_id == node.node_id for other in group.placement.writers)
        self._readers = group.placement.count_on(node) - self._writers
        self._has_device = variant.device != "cpu" and bool(node.free.get(variant.device.upper()))
        self._all_ports = node.facts.get("topology", {}).get("adapter_ports", [])
        self._ports = self._chosen_ports() if self._path.transport == "rdma" else []
        self._faults = [fault for port in self._ports if (fault := _port_fault(port))]
        self._adapters = len(self._ports) - len(self._faults)
        self._staging = variant.backend.staging_bytes(self._config) if variant.device == "gpu" else 0

    def problems(self, allow_fallback: bool) -> Iterator[Obstacle]:
        yield from self._libraries()
        # Sizing the config can refuse it, which matters only once the libraries have had their say.
        pinned = self._pinned_each()
        yield from self._host_memory(pinned)
        if not allow_fallback:
            yield from self._fallbacks()
        if self._adapters:
            yield from self._rdma(pinned)
        if self._has_device and self._variant.device == "gpu":
            yield from self._gpu_memory()

    def host_bytes(self) -> float:
        """One writer and one reader on a node peak at 2.5 GiB plus four payloads.

        The writer holds one, storage one, and the reader two while it merges. RDMA pins all of storage from the start.
        """
        clients, demand = self._writers + self._readers, self._group.demand
        stored = clients * self._pinned_each() or demand.bytes / len(self._group.placement.nodes)
        needed = (1.7 + 0.4 * clients) * GIB + (self._writers + 2 * self._readers) * self._payload + stored
        return needed + self._extra_units * _UNIT_BYTES + demand.values * _VALUE_BYTES + demand.samples * _SAMPLE_BYTES

    def gpu_bytes(self) -> list[int]:
        """For each client, the largest first. A GDR reader holds its payload twice while it merges."""
        fixed = _CUDA_CONTEXT_BYTES + self._staging
        reader = fixed + self._payload * (2 if self._staging else 1)
        return [reader] * self._readers + [fixed + self._payload] * self._writers

    def _pinned_each(self) -> int:
        pinned = self._variant.backend.pinned_bytes(self._variant.config(self._group.demand))
        return pinned if self._adapters else 0

    def _problem(self, text: str, **kind: bool) -> Obstacle:
        return Obstacle(f"{self._where} {text}", self._variant.name, **kind)

    def _chosen_ports(self) -> list[dict[str, Any]]:
        """The ports that Mooncake would try: one of each adapter that no setting leaves out."""
        ports = self._all_ports
        named = self._config.get("device_name") or self._variables.get("MC_MS_FILTERS")
        for names in filter(None, (named, self._variables.get("MC_TE_FILTERS"))):
            ports = [port for port in ports if port["adapter"] in map(str.strip, names.split(","))]
        return [port for port in ports if port["port"] == self._variables.get("MC_IB_PORT", "1")]

    def _libraries(self) -> Iterator[Obstacle]:
        needs = self._variant.backend.requirements(self._config)
        needs = [need for need in needs if need != GDR_LIBRARIES or self._has_device]
        for need in needs + ([ACCELERATORS[self._variant.device]] if self._has_device else []):
            if fault := self._node.facts["failed_checks"].get(need.ability):
                yield self._problem(f"cannot {need.ability} ({fault}). {need.remedy}", library=True)

    def _host_memory(self, pinned_each: int) -> Iterator[Obstacle]:
        needed, demand, pinned = self.host_bytes(), self._group.demand, (self._writers + self._readers) * pinned_each
        if needed > (free := self._node.facts["available_bytes"]):
            share = f", {format_bytes(pinned)} of it pinned for RDMA," if pinned else ""
            units = f" and {self._extra_units:,} more storage units" if self._extra_units else ""
            yield Obstacle(
                f"{self._where} needs about {format_bytes(needed)} of memory{share} for a payload of "
                f"{format_bytes(demand.bytes)} in {demand.values:,} values{units}, and has {format_bytes(free)} free. "
                + _SMALLER,
                self._variant.name if pinned or units else None,
            )

    def _fallbacks(self) -> Iterator[Obstacle]:
        """What would run, but on another path than the one asked for."""
        kind, facts = self._variant.device.upper(), self._node.facts
        if kind != "CPU" and not self._has_device:
            hidden = self._node.node_id is None and facts.get(f"{kind.lower()}s")
            remedy = f"{VISIBLE_DEVICES[kind]} hides them all: change it" if hidden else "Use a node that has one"
            yield self._problem(f"has no free {kind}. {remedy}, {_FALLBACK}")
        if self._path.transport == "rdma" and not (self._adapters if self._all_ports else facts["adapters"]):
            cause = f" ({'; '.join(self._faults)})" if self._faults else ""
            if facts["adapters"] and not self._ports:
                cause = f" that device_name and the MC_ variables allow (it has {', '.join(facts['adapters'])})"
            yield self._problem(
                f"has no active RDMA adapter{cause}, and Mooncake would silently use TCP. "
                f"{'Mend that' if cause else 'Use a node that has one'}, set `protocol: tcp`, {_FALLBACK}"
            )
        if self._path.gdr and not self._staging:
            yield Obstacle(
                "use_gdr needs `device: gpu` and a gdr_staging_buffer_mb above 0, or TransferQueue silently takes the "
                f"host path. Set them, {_FALLBACK}",
                self._variant.name,
            )

    def _rdma(self, pinned_each: int) -> Iterator[Obstacle]:
        facts = self._node.facts
        lacking = [port for port in self._ports if not _port_fault(port) and not port.get("has_gid", True)]
        if lacking:
            yield self._problem(
                f"has no GID on {' and '.join(map(_port_name, lacking))}, so Mooncake cannot connect through it. "
                "On RoCE, give the port's network interface an address; a pod needs a second network (Multus). "
                "device_name chooses other adapters.",
                warning=len(lacking) < self._adapters,
            )
        used = self._adapters - len(lacking)  # each one's registration counts against the limit anew
        pinned = pinned_each * used
        most = pinned + self._payload * used  # data is pinned only while it moves
        if (limit := facts.get("lockable_bytes")) is not None and limit < most:
            yield self._problem(
                f"lets a process lock {format_bytes(limit)} of memory (memlock), and each client pins "
                f"{format_bytes(pinned)} for RDMA, or up to {format_bytes(most)} while data moves. Start Ray and "
                "tqperf after `ulimit -l unlimited` (Docker: --ulimit memlock=-1), or give them CAP_IPC_LOCK.",
                warning=limit >= pinned,
            )
        dma_buf = self._variables.get("WITH_NVIDIA_PEERMEM", "1").lower() in ("0", "false", "no", "off")
        if self._staging and self._has_device and not dma_buf and not facts.get("peer_memory", True):
            unknown = facts["peer_memory"] is None
            yield self._problem(
                f"{'may lack' if unknown else 'lacks'} the kernel module nvidia_peermem, through which Mooncake "
                "registers GPU memory. Run `modprobe nvidia_peermem`, or use DMA-BUF (Linux 5.12 and NVIDIA's open "
                "driver) by setting WITH_NVIDIA_PEERMEM=0 in the variant's `env`.",
                warning=unknown,
            )

    def _gpu_memory(self) -> Iterator[Obstacle]:
        needs = self.gpu_bytes()
        # Ray decides which clients share a GPU and which GPUs they get, so there is a best case and a worst.
        each = math.ceil(len(needs) / max(1, math.floor(self._node.free["GPU"])))
        least, most = max(needs[0], sum(needs[-each:])), sum(needs[:each])
        free = self._node.facts.get("gpu_free_bytes")
        if free == []:
            text = f"does not tell how much GPU memory is free, and the run needs up to {format_bytes(most)} on a GPU."
            yield self._problem(text, warning=True)
        elif free and most > min(free):
            refused = least > max(free)
            yield self._problem(
                f"needs about {format_bytes(least if refused else most)} of memory on one GPU, and "
                f"{'the emptiest' if refused else 'Ray may choose one that'} has "
                f"{format_bytes(max(free) if refused else min(free))} free. {_SMALLER}",
                warning=not refused,
            )


def _port_name(port: dict[str, Any]) -> str:
    return f"port {port['port']} of {port['adapter']}"


def _port_fault(port: dict[str, Any]) -> str | None:
    """Why Mooncake would pass over a port."""
    if "ACTIVE" not in port["state"]:
        return f"{_port_name(port)} is {port['state'].rpartition(' ')[2].lower()}"
    return None if port.get("accessible", True) else f"{port['adapter']} has no writable file in /dev/infiniband"
