"""What every backend provides. Class methods plan a variant in the driver; an instance lives in each client."""

import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from tqperf.bench.backends.mooncake_counters import ClientCounters
from tqperf.bench.backends.private import namespace_of
from tqperf.cluster.child import Child
from tqperf.cluster.sources import loaded_commit
from tqperf.cluster.survey import CONTROLLER, Node
from tqperf.durations import STARTUP_DEADLINE_S
from tqperf.errors import MeasurementError, PreflightError

Config = dict[str, Any]

_NOT_PRIVATE = (
    "This TransferQueue does not name its controller as releases 0.1.8 to 0.1.11 do, so tqperf cannot keep it apart "
    "from others on the cluster."
)


@dataclass(frozen=True)
class Requirement:
    """Something that a node must be able to do."""

    ability: str  # completes "this node cannot …"
    code: str  # Python that fails where it cannot
    remedy: str


@dataclass(frozen=True)
class Demand:
    """The most that a session will hold at once."""

    bytes: int
    values: int  # samples times fields
    clients: int
    samples: int = 0


@dataclass(frozen=True)
class Process:
    """One process of a running variant, as it describes itself."""

    address: str
    pid: int
    package_file: str | None = None  # of the TransferQueue that it loaded
    version: str | None = None
    commit: str | None = None
    placement_group: Any = None


@dataclass(frozen=True)
class Path:
    """The way that data takes."""

    transport: str
    gdr: bool | None = None  # None where the backend has no such path
    metadata: str | None = None  # see Subject.metadata
    adapter_gbit_per_s: float | None = None  # known only once it is observed


