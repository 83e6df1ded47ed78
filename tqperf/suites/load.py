"""Reads a suite and its overrides, and refuses anything unknown before a process starts.

A value may refer to another, as in `${iterations}`, or to the environment, as in `${oc.env:NAME}`. What comes from the
environment is not stored. `oc.create` is refused.

A YAML file may have 1 MB, 20 levels and 20,000 values, with its aliases spelled out and a long text counted as several.
The same holds for an override. Up to 1,000 `${…}` are followed, and they may stand for 100,000 characters.

An override of `scales`, `payloads`, `writers`, `readers` or the cycle's `sweep` sets a file's other scenarios aside,
unless `step` is overridden too. One of a sweep of the load sets the cycle aside.
"""

import dataclasses
import os
import re
from collections.abc import Collection, Iterator, Sequence, Set
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import GrammarParseError, OmegaConfBaseException
from pydantic import ValidationError

from tqperf.errors import InputError, suggest
from tqperf.redaction import HIDDEN, conceal, fingerprint, redact_override, redact_text
from tqperf.suites.effects import OF_THE_CYCLE, check_effects, may_be_steady
from tqperf.suites.interpolation import Interpolation, Key
from tqperf.suites.references import with_enough_rounds
from tqperf.suites.schema import (
    BACKENDS,
    CYCLE,
    CYCLE_AXES,
    LOAD_AXES,
    MOST_CLIENTS,
    RL_STEP,
    SCENARIOS,
    WORKERS,
    Given,
    Suite,
    SweepAxis,
    TrainingJob,
    TrainingStep,
    Variant,
    split_names,
)
from tqperf.suites.workload import scenario_label, steps, workloads
from tqperf.validation import DEEPEST_YAML, adapter, check_yaml_size, rule_of

SHIPPED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
_MOST_FILE_BYTES = 1_000_000
_MOST_TRAJECTORIES = 200_000
_UNREADABLE = (yaml.YAMLError, OmegaConfBaseException, RecursionError, ValueError)
_SCHEMAS = {"variants": Variant, "sweep": SweepAxis, "step": TrainingStep, "job": TrainingJob}
# Any other key holds a number, a choice or a place, which the results show in any case.
_FREE_TEXT = ("transferqueue", "config", "settings", "env")


def load_suite(suite: str | Path = "quick", overrides: Sequence[str] = ()) -> Suite:
    """A shipped suite by name, or a YAML file, with `key=value` overrides applied."""
    path = SHIPPED.get(str(suite)) or Path(os.path.expanduser(suite))
    if not os.path.isfile(path):
        raise InputError(f"'{suite!s:.300}' is neither a shipped suite nor a file. {suggest(str(suite), SHIPPED)}")
    written = _read_suite(path)
    changed = {_parts(override)[0] for override in overrides}
    if "rounds" in changed and written.pop("budget_s", None):  # a budget would add rounds
        written.pop("soak_s", None)  # which was a share of it
    interpolation = Interpolation()
    try:
        with interpolation:
            settings, overridden = _overridden(written, overrides, interpolation)
        loaded = _validated(settings, Given(frozenset(settings), overridden), interpolation.from_environment)
        loaded = _narrowed(loaded, changed)
        _check_values(loaded)
        check_effects(loaded)
    except InputError as error:
        conceal(interpolation.variables, from_environment=True)
        raise InputError(redact_text(str(error))) from None
    _conceal(loaded, interpolation)
    return with_enough_rounds(dataclasses.replace(loaded, steady=loaded.steady and may_be_steady(loaded)))


def _narrowed(suite: Suite, changed: Set[str]) -> Suite:
    """Whoever names a scale gets that scale, and whoever sweeps a load gets no cycle."""
    if CYCLE not in suite.scenario or len(suite.scenario) == 1 or "scenario" in changed:
        return suite
    over = suite.sweep.over if suite.sweep and "sweep" in changed else None
    is_of_the_cycle = over in CYCLE_AXES or not changed.isdisjoint(OF_THE_CYCLE)
    if is_of_the_cycle and "step" not in changed and over not in LOAD_AXES:
        kept = [CYCLE]
    elif over in LOAD_AXES and not is_of_the_cycle:
        kept = [name for name in suite.scenario if name != CYCLE]
    else:
        return suite
    given = dataclasses.replace(suite.given, overridden=suite.given.overridden | {("scenario",)})
    return dataclasses.replace(suite, scenario=kept, given=given)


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
            content = OmegaConf.to_container(OmegaConf.load(stream))
    except (OSError, *_UNREADABLE) as error:
        raise InputError(f"Cannot read {path}: {_reason(error)}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold `key: value` pairs.")
    return content


