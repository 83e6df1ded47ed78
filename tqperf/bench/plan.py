"""A suite made ready for one site: what runs, where, and with which settings.

The writer goes to the head and the reader to the next node, if there is one. A suite with GPU or NPU data passes over
nodes that have none free. `writer_nodes` and `reader_nodes` choose by address, host name or Ray node id, and several
clients take the listed nodes in turn. TransferQueue places its controller and storage units itself. The node of every
process is stored with each cell.

Each client reserves one GPU or one `NPU` resource, or an equal part of one where a node has fewer than clients.

The workers of a training step take the nodes in turn too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice

from tqperf.bench.backends import BY_NAME
from tqperf.bench.backends.base import Backend, Config, Demand
from tqperf.cluster.fork_server import READ_LATE
from tqperf.cluster.sources import Source
from tqperf.cluster.survey import Node, Site
from tqperf.suites.schema import Suite, Variant
from tqperf.suites.workload import Workload


@dataclass(frozen=True)
class Placement:
    """The node of each client."""

    writers: Sequence[Node]
    readers: Sequence[Node]

    @property
    def clients(self) -> list[Node]:
        return [*self.writers, *self.readers]

    @property
    def nodes(self) -> list[Node]:
        return list({node.node_id: node for node in self.clients}.values())

    def count_on(self, node: Node) -> int:
        return sum(other.node_id == node.node_id for other in self.clients)


@dataclass(frozen=True)
class Group:
    """The workloads that one set of clients runs."""

    placement: Placement
    workloads: Sequence[Workload]
    demand: Demand


@dataclass(frozen=True)
class VariantPlan:
    name: str
    requested: Variant
    device: str  # the requested one, unless allow_fallback put the host in its place
    source: Source
    chosen: Config  # the requested config, and the version's own defaults for what tqperf plans by
    libraries: Mapping[str, Source] = field(default_factory=dict)  # by their names in the suite

    @property
    def backend(self) -> type[Backend]:
        return BY_NAME[self.requested.backend]

    def config(self, demand: Demand) -> Config:
        settings = {"tqperf_settings": self.requested.settings} if self.requested.settings else {}
        return self.backend.configure(self.chosen, demand) | settings


@dataclass(frozen=True)
class Plan:
    suite: Suite
    site: Site
    variants: Sequence[VariantPlan]
    groups: Sequence[Group]
    warnings: Sequence[str] = ()
    teams: Sequence[Sequence[str]] = ()  # the variants that are alive together

    @property
    def nodes(self) -> list[Node]:
        return list({node.node_id: node for group in self.groups for node in group.placement.nodes}.values())

    @property
    def workloads(self) -> list[Workload]:
        return [work for group in self.groups for work in group.workloads]

    @property
    def ray_cpus(self) -> int:
        """For an embedded Ray: all variants at once, and the commit that a bisection adds to its two ends."""
        each = [variant.backend.ray_cpus(variant.chosen) for variant in self.variants]
        return 1 + sum(each) + max(each)

    @property
    def forks(self) -> bool:
        """All variants or none, so that the way of starting favours none.

        An accelerator does not survive a fork, and the fork server has loaded the installed libraries.
        """
        installations = {node.facts.get("installation") for node in self.site.nodes}
        plain = all(
            variant.device == "cpu"
            and not variant.libraries
            and all(name.startswith(READ_LATE) for name in variant.requested.env)
            for variant in self.variants
        )
        return self.suite.fork and plain and len(installations) == 1 and None not in installations

    def sharing_device(self, variant: VariantPlan) -> int:
        """How many variants use its kind of device while it is alive."""
        team = next((team for team in self.teams if variant.name in team), [variant.name])
        return sum(other.name in team and other.device == variant.device for other in self.variants)

    @property
    def iteration_count(self) -> int:
        per_start = len(self.workloads) * (self.suite.warmup + self.suite.iterations)
        return per_start * len(self.variants) * self.suite.rounds


def place(suite: Suite, site: Site, writers: int, readers: int) -> Placement:
    """By default the first writer is on the head and the first reader on the next node; further clients take turns."""
    nodes = list(site.nodes)
    accelerator = {variant.device.upper() for variant in suite.variants.values()} - {"CPU"}
    # A head that is kept free of work, as on KubeRay, has no accelerator.
    nodes = [node for node in nodes if all(node.free.get(kind) for kind in accelerator)] or nodes
    writer_nodes = [site.find(name) for name in suite.writer_nodes] or nodes
    after = next((index + 1 for index, node in enumerate(nodes) if node.node_id == writer_nodes[0].node_id), 0)
    reader_nodes = [site.find(name) for name in suite.reader_nodes] or nodes[after:] + nodes[:after]
    return Placement(list(islice(cycle(writer_nodes), writers)), list(islice(cycle(reader_nodes), readers)))
