"""One module per backend. Importing them loads neither torch nor TransferQueue, so the driver stays light."""

from tqperf.bench.backends.base import Backend
from tqperf.bench.backends.mooncake import Mooncake
from tqperf.bench.backends.ray_objects import RayObjects
from tqperf.bench.backends.ray_store import RayStore
from tqperf.bench.backends.simple import SimpleStorage
from tqperf.bench.backends.yuanrong import Yuanrong

BY_NAME: dict[str, type[Backend]] = {
    backend.name: backend for backend in (SimpleStorage, Mooncake, Yuanrong, RayStore, RayObjects)
}
