"""What differs between the surroundings of two runs."""

from collections.abc import Mapping
from typing import Any

from tqperf.redaction import redact, redact_variables
from tqperf.results.run import Manifest
from tqperf.units import GIB
from tqperf.verdicts.compare import Difference

# What changes a cell's time besides its variant. For an imported file that is its format.
SUITE_SETTINGS = ("warmup", "iterations", "rounds", "probes", "seed", "format")


def machines(environment: Mapping[str, Any], nodes: Mapping[str, str]) -> list[dict[str, Any]]:
    """The hardware that ran the processes in `nodes`, or all of it. Addresses change, so they are left out."""
    hardware = environment.get("hardware") or {}
    used = [hardware[node] for node in nodes.values() if node in hardware] or hardware.values()
    return [dict(_rounded(*item) for item in machine.items()) for machine in used if isinstance(machine, Mapping)]


def method(forked: bool, in_turns: bool) -> str:
    """Either moves some times by a tenth. A run that does not say did neither."""
    return f"{'forked' if forked else 'fresh interpreters'}, {'in turns' if in_turns else 'one variant at a time'}"


def environment_differences(a: Manifest, b: Manifest) -> list[Difference]:
    """Hardware, versions and variables. A run that recorded none of them differs from no other."""
    if not a.environment or not b.environment:
        return []
    return _differences(surroundings(a.environment), surroundings(b.environment))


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
    hardware = machines(environment, {})
    names = dict.fromkeys(name for machine in hardware for name in machine)
    kinds = {name: " or ".join(sorted({_spelled(machine.get(name)) for machine in hardware})) for name in names}
    kinds |= {"method": environment.get("method") or method(False, False)} if hardware else {}
    return {**kinds, **(environment.get("versions") or {}), **redact_variables(environment.get("variables") or {})}


def _settings(manifest: Manifest, variant: str) -> dict[str, Any]:
    own, parts = redact(manifest.suite["variants"].get(variant) or {}), ("config", "settings", "env")
    nested = {f"{part}.{key}": value for part in parts for key, value in (own.get(part) or {}).items()}
    trimming = {"trim_heap": bool(manifest.suite.get("trim_heap"))}
    return {name: manifest.suite.get(name) for name in SUITE_SETTINGS} | trimming | nested


def _differences(a: Mapping[str, Any], b: Mapping[str, Any]) -> list[Difference]:
    names = dict.fromkeys([*a, *b])
    return [
        Difference(name, _spelled(a.get(name)), _spelled(b.get(name))) for name in names if a.get(name) != b.get(name)
    ]


def _spelled(value: Any) -> str:
    return (
        "not set" if value is None else ", ".join(map(str, value)) or "none" if isinstance(value, list) else str(value)
    )
