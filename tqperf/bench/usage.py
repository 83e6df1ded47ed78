"""What an operation cost its process and its node's link."""

import contextlib
import resource
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Usage:
    cpu_s: float
    minor_faults: int
    major_faults: int
    rss_bytes: int
    peak_rss_bytes: int | None
    link_bytes: int | None


class Meter:
    """Starts counting when it is made. `address` is the node's, and picks the network interface."""

    def __init__(self, address: str) -> None:
        self._interface = _interface(address)
        self._peak_was_reset = False
        with contextlib.suppress(OSError):  # some sandboxes do not allow it
            Path("/proc/self/clear_refs").write_text("5")
            self._peak_was_reset = True
        self._link = self._link_bytes()
        self._before = resource.getrusage(resource.RUSAGE_SELF)

    def read(self) -> Usage:
        before, after = self._before, resource.getrusage(resource.RUSAGE_SELF)
        status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
        link = self._link_bytes()
        return Usage(
            cpu_s=after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime,
            minor_faults=after.ru_minflt - before.ru_minflt,
            major_faults=after.ru_majflt - before.ru_majflt,
            rss_bytes=int(status["VmRSS"].split()[0]) * 1024,
            peak_rss_bytes=int(status["VmHWM"].split()[0]) * 1024 if self._peak_was_reset else None,
            link_bytes=None if link is None or self._link is None else link - self._link,
        )

    def _link_bytes(self) -> int | None:
        # RDMA bypasses the interface's counters. The adapter's count in units of four bytes.
        ports = list(Path("/sys/class/infiniband").glob("*/ports/*/counters/port_*_data"))
        if self._interface is None and not ports:
            return None
        total = sum(4 * int(counter.read_text()) for counter in ports)
        if self._interface is not None:
            counters = psutil.net_io_counters(pernic=True)[self._interface]
            total += counters.bytes_sent + counters.bytes_recv
        return total


def _interface(address: str) -> str | None:
    for name, addresses in psutil.net_if_addrs().items():
        if name != "lo" and any(entry.address == address for entry in addresses):
            return name
    return None
