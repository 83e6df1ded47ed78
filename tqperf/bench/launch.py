"""Creates the Ray actors of a variant's clients, with its TransferQueue, its libraries and its share of devices."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import ray

from tqperf.bench.actor import ClientActor, Reply
from tqperf.bench.plan import Placement, Plan, VariantPlan
from tqperf.cluster import sources
from tqperf.cluster.forks import pinned
from tqperf.cluster.sources import Source
from tqperf.cluster.survey import Node
from tqperf.errors import MeasurementError
from tqperf.folders import home


@dataclass(frozen=True)
class RemoteClient:
    name: str  # writer or reader, numbered when there are several
    actor: Any


@dataclass(frozen=True)
class Request:
    """For these clients to run a method, each with its own arguments."""

    doing: str  # names it if it fails
    method: str
    arguments: Mapping[RemoteClient, Sequence[Any]]
    replies: list[Reply] = field(default_factory=list)  # once they have

    @classmethod
    def to_all(cls, doing: str, method: str, clients: Sequence[RemoteClient]) -> Self:
        return cls(doing, method, dict.fromkeys(clients, ()))


class Launcher:
    """What a job's starts share. `executable` is what Ray runs in place of Python, if anything."""

    def __init__(self) -> None:
        self.executable: str | None = None
        self._unpacked: dict[str, list[tuple[str, str]]] = {}  # what `_unpack` gave on each node, by digest

    def folders(self, plan: Plan, source: Source) -> list[str]:
        """Where it lies on the nodes. The installed TransferQueue has none."""
        if source.archive is None:
            return []
        if source.digest not in self._unpacked:
            unpack = ray.remote(num_cpus=0)(_unpack)
            asked = [unpack.options(**pinned(node)).remote(source.archive) for node in plan.site.nodes]
            try:
                self._unpacked[source.digest] = ray.get(asked, timeout=plan.suite.startup_deadline_s)
            except ray.exceptions.RayError as error:
                raise MeasurementError(f"Cannot put what is under test on every node: {error}") from error
        return [folder for folder, _ in self._unpacked[source.digest]]

    def spawn_clients(
        self, plan: Plan, variant: VariantPlan, placement: Placement, variables: dict[str, str]
    ) -> tuple[list[RemoteClient], list[RemoteClient]]:
        """The writers and the readers. Ray hands their variables on to the controller and the units they create."""
        runtime: dict[str, Any] = {"env_vars": variables | self._path(plan, variant, variables)}
        if self.executable:
            runtime["py_executable"] = self.executable

        def spawn(role: str, nodes: Sequence[Node]) -> list[RemoteClient]:
            clients = []
            for index, node in enumerate(nodes):
                share = _device_share(variant.device, node, placement.count_on(node) * plan.sharing_device(variant))
                actor = ClientActor.options(runtime_env=runtime, **pinned(node), **share).remote()
                clients.append(RemoteClient(role if len(nodes) == 1 else f"{role} {index}", actor))
            return clients

        return spawn("writer", placement.writers), spawn("reader", placement.readers)

    def _path(self, plan: Plan, variant: VariantPlan, variables: dict[str, str]) -> dict[str, str]:
        """The variable that loads the variant's TransferQueue and libraries, if it has any of its own."""
        own = [source for source in (variant.source, *variant.libraries.values()) if source.archive]
        if not (folders := [folder for source in own for folder in self.folders(plan, source)]):
            return {}
        # Ray would fill in ${PYTHONPATH} itself, but an unset one as an empty entry, which is the working folder.
        inherited = ":".join(path for _, path in self._unpacked[own[0].digest])
        rest = variables.get("PYTHONPATH", "${PYTHONPATH}").replace("${PYTHONPATH}", inherited)
        return {"PYTHONPATH": ":".join(dict.fromkeys(filter(None, [*folders, *rest.split(":")])))}


def _device_share(device: str, node: Node, clients: int) -> dict[str, Any]:
    """One device each, or an equal part of one where the node has fewer devices than clients."""
    if device == "cpu":
        return {}
    free = node.free[device.upper()]
    each = math.ceil(clients / max(1, math.floor(free)))
    share = math.floor(min(1.0, free) / each * 10_000) / 10_000  # Ray counts in ten-thousandths
    return {"num_gpus": share} if device == "gpu" else {"resources": {"NPU": share}}


def _unpack(archive: bytes) -> tuple[str, str]:
    """The package's folder on this node, and the node's own PYTHONPATH."""
    return sources.unpack(archive, str(home("transferqueue"))), os.environ.get("PYTHONPATH", "")
