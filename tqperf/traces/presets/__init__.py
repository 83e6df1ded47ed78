"""Presets: which calls form which layer. The shipped ones are the YAML files beside this one.

These are shipped:

- `posix`: POSIX and STDIO calls, with the sub-metrics `read`, `write`, `data`, `metadata`, `sync`, `other`, `seek`,
  `stat`, `open` and `close`.
- `dlio`, `dlio-old`: A training job, from `app` and `epoch` through `compute`, `fetch_data` and `reader` to
  `reader_posix`, under DLIO's current or earlier names.
- `dynamic`: One for each category in the trace.
- `stack`: As `dynamic`, and call trees summed by path.
- `tq`: TransferQueue's operations and stages, `open_call` and `posix`.

Your own is a YAML file:

```yaml
extends: dlio                  # optional: a shipped preset, whose layers these add to or change
layers:
  decode:
    where: cat = 'codec' AND func_name LIKE 'jpeg%'
    parent: reader
    async: true                # compute can hide it
    sub_metrics:               # or the name of a set, such as posix
      slow: time > 0.01
  checkpoint_posix: null       # removes a layer
additional_metrics:
  decode_share: decode_time / reader_time
unscored_metrics: [app, training, epoch, compute, decode_ops_slope]
metric_boundaries: {decode: 120}   # seconds that its time is scored against
```

The first layer is the *boundary*, against which shares and scores are taken. Layers may overlap. The names `compute`
and `epoch` have a meaning: the first hides asynchronous layers, and the second numbers the epochs. Keys other than
`layers` replace those of the extended preset.

A predicate is one DuckDB SQL expression over these columns. Subqueries and statements are refused, and the database
that runs it cannot read or write files.

- `cat`, `func_name`: The category, in lower case and with its suffixes; the function.
- `io_cat`: 1 read, 2 write, 3 metadata, 4 process control, 5 IPC, 6 other, 7 sync. `openat`, `creat` and `lstat` are
  metadata, and `fflush` is sync.
- `file_name`, `proc_name`, `host_name`, `pid`, `tid`: Text.
- `start`, `time`: Seconds from the job's start; the duration.
- `count`, `size`: Calls in the record; bytes or null.

An additional metric is an expression over a view's wide columns (`<layer>[_<sub>]_<metric>`), earlier additional
metrics, `job_time` and `time_granularity`. It is computed for every view.

These apply to DFTracer and DataCrumbs events, and match plain substrings. `_base.yaml` has the defaults. The report
shows how many events, and how much time, each rule dropped.

- `ignore_files`. Effect: Drops events whose file name contains an entry: `/dev/`, `/etc/`, `/venv` and others. Flag:
  `--ignore-file TEXT` adds one.
- `ignore_functions`, `ignore_function_parts`. Effect: Drop DLIO's set-up and wrapper calls, by whole name or by part.
  Flag: `--no-ignore` empties all three lists.
- `suffixes`. Effect: Extends a POSIX or STDIO category by file name: `/data` gives `_reader`, `/checkpoint`
  `_checkpoint`, `/lustre` `_lustre` and `/ssd` `_ssd`. Flag: `--suffix TEXT=SUFFIX` replaces them.

Without `/data` in the dataset's path, `reader_posix` needs, say, `--suffix /scratch/imagenet=_reader`.
"""

import re
from collections import Counter
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, Field, StrictBool

from tqperf.errors import InputError, suggest
from tqperf.traces.options import Options
from tqperf.validation import check_yaml_size, validated

_FOLDER = Path(__file__).parent
_LARGEST_FILE = 2**20
MOST_LAYERS = 500
_MOST_SUB_METRICS = 10_000
KINDS = ("layers", "dynamic", "stack")

# YAML reads `where: true` and a layer called 7 as a flag and a number, but they are text here.
Text = Annotated[str, Field(min_length=1), BeforeValidator(lambda it: str(it) if isinstance(it, int | float) else it)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(lambda it: it if isinstance(it, list) else [it] if it else [])]
TextsByName = Annotated[dict[Text, Text], BeforeValidator(lambda it: it or {})]


@dataclass(frozen=True)
class Layer:
    name: str
    where: Text
    parent: Text | None = None
    asynchronous: Annotated[StrictBool, Field(validation_alias="async")] = False
    sub_metrics: TextsByName = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Preset:
    name: Text
    kind: Text = "layers"
    layers: tuple[Layer, ...] = ()  # the first is the boundary
    additional_metrics: TextsByName = field(default_factory=dict)
    unscored_metrics: Texts = ()
    metric_boundaries: dict[Text, float] = field(default_factory=dict)
    ignore_files: Texts = ()
    ignore_functions: Texts = ()
    ignore_function_parts: Texts = ()
    suffixes: TextsByName = field(default_factory=dict)

    def children(self, name: str) -> list[Layer]:
        return [layer for layer in self.layers if layer.parent == name]

    @property
    def goes_by_file_names(self) -> bool:
        return any(word in layer.where for layer in self.layers for word in ("file_name", *self.suffixes.values()))

    def adjusted(self, options: Options) -> "Preset":
        """This preset with the options that add to it or replace parts of it."""
        base = self if options.ignore else replace(self, ignore_files=(), ignore_functions=(), ignore_function_parts=())
        return replace(
            base,
            ignore_files=(*base.ignore_files, *options.ignore_files),
            suffixes=self.suffixes if options.suffixes is None else options.suffixes,
            additional_metrics=self.additional_metrics | options.additional_metrics,
            unscored_metrics=(*self.unscored_metrics, *options.unscored_metrics),
            metric_boundaries=self.metric_boundaries | options.metric_boundaries,
        )


