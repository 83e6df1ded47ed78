"""Reads a suite and its overrides, and refuses anything unknown before a process starts."""

import dataclasses
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationResolutionError, OmegaConfBaseException

from tqperf.errors import InputError, suggest
from tqperf.redaction import HIDDEN, conceal, redact_override
from tqperf.suites.schema import BACKENDS, CYCLE, DEVICES, SCENARIOS, SWEEP_AXES, Step, Suite, SweepAxis, Variant
from tqperf.suites.workload import scenario_label, workloads
from tqperf.validation import DEEPEST_YAML, check_yaml_size

SHIPPED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
_MOST_FILE_BYTES = 1_000_000
_MOST_CLIENTS = 256
_LONGEST_BUDGET_S = 43_200  # the history takes a run without a status after a day for killed
_RANGES = {
    "warmup": (0, 100_000),
    "iterations": (1, 100_000),
    "rounds": (1, 10_000),
    "seed": (0, 2**63 - 1),
    "writers": (1, _MOST_CLIENTS),
    "readers": (1, _MOST_CLIENTS),
}
_STEP_RANGES = {
    "workers": (1, _MOST_CLIENTS),
    "prompts": (1, 100_000),
    "trajectories": (1, 1024),
    "prompt_length": (1, 2**24),
    "response_length": (1, 2**24),
    "images": (0, 64),
    "polls": (0, 10_000),
    "poll_s": (0, 60),
}
_MOST_TRAJECTORIES = 200_000
_LISTS = ("scales", "payloads", "writer_nodes", "reader_nodes", "scenario")
_OF_THE_CYCLE = {"scales", "payloads", "sweep", "writers", "readers"}


def load_suite(suite: str | Path = "quick", overrides: Sequence[str] = ()) -> Suite:
    """A shipped suite by name, or a YAML file, with `key=value` overrides applied."""
    path = SHIPPED.get(str(suite)) or Path(os.path.expanduser(suite))
    if not os.path.isfile(path):
        raise InputError(f"'{suite!s:.300}' is neither a shipped suite nor a file. {suggest(str(suite), SHIPPED)}")
    written = read_yaml(path)
    written.setdefault("name", path.stem)
    for variant in _mapping(written.get("variants") or {}, "variants").values():
        _anchor(variant, "transferqueue", path.parent)
    _anchor(written, "reference", path.parent)
    if isinstance(scenarios := written.get("scenario"), str | list):
        names = _split(scenarios) if isinstance(scenarios, str) else scenarios
        written["scenario"] = [name if name in SCENARIOS else _folder(name, path.parent) for name in names]
    changed = {re.split(r"[=.[]", override)[0] for override in overrides}
    if changed & _OF_THE_CYCLE and isinstance(scenarios, list | str) and CYCLE in written["scenario"]:
        written["scenario"] = [CYCLE]  # whoever names a scale gets that scale
    if changed & {"rounds", "iterations"}:
        written.pop("budget_s", None)  # whoever asks for a number gets that number
    settings = _normalised(_overridden(written, overrides))
    try:
        loaded = cast(Suite, OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Suite), settings)))
    except OmegaConfBaseException as error:
        raise InputError(f"Bad value for '{error.full_key}': {_reason(error)}") from None
    _check_scenarios(loaded, set() if "scenario" in changed else changed | written.keys())
    _check_values(loaded)
    for variant in loaded.variants.values():
        conceal(variant.env)
    return loaded


def split_arguments(words: Sequence[str]) -> tuple[str | None, list[str]]:
    """A command line's suite, if it names one, and its overrides."""
    if words and ("=" not in words[0] or os.path.isfile(words[0])):
        return words[0], list(words[1:])
    return None, list(words)


