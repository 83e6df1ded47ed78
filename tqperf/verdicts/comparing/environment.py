"""What differs between two measurements besides their times, and so what a difference in time can be blamed on.

A step is the `host`'s if these are the same on the night before it and on the first two nights at the new level. Two
are needed, since one slow night just before a true change would pass for its start.

- The TransferQueue under test. Judged by: The content of its package, whatever its version or commit. In runs that
  recorded no content: Its release or commit. A folder without a commit, or with edits, counts as changed.
- Its libraries: Python, libc, Ray, torch, tensordict, NumPy, pyzmq, msgspec, cloudpickle, OmegaConf, psutil,
  prometheus_client and the backend's own. Judged by: Version, and the content of their code. In runs that recorded no
  content: Their versions.
- Variables that the nodes pass on. Judged by: `MC_*`, `TQ_*`, `MALLOC_*`, `GLIBC_TUNABLES`, `PYTHONMALLOC`,
  `LD_PRELOAD`. In runs that recorded no content: `MC_*`, `TQ_*`.

The kernel belongs to the host. A variant whose `env` sets `PYTHONPATH`, `LD_PRELOAD` or `LD_LIBRARY_PATH` loads code
that is not recorded, and always counts as changed. `tqperf compare` follows the same rules, and adds the settings that
start a series.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from tqperf.redaction import redact, redact_variables
from tqperf.results.rows import Subject
from tqperf.results.run import Manifest
from tqperf.suites.references import RELEASE
from tqperf.suites.schema import INSTALLED, RL_STEP, STREAM
from tqperf.units import GIB
from tqperf.verdicts.compare import Difference

# What changes a cell's time besides its variant. For an imported file that is its format.
SUITE_SETTINGS = ("warmup", "iterations", "rounds", "probes", "seed", "format")
CONTENT = "TransferQueue's content"
_NO_LIBRARIES = ("kernel", "prefect", "tqperf")  # the host's, and the method's
_OF_ONE_BACKEND = {"mooncake": "MooncakeStore", "yuanrong": "Yuanrong", "nixl": "RayStore"}
_LOADS_OTHER_CODE = {"PYTHONPATH", "LD_PRELOAD", "LD_LIBRARY_PATH"}  # whose content is not recorded


@dataclass(frozen=True)
class Build:
    """One variant of one run."""

    run: Manifest
    variant: str
    version: str | None  # of TransferQueue, as its processes reported it
    commit: str | None

    @classmethod
    def of(cls, run: Manifest, variant: str, seen: Subject) -> "Build":
        return cls(run, variant, seen.tq_version, seen.tq_commit)

    @property
    def requested(self) -> Mapping[str, Any]:
        return (self.run.suite.get("variants") or {}).get(self.variant) or {}

    @property
    def content(self) -> str | None:
        digest: str | None = (self.run.environment.get("under_test") or {}).get(self.variant)
        return digest

    @property
    def is_named(self) -> bool:
        """Whether its version and commit tell its content."""
        source = self.requested.get("transferqueue") or INSTALLED
        if self.commit:
            return not self.commit.endswith("-dirty")
        return bool(self.version and (source == INSTALLED or RELEASE.fullmatch(source)))


def is_unchanged(a: Build, b: Build) -> bool:
    """Whether the code under test, its libraries and the settings are known to be the same."""
    if not all(each.requested and each.run.environment.get("versions") for each in (a, b)):
        return False
    if any(_LOADS_OTHER_CODE & set(each.requested.get("env") or ()) for each in (a, b)):
        return False
    if a.content and b.content:
        same_code = a.content == b.content
    else:
        same_code = a.is_named and b.is_named and (a.version, a.commit) == (b.version, b.commit)
    alike = all(a.requested.get(key) == b.requested.get(key) for key in ("backend", "device"))
    if not alike or not (same_code or a.requested.get("backend") == "Ray"):
        return False
    return not setting_differences(a.run, a.variant, b.run, b.variant) and not library_differences(a, b)


def library_differences(a: Build, b: Build) -> list[Difference]:
    """In the libraries that this backend loads, and the variables that they inherit. A reference shares those."""
    unused = [name for name, backend in _OF_ONE_BACKEND.items() if a.requested.get("backend") not in (None, backend)]
    libraries = _library_differences(a.run.environment, b.run.environment, [*_NO_LIBRARIES, *unused])
    return libraries + _differences(*(_variables(each.run.environment) for each in (a, b)))


def content_differences(a: Build, b: Build) -> list[Difference]:
    """Where only the content tells two TransferQueues apart."""
    if a.content and b.content and a.content != b.content and (a.version, a.commit) == (b.version, b.commit):
        return [Difference(CONTENT, a.content, b.content)]
    return []


def machines(environment: Mapping[str, Any], nodes: Mapping[str, str]) -> list[dict[str, Any]]:
    """The hardware that ran the processes in `nodes`, or all of it. Addresses change, so they are left out."""
    hardware = environment.get("hardware") or {}
    used = [hardware[node] for node in nodes.values() if node in hardware] or hardware.values()
    return [dict(_rounded(*item) for item in machine.items()) for machine in used if isinstance(machine, Mapping)]


def method(forked: bool, in_turns: bool, multiplied: bool = False) -> str:
    """Each can move some times by a tenth. A run that does not say did none."""
    starts = "forked" if forked else "fresh interpreters"
    order = "in turns" if in_turns else "one variant at a time"
    return f"{starts}, {order}, more small iterations" if multiplied else f"{starts}, {order}"


def environment_differences(a: Manifest, b: Manifest) -> list[Difference]:
    """Hardware, versions and variables. A run that recorded none of them differs from no other."""
    if not a.environment or not b.environment:
        return []
    hosts = _differences(_hardware_and_method(a.environment), _hardware_and_method(b.environment))
    variables = _differences(_variables(a.environment), _variables(b.environment))
    return [*hosts, *_library_differences(a.environment, b.environment), *variables]


def setting_differences(a: Manifest, a_variant: str, b: Manifest, b_variant: str) -> list[Difference]:
    """The suites' settings and the two variants' own configuration."""
    if "variants" not in a.suite or "variants" not in b.suite:
        return []
    return _differences(_settings(a, a_variant), _settings(b, b_variant))


def _rounded(name: str, value: Any) -> tuple[str, Any]:
    # The memory that a kernel reports moves by some megabytes from boot to boot.
    return ("memory", f"{value / GIB:.0f} GiB") if name == "memory_bytes" and value else (name, value)


def surroundings(environment: Mapping[str, Any]) -> dict[str, Any]:
    """Hardware, versions and variables under one name each."""
    return _hardware_and_method(environment) | (environment.get("versions") or {}) | _variables(environment)


def _hardware_and_method(environment: Mapping[str, Any]) -> dict[str, Any]:
    hardware = machines(environment, {})
    names = dict.fromkeys(name for machine in hardware for name in machine)
    kinds = {name: " or ".join(sorted({_spelled(machine.get(name)) for machine in hardware})) for name in names}
    kinds |= {"method": environment.get("method") or method(False, False)} if hardware else {}
    return kinds


def _variables(environment: Mapping[str, Any]) -> dict[str, str]:
    return redact_variables(environment.get("variables") or {})


def _library_differences(a: Mapping[str, Any], b: Mapping[str, Any], without: Collection[str] = ()) -> list[Difference]:
    """A library that only one run recorded is no known difference."""
    found: dict[str, Difference] = {}
    for part, label in (("contents", "{}'s content"), ("versions", "{}")):
        left, right = (each.get(part) or {} for each in (a, b))
        for name in left:
            if name in right and name not in without and left[name] != right[name]:
                found[name] = Difference(label.format(name), _spelled(left[name]), _spelled(right[name]))
    return list(found.values())


def _settings(manifest: Manifest, variant: str) -> dict[str, Any]:
    own, parts = redact(manifest.suite["variants"].get(variant) or {}), ("config", "settings", "env")
    nested = {f"{part}.{key}": value for part in parts for key, value in (own.get(part) or {}).items()}
    if libraries := (manifest.environment.get("libraries") or {}).get(variant):
        nested["libraries"] = [f"{name} ({digest:.8})" for name, digest in libraries.items()]
    switches = {name: bool(manifest.suite.get(name)) for name in ("trim_heap", "steady", "fork", "paired")}
    scripted = set(manifest.suite.get("scenario") or ()) & {RL_STEP, STREAM}
    step = {f"step.{key}": value for key, value in (manifest.suite.get("step") or {}).items() if scripted}
    return {name: manifest.suite.get(name) for name in SUITE_SETTINGS} | switches | step | nested


def _differences(a: Mapping[str, Any], b: Mapping[str, Any]) -> list[Difference]:
    names = dict.fromkeys([*a, *b])
    return [
        Difference(name, _spelled(a.get(name)), _spelled(b.get(name))) for name in names if a.get(name) != b.get(name)
    ]


def _spelled(value: Any) -> str:
    return (
        "not set" if value is None else ", ".join(map(str, value)) or "none" if isinstance(value, list) else str(value)
    )
