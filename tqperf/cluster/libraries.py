"""A variant's own versions of libraries. They go before the installed ones on its path, and nothing is installed.

A library is `NAME==VERSION` or the path of a wheel, of up to 2 GiB unpacked. pip fetches it once, without its
dependencies, for the driver's Python and platform. It is cached and copied like TransferQueue, so your environment
stays as it is. Ray cannot be named, a library that the clients do not load is refused, and preflight checks the
installed ones. Sides with other libraries are judged by time, and their processes are not forked, so allow a longer
budget.
"""

import hashlib
import io
import re
import sys
import sysconfig
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from tqperf.cluster.sources import Source, installed_archive
from tqperf.errors import InputError
from tqperf.folders import home
from tqperf.units import GIB, format_bytes

_PINNED = re.compile(r"([A-Za-z0-9][\w.-]{0,99}) *== *(\d[\w.+!]{0,49})")
_MOST_BYTES = 2 * GIB
_NOT_HERE = {
    "ray": "Ray must be the cluster's own",
    "tqperf": "it is what measures",
    "transferqueue": "the key `transferqueue` chooses its version",
}


def fetch_library(requested: str) -> Source:
    """`requested` is NAME==VERSION or the path of a wheel. What the library depends on stays as it is installed."""
    wheel = Path(requested).expanduser()
    if pinned := _PINNED.fullmatch(requested.strip()):
        name, requirement = pinned[1], f"{pinned[1]}=={pinned[2]}"
        identity = requirement.lower()
    elif requested.endswith(".whl") and wheel.is_file():
        name, requirement = wheel.name.partition("-")[0], str(wheel.resolve())
        with wheel.open("rb") as content:
            identity = hashlib.file_digest(content, "sha256").hexdigest()[:20]
    else:
        raise InputError(f"The library '{requested:.300}' is neither NAME==VERSION nor an existing wheel.")
    if reason := _NOT_HERE.get(name.lower()):
        raise InputError(f"{name} cannot be among a variant's libraries: {reason}.")
    cached = home("libraries", f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}", f"{identity}.zip")
    return Source(installed_archive(requirement, _zipped, cached))


def unused_libraries(folders: Mapping[str, Sequence[str]], _: object) -> list[str]:
    """Run inside a client. Those of which it has loaded no module; `folders` is by library."""
    files = [str(vars(module).get("__file__")) for module in list(sys.modules.values()) if hasattr(module, "__dict__")]
    return [name for name, own in folders.items() if not any(file.startswith(tuple(own)) for file in files)]


def _zipped(folder: Path) -> bytes:
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    if (size := sum(file.stat().st_size for file in files)) > _MOST_BYTES:
        raise InputError(f"A library has {format_bytes(size)}, and the limit is {format_bytes(_MOST_BYTES)}.")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file in files:
            entry = zipfile.ZipInfo(str(file.relative_to(folder)))
            entry.external_attr = file.stat().st_mode << 16  # Mooncake's master is a program
            archive.writestr(entry, file.read_bytes())
    return buffer.getvalue()
