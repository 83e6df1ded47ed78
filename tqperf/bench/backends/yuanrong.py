"""Yuanrong: one datasystem worker on each client's node, reached through shared memory."""

import re
import shlex
from importlib import resources
from typing import ClassVar

from tqperf.bench.backends.base import Config, Demand, KeyValueBackend, Path, Requirement
from tqperf.cluster.child import Child, free_ports
from tqperf.errors import InputError
from tqperf.units import MIB

_LIBRARY = Requirement("load Yuanrong", "from yr import datasystem", "Install tqperf's `yuanrong` extra.")
# As TransferQueue would start it. They come before worker_args, which can then change them.
_FLAGS = ("--arena_per_tenant=1", "--enable_worker_worker_batch_get=true")
# Relative to the worker's scratch folder.
_FOLDERS = (
    "--ready_check_path=ready",
    "--log_dir=logs",
    "--rocksdb_store_dir=rocksdb",
    "--unix_domain_socket_dir=sockets",
)


class Yuanrong(KeyValueBackend):
    name = "Yuanrong"
    planned: ClassVar = {"enable_rdma": bool, "worker_args": str}

    @classmethod
    def with_defaults(cls, config: Config, defaults: Config) -> Config:
        """Shared memory is sized to the payload unless the user gives a size."""
        if isinstance(arguments := defaults.get("worker_args"), str):
            defaults = defaults | {"worker_args": re.sub(r"--shared_memory_size_mb[ =]+\d+", "", arguments).strip()}
        return super().with_defaults(config, defaults)

    @classmethod
    def requirements(cls, config: Config) -> list[Requirement]:
        return [_LIBRARY]

    @classmethod
    def requested_path(cls, config: Config) -> Path:
        return Path("shm")

    @classmethod
    def configure(cls, config: Config, demand: Demand) -> Config:
        if config.get("enable_rdma"):
            raise InputError("tqperf cannot observe whether Yuanrong takes RDMA, so it does not run with enable_rdma.")
        # Deleted objects are freed late, so there is room for two payloads.
        sized = f"--shared_memory_size_mb {(demand.bytes * 5 // 2 + demand.values * 1024) // MIB + 512}"
        return config | {"auto_init": False, "worker_args": f"{sized} {config.get('worker_args') or ''}".strip()}

    def host(self, config: Config, first: bool) -> Config:
        """`dscli start` would detach the worker from tqperf, so the program is run directly."""
        if first:
            worker, metastore = free_ports(2)
            config = config | {"worker_port": worker, "tqperf_metastore": f"{self.address}:{metastore}"}
        package = resources.files("yr.datasystem")
        command = [str(package / "datasystem_worker"), *_FOLDERS, *_FLAGS, *shlex.split(config["worker_args"])]
        command += [f"--worker_address={self.address}:{config['worker_port']}"]
        command += [f"--metastore_address={config['tqperf_metastore']}", f"--start_metastore_service={first}".lower()]
        server = Child("Yuanrong worker", command, {"LD_LIBRARY_PATH": str(package / "lib")})
        self.servers.append(server)
        server.wait_until((server.scratch / "ready").exists, self.deadline_s)
        return config

    def open(self, config: Config, token: str, first: bool) -> None:
        from transfer_queue.storage.clients import yuanrong_client

        # TransferQueue would guess this node's address, partly from a route to a public one.
        yuanrong_client.find_reachable_host = lambda *_, **__: self.address
        super().open(config, token, first)

    def count_existing(self, objects: list[str]) -> int:
        return int(sum(self.storage_client._strategies[-1]._ds_client.exist(objects)))
