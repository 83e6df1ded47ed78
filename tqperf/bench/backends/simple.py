"""SimpleStorage: TransferQueue's own storage units, which are Ray actors reached over ZeroMQ."""

from collections.abc import Callable, Sequence
from itertools import cycle, islice
from typing import Any, ClassVar

from tqperf.bench.backends.base import Backend, Config, Demand, Path
from tqperf.cluster.survey import Node
from tqperf.errors import InputError, PreflightError


class SimpleStorage(Backend):
    name = "SimpleStorage"
    planned: ClassVar = {"num_data_storage_units": int, "required_node_resource": str}
    actors_hold_values = True

    @staticmethod
    def values_held(actor: Any) -> int:
        # A release that keeps its data elsewhere counts as holding nothing, which is noticed after the first PUT.
        columns = getattr(getattr(actor, "storage_data", None), "field_data", {})
        return sum(map(len, columns.values()))

    @classmethod
    def requested_path(cls, config: Config) -> Path:
        return Path("zmq")

    @classmethod
    def configure(cls, config: Config, demand: Demand) -> Config:
        if _units(config) < 1:
            raise InputError(f"num_data_storage_units must be 1 or more, not {_units(config)}.")
        return dict(config)

    @classmethod
    def ray_cpus(cls, config: Config) -> int:
        return 1 + _units(config)

    @classmethod
    def pinned_cpus(cls, config: Config, nodes: Sequence[Node]) -> list[Node]:
        """Releases that know required_node_resource deal their units out to the nodes in order of id, busy or not."""
        if "required_node_resource" not in config:
            return []
        resource = config["required_node_resource"]
        eligible = [node for node in nodes if not resource or node.free.get(resource)]
        if not eligible:
            raise PreflightError(f"No node has the Ray resource '{resource}' that required_node_resource names.")
        return list(islice(cycle(sorted(eligible, key=lambda node: node.node_id or "")), _units(config)))

    def actors(self) -> dict[str, dict[str, str]]:
        return super().actors() | self._storage_units()

    def storage_counter(self, keys: Sequence[str], partition: str, fields: Sequence[str]) -> Callable[[], int]:
        return lambda: sum(self.ask_actors(self.values_held, self._storage_units()).values())

    def explain(self, error: str) -> str | None:
        if "Storage capacity exceeded" in error:
            return "the payload has more samples than total_storage_size allows. Raise it in the variant's config"
        return None

    def _storage_units(self) -> dict[str, dict[str, str]]:
        return {
            f"storage unit {rank}": {"name": f"TransferQueueStorageUnit#{rank}", "namespace": self.namespace}
            for rank in range(_units(self.config))
        }


def _units(config: Config) -> int:
    if "num_data_storage_units" not in config:
        raise InputError("The config.yaml of its TransferQueue has no backend.SimpleStorage.num_data_storage_units.")
    return int(config["num_data_storage_units"])
