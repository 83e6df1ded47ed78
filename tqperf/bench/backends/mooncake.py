"""MooncakeStore, with a master of tqperf's own unless the suite names one.

TransferQueue's `auto_init` would kill every `mooncake_master` on the host, so it is always passed as false. In a
config, `auto_init: true` means that tqperf starts the master, and the addresses beside it are ignored.

To use a master of your own, set `master_server_address` and `metadata_server` in the variant's `config`. tqperf never
stops or empties it, and adds a random suffix to its field names so that it cannot overwrite another job's objects.
Clients that join a used master can meet hidden retries, which are counted.

`global_segment_size` is sized unless you set it: together the segments hold 1.5 times the payload, plus 256 MiB each.

`metadata_server: P2PHANDSHAKE` lets Mooncake's clients ask each other for their buffers, and the suites `baseline` and
`gdr` set it. Without it they use the master's HTTP server, as TransferQueue does by default. With GPU data that is
warned of: the host path registers each value by itself, and each registration uploads the list of all buffers, so a PUT
mostly times metadata traffic. The mode is part of `config`, so changing it starts a new series.
"""

import contextlib
import ctypes
import glob
import importlib
import json
import os
import re
import sys
import urllib.parse
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import ClassVar

from tqperf.bench.backends.base import Config, Demand, KeyValueBackend, Path, Requirement
from tqperf.bench.backends.mooncake_counters import ClientCounters, fetch_page
from tqperf.bench.backends.mooncake_master import start_master
from tqperf.cluster.listeners import confine, open_listeners
from tqperf.errors import InputError, MeasurementError, PreflightError, suggest
from tqperf.probe.usage import open_ports, ports_gbit_per_s
from tqperf.units import GIB, MIB, format_bytes

_PROTOCOLS = ("tcp", "rdma")
_PEER_TO_PEER = "P2PHANDSHAKE"
_LIBRARY = Requirement(
    "load Mooncake",
    f"import {__name__} as backend; backend.load_library()",
    "Install tqperf's `mooncake` extra (`mooncake-cuda12` or `mooncake-cuda13` for GPUs) and the system libraries "
    "libibverbs, libnuma and libcurl (Debian: apt-get install libibverbs1 libnuma1 libcurl4). The CUDA wheels also "
    "need libmlx5 (ibverbs-providers) and NVIDIA's driver.",
)
GDR_LIBRARIES = Requirement(
    "use GPUDirect in Mooncake",
    "import cuda.bindings.runtime, importlib.metadata as m\n"
    "assert not list(m.distributions(name='mooncake-transfer-engine-non-cuda')), 'the non-CUDA wheel is installed'",
    "Uninstall mooncake-transfer-engine-non-cuda and install tqperf's `mooncake-cuda12` or `mooncake-cuda13` extra.",
)


