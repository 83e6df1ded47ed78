"""A survey of the host or cluster on which a suite is to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tqperf.cluster import facts
from tqperf.durations import STARTUP_DEADLINE_S
from tqperf.errors import PreflightError, suggest

CONTROLLER = {"name": "TransferQueueController", "namespace": "transfer_queue"}
FOREIGN_CONTROLLER = (
    "Another job's TransferQueue is running on this Ray cluster. tqperf leaves it alone, but its work may add noise."
)


@dataclass(frozen=True)
class Node:
    address: str
    facts: Mapping[str, Any]  # see facts.gather
    free: Mapping[str, float]  # Ray resources that nobody has reserved
    node_id: str | None = None  # None for an embedded Ray, which has one node


@dataclass(frozen=True)
class Site:
    nodes: Sequence[Node]  # the head first
    embedded: bool
    foreign_controller: bool = False

    def find(self, name: str) -> Node:
        names = {
            alias: node
            for node in reversed(self.nodes)
            for alias in (node.node_id, node.facts["hostname"], node.address)
            if alias
        }
        if name == "localhost" and "127.0.0.1" in names:
            return names["127.0.0.1"]
        if name not in names:
            hint = "An embedded Ray has one node; join a cluster with --ray-address." if self.embedded else ""
            addresses = [node.address for node in self.nodes]
            raise PreflightError(f"No Ray node is called '{name}'. {hint or suggest(name, addresses)}")
        return names[name]

    def environment(self, used: Sequence[Node]) -> dict[str, Any]:
        """For the manifest. Versions and variables are those of the first node in `used`."""
        nodes = {node.address: node.facts for node in used}
        hardware = ("cpu_model", "cpu_count", "memory_bytes", "gpus", "adapters")
        return {
            "ray": "embedded" if self.embedded else "existing",
            "hardware": {address: {key: known[key] for key in hardware} for address, known in nodes.items()},
            "versions": used[0].facts["versions"],
            "contents": {
                name: "+".join(sorted({node.facts["contents"].get(name, "") for node in self.nodes}))
                for name in used[0].facts["contents"]
            },
            "load": {address: known["load"] for address, known in nodes.items()},
            "variables": used[0].facts["variables"],
            "topology": {address: known["topology"] for address, known in nodes.items()},
        }


def survey_host(checks: Mapping[str, str], deadline_s: float = STARTUP_DEADLINE_S) -> Site:
    known = facts.gather(checks, deadline_s)
    free = {"CPU": float("inf"), **known["visible"]}
    return Site([Node("127.0.0.1", known, free)], embedded=True)


def survey_cluster(checks: Mapping[str, str], deadline_s: float = STARTUP_DEADLINE_S) -> Site:
    """Ask every live node of the cluster that this process has joined."""
    import ray
    from ray import cloudpickle
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    gather = facts.gather

    def look(node_id: str) -> tuple[dict[str, Any], dict[str, float]]:
        from ray._private.state import available_resources_per_node

        return gather(checks, deadline_s), available_resources_per_node().get(node_id, {})

    cloudpickle.register_pickle_by_value(facts)
    task = ray.remote(num_cpus=0, max_retries=0)(look)
    alive = sorted(
        (node for node in ray.nodes() if node["Alive"]),
        key=lambda node: ("node:__internal_head__" not in node["Resources"], node["NodeManagerAddress"]),
    )
    asked = [
        task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], False)).remote(node["NodeID"])
        for node in alive
    ]
    nodes = []
    for node, answer in zip(alive, asked, strict=True):
        address = node["NodeManagerAddress"]
        try:
            # Starting the task is one wait, and each check is another.
            known, free = ray.get(answer, timeout=deadline_s * (1 + len(checks)))
        except ray.exceptions.RayError as error:
            raise PreflightError(f"The Ray node {address} did not run a small task: {error}") from error
        nodes.append(Node(address, known, free, node["NodeID"]))
    return Site(nodes, embedded=False, foreign_controller=controller_exists())


def controller_exists() -> bool:
    """Whether another job has a TransferQueue controller on the cluster. Those of tqperf have other namespaces."""
    import ray

    # `ray.get_actor` would import TransferQueue and torch into the driver.
    return CONTROLLER in ray.util.list_named_actors(all_namespaces=True)
