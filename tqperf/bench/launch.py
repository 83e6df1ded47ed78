"""Creates the Ray actors of a variant's clients, with its version of TransferQueue and its share of the devices."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ray

from tqperf.bench.actor import ClientActor
from tqperf.bench.plan import Placement, Plan, VariantPlan
from tqperf.cluster import sources
from tqperf.cluster.forks import pinned
from tqperf.cluster.survey import Node
from tqperf.errors import MeasurementError
from tqperf.folders import home


@dataclass(frozen=True)
class RemoteClient:
    name: str  # writer or reader, numbered when there are several
    actor: Any


def install_version(plan: Plan, variant: VariantPlan, variables: dict[str, str]) -> tuple[dict[str, str], list[str]]:
    """Unpack the version under test on every node. Returns the variables that load it, and its folders."""
    if variant.source.archive is None:
        return variables, []
    unpack = ray.remote(num_cpus=0)(_unpack)
    asked = [unpack.options(**pinned(node)).remote(variant.source.archive) for node in plan.site.nodes]
    try:
        folders, inherited = zip(*ray.get(asked, timeout=plan.suite.startup_deadline_s), strict=True)
    except ray.exceptions.RayError as error:
        raise MeasurementError(f"Cannot put the TransferQueue under test on every node: {error}") from error
    # Ray would fill in ${PYTHONPATH} itself, but an unset one as an empty entry, which is the working folder.
    rest = variables.get("PYTHONPATH", "${PYTHONPATH}").replace("${PYTHONPATH}", ":".join(inherited))
    entries = dict.fromkeys(filter(None, [*folders, *rest.split(":")]))
    return variables | {"PYTHONPATH": ":".join(entries)}, list(folders)


def spawn_clients(
    plan: Plan, variant: VariantPlan, placement: Placement, variables: dict[str, str], launcher: str | None
) -> tuple[list[RemoteClient], list[RemoteClient]]:
    """The writers and the readers. Ray hands their variables on to the controller and the units that they create."""
    runtime = {"env_vars": variables} | ({"py_executable": launcher} if launcher else {})

    def spawn(role: str, nodes: Sequence[Node]) -> list[RemoteClient]:
        clients = []
        for index, node in enumerate(nodes):
            share = _device_share(variant.device, node, placement.count_on(node) * plan.sharing_device(variant))
            actor = ClientActor.options(runtime_env=runtime, **pinned(node), **share).remote()
            clients.append(RemoteClient(role if len(nodes) == 1 else f"{role} {index}", actor))
        return clients

    return spawn("writer", placement.writers), spawn("reader", placement.readers)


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