def shipped() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("[a-z]*.yaml"))


def load_preset(name: str) -> Preset:
    """A shipped preset by name, or the user's by the path of its YAML file."""
    path = _FOLDER / f"{name}.yaml" if name in shipped() else Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"'{name}' is neither a preset nor a file. {suggest(name, shipped())}")
    try:
        return _build(path.stem, _merged(path))
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"Preset {path}: {error}") from error


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        # PyYAML would keep the last of two layers of one name without a word.
        for key, uses in Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)).items():
            if uses > 1:
                raise ValueError(f"'{key}' is given twice.")
        return super().construct_mapping(node, deep)


def _merged(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _LARGEST_FILE:
        raise ValueError("it is larger than 1 MiB.")
    check_yaml_size(text := path.read_bytes())
    own = _mapping(yaml.load(text, _Loader), "the file")
    if path.stem == "_base" and path.parent == _FOLDER:
        return own
    parent = str(own.pop("extends", "_base"))
    if parent not in (*shipped(), "_base"):
        raise ValueError(f"it extends '{parent}', which is not a shipped preset. {suggest(parent, shipped())}")
    merged = _merged(_FOLDER / f"{parent}.yaml")
    for key in ("layers", "sub_metric_sets"):
        entries = merged.setdefault(key, {})
        for name, entry in _mapping(own.pop(key, {}), key).items():
            entry = {"where": entry} if isinstance(entry, str) and key == "layers" else entry
            entries[name] = None if entry is None else (entries.get(name) or {}) | _mapping(entry, name)
    return merged | own


def _build(name: str, data: dict[str, Any]) -> Preset:
    _only(data, [*(each.name for each in fields(Preset)), "sub_metric_sets", "extends"], "the file")
    layers, sub_metrics = [], 0
    for key, entry in data["layers"].items():
        if entry is not None:
            layers.append(_layer(key, entry, data["sub_metric_sets"]))
            if (sub_metrics := sub_metrics + len(layers[-1].sub_metrics)) > _MOST_SUB_METRICS:
                raise ValueError(f"its layers have more than the limit of {_MOST_SUB_METRICS:,} sub-metrics in all.")
    preset = validated(Preset, {"name": name} | data | {"layers": layers})
    if preset.kind not in KINDS:
        raise ValueError(f"there is no kind '{preset.kind}'. {suggest(preset.kind, KINDS)}")
    if preset.kind == "layers" and not 0 < len(layers) <= MOST_LAYERS:
        raise ValueError(f"it needs from 1 to {MOST_LAYERS} entries under 'layers'.")
    columns = Counter(
        f"{layer.name}{sub}".lower() for layer in layers for sub in ("", *map("_".__add__, layer.sub_metrics))
    )
    if clashes := [column for column, uses in columns.items() if uses > 1]:
        raise ValueError(f"two layers or sub-metrics would both be called '{clashes[0]}' in column names.")
    _check_parents({layer.name: layer.parent for layer in layers})
    return preset


def _layer(name: str, entry: dict[str, Any], sets: dict[str, Any]) -> Layer:
    _only(entry, ["where", "parent", "async", "sub_metrics"], f"layer '{name}'")
    subs = entry.get("sub_metrics")
    if subs and isinstance(subs, str):
        if subs not in sets:
            raise ValueError(f"layer '{name}' names no set of sub-metrics '{subs}'. {suggest(subs, sets)}")
        subs = sets[subs]
    try:
        layer = validated(Layer, entry | {"name": name, "sub_metrics": subs})
    except ValueError as error:
        raise ValueError(f"in layer '{name}', {error}") from error
    for each in (name, *layer.sub_metrics):
        if not re.fullmatch(r"[\w.-]+", each):
            raise ValueError(f"the name '{each}' may hold only letters, digits, dots, dashes and underscores.")
    return layer


def _check_parents(parents: dict[str, str | None]) -> None:
    for name in parents:
        chain = [name]
        while (parent := parents[chain[-1]]) is not None:
            if parent not in parents:
                raise ValueError(f"the parent '{parent}' of '{chain[-1]}' is no layer. {suggest(parent, parents)}")
            if parent in chain:
                raise ValueError(f"parents form a circle: {' > '.join([*chain, parent])}.")
            chain.append(parent)


def _only(data: dict[str, Any], allowed: list[str], owner: str) -> None:
    for key in data:
        if key not in allowed:
            raise ValueError(f"{owner} has an unknown key '{key}'. {suggest(key, allowed)}")


def _mapping(value: Any, owner: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{owner} must hold 'name: value' pairs.")
    return {str(key): item for key, item in value.items()}
