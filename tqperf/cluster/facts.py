"""What a node has. This module travels to each node by value and uses the standard library alone, so that it can
report on a node that lacks tqperf.
"""

import contextlib
import hashlib
import os
import platform
import resource
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterable, Mapping
from importlib import metadata, util
from itertools import takewhile
from pathlib import Path
from typing import Any

_MODULES = ("tqperf", "torch", "tensordict", "transfer_queue", "numpy", "psutil", "omegaconf", "packaging")
# What TransferQueue and its backends import, each with the distributions that may hold it.
_LIBRARIES = {
    **{name: (name, [name]) for name in ("ray", "torch", "tensordict", "numpy", "msgspec", "omegaconf", "psutil")},
    "pyzmq": ("zmq", ["pyzmq"]),
    "cloudpickle": ("cloudpickle", ["cloudpickle"]),
    "prometheus_client": ("prometheus_client", ["prometheus_client"]),
    "mooncake": ("mooncake", [f"mooncake-transfer-engine{flavour}" for flavour in ("", "-non-cuda", "-cuda13")]),
    "yuanrong": ("yr", ["openyuanrong-datasystem"]),
    "nixl": ("nixl", ["nixl"]),
}
_LONGEST_READ = 1 << 20  # a larger file is native code, whose build id stands at its start
VISIBLE_DEVICES = {"GPU": "CUDA_VISIBLE_DEVICES", "NPU": "ASCEND_RT_VISIBLE_DEVICES"}
ROOT = Path("/")  # of the kernel's files on devices
_VARIABLES = ("MC_", "TQ_", "WITH_NVIDIA_PEERMEM", "MALLOC_", "GLIBC_TUNABLES", "PYTHONMALLOC", "LD_PRELOAD")
_CAP_IPC_LOCK = 1 << 14


def gather(checks: Mapping[str, str], deadline_s: float | None = None) -> dict[str, Any]:
    """`checks` maps names to Python statements. Each runs in a child process, since a bad library can crash it.

    `deadline_s` is for each child process.
    """
    total, available = _memory()
    listing = _nvidia_smi(deadline_s, "--query-gpu=name,uuid,memory.free", "--format=csv,noheader,nounits")
    gpus = [line.rsplit(", ", 2) for line in listing.splitlines()]
    npus = len(list(ROOT.glob("dev/davinci[0-9]*")))
    visible = {"GPU": _visible("GPU", len(gpus)), "NPU": _visible("NPU", npus)}
    adapters = _adapters()
    cpu_models = [
        line.partition(":")[2].strip() for line in _read("/proc/cpuinfo").splitlines() if "model name" in line
    ]
    return {
        "hostname": socket.gethostname(),
        "cpu_model": cpu_models[0] if cpu_models else platform.machine(),
        "cpu_count": len(os.sched_getaffinity(0)),
        "memory_bytes": total,
        "available_bytes": available,
        "load": os.getloadavg()[0],
        "lockable_bytes": _lockable_bytes(),
        "gpus": [gpu[0] for gpu in gpus],
        "gpu_free_bytes": _gpu_free_bytes(gpus, visible["GPU"]),
        "peer_memory": _peer_memory(),
        "npus": npus,
        "visible": {kind: len(names) for kind, names in visible.items()},
        "adapters": sorted({port["adapter"] for port in adapters if "ACTIVE" in port["state"]}),
        "topology": {"adapter_ports": adapters, "nvidia_smi": _nvidia_smi(deadline_s, "topo", "-m") if gpus else None},
        "versions": _versions(),
        "contents": _contents(),
        "installation": (sys.executable, getattr(util.find_spec("tqperf"), "origin", None)),
        "variables": {name: value for name, value in os.environ.items() if name.startswith(_VARIABLES)},
        "missing_modules": [name for name in _MODULES if util.find_spec(name) is None],
        "failed_checks": {name: fault for name, code in checks.items() if (fault := _try(code, deadline_s))},
    }


def content_digest(files: Iterable[tuple[str, bytes]]) -> str:
    """Tells one package from another, wherever it lies and whatever its version says. Names are from its folder on."""
    each = sorted((name, hashlib.sha1(content).hexdigest()) for name, content in files if "__pycache__" not in name)
    return hashlib.sha1(repr(each).encode()).hexdigest()[:12]


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""


def _memory() -> tuple[int, int]:
    """Total and available bytes, within the container's limit if there is one."""
    info = {line.split(":")[0]: int(line.split()[1]) * 1024 for line in _read("/proc/meminfo").splitlines()}
    total, available = info["MemTotal"], info["MemAvailable"]
    for folder, limit_file, used_key in (("", "memory.max", "anon"), ("memory", "memory.limit_in_bytes", "total_rss")):
        limit = _read(Path("/sys/fs/cgroup", folder, limit_file))
        if limit.isdigit() and int(limit) < total:
            usage = dict(line.split() for line in _read(Path("/sys/fs/cgroup", folder, "memory.stat")).splitlines())
            total, available = int(limit), min(available, int(limit) - int(usage.get(used_key, 0)))
    return total, available