def _read_suite(path: Path) -> dict[Any, Any]:
    """A folder that the file names counts from the file."""

    def anchored(name: Any) -> Any:
        is_folder = isinstance(name, str) and name and os.path.isdir(path.parent / name)
        return str((path.parent / name).resolve()) if is_folder else name

    written: dict[Any, Any] = {"name": path.stem} | read_yaml(path)
    variants = listed.values() if isinstance(listed := written.get("variants"), dict) else ()
    folders = [(written, "reference"), (written.get("job"), "pace"), *((own, "transferqueue") for own in variants)]
    for settings, key in folders:
        if isinstance(settings, dict) and key in settings:
            settings[key] = anchored(settings[key])
    if "scenario" in written:
        names = written["scenario"] if "${" in str(written["scenario"]) else split_names(written["scenario"])
        names = names if isinstance(names, list) else [names]
        written["scenario"] = [name if name in SCENARIOS else anchored(name) for name in names]
    return written


def _parts(override: str) -> Key:
    return tuple(re.split(r"[.\[\]]+", override.partition("=")[0].rstrip("]")))


def _reason(error: Exception) -> str:
    """OmegaConf and YAML quote a value that they cannot parse, which may be a secret."""
    key = str(getattr(error, "full_key", None) or "")
    if isinstance(error, RecursionError):
        return "its ${…} are nested too deeply."
    if isinstance(error, GrammarParseError):
        return rf"'{key}' must be text, in which ${{ is written \${{."
    reason = " ".join(str(error).partition("full_key")[0].split())
    return re.sub(r"(the tag|undefined alias) \S+", r"\1 (quote a text that starts with ! or *)", reason)


def _overridden(
    written: dict[Any, Any], overrides: Sequence[str], interpolation: Interpolation
) -> tuple[dict[str, Any], frozenset[Key]]:
    """The settings as plain data, and the keys that the overrides set."""
    config, keys = OmegaConf.create(written), set[Key]()
    for override in overrides:
        shown, parts = redact_override(override), _parts(override)
        if "=" not in override.lstrip("="):
            raise InputError(f"'{shown}' is not an override. Write key=value, as in iterations=10.")
        try:
            if (value := override.partition("=")[2]) == HIDDEN:
                raise ValueError("its value was hidden, and cannot be used again. Start a new run with it.")
            check_yaml_size(value)
            if len(parts) > DEEPEST_YAML:
                raise ValueError(f"the key has more than {DEEPEST_YAML} parts")
            if parts[0] == "variants" and len(parts) == 2 and value in ("null", "~", ""):
                _check_variant_exists(parts[1], config.get("variants") or ())
            config.merge_with_dotlist([override])
            keys.update(_keys_set(parts, yaml.load(value, yaml.BaseLoader)))
        except (TypeError, *_UNREADABLE) as error:
            reason = _reason(error) if shown == override else "check its quotes, brackets and keys."
            raise InputError(f"Cannot apply '{shown:.200}': {reason}") from None
    try:
        return interpolation.resolved(config), frozenset(keys)
    except _UNREADABLE as error:
        raise InputError(f"Bad value for '{getattr(error, 'full_key', 'the suite')}': {_reason(error)}") from None


def _check_variant_exists(name: str, variants: Any) -> None:
    if name not in (names := list(map(str, variants))):
        raise ValueError(f"the suite has no such variant to leave out. {suggest(name, names)}")


def _keys_set(key: Key, value: Any) -> Iterator[Key]:
    yield key
    for name, item in value.items() if isinstance(value, dict) else ():
        # `step` may spell out its defaults, as a file may.
        if key != ("step",) or item != str(getattr(TrainingStep, name, None)):
            yield from _keys_set((*key, str(name)), item)


def _validated(settings: dict[str, Any], given: Given, unquoted: Collection[Key]) -> Suite:
    variants = settings["variants"] = settings.get("variants") or {}
    if isinstance(variants, dict):
        variants = settings["variants"] = {name: own for name, own in variants.items() if own is not None}
    try:
        suite: Suite = adapter(Suite).validate_python(settings)
    except ValidationError as error:
        # A mistyped key explains the one that is then missing.
        fault = min(error.errors(), key=lambda fault: fault["type"] == "missing")
    else:
        return dataclasses.replace(suite, given=given)
    parts = tuple(part for part in fault["loc"] if isinstance(part, str))
    if fault["type"] == "unexpected_keyword_argument" or parts == ("given",):
        valid = [each.name for each in dataclasses.fields(_SCHEMAS[parts[0]] if len(parts) > 1 else Suite)]
        of_variant = len(parts) == 1 and parts[0] in (each.name for each in dataclasses.fields(Variant))
        hint = f"It belongs to a variant: variants.NAME.{parts[0]}." if of_variant else suggest(parts[-1], valid)
        raise InputError(f"Unknown key '{_shown_key(parts)}'. {hint}")
    if fault["type"] == "missing" and parts[-1] == "backend":
        others = [name for name in variants if name != parts[1]]
        hint = f" To change another variant: {suggest(parts[1], others)}" if others else ""
        raise InputError(f"The variant '{parts[1]}' has no backend. Give one of {', '.join(BACKENDS)}.{hint}")
    if fault["type"] == "missing":
        raise InputError(f"'{'.'.join(parts)}' is missing.")
    # A collection or a variable may hold a secret.
    secret = (
        isinstance(fault["input"], dict | list) or "env" in parts[2:] or any(parts[: len(k)] == k for k in unquoted)
    )
    key, shown = _shown_key(parts), "" if secret else f" {redact_text(repr(fault['input'])):.60}"
    if fault["type"] == "value_error":
        raise InputError(f"Bad value{shown} for '{key}'. {fault['ctx']['error']}")
    rule = rule_of(fault, "must hold `key: value` pairs")
    raise InputError(f"Bad value for '{key}': it {rule}{shown and f', not{shown}'}.")