def read_yaml(path: Path) -> dict[Any, Any]:
    try:
        if path.stat().st_size > _MOST_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {_MOST_FILE_BYTES:,} bytes for a YAML file.")
        with path.open("rb") as stream:
            check_yaml_size(stream)
            stream.seek(0)
            return _mapping(OmegaConf.to_container(OmegaConf.load(stream)), str(path))
    except (OSError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise InputError(f"Cannot read {path}: {_reason(error)}") from error


def _anchor(settings: Any, key: str, folder: Path) -> None:
    """A folder that a suite's file names counts from that file."""
    if isinstance(settings, dict) and key in settings:
        settings[key] = _folder(settings[key], folder)


def _folder(name: Any, base: Path) -> Any:
    return str((base / name).resolve()) if isinstance(name, str) and name and os.path.isdir(base / name) else name


def _split(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _reason(error: Exception) -> str:
    """OmegaConf quotes the value that it refuses, which for a variable may be a secret."""
    key = str(getattr(error, "full_key", ""))
    if ".env." in key and not isinstance(error, InterpolationResolutionError):
        return rf"'{key}' must be text, in which ${{ is written \${{."
    return " ".join(str(error).partition("full_key")[0].split())


def _mapping(value: object, where: str) -> dict[Any, Any]:
    if not isinstance(value, dict):
        shown = "one value" if where.endswith(".env") else f"{value!r:.60}"
        raise InputError(f"'{where}' must hold `key: value` pairs, not {shown}.")
    return value


def _overridden(written: dict[Any, Any], overrides: Sequence[str]) -> dict[Any, Any]:
    config: DictConfig = OmegaConf.create(written)
    for override in overrides:
        if "=" not in override.lstrip("="):
            raise InputError(f"'{override}' is not an override. Write key=value, as in iterations=10.")
        key, _, value = override.partition("=")
        if value == HIDDEN:
            raise InputError(f"The value of '{key}' was hidden, and cannot be used again. Start a new run with it.")
        try:
            check_yaml_size(value)
            if len(re.findall(r"[.[]", key)) > DEEPEST_YAML:
                raise ValueError(f"the key has more than {DEEPEST_YAML} parts")
            config.merge_with_dotlist([override])
        except (yaml.YAMLError, OmegaConfBaseException, TypeError, ValueError) as error:
            shown = redact_override(override)
            reason = _reason(error) if shown == override else "check its quotes, brackets and keys."
            raise InputError(f"Cannot apply '{shown:.200}': {reason}") from None
    return _mapping(OmegaConf.to_container(config), "the suite")


def _normalised(settings: dict[Any, Any]) -> dict[Any, Any]:
    _check_keys(settings, Suite, "")
    for key in _LISTS:
        if isinstance(settings.get(key), str) and "${" not in settings[key]:
            settings[key] = _split(settings[key])
        elif isinstance(settings.get(key), dict):
            raise InputError(f"'{key}' must be a list, as in {key}=[a,b].")
    if settings.get("sweep") is not None:
        _check_keys(settings["sweep"], SweepAxis, "sweep.")
    _check_keys(settings.get("step", {}), Step, "step.")
    listed = _mapping(settings.get("variants") or {}, "variants")
    variants = settings["variants"] = {str(name): variant for name, variant in listed.items() if variant is not None}
    for name, variant in variants.items():
        _check_keys(variant, Variant, f"variants.{name}.")
        for key in ("config", "settings", "env"):
            variant[key] = _mapping(variant.get(key) or {}, f"variants.{name}.{key}")
        if "backend" not in variant:
            others = [other for other in variants if other != name]
            hint = f" To change another variant: {suggest(name, others)}" if others else ""
            raise InputError(f"The variant '{name}' has no backend. Give one of {', '.join(BACKENDS)}.{hint}")
    return settings


def _check_keys(settings: object, schema: type, prefix: str) -> None:
    valid = [column.name for column in dataclasses.fields(schema)]
    for key in _mapping(settings, prefix.rstrip(".")):
        if key not in valid:
            of_variant = schema is Suite and key in (column.name for column in dataclasses.fields(Variant))
            hint = f"It belongs to a variant: variants.NAME.{key}." if of_variant else suggest(str(key), valid)
            raise InputError(f"Unknown key '{prefix}{key}'. {hint}")


def _check_scenarios(suite: Suite, given: set[str]) -> None:
    suite.scenario = list(dict.fromkeys(_scenario(str(name)) for name in suite.scenario))
    if len(set(map(scenario_label, suite.scenario))) < len(suite.scenario):
        raise InputError("The folders in 'scenario' need different names, since results are stored under them.")
    if suite.scenario and CYCLE not in suite.scenario and (idle := given & _OF_THE_CYCLE):
        raise InputError(
            f"'{min(idle)}' belongs to the scenario cycle. The size of rl-step and stream is under 'step'."
        )
    _check_ranges(suite.step, _STEP_RANGES, "step.")
    if suite.step.workers > suite.step.prompts:
        raise InputError("'step.prompts' must be at least 'step.workers', so that every worker has one.")
    if suite.step.prompts * suite.step.trajectories > _MOST_TRAJECTORIES:
        raise InputError(f"A step may have up to {_MOST_TRAJECTORIES:,} trajectories in all.")


def _scenario(name: str) -> str:
    if (plain := name.lower().replace("_", "-")) in SCENARIOS:
        return plain
    if not name or not os.path.isdir(folder := os.path.expanduser(name)):
        raise InputError(f"'{name:.300}' is neither a scenario nor a profile's folder. {suggest(name, SCENARIOS)}")
    return os.path.abspath(folder)


def _check_ranges(settings: object, ranges: Mapping[str, tuple[int, int]], prefix: str = "") -> None:
    for key, (low, high) in ranges.items():
        if not low <= getattr(settings, key) <= high:
            raise InputError(f"'{prefix}{key}' must be from {low} to {high:,}, not {getattr(settings, key)}.")


def _check_values(suite: Suite) -> None:
    _check_ranges(suite, _RANGES)
    for key in ("deadline_s", "startup_deadline_s"):
        if not 0 < getattr(suite, key) < math.inf:
            raise InputError(f"'{key}' must be a positive number of seconds, not {getattr(suite, key)}.")
    if not 0 <= (suite.budget_s or 0) <= _LONGEST_BUDGET_S:
        raise InputError(f"'budget_s' must be from 0 to {_LONGEST_BUDGET_S:,} seconds, not {suite.budget_s}.")
    if not 0 <= suite.tolerance < 1:
        raise InputError(f"'tolerance' is a share from 0 to below 1, such as 0.05 for 5%, not {suite.tolerance}.")
    for key in ("scales", "payloads", "variants", "scenario"):
        if not getattr(suite, key):
            raise InputError(f"The suite has no {key}.")
    if not all(isinstance(item, str) for key in _LISTS for item in getattr(suite, key)):
        raise InputError(f"Each of {', '.join(_LISTS)} must be a flat list of names.")
    for name, variant in suite.variants.items():
        variant.backend = _choice(variant.backend, BACKENDS, f"variants.{name}.backend")
        if not all(isinstance(value, str) for value in variant.env.values()):
            raise InputError(f"Each variable in 'variants.{name}.env' must have one value.")
        variant.device = _choice(variant.device, DEVICES, f"variants.{name}.device")
        plain = [other for other, own in suite.variants.items() if not own.reference_of]
        if variant.reference_of and variant.reference_of not in plain:
            hint = suggest(variant.reference_of, plain)
            raise InputError(f"'variants.{name}.reference_of' must name a variant that is no reference. {hint}")
    if suite.sweep:
        suite.sweep.over = _choice(suite.sweep.over, SWEEP_AXES, "sweep.over")
        suite.sweep.values = values = sorted(set(suite.sweep.values))
        if len(values) < 2 or values[0] < 1:
            raise InputError("'sweep.values' needs two or more different whole numbers, each 1 or more.")
        if suite.sweep.over == "clients" and values[-1] > _MOST_CLIENTS:
            raise InputError(f"A sweep over clients may go up to {_MOST_CLIENTS}, not {values[-1]}.")
    workloads(suite)


def _choice(value: str, valid: Iterable[str], key: str) -> str:
    match = next((choice for choice in valid if choice.lower() == value.lower()), None)
    if match is None:
        raise InputError(f"Bad value '{value}' for '{key}'. {suggest(value, valid)}")
    return match
