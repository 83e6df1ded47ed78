"""RayStore: TransferQueue keeps a Ray reference to each value, and Ray moves tensors between clients with NIXL."""

import os
import sys
from pathlib import PosixPath
from typing import Any, cast

import psutil

from tqperf.bench.backends.base import Config, KeyValueBackend, Path, Process, Requirement, describe_process

_NIXL = Requirement("load NIXL", "from nixl._api import nixl_agent", "Install tqperf's `raystore` extra.")
_REFERENCES = "RayObjectRefStorage"


class RayStore(KeyValueBackend):
    name = "RayStore"

    @classmethod
    def requirements(cls, config: Config) -> list[Requirement]:
        return [_NIXL]

    @classmethod
    def requested_path(cls, config: Config) -> Path:
        return Path("nixl")

    @classmethod
    def ray_cpus(cls, config: Config) -> int:
        return 2

    def __init__(self, *arguments: Any) -> None:
        # TransferQueue loads Yuanrong if it is installed, and NIXL then aborts: both bring the same protobuf file.
        sys.modules.setdefault("yr", cast(Any, None))
        super().__init__(*arguments)
        os.environ.setdefault("UCX_NET_DEVICES", _devices(self.address))

    def processes(self) -> dict[str, Process]:
        """The actor with the references passes no messages of TransferQueue's, so it has no log."""
        actor = {"reference store": {"name": _REFERENCES, "namespace": self.namespace}}
        return super().processes() | self.ask_actors(lambda _: describe_process(), actor)

    def count_existing(self, objects: list[str]) -> int:
        import ray

        references: Any = ray.get(self.storage_client.storage_actor.get_obj_ref.remote(objects))
        return sum(reference is not None for reference in references)


def _devices(address: str) -> str:
    """The node's interface and the RDMA ports. UCX, below NIXL, would otherwise listen on every interface."""
    own = [name for name, entries in psutil.net_if_addrs().items() if address in (each.address for each in entries)]
    ports = [f"{port.parts[-3]}:{port.name}" for port in PosixPath("/sys/class/infiniband").glob("*/ports/*")]
    return ",".join([*(own or ["lo"]), *ports])
