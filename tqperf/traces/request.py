"""What the command or the flow is asked to analyse and write, from flags or from DFAnalyzer's `key=value` spellings.

`key=value` words work beside the flags, and win over them.

- `trace_path`, `analyzer`, `analyzer/preset`: The path, `--reader`, `--preset`.
- `view_types=[…]`, `logical_view_types`: `--view`, `--logical-views`.
- `analyzer.time_granularity`, `.time_resolution`, `.time_sliced`: The flags of those names.
- `analyzer.quantile_stats`, `.assign_epochs`: `--quantiles`, `--epochs`.
- `analyzer.checkpoint`, `.checkpoint_dir`: Checkpoints, by default in `TQPERF_HOME/checkpoints`.
- `analyzer.preset.additional_metrics`, `.unscored_metrics`, `metric_boundaries`: Additions to the preset.
- `output`, `hydra.run.dir`: `--output`, `--output-dir`.
- `output.name`, `output.run_db_path`: The title; the SQLite file, whose other tables are kept.
- `output.view_names`, `output.compact`, `output.root_only=false`: Print only these views; print no views; `--verbose`.
- `cluster=local`: `--ray-address local`.

Keys that change no result get a warning: `cluster.*`, `hydra.*`, `time_approximate`, `unoverlapped_posix_only`,
`exclude_characteristics`, `debug` and `verbose`. Any other is refused. `cluster=slurm`, `pbs` and `lsf` point to the
batch jobs.
"""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from tqperf.errors import InputError, suggest
from tqperf.folders import home
from tqperf.traces.analysis import analyze
from tqperf.traces.engine import DEFAULT_MEMORY_MIB
from tqperf.traces.options import Options
from tqperf.traces.result import Analysis
from tqperf.validation import check_yaml_size

OUTPUTS = ("console", "json", "csv", "sqlite", "parquet")

_SETTING = re.compile(r"\+{0,2}([A-Za-z_][\w.]*(?:/preset)?[\w.-]*)=(.*)", re.DOTALL)
_SCHEDULERS = ("slurm", "pbs", "lsf")
# They change no result in DFAnalyzer either, so its command lines may keep them.
_WITHOUT_RESULT = ("time_approximate", "unoverlapped_posix_only", "exclude_characteristics", "debug", "verbose")


@dataclass(frozen=True, kw_only=True)
class Request:
    paths: tuple[str, ...] = ()
    options: Options = field(default_factory=Options)
    ray_address: str | None = None  # None: RAY_ADDRESS, if set; "local": no Ray
    checkpoint: bool | None = None  # None: only if checkpoint_dir is given
    checkpoint_dir: Path | None = None
    memory_mib: int = DEFAULT_MEMORY_MIB
    outputs: tuple[str, ...] = ()
    output_dir: Path | None = None
    sqlite_path: Path | None = None
    wide: bool = False
    title: str | None = None
    shown_views: tuple[str, ...] | None = None  # None: those that were asked for
    verbose: bool = False
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for output in self.outputs:
            if output not in OUTPUTS:
                raise InputError(
                    f"There is no output '{output}'. {suggest(output, OUTPUTS)} --output-dir names the folder."
                )

    @property
    def name(self) -> str:
        return self.title or ", ".join(Path(path).absolute().name for path in self.paths[:3])

    def views_to_show(self, analysis: Analysis) -> list[str]:
        """The thread view is always computed, but shown only if it was asked for or there is no time view."""
        if self.shown_views is not None:
            return [view for view in analysis.views if view in self.shown_views]
        unasked = "proc_name" not in self.options.views and "time_range" in analysis.views
        return [view for view in analysis.views if view != "proc_name" or not unasked]


def fulfil(request: Request) -> Analysis:
    """Run the analysis, on the Ray cluster if there is one."""
    from tqperf.cluster.connection import connected, resolve_address

    if not request.paths:
        raise InputError("Name the trace: a file, a folder or a glob pattern.")
    if request.wide and not (request.output_dir or request.sqlite_path or set(request.outputs) - {"console"}):
        raise InputError("--layout has no effect here: it applies to the files of --output.")
    if absent := set(request.shown_views or ()) - set(request.options.all_views):
        raise InputError(f"output.view_names names '{min(absent)}', which is not among view_types.")
    keeping = request.checkpoint_dir is not None if request.checkpoint is None else request.checkpoint
    address = resolve_address(request.ray_address)
    with ExitStack() as stack:
        if address is not None:
            stack.enter_context(connected(address))
        analysis = analyze(
            request.paths,
            request.options,
            on_ray=address is not None,
            checkpoint_dir=(request.checkpoint_dir or home("checkpoints")) if keeping else None,
            memory_mib=request.memory_mib,
        )
    return replace(analysis, warnings=[*request.warnings, *analysis.warnings])


