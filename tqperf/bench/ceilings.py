"""How fast the hardware moves bytes with nothing in the way: the best of a few plain copies.

Once in a run, the writer times plain copies of 128 MiB and keeps the best of four: memory to memory on one thread, one
TCP stream to the reader, and with an accelerator, pinned copies both ways. Reports show the rates of `transfer`, `d2h`
and `h2d` as a share of these. `transfer` is held against the memory copy for shared memory, and against the TCP stream
for TCP, ZeroMQ and a Ray GET from another node. A share explains a stage only where its cost goes with the bytes. A
backend that uses several streams, or keeps part of the data local, can pass 100%.

Mooncake's bytes take several paths at once. The bytes of each are held against that path's own ceiling: the memory copy
within a process, and the TCP stream only if that stayed on the host or crossed a link as they did. The path that is
nearest to its ceiling is shown, and named in `shares[].path`.

RDMA's ceiling is not timed. It is the rate that the ports in use state, so it includes the protocol's overhead, and
PCIe or NUMA placement may set a lower one. Where a port states none, there is no share.
"""

import socket
import threading
import time
from collections.abc import Callable

import numpy as np
import torch

from tqperf.bench.devices import Device
from tqperf.results.rows import Ceiling
from tqperf.units import MIB, gbit_per_s

_BYTES = 128 * MIB  # beyond the caches of most processors
_REPEATS = 4  # the first also pays for page faults and slow start
_DEADLINE_S = 60


def memory_copy(address: str) -> Ceiling:
    source, target = np.ones(_BYTES, np.uint8), np.empty(_BYTES, np.uint8)
    return _best("memcpy", address, address, lambda: np.copyto(target, source))


def pinned_copies(device: Device, address: str) -> list[Ceiling]:
    if not device.is_accelerator:
        return []
    host = torch.empty(_BYTES, dtype=torch.uint8).pin_memory()
    remote = host.to(device.torch_name)

    def copy(target: torch.Tensor, source: torch.Tensor) -> None:
        target.copy_(source, non_blocking=True)
        device.synchronize()

    return [
        _best("d2h", address, address, lambda: copy(host, remote)),
        _best("h2d", address, address, lambda: copy(remote, host)),
    ]


class StreamSink:
    """Accepts one connection, and answers each full batch of bytes with one byte."""

    def __init__(self, address: str) -> None:
        self._listener = socket.create_server((address, 0))
        self._listener.settimeout(_DEADLINE_S)
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._drain, daemon=True).start()

    def _drain(self) -> None:
        buffer = bytearray(4 * MIB)
        with self._listener, self._listener.accept()[0] as connection:
            connection.settimeout(_DEADLINE_S)
            received = 0
            while count := connection.recv_into(buffer):
                received += count
                if received % _BYTES == 0:
                    connection.sendall(b".")


def tcp_stream(source: str, target: str, port: int) -> Ceiling:
    data = bytes(4 * MIB)
    with socket.create_connection((target, port), _DEADLINE_S) as connection:

        def send() -> None:
            for _ in range(_BYTES // len(data)):
                connection.sendall(data)
            if not connection.recv(1):
                raise ConnectionError("the receiver closed the stream early")

        return _best("tcp", source, target, send)


def _best(kind: str, source: str, target: str, copy: Callable[[], object]) -> Ceiling:
    times = []
    for _ in range(_REPEATS):
        start = time.perf_counter()
        copy()
        times.append(time.perf_counter() - start)
    return Ceiling(kind=kind, bytes=_BYTES, gbit_per_s=gbit_per_s(_BYTES, min(times)), source=source, target=target)
