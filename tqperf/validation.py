"""Dictionaries from JSON or YAML as dataclasses, and the limits on users' YAML."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import IO, Any, TypeVar, cast

import yaml
from pydantic import TypeAdapter, ValidationError

Model = TypeVar("Model")

DEEPEST_YAML = 20
_MOST_YAML_VALUES = 20_000
_CHARACTERS_A_VALUE = 100

adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def validated(model: type[Model], data: object) -> Model:
    """Unknown keys are passed over, since a later release may have written them. A ValueError names the first fault."""
    try:
        return cast(Model, adapter(model).validate_python(data))
    except ValidationError as error:
        fault = error.errors()[0]
    subject = f"'{'.'.join(map(str, fault['loc']))}'" if fault["loc"] else "it"
    if fault["type"] == "missing":
        raise ValueError(f"{subject} is missing.")
    raise ValueError(f"{subject} {rule_of(fault)}, not {fault['input']!r:.60}.")


def rule_of(fault: Mapping[str, Any], of_mappings: str = "should hold 'name: value' pairs") -> str:
    """What one of pydantic's errors asks of a value, without a subject."""
    if fault["type"] in ("dict_type", "dataclass_type"):
        return of_mappings
    return re.sub(r"^\w+ (?=should)|, unable to .*", "", fault["msg"])


def check_yaml_size(text: str | bytes | IO[bytes]) -> None:
    """Refuse, with a YAMLError, what would load for ever: aliases can make a kilobyte stand for billions of values."""
    total = 0
    opened: list[tuple[str | None, int, int]] = []  # each open collection's anchor, the total before it, its height
    anchored: dict[str | None, tuple[int, int]] = {}  # values and height
    for event in yaml.parse(text):
        values, height = 1, 0
        if isinstance(event, yaml.ScalarEvent):
            references = event.value.count("${")  # OmegaConf is slow to parse a text that has any
            values += len(event.value) + 20 * references if references else len(event.value) // _CHARACTERS_A_VALUE
            anchored[event.anchor] = values, 0
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total, 0))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, height = opened.pop()
            values, height = 0, height + 1
            anchored[anchor] = total - before, height
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor in (anchor for anchor, *_ in opened):
                raise yaml.YAMLError(f"the alias *{event.anchor} stands inside its own anchor.")
            values, height = anchored.get(event.anchor, (1, 0))
        if opened:
            opened[-1] = *opened[-1][:2], max(opened[-1][2], height)
        if len(opened) + height > DEEPEST_YAML:
            raise yaml.YAMLError(f"it is nested deeper than the limit of {DEEPEST_YAML} levels.")
        if (total := total + values) > _MOST_YAML_VALUES:
            raise yaml.YAMLError(
                f"it has more than the limit of {_MOST_YAML_VALUES:,} values, with aliases spelled out and a long text "
                "counted as several."
            )