class Backend:
    name: ClassVar[str]
    uses_transferqueue: ClassVar[bool] = True
    splits_transfer: ClassVar[bool] = False  # by the counters of its own client
    planned: ClassVar[Mapping[str, type]] = {}  # the keys of the config that tqperf itself reads
    actors_hold_values: ClassVar[bool] = False  # then `values_held` saves `storage_counter` its round trip

    @staticmethod
    def values_held(actor: Any) -> int:
        """Run in each of `actors`."""
        return 0

    @classmethod
    def with_defaults(cls, config: Config, defaults: Config) -> Config:
        """The user's config, with the version's own value for each planned key that it leaves out."""
        inherited = {key: defaults[key] for key in cls.planned if key in defaults}
        sections = {
            key: value | config[key] for key, value in inherited.items() if type(value) is dict and key in config
        }
        return inherited | config | sections

    @classmethod
    def requirements(cls, config: Config) -> list[Requirement]:
        return []

    @classmethod
    def requested_path(cls, config: Config) -> Path:
        raise NotImplementedError

    @classmethod
    def configure(cls, config: Config, demand: Demand) -> Config:
        """The user's config with sizes filled in. Raises if it cannot hold the demand."""
        return dict(config)

    @classmethod
    def check_device(cls, config: Config, device: str) -> list[str]:
        """Warnings about data on that device. Raises if the backend cannot take it."""
        return []

    @classmethod
    def pinned_bytes(cls, config: Config) -> int:
        """Host memory that each client keeps registered with an RDMA adapter, given what `configure` returned."""
        return 0

    @classmethod
    def staging_bytes(cls, config: Config) -> int:
        """GPU memory that each client keeps for GDR."""
        return 0

    @classmethod
    def ray_cpus(cls, config: Config) -> int:
        """CPUs that TransferQueue's own actors reserve."""
        return 1

    @classmethod
    def pinned_cpus(cls, config: Config, nodes: Sequence[Node]) -> list[Node]:
        """A node for each of those CPUs that must be on a certain one."""
        return []

    @classmethod
    def environment(cls, config: Config, loopback: bool) -> dict[str, str]:
        return {}

    @classmethod
    def shares_storage(cls, config: Config) -> bool:
        """Whether other jobs may have data in the same store."""
        return False

    def __init__(self, address: str, deadline_s: float = STARTUP_DEADLINE_S) -> None:
        self.address = address
        self.deadline_s = deadline_s  # for a server to start, or to answer a question of tqperf's own
        self.config: Config = {}
        self.namespace = ""  # of the session's named actors, once it is open
        self.servers: list[Child] = []
        self.tq: Any = importlib.import_module("transfer_queue") if self.uses_transferqueue else None
        self._owner = False
        self._callers: dict[str, Any] = {}  # that run a function in its actors, by role

    def host(self, config: Config, first: bool) -> Config:
        """Start what belongs on this node, and return the config that leads to it. `first` is the writer's node."""
        return config

    def open(self, config: Config, token: str, first: bool) -> None:
        """The first client creates the controller, which lives as long as that client; the others attach to it."""
        import ray
        from omegaconf import OmegaConf

        self.config, self.namespace = config, namespace_of(token)
        own = {key: value for key, value in config.items() if not key.startswith("tqperf_")}
        backend = {"storage_backend": self.name, self.name: own}
        self.tq.init(OmegaConf.create({**config.get("tqperf_settings", {}), "tqperf": token, "backend": backend}))
        # A release that names its controller in another way would have joined any other without a word.
        try:
            controller = ray.get_actor(CONTROLLER["name"], namespace=self.namespace)
        except ValueError:
            raise PreflightError(_NOT_PRIVATE) from None
        stored: Any = ray.get(controller.get_config.remote(), timeout=self.deadline_s)
        if stored.get("tqperf") != token:
            raise PreflightError(_NOT_PRIVATE)
        self._owner = first

    def put(self, keys: Sequence[str], partition: str, data: Any) -> None:
        self.tq.kv_batch_put(keys=keys, partition_id=partition, fields=data)

    def keys(self, partition: str) -> Any:
        return self.tq.kv_list(partition_id=partition).get(partition, {})

    def get(self, keys: Sequence[str], partition: str) -> Any:
        return self.tq.kv_batch_get(keys=keys, partition_id=partition)

    def clear(self, keys: Sequence[str], partition: str) -> None:
        self.tq.kv_clear(keys=keys, partition_id=partition)

    def observed_path(self) -> Path:
        return self.requested_path(self.config)

    def actors(self) -> dict[str, dict[str, str]]:
        """TransferQueue's named Ray actors by role, as arguments of `ray.get_actor`."""
        return {"controller": CONTROLLER | {"namespace": self.namespace}}

    def processes(self) -> dict[str, Process]:
        """The processes that the first client brought up."""
        servers = {server.name: Process(self.address, server.pid) for server in self.servers}
        return self.ask_actors(lambda _: describe_process(), self.actors()) | servers

    def storage_counter(self, keys: Sequence[str], partition: str, fields: Sequence[str]) -> Callable[[], int]:
        """Called after a PUT. The result counts the values that storage still holds, whatever the controller says."""
        raise NotImplementedError

    def client_counters(self) -> ClientCounters | None:
        """Called before `open` by a client that wants `transfer` split."""
        return None

    def master_counts(self) -> dict[str, float]:
        """The counters of requests and keys, of a master that serves this session alone."""
        return {}

    def explain(self, error: str) -> str | None:
        """Plain words for an error that this backend is known to raise."""
        return None

    def close(self) -> None:
        # `tq.close` kills whichever controller it knows, so only the owner may call it.
        if self._owner:
            self.tq.close()
        elif self.tq is not None:
            self.tq.get_client().close()

    def ask_actors(self, question: Callable[[Any], Any], actors: Mapping[str, Mapping[str, str]]) -> dict[str, Any]:
        return self.ask_each(dict.fromkeys(actors, question), actors)

    def ask_each(
        self, questions: Mapping[str, Callable[[Any], Any]], actors: Mapping[str, Mapping[str, str]]
    ) -> dict[str, Any]:
        import ray

        try:
            for role in questions.keys() - self._callers.keys():
                self._callers[role] = ray.get_actor(**actors[role]).__ray_call__.options(enable_task_events=False)
            asked = [self._callers[role].remote(own) for role, own in questions.items()]
            return dict(zip(questions, ray.get(asked, timeout=self.deadline_s), strict=True))
        except (ValueError, ray.exceptions.RayError) as error:
            raise MeasurementError(f"TransferQueue's {' and '.join(questions)} did not answer: {error}") from error


class KeyValueBackend(Backend):
    """A backend that stores one object per sample and field, under the key `INDEX@FIELD`."""

    @property
    def storage_client(self) -> Any:
        return self.tq.get_client().storage_manager.storage_client

    def count_existing(self, objects: list[str]) -> int:
        raise NotImplementedError

    def storage_counter(self, keys: Sequence[str], partition: str, fields: Sequence[str]) -> Callable[[], int]:
        meta = self.tq.get_client().kv_retrieve_meta(keys=keys, partition_id=partition, create=False)
        objects = [f"{index}@{field}" for field in fields for index in meta.global_indexes]
        return lambda: sum(self.count_existing(objects[at : at + 10_000]) for at in range(0, len(objects), 10_000))


def describe_process(with_transferqueue: bool = True) -> Process:
    import ray

    address, pid = ray.util.get_node_ip_address(), os.getpid()
    if not with_transferqueue:
        return Process(address, pid)
    package: Any = importlib.import_module("transfer_queue")
    group = ray.util.get_current_placement_group()
    return Process(address, pid, package.__file__, package.__version__, loaded_commit(package.__file__), group)
