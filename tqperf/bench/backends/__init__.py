"""One module per backend. Importing them loads neither torch nor TransferQueue, so the driver stays light.

Each backend has its own transport, and some need a server, which tqperf starts:

- `SimpleStorage`. What tqperf starts: Nothing: TransferQueue creates its storage units. Transport: `zmq`.
- `MooncakeStore`. What tqperf starts: A fresh `mooncake_master` on free ports of the writer's node, for each round.
  Transport: `tcp` or `rdma`.
- `Yuanrong`. What tqperf starts: A datasystem worker on each client's node. Needs the `yuanrong` extra. Transport:
  `shm` to the node's worker.
- `RayStore`. What tqperf starts: Nothing: TransferQueue keeps a Ray reference to each value. Needs the `raystore`
  extra. Its clients never import Yuanrong, beside which NIXL aborts. Transport: `nixl`.
- `Ray`. What tqperf starts: An actor that keeps the references from `ray.put`. Transport: `ray`.
"""

from tqperf.bench.backends.base import Backend
from tqperf.bench.backends.mooncake import Mooncake
from tqperf.bench.backends.ray_objects import RayObjects
from tqperf.bench.backends.ray_store import RayStore
from tqperf.bench.backends.simple import SimpleStorage
from tqperf.bench.backends.yuanrong import Yuanrong

BY_NAME: dict[str, type[Backend]] = {
    backend.name: backend for backend in (SimpleStorage, Mooncake, Yuanrong, RayStore, RayObjects)
}