class Mooncake(KeyValueBackend):
    name = "MooncakeStore"
    splits_transfer = True
    planned: ClassVar = {
        "protocol": str,
        "metadata_server": str,
        "local_hostname": str,
        "device_name": str,
        "local_buffer_size": int,
        "offload": dict,
        "use_gdr": bool,
        "gdr_staging_buffer_mb": int,
    }

    @classmethod
    def with_defaults(cls, config: Config, defaults: Config) -> Config:
        if cls.shares_storage(config):  # the default metadata server is that of the default master
            defaults = {key: value for key, value in defaults.items() if key != "metadata_server"}
        return super().with_defaults(config, defaults)

    @classmethod
    def requirements(cls, config: Config) -> list[Requirement]:
        needs = [_LIBRARY, GDR_LIBRARIES] if config.get("use_gdr") else [_LIBRARY]
        if cls.shares_storage(config):
            host, _, port = str(config["master_server_address"]).rpartition(":")
            needs.append(
                Requirement(
                    f"reach the Mooncake master at {config['master_server_address']}",
                    f"import socket; socket.create_connection(({host!r}, int({port!r})), 5)",
                    "Start it, or remove master_server_address to have tqperf start its own.",
                )
            )
        return needs

    @classmethod
    def requested_path(cls, config: Config) -> Path:
        return Path(config.get("protocol", "tcp"), bool(config.get("use_gdr")), cls._metadata_mode(config))

    @classmethod
    def _metadata_mode(cls, config: Config) -> str:
        server = str(config.get("metadata_server")).strip()
        if server.upper() == _PEER_TO_PEER:
            return "p2p"
        return "etcd" if server.startswith("etcd://") and cls.shares_storage(config) else "http"

    @classmethod
    def shares_storage(cls, config: Config) -> bool:
        return bool(config.get("master_server_address")) and not config.get("auto_init")

    @classmethod
    def configure(cls, config: Config, demand: Demand) -> Config:
        path = cls.requested_path(config)
        if path.transport not in _PROTOCOLS:
            raise InputError(f"Bad value '{path.transport}' for 'protocol'. {suggest(path.transport, _PROTOCOLS)}")
        if path.gdr and path.transport != "rdma":
            raise InputError("use_gdr needs `protocol: rdma`.")
        external = cls.shares_storage(config)
        if external and not config.get("metadata_server"):
            raise InputError(f"An external master also needs metadata_server: its HOST:PORT, or {_PEER_TO_PEER}.")
        if not external and (config.get("offload") or {}).get("enabled"):
            raise InputError("tqperf's own master does not offload. Start one that does and set master_server_address.")
        # The allocator rounds each object up, and does not spread them evenly.
        wanted = (demand.bytes * 3 // 2 + demand.values * 256) // demand.clients + 256 * MIB
        segment = int(config.get("global_segment_size", -(-wanted // (64 * MIB)) * 64 * MIB))
        if not external and segment * demand.clients < demand.bytes:
            raise PreflightError(
                f"The payload ({format_bytes(demand.bytes)}) is larger than the segments of {demand.clients} clients "
                f"({format_bytes(segment)} each). Remove global_segment_size to have it sized, or raise it to {wanted}."
            )
        # auto_init would run pkill on every mooncake_master of the host.
        settings = config | {"auto_init": False, "global_segment_size": segment}
        return settings if external else settings | {"master_server_address": None}

    @classmethod
    def check_device(cls, config: Config, device: str) -> list[str]:
        if device == "npu":
            raise PreflightError(
                "TransferQueue copies only CUDA tensors to the host, so Mooncake would be handed NPU addresses. "
                "Use SimpleStorage or Yuanrong for `device: npu`."
            )
        mode = cls._metadata_mode(config)
        costly = (
            f"With GPU data and {'etcd' if mode == 'etcd' else 'the HTTP metadata server'}, the host path mostly times "
            "metadata traffic, and may pass its deadline: each value is registered by itself, and each registration "
            f"uploads the list of all buffers. Set `metadata_server: {_PEER_TO_PEER}`."
        )
        return [costly] if device == "gpu" and mode != "p2p" else []

    @classmethod
    def pinned_bytes(cls, config: Config) -> int:
        return int(config["global_segment_size"] + config.get("local_buffer_size", GIB))

    @classmethod
    def staging_bytes(cls, config: Config) -> int:
        return max(0, int(config.get("gdr_staging_buffer_mb", 1024))) * MIB if config.get("use_gdr") else 0

    @classmethod
    def environment(cls, config: Config, loopback: bool) -> dict[str, str]:
        variables = {"MC_STORE_CLIENT_SETUP_RETRIES": "1"}  # an absent master then costs 5 s, not 90
        if loopback:
            variables["MC_TCP_BIND_ADDRESS"] = "127.0.0.1"
        if cls.requested_path(config).transport == "rdma":
            # For a fall back to TCP, whose queue of 1,024 values rejects most of a batch that fills GDR's buffer.
            variables["MC_TCP_MAX_QUEUED_TRANSFERS_PER_PEER"] = "65535"
        return variables

    def __init__(self, address: str, deadline_s: float) -> None:
        load_library()  # TransferQueue tries once, as it is imported
        super().__init__(address, deadline_s)
        self._counters: ClientCounters | None = None

    def client_counters(self) -> ClientCounters:
        store_class = importlib.import_module("mooncake.store").MooncakeDistributedStore
        self._counters = ClientCounters(store_class, self.deadline_s)
        return self._counters

    def host(self, config: Config, first: bool) -> Config:
        if not first or self.shares_storage(config):
            return config
        peer_to_peer = self._metadata_mode(config) == "p2p"
        master = start_master(self.address, not peer_to_peer, self.deadline_s)
        self.servers += master.servers
        return config | {
            "master_server_address": f"{self.address}:{master.rpc_port}",
            "metadata_server": _PEER_TO_PEER if peer_to_peer else f"{self.address}:{master.metadata_port}",
            "tqperf_metrics": f"http://{self.address}:{master.metrics_port}/metrics",
            "tqperf_warnings": master.warnings,
        }

    def open(self, config: Config, token: str, first: bool) -> None:
        # Despite its name it binds nothing. Without it, a client announces the host's first interface.
        announced = os.environ.setdefault("MC_TCP_BIND_ADDRESS", self.address)
        named = re.sub(r"^([^:]*):\d+$", r"\1", config.get("local_hostname") or self.address)
        of_ray = open_listeners(os.getpid())
        try:
            with self._counters.serving() if self._counters else contextlib.nullcontext():
                super().open(config, token, first)
        finally:
            confine(os.getpid(), open_listeners(os.getpid()) - of_ray, {announced, named})
        if self._counters:
            self._counters.start(self.storage_client._store, announced, bool(open_ports()))
        # TransferQueue would register its staging buffer in the first call, and ignore a failure.
        if set_up := getattr(getattr(self.storage_client, "_gdr_staging", None), "lazy_init", None):
            set_up(SimpleNamespace(register_buffer=self._register_staging))

    def _register_staging(self, address: int, size: int) -> None:
        if code := self.storage_client._store.register_buffer(address, size):
            raise MeasurementError(
                f"Mooncake cannot register GDR's staging buffer of {format_bytes(size)} (code {code}). It needs the "
                "kernel module nvidia_peermem, or WITH_NVIDIA_PEERMEM=0 and DMA-BUF, and a GPU whose BAR1 holds "
                "gdr_staging_buffer_mb."
            )

    def observed_path(self) -> Path:
        """Mooncake takes TCP when it finds no adapter, and TransferQueue the host path when CUDA is not up."""
        client = self.storage_client
        gdr = getattr(client, "_gdr_staging", None) is not None
        mode = self._metadata_mode(self.config | {"metadata_server": client.metadata_server})
        transport = "rdma" if open_ports() else "tcp"
        if mode == "http":
            query = urllib.parse.urlencode({"key": f"mooncake/ram/{client._store.get_hostname()}"})
            transport = json.loads(_fetch(f"{client.metadata_server}?{query}", self.deadline_s))["protocol"]
        return Path(transport, gdr, mode, ports_gbit_per_s())

    def storage_counter(self, keys: Sequence[str], partition: str, fields: Sequence[str]) -> Callable[[], int]:
        if "tqperf_metrics" not in self.config:
            return super().storage_counter(keys, partition, fields)
        return self._objects_at_master

    def master_counts(self) -> dict[str, float]:
        metrics = _fetch(self.config["tqperf_metrics"], self.deadline_s) if "tqperf_metrics" in self.config else ""
        counters = re.findall(r"^master_(?!ping)(\w+_(?:requests|items))_total (\S+)$", metrics, re.MULTILINE)
        return {name: float(value) for name, value in counters}

    def count_existing(self, objects: list[str]) -> int:
        answers = self.storage_client._store.batch_is_exist(objects)
        if min(answers) < 0:
            raise MeasurementError(f"The Mooncake master does not answer (code {min(answers)}).")
        return int(sum(answers))

    def explain(self, error: str) -> str | None:
        if re.search(r"error codes \[[^]]*-200\b", error):
            return "the Mooncake segments are full. Raise global_segment_size, or remove it to have it sized"
        return None

    def close(self) -> None:
        # `tq.close` can empty the whole master. The controller ends with the writer anyway.
        self.tq.get_client().close()

    def _objects_at_master(self) -> int:
        metrics = _fetch(self.config["tqperf_metrics"], self.deadline_s)
        count = re.search(r"^master_key_count\S* (\S+)$", metrics, re.MULTILINE)
        return int(float(count[1])) if count else 0


def load_library() -> None:
    """The CUDA wheels name libcudart without a path, and so find it only once it is loaded."""
    for folder in sys.path:
        for runtime in glob.glob("nvidia/*/lib/libcudart.so.*", root_dir=folder):
            ctypes.CDLL(f"{folder or '.'}/{runtime}")
    try:
        importlib.import_module("mooncake.store")
    except ImportError as error:
        if "libcudart" not in str(error):
            raise
        for module in ("torch", "mooncake.store"):  # a torch from conda knows where its own is
            importlib.import_module(module)


def _fetch(url: str, deadline_s: float) -> str:
    try:
        return fetch_page(url, deadline_s)
    except OSError as error:
        raise MeasurementError(f"The Mooncake master does not answer at {url}: {error}") from error
