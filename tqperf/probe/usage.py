"""What an operation cost its process, the other processes of its node, and that node's link.

Each call records the CPU time and resident memory of the clients, the controller, the units and Mooncake's master, and
the garbage collection pauses of the caller and of the servers that it asked. CPU time is all that a process used during
the call, whoever it was for. On another node it is read from the driver, and so covers a few milliseconds more.
"""

import contextlib
import ctypes
import os
import resource
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import psutil

from tqperf.probe.operation import Usage

SYSFS = Path("/sys/class")
_DATA_COUNTERS = ("port_xmit_data", "port_rcv_data")  # in words of four bytes


class Meter:
    """An instrument. `address` is the node's, and picks the network interface. Make it once the backend is open."""

    def __init__(self, address: str) -> None:
        self._interface, self._ports = _interface(address), open_ports()

    def start(self, kind: str) -> None:
        self._peak_was_reset = False
        with contextlib.suppress(OSError):  # some sandboxes do not allow it
            Path("/proc/self/clear_refs").write_text("5")
            self._peak_was_reset = True
        self._link = self._link_bytes()
        self._before = resource.getrusage(resource.RUSAGE_SELF)

    def stop(self) -> None:
        before, after = self._before, resource.getrusage(resource.RUSAGE_SELF)
        status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
        link = self._link_bytes()
        self._usage = Usage(
            cpu_s=after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime,
            minor_faults=after.ru_minflt - before.ru_minflt,
            major_faults=after.ru_majflt - before.ru_majflt,
            rss_bytes=int(status["VmRSS"].split()[0]) * 1024,
            peak_rss_bytes=int(status["VmHWM"].split()[0]) * 1024 if self._peak_was_reset else None,
            link_bytes=None if link is None or self._link is None else link - self._link,
        )

    def drain(self) -> dict[str, Any]:
        return {"usage": self._usage}

    def _link_bytes(self) -> int | None:
        if self._ports:  # RDMA bypasses the interface's counters
            words = [_number(port / "counters" / name) for port in self._ports for name in _DATA_COUNTERS]
            return None if None in words else 4 * int(sum(filter(None, words)))
        if self._interface is None:
            return None
        counters = psutil.net_io_counters(pernic=True)[self._interface]
        return counters.bytes_sent + counters.bytes_recv


class Neighbours:
    """An instrument for processes of this node, by name. One that has ended is left out."""

    def __init__(self, pids: Mapping[str, int]) -> None:
        self._pids = pids

    def start(self, kind: str) -> None:
        self._before = cpu_times(self._pids)

    def stop(self) -> None:
        self._after = cpu_times(self._pids)

    def drain(self) -> dict[str, Any]:
        return {"cpu_by_process_s": risen(self._before, self._after), "rss_by_process_bytes": memory(self._pids)}


class Counters:
    """An instrument for the counters of Mooncake's master."""

    def __init__(self, read: Callable[[], Mapping[str, float]]) -> None:
        self._read = read

    def start(self, kind: str) -> None:
        self._before = self._read()

    def stop(self) -> None:
        self._after = self._read()

    def drain(self) -> dict[str, Any]:
        return {"master_counts": {name: round(rise) for name, rise in risen(self._before, self._after).items() if rise}}


def cpu_times(pids: Mapping[str, int]) -> dict[str, float]:
    times = {}
    for name, pid in pids.items():
        with contextlib.suppress(OSError):
            # The clock that clock_getcpuclockid(3) gives. /proc counts in ticks of 10 ms.
            times[name] = time.clock_gettime(~pid << 3 | 2)
    return times


def memory(pids: Mapping[str, int]) -> dict[str, int]:
    sizes = {}
    for name, pid in pids.items():
        with contextlib.suppress(OSError):
            sizes[name] = int(Path(f"/proc/{pid}/statm").read_bytes().split()[1]) * resource.getpagesize()
    return sizes


def costs(pids: Mapping[str, int], _: object) -> tuple[dict[str, float], dict[str, int]]:
    return cpu_times(pids), memory(pids)


def trim_heap(_: object) -> None:
    """Whether glibc keeps freed buffers is a matter of chance that lasts for a whole start, and moves a PUT by 20%."""
    ctypes.CDLL(None).malloc_trim(0)


def risen(before: Mapping[str, float], after: Mapping[str, float]) -> dict[str, float]:
    return {name: value - before[name] for name, value in after.items() if name in before}


def open_ports() -> list[Path]:
    """The folders of the RDMA ports that this process uses. Mooncake opens the same port of each adapter."""
    adapters = set()
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            target = os.readlink(f"/proc/self/fd/{descriptor}")
            if "/infiniband/uverbs" in target:
                adapters.add((SYSFS / "infiniband_verbs" / Path(target).name / "ibdev").read_text().strip())
    return [SYSFS / "infiniband" / name / "ports" / os.environ.get("MC_IB_PORT", "1") for name in sorted(adapters)]


def ports_gbit_per_s() -> float | None:
    """The rate that those ports state, together."""
    rates = [_number(port / "rate") for port in open_ports()]
    return sum(filter(None, rates)) if rates and all(rates) else None


def _number(file: Path) -> float | None:
    """Soft-RoCE has no byte counters, and those of some adapters read `N/A (no PMA)`."""
    try:
        return float(file.read_text().partition(" ")[0])
    except (OSError, ValueError):
        return None


def _interface(address: str) -> str | None:
    for name, addresses in psutil.net_if_addrs().items():
        if name != "lo" and any(entry.address == address for entry in addresses):
            return name
    return None