def _text(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value


def _flag(value: str) -> bool:
    if value.lower() not in ("true", "false"):
        raise ValueError("it must be true or false")
    return value.lower() == "true"


def _number(value: str) -> float:
    try:
        return float(value)
    except ValueError:
        raise ValueError("it must be a number such as 0.5 or 1e6") from None


def _names(value: str) -> tuple[str, ...]:
    return tuple(_text(name.strip()) for name in value.strip("[] ").split(",") if name.strip())


def _pairs(value: str) -> dict[str, str]:
    # Hydra, unlike YAML, needs no space after a colon.
    check_yaml_size(text := re.sub(r"([{,]\s*[\w.-]+):(?!:)", r"\1: ", value))
    pairs = yaml.load(text, yaml.BaseLoader)
    if not isinstance(pairs, dict) or not all(isinstance(item, str) for item in pairs.values()):
        raise ValueError("it must look like {name: value, other: value}")
    return pairs


_OPTIONS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "analyzer": ("reader", str),
    "analyzer/preset": ("preset", str),
    "analyzer.preset": ("preset", str),
    "view_types": ("views", _names),
    "logical_view_types": ("logical_views", _flag),
    "analyzer.time_granularity": ("time_granularity", _number),
    "analyzer.time_resolution": ("time_resolution", _number),
    "analyzer.time_sliced": ("time_sliced", _flag),
    "analyzer.quantile_stats": ("quantiles", _flag),
    "analyzer.assign_epochs": ("epochs", _flag),
    "analyzer.preset.unscored_metrics": ("unscored_metrics", _names),
    "unscored_metrics": ("unscored_metrics", _names),
}
_MAPPINGS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "analyzer.preset.additional_metrics": ("additional_metrics", str),
    "additional_metrics": ("additional_metrics", str),
    "metric_boundaries": ("metric_boundaries", _number),
}
_REQUEST: dict[str, tuple[str, Callable[[str], Any]]] = {
    "analyzer.checkpoint": ("checkpoint", _flag),
    "analyzer.checkpoint_dir": ("checkpoint_dir", Path),
    "output": ("outputs", _names),
    "output.name": ("title", str),
    "output.view_names": ("shown_views", lambda value: _names(value) or None),
    "output.compact": ("shown_views", lambda value: () if _flag(value) else None),
    "output.root_only": ("verbose", lambda value: not _flag(value)),
    "output.run_db_path": ("sqlite_path", Path),
    "hydra.run.dir": ("output_dir", Path),
}


def with_words(request: Request, words: Sequence[str]) -> Request:
    """`request` with each word applied: a `key=value` setting, or else a path."""
    for word in words:
        setting = None if os.path.exists(word) else _SETTING.fullmatch(word)
        if setting is None:
            request = replace(request, paths=(*request.paths, word))
            continue
        try:
            request = _apply(request, setting[1], _text(setting[2]))
        except (ValueError, yaml.YAMLError) as error:
            raise InputError(f"{word}: {error}.") from error
    return request


def _apply(request: Request, key: str, value: str) -> Request:
    if key == "trace_path":
        return replace(request, paths=(*request.paths, value))
    if key in _OPTIONS:
        name, convert = _OPTIONS[key]
        return replace(request, options=replace(request.options, **{name: convert(value)}))
    if key in _REQUEST:
        name, convert = _REQUEST[key]
        return replace(request, **{name: convert(value)})
    for prefix, (name, convert) in _MAPPINGS.items():
        if key == prefix or key.startswith(f"{prefix}."):
            pairs = _pairs(value) if key == prefix else {key.removeprefix(f"{prefix}."): value}
            merged = getattr(request.options, name) | {each: convert(item) for each, item in pairs.items()}
            return replace(request, options=replace(request.options, **{name: merged}))
    if (key, value) == ("cluster", "local"):
        return replace(request, ray_address="local")
    return replace(request, warnings=(*request.warnings, _ignored(key, value)))


def _ignored(key: str, value: str) -> str:
    if key == "cluster" and value in _SCHEDULERS:
        return (
            f"cluster={value} submits nothing here, and the analysis runs where it was started. For the same result on "
            f"batch nodes, use the job infra/batch/tqperf.{value}, which starts Ray and runs any tqperf command on it"
        )
    if key.partition(".")[0] == "cluster":
        return f"{key} is ignored: tqperf uses Ray, not Dask. --ray-address names a cluster"
    if key.removeprefix("analyzer.") in _WITHOUT_RESULT or key.startswith("hydra."):
        return f"{key} has no meaning here and is ignored"
    raise InputError(f"Unknown key '{key}'. {suggest(key, [*_OPTIONS, *_MAPPINGS, *_REQUEST, 'trace_path'])}")
