"""The peer of run_overhead.py: Ray, one backend and the four operations, with nothing else.

Usage: bare_run.py SimpleStorage|MooncakeStore ITERATIONS
"""

import contextlib
import os
import sys
import tempfile
from importlib import resources
from pathlib import Path

from tqperf.cluster.child import Child, accepts, free_ports

# The same settings that tqperf gives its embedded Ray, so that neither side starts idle workers.
from tqperf.cluster.connection import EMBEDDED_ENV

SAMPLES, FIELDS, LENGTH = 1024, 9, 8192
KEYS = [f"sample_{index}" for index in range(SAMPLES)]


class Client:
    def __init__(self):
        import transfer_queue

        self.tq = transfer_queue

    def open(self, config):
        from omegaconf import OmegaConf

        self.tq.init(OmegaConf.create(config))

    def prepare(self):
        import torch
        from tensordict import TensorDict

        self.data = TensorDict({f"field_{n}": torch.ones(SAMPLES, LENGTH) for n in range(FIELDS)}, batch_size=SAMPLES)

    def put(self):
        self.tq.kv_batch_put(KEYS, "bare", self.data)

    def list(self):
        self.tq.kv_list("bare")

    def get(self):
        self.tq.kv_batch_get(KEYS, "bare")

    def clear(self):
        self.tq.kv_clear(KEYS, "bare")


def start_master(stack):
    rpc, metrics, metadata = ports = free_ports(3)
    flags = [f"--rpc_port={rpc}", f"--metrics_port={metrics}", f"--http_metadata_server_port={metadata}"]
    program = str(resources.files("mooncake") / "mooncake_master")
    master = stack.enter_context(Child("master", [program, "--enable_http_metadata_server=true", *flags]))
    master.wait_until(lambda: all(accepts("127.0.0.1", port) for port in ports), 30)
    addresses = {"master_server_address": f"127.0.0.1:{rpc}", "metadata_server": f"127.0.0.1:{metadata}"}
    return addresses | {"auto_init": False, "global_segment_size": 512 * 2**20}


def main(backend, iterations):
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory())
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(EMBEDDED_ENV, HOME=home, TMPDIR=home, MC_TCP_BIND_ADDRESS="127.0.0.1")
        import ray

        ray.init(num_cpus=4, include_dashboard=False, log_to_driver=False)
        stack.callback(ray.shutdown)
        writer, reader = (ray.remote(num_cpus=0)(Client).remote() for _ in range(2))
        config = {"backend": {"storage_backend": backend, backend: start_master(stack) if "Moon" in backend else {}}}
        for client in (writer, reader):
            ray.get(client.open.remote(config))
        ray.get(writer.prepare.remote())
        for _ in range(iterations):
            for call in (writer.put, reader.list, reader.get, writer.clear):
                ray.get(call.remote())


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
