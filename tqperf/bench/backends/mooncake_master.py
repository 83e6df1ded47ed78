"""Starts a Mooncake master that listens on one address alone."""

import sys
from dataclasses import dataclass
from importlib import resources

from tqperf.cluster.child import Child, accepts, free_ports
from tqperf.cluster.listeners import confine, open_listeners
from tqperf.probe.stages import MASTER

# As releases 0.1.8 to 0.1.11 would start it: nothing expires and nothing is evicted.
_FLAGS = (
    "--client_ttl=30",
    "--default_kv_lease_ttl=999999",
    "--default_kv_soft_pin_ttl=999999",
    "--allow_evict_soft_pinned_objects=false",
    "--eviction_high_watermark_ratio=1.0",
    "--eviction_ratio=0.0",
)
_SLOWER_METADATA = (
    "The Mooncake master's metadata server listens on every interface, and this host does not let tqperf confine it "
    "({}). Mooncake's Python server runs in its place, with which the stage 'register' is slower. Set "
    "`metadata_server: P2PHANDSHAKE`, or allow pidfd_getfd (Docker: --cap-add SYS_PTRACE)."
)


@dataclass(frozen=True)
class Master:
    servers: list[Child]
    rpc_port: int
    metrics_port: int
    metadata_port: int
    warnings: list[str]


def start_master(address: str, with_metadata: bool, deadline_s: float) -> Master:
    rpc, metrics, metadata = free_ports(3)
    command = [str(resources.files("mooncake") / "mooncake_master"), *_FLAGS]
    command += [f"--rpc_address={address}", f"--rpc_port={rpc}"]
    command += [f"--metrics_host={address}", f"--metrics_port={metrics}"]

    def started(name: str, command: list[str], *ports: int) -> Child:
        server = Child(name, command)
        server.wait_until(lambda: all(accepts(address, port) for port in ports), deadline_s)
        return server

    if not with_metadata:
        return Master([started(MASTER, command, rpc, metrics)], rpc, metrics, metadata, [])
    # It ignores --http_metadata_server_host. It is still the one to measure, since every registration waits for it.
    serving = [*command, "--enable_http_metadata_server=true", f"--http_metadata_server_port={metadata}"]
    master = started(MASTER, serving, metadata)
    try:
        confine(master.pid, open_listeners(master.pid), [address])
    except OSError as error:
        master.stop()
        apart = [sys.executable, "-m", "mooncake.http_metadata_server", f"--host={address}", f"--port={metadata}"]
        servers = [
            started(MASTER, command, rpc, metrics),
            started("Mooncake metadata server", [*apart, "--log-level=ERROR"], metadata),
        ]
        return Master(servers, rpc, metrics, metadata, [_SLOWER_METADATA.format(error.strerror)])
    master.wait_until(lambda: accepts(address, rpc) and accepts(address, metrics), deadline_s)
    return Master([master], rpc, metrics, metadata, [])
