"""The reference without TransferQueue: `ray.put` and `ray.get`, with an actor that knows where each batch is."""

from collections.abc import Callable, Sequence
from typing import Any

from tqperf.bench.backends.base import Backend, Config, Demand, Path, Process, describe_process
from tqperf.bench.backends.private import namespace_of
from tqperf.errors import InputError
from tqperf.probe.recorder import span


class _Directory:
    def __init__(self) -> None:
        self._batches: dict[str, tuple[Sequence[str], list[Any]]] = {}

    def add(self, partition: str, keys: Sequence[str], reference: list[Any]) -> None:
        self._batches[partition] = keys, reference

    def keys(self, partition: str) -> Sequence[str]:
        return self._batches[partition][0] if partition in self._batches else []

    def reference(self, partition: str) -> list[Any]:
        return self._batches[partition][1]

    def remove(self, partition: str) -> None:
        del self._batches[partition]

    def count(self) -> int:
        return len(self._batches)


class RayObjects(Backend):
    name = "Ray"
    uses_transferqueue = False

    @classmethod
    def requested_path(cls, config: Config) -> Path:
        return Path("ray")

    @classmethod
    def configure(cls, config: Config, demand: Demand) -> Config:
        if config:
            raise InputError(f"The Ray backend takes no config, but has '{next(iter(config))}'.")
        return {}

    @classmethod
    def ray_cpus(cls, config: Config) -> int:
        return 0

    def open(self, config: Config, token: str, first: bool) -> None:
        import ray

        self._ray: Any = ray
        self._name = {"name": "directory", "namespace": namespace_of(token)}
        actor = self._ray.remote(num_cpus=0)(_Directory)
        self._directory = actor.options(**self._name).remote() if first else ray.get_actor(**self._name)

    def put(self, keys: Sequence[str], partition: str, data: Any) -> None:
        with span("transfer", "ray.put"):
            reference = self._ray.put(data)
        with span("notify", "directory.add"):
            # In a list, the reference is passed on without being fetched.
            self._ray.get(self._directory.add.remote(partition, keys, [reference]))

    def keys(self, partition: str) -> Any:
        with span("retrieve_meta", "directory.keys"):
            return self._ray.get(self._directory.keys.remote(partition))

    def get(self, keys: Sequence[str], partition: str) -> Any:
        with span("retrieve_meta", "directory.reference"):
            (reference,) = self._ray.get(self._directory.reference.remote(partition))
        with span("transfer", "ray.get"):
            return self._ray.get(reference)

    def clear(self, keys: Sequence[str], partition: str) -> None:
        with span("notify", "directory.remove"):
            self._ray.get(self._directory.remove.remote(partition))

    def actors(self) -> dict[str, dict[str, str]]:
        return {"directory": self._name}

    def processes(self) -> dict[str, Process]:
        return self.ask_actors(lambda _: describe_process(with_transferqueue=False), self.actors())

    def storage_counter(self, keys: Sequence[str], partition: str, fields: Sequence[str]) -> Callable[[], int]:
        return lambda: int(self._ray.get(self._directory.count.remote()))