def _shown_key(parts: Key) -> str:
    """YAML takes `{password:x}` and `{X=x}` for a key, value and all."""
    return re.sub(r"(?<=[:=]).*", "…", ".".join(parts), flags=re.DOTALL)


def _check_values(suite: Suite) -> None:
    """What no single key's annotation can say."""
    for key in ("scales", "payloads", "variants", "scenario"):
        if not getattr(suite, key):
            raise InputError(f"The suite has no {key}.")
    for name in (suite.name, *suite.variants):
        if not name.isprintable():
            raise InputError(f"The name {name!r:.100} holds a control character.")
    suite.scenario = list(dict.fromkeys(map(_scenario, suite.scenario)))
    if len(set(map(scenario_label, suite.scenario))) < len(suite.scenario):
        raise InputError("The folders in 'scenario' need different names, since results are stored under them.")
    plain = [name for name, own in suite.variants.items() if not own.reference_of]
    for name, variant in suite.variants.items():
        if variant.reference_of and variant.reference_of not in plain:
            hint = suggest(variant.reference_of, plain)
            raise InputError(f"'variants.{name}.reference_of' must name a variant that is no reference. {hint}")
        for parts in _keys_set(("variants", name), {"config": variant.config, "settings": variant.settings}):
            if len(parts) > 2 and re.search("[:=]", parts[-1]):
                raise InputError(f"'{_shown_key(parts)}' is no key. Write `key: value`, with the space.")
    _check_sizes(suite)


def _check_sizes(suite: Suite) -> None:
    sweep = suite.sweep
    if sweep and len(sweep.values) < 2:
        raise InputError("'sweep.values' needs two or more different whole numbers.")
    if sweep and sweep.over in ("clients", WORKERS) and sweep.values[-1] > MOST_CLIENTS:
        raise InputError(f"A sweep over {sweep.over} may go up to {MOST_CLIENTS}, not {sweep.values[-1]}.")
    for step in (suite.step, *steps(RL_STEP, suite).values()):
        if step.workers > step.prompts:
            raise InputError("'step.prompts' must be at least 'step.workers', so that every worker has one.")
        if step.prompts * step.trajectories > _MOST_TRAJECTORIES:
            raise InputError(f"A step may have up to {_MOST_TRAJECTORIES:,} trajectories in all.")
        if (rollout_s := step.due_s(0, -(-step.prompts // step.workers) * step.trajectories)) > suite.deadline_s / 2:
            raise InputError(
                f"At 'step.pace' {step.pace:g}, a rollout takes {rollout_s:,.0f} s, over half of 'deadline_s'. "
                "Raise either. 'job.pace' says how fast your own job's workers are, and slows no measurement."
            )
    if sweep and sweep.over == WORKERS and suite.step.prompts % suite.step.workers:
        raise InputError("A sweep over workers gives each as many prompts: 'step.workers' must divide 'step.prompts'.")
    workloads(suite)


def _scenario(name: str) -> str:
    if (plain := name.lower().replace("_", "-")) in SCENARIOS:
        return plain
    if not name or not os.path.isdir(folder := os.path.expanduser(name)):
        raise InputError(f"'{name:.300}' is neither a scenario nor a profile's folder. {suggest(name, SCENARIOS)}")
    return os.path.abspath(folder)


def _conceal(suite: Suite, interpolation: Interpolation) -> None:
    tainted = interpolation.from_environment
    if ("name",) in tainted:
        suite.name = fingerprint("name", suite.name)  # it goes into the run's id, and from there everywhere
    published = [suite.name, *suite.variants, *suite.scales, *suite.payloads, *suite.scenario, *BACKENDS]
    hide = partial(conceal, from_environment=True, published=published)
    hide(interpolation.variables)
    if ("reference",) in tainted:
        hide({"reference": suite.reference, "transferqueue": suite.reference})  # the second is its twin's key
    for name, variant in suite.variants.items():
        whole = ("variants",) in tainted or ("variants", name) in tainted
        for section in _FREE_TEXT:
            hide(getattr(variant, section), section, from_environment=whole)
            for key, value in tainted.items():
                if key[:3] == ("variants", name, section):
                    hide(value, *key[2:])
