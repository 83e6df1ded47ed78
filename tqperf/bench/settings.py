"""Checks a variant's `config` and `settings` against the defaults of the TransferQueue that it will run."""

from collections.abc import Mapping
from typing import Any

from omegaconf import OmegaConf

from tqperf.bench.backends import BY_NAME
from tqperf.bench.backends.base import Config
from tqperf.cluster.sources import Source
from tqperf.errors import InputError, suggest
from tqperf.suites.schema import Variant
from tqperf.validation import check_yaml_size

_MALFORMED = " has a malformed config.yaml: "
_TYPE_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", dict: "a mapping"}
# The keys that may be null. Where that is their default, it does not tell their type.
_NULLABLE = {
    "device_name": str,
    "glibc_mmap_threshold_bytes": int,
    "hard_pin": bool,
    "local_hostname": str,
    "path": str,
    "required_node_resource": str,
    "total_storage_size": int,
    "zmq_info": dict,
}


def default_settings(source: Source) -> dict[str, Any]:
    """The sections outside `backend`."""
    return _defaults(source, "The installed TransferQueue")[1]


def chosen_config(name: str, variant: Variant, source: Source) -> Config:
    """The variant's config, completed from the version's own. Raises if either is bad."""
    if "backend" in variant.settings:
        raise InputError(f"The backend's section belongs in 'variants.{name}.config', not in its settings.")
    whose = f"The TransferQueue of variant '{name}'"
    backends, settings = _defaults(source, whose)
    backend, section = BY_NAME[variant.backend], f"backend.{variant.backend}"
    defaults = {} if backends.get(variant.backend) is None else backends[variant.backend]
    _check_type(defaults, dict, section, whose + _MALFORMED)
    for key in backend.planned.keys() & defaults.keys():
        _check_type(defaults[key], backend.planned[key], f"{section}.{key}", whose + _MALFORMED)
    # TransferQueue ignores a key that it does not know, so a typing mistake would measure the default.
    _check(variant.config, defaults, f"variants.{name}.config")
    _check(variant.settings, settings, f"variants.{name}.settings")
    return backend.with_defaults(variant.config, defaults)


def _defaults(source: Source, whose: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The sections in `backend`, and those beside it."""
    try:
        if (text := source.default_config()) is None:
            raise FileNotFoundError("the package has no such file")
        check_yaml_size(text)
        sections: Any = OmegaConf.to_container(OmegaConf.create(text))  # as TransferQueue reads it
    except Exception as error:  # the parser raises errors of every kind, down to KeyError and AssertionError
        reason = " ".join(str(error).split()) or "it is not a mapping"
        raise InputError(f"{whose}{_MALFORMED}{reason.removesuffix('.'):.300}.") from error
    if not isinstance(sections, dict) or "backend" not in sections:
        raise InputError(f"{whose}{_MALFORMED}it has no section 'backend'.")
    for name in sections.keys() & {"backend", "controller", "metrics"}:
        _check_type(sections[name], dict, name, whose + _MALFORMED)
    return sections.pop("backend"), sections


def _check_type(value: Any, expected: type | None, where: str, lead: str = "") -> None:
    fits = type(value) is expected or (expected is float and type(value) is int)
    if expected in _TYPE_WORDS and not fits and not (value is None and where.rpartition(".")[2] in _NULLABLE):
        bad = f"{lead}bad" if lead else "Bad"
        raise InputError(f"{bad} value {value!r:.100} for '{where}': it must be {_TYPE_WORDS[expected]}.")


def _check(config: Mapping[str, Any], defaults: Mapping[str, Any], where: str) -> None:
    for key, value in config.items():
        if key not in defaults:
            raise InputError(
                f"Unknown key '{where}.{key}' in this TransferQueue. {suggest(str(key), map(str, defaults))}"
            )
        expected = _NULLABLE.get(key) if defaults[key] is None else type(defaults[key])
        _check_type(value, expected, f"{where}.{key}")
        if expected is dict and defaults[key] and value:
            _check(value, defaults[key], f"{where}.{key}")