def _nvidia_smi(deadline_s: float | None, *arguments: str) -> str:
    if not shutil.which("nvidia-smi"):
        return ""
    try:
        return subprocess.check_output(["nvidia-smi", *arguments], text=True, timeout=deadline_s).strip()
    except subprocess.SubprocessError:
        return ""


def _visible(kind: str, count: int) -> list[str]:
    """The devices that this process may use. The driver stops reading the list at an entry that names none."""
    numbers = [str(number) for number in range(count)]
    listed = map(str.strip, os.environ.get(VISIBLE_DEVICES[kind], ",".join(numbers)).split(","))
    return list(takewhile(lambda name: name in numbers or name.startswith(("GPU-", "MIG-")), listed))[:count]


def _gpu_free_bytes(gpus: list[list[str]], visible: list[str]) -> list[int]:
    """Empty where it is not told, as with MIG. Ray may hide every GPU from this task, and then all of them count."""
    uuids = tuple(name for name in visible if not name.isdigit())
    free = [
        gpu[-1] for number, gpu in enumerate(gpus) if not visible or str(number) in visible or gpu[1].startswith(uuids)
    ]
    return [int(mib) << 20 for mib in free] if all(map(str.isdigit, free)) else []


def _peer_memory() -> bool | None:
    """None in a sandbox that does not show the kernel's modules."""
    modules = {folder.name for folder in ROOT.glob("sys/module/*")}
    return bool(modules & {"nvidia_peermem", "nv_peer_mem"}) if modules else None


def _lockable_bytes() -> int | None:
    """None without a limit. A capability that holds only in a user namespace does not lift it."""
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    capabilities = int(_read(ROOT / "proc/self/status").partition("CapEff:")[2].split()[0], 16)
    outermost = _read(ROOT / "proc/self/uid_map").split() in ([], ["0", "0", "4294967295"])
    return None if limit == resource.RLIM_INFINITY or (capabilities & _CAP_IPC_LOCK and outermost) else limit


def _adapters() -> list[dict[str, Any]]:
    accessible = {
        _read(verbs / "ibdev")
        for verbs in ROOT.glob("sys/class/infiniband_verbs/uverbs*")
        if os.access(ROOT / "dev/infiniband" / verbs.name, os.R_OK | os.W_OK)
    }
    return [
        {
            "adapter": port.parents[1].name,
            "port": port.name,
            "numa_node": _read(port.parents[1] / "device/numa_node"),
            **{name: _read(port / name) for name in ("state", "rate", "link_layer")},
            "accessible": port.parents[1].name in accessible,
            # An empty entry is unreadable or all zeros, but for InfiniBand's subnet prefix in its first half.
            "has_gid": any(_read(gid)[20:].strip("0:") for gid in port.glob("gids/*")),
        }
        for port in sorted(ROOT.glob("sys/class/infiniband/*/ports/*"))
    ]


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "libc": platform.libc_ver()[1], "kernel": platform.release()}
    wanted = {"tqperf": ["tqperf"], "prefect": ["prefect"]} | {name: own for name, (_, own) in _LIBRARIES.items()}
    for name, distributions in wanted.items():
        for distribution in distributions:
            for installed in metadata.distributions(name=distribution):
                found.setdefault(name, installed.version)
    return found


def _contents() -> dict[str, str]:
    """A library that was built again or edited keeps its version."""
    found = {}
    for name, (module, _) in (_LIBRARIES | {"transferqueue": ("transfer_queue", [])}).items():
        if (spec := util.find_spec(module)) and spec.submodule_search_locations:
            found[name] = content_digest(_files(spec.submodule_search_locations[0], whole=name == "transferqueue"))
    return found


def _files(folder: str, whole: bool) -> Iterable[tuple[str, bytes]]:
    """Unless `whole`, only what holds code."""
    for parent, _, names in os.walk(folder):
        for name in names:
            if whole or name.endswith(".py") or ".so" in name or "." not in name:
                with contextlib.suppress(OSError), open(path := os.path.join(parent, name), "rb") as file:
                    yield path[len(folder) + 1 :], file.read(-1 if whole else _LONGEST_READ)


def _try(code: str, deadline_s: float | None) -> str | None:
    try:
        done = subprocess.run([sys.executable, "-Pc", code], capture_output=True, text=True, timeout=deadline_s)
    except subprocess.TimeoutExpired:
        return f"no answer within startup_deadline_s, {deadline_s:g} s"
    return (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1] if done.returncode else None
