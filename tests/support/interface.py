"""What each release promised, as recorded from it in tests/interface/released. Add files there; never rewrite one."""

import json
import re
import shutil
from pathlib import Path

import yaml

TESTS = Path(__file__).parents[1]
# In a new measurement, the keys of these maps depend on what ran and where.
_BY_STAGE = ("stages_s", "busy_s", "stage_deltas_s", "part_deltas_s", "inside_s", "behind_s", "stage_verdicts")
_MEASURED_MAPS = (*_BY_STAGE, "_by_process_s", "_by_process_bytes", ".evidence", ".nodes", ".versions")
# The records in each of these maps have the same keys, which are listed once, under `*`.
_MAPS_OF_RECORDS = ("layers", "sub_metrics", "views", "views.*")
_TYPES = {dict: "object", list: "list", str: "text", bool: "boolean", int: "number", float: "number"}


def released(name):
    """The record of release 0.1.0, with what each later one added. Their lists hold the earlier ones' items too."""
    folder, promised = TESTS / "interface" / "released", {}
    for file in (folder / f"{name}.yaml", *sorted(folder.glob(f"*/{name}.yaml"))):
        promised = _merged(promised, yaml.load(file.read_text(), yaml.CSafeLoader))
    return promised


def _merged(earlier, later):
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: _merged(earlier.get(key), value) for key, value in later.items()}


def copy_fixture(name, target):
    return shutil.copytree(TESTS / "fixtures" / name, target)


def shape(document):
    """Maps the path of every value, such as `cells[].op`, to its type, or to None if it is always null."""
    found = {}

    def visit(path, value):
        found[path] = found.get(path) or _TYPES.get(type(value))
        if isinstance(value, dict):
            for key, item in value.items():
                found.setdefault(f"{path}.{key}", _TYPES.get(type(item)))
                visit(f"{path}.{'*' if path.endswith(_MAPS_OF_RECORDS) else key}", item)
        elif isinstance(value, list):
            for item in value:
                visit(f"{path}[]", item)

    for key, value in json.loads(json.dumps(document)).items():
        visit(key, value)
    return found


def assert_released_keys(name, document, measured=False):
    """Every key that the release gave is there, with its type.

    A document that was `measured` just now may have other stages and nodes, and a null or an empty list anywhere.
    """
    found, promised = shape(document), released("documents")[name]
    if measured:
        unknown = tuple(
            f"{path}{below}"
            for path, kind in found.items()
            for below in (".", "[]")
            if kind is None or path.endswith(_MEASURED_MAPS) or (kind == "list" and f"{path}[]" not in found)
        )
        promised = {
            path: found.get(path, "absent") and kind for path, kind in promised.items() if not path.startswith(unknown)
        }
    # A percentile is null where there are too few values for it.
    promised |= {path: None for path in promised if re.search(r"\bp(90|99)(_s)?$", path) and not found.get(path)}
    broken = {path: kind for path, kind in promised.items() if path not in found or kind not in (None, found[path])}
    assert not broken, f"The JSON of `{name}` lost these keys, or their types: {broken}"
