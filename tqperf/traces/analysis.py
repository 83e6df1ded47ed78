"""An analysis from beginning to end, and its checkpoint, keyed on the inputs' content, preset and options."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tqperf import __version__
from tqperf.errors import InputError
from tqperf.results.files import replacing, write_file
from tqperf.traces import buckets, intervals, layers, stack, totals, views
from tqperf.traces.engine import DEFAULT_MEMORY_MIB, NS, Connection, arrow, connect, parse, scalar
from tqperf.traces.loading import LoadedTrace, MixedDetailError, Scanned, load, scan_here, scan_on_ray
from tqperf.traces.options import Options
from tqperf.traces.presets import Preset, load_preset
from tqperf.traces.readers import READERS, TraceFile, find_sources
from tqperf.traces.result import Analysis
from tqperf.validation import validated

_LEAST_MEMORY_MIB = 128
# Raise it when the same input gives another result, or checkpoints of the same version would keep the old one.
_CHECKPOINT_REVISION = 7


def analyze(
    paths: str | Path | Sequence[str | Path],
    options: Options | None = None,
    *,
    on_ray: bool = False,
    checkpoint_dir: str | Path | None = None,
    memory_mib: int = DEFAULT_MEMORY_MIB,
) -> Analysis:
    """Analyse the traces in files, folders or glob patterns.

    With `on_ray`, the files are scanned as tasks on the Ray cluster that this process is connected to. No argument
    after `options` changes the result.
    """
    if memory_mib < _LEAST_MEMORY_MIB:
        raise InputError(f"--memory-mib must be at least {_LEAST_MEMORY_MIB}.")
    options = options or Options()
    sources, passed_over = find_sources([paths] if isinstance(paths, str | Path) else paths, options.reader)
    _check_effects(sources, options)
    preset = load_preset(options.preset or _suitable_preset(sources)).adjusted(options)
    folder = None
    if checkpoint_dir is not None:
        folder = Path(checkpoint_dir).expanduser() / checkpoint_key(sources, preset, options)
    if folder is None or (analysis := _restore(folder)) is None:
        analysis = _compute(sources, preset, options, on_ray, memory_mib)
        try:
            if folder is not None:
                _save(folder, analysis)
        except InputError as error:
            passed_over.append(f"no checkpoint was saved. {str(error).rstrip('.')}")
    return replace(analysis, warnings=passed_over + analysis.warnings)


def _check_effects(sources: Sequence[TraceFile], options: Options) -> None:
    readers = {source.reader for source in sources}
    if not any(READERS[reader].filtered for reader in readers):
        names = ("time_resolution", "repair", "ignore", "ignore_files", "suffixes")
        options.refuse(names, "it applies to DFTracer and DataCrumbs files")
    if "dftracer" not in readers:
        options.refuse(["aggregate_window"], "it applies to DFTracer's aggregate records")


def _suitable_preset(sources: Sequence[TraceFile]) -> str:
    # An empty file says nothing about its format.
    wanted = {READERS[source.reader].preset for source in sources if source.path.stat().st_size} or {"posix"}
    return wanted.pop() if len(wanted) == 1 else "tq" if wanted == {"tq", "posix"} else "dynamic"


def _compute(sources: list[TraceFile], preset: Preset, options: Options, on_ray: bool, memory_mib: int) -> Analysis:
    try:
        with connect(memory_mib) as db, closing((scan_on_ray if on_ray else scan_here)(sources, options)) as scanned:
            return _analysed(db, sources, scanned, preset, options)
    except MixedDetailError:
        counters = [replace(source, reader="darshan-counters") for source in sources]
        analysis = _compute(counters, preset, options, on_ray, memory_mib)
        return replace(analysis, warnings=["not every log has DXT, so all were read as counters", *analysis.warnings])


def _analysed(db: Connection, sources: list[TraceFile], scanned: Scanned, preset: Preset, options: Options) -> Analysis:
    predicates = layers.check_predicates(db, preset)
    metrics = {name: parse(db, sql, f"Additional metric '{name}'") for name, sql in preset.additional_metrics.items()}
    trace = load(db, sources, scanned, preset, options)
    layering = layers.assign(db, preset, predicates, options.epochs)
    width = round(options.time_granularity * NS)
    chosen, warnings = _views(trace, options, width)
    warnings += _unmatched(db, layering)
    views.describe_series(db, layering)
    buckets.refuse_tiny_buckets(db, width)
    buckets.make_cells(db, trace, width, options.time_sliced)
    warnings += intervals.measure(db, layering, width, any(view.base in ("file_name", "epoch") for view in chosen))
    tables, by_view = {}, {}
    constants = {"job_time": trace.job_time_s, "time_granularity": float(options.time_granularity)}
    for view in chosen:
        table = tables[view.name] = views.build(db, view, layering, options.all_views, options.quantiles)
        by_view[view.name] = totals.view_totals(db, view, table)
        if metrics:
            tables[f"{view.name}_metrics"] = views.additional_metrics(db, table, layering, metrics, constants)
    if not trace.timeless:
        tables["timeline"] = buckets.timeline(db)
    if scalar(db, "SELECT count(*) FROM gauges"):
        tables["gauges"] = buckets.gauges(db, trace, width)
    if layering.preset.kind == "stack":
        tables |= stack.call_paths(db, chosen, trace.job_time_s)
    if trace.profile and trace.profile.drifts:
        tables["growth"] = pa.table(trace.profile.growth)
    callers = trace.profile.callers if trace.profile else []
    overall = totals.layer_totals(db, layering, trace, options.quantiles)
    return Analysis(
        readers=sorted({source.reader for source in sources}),
        preset=layering.preset.name,
        trace_files=len(sources),
        job_time_s=trace.job_time_s,
        **trace.counts,
        time_granularity_s=float(options.time_granularity),
        dropped=trace.dropped,
        layers=overall,
        views=by_view,
        bottlenecks=totals.rank(overall, layering, layers.containments(db), trace.job_time_s, callers),
        warnings=trace.caveats.warnings + warnings + (trace.profile.warnings if trace.profile else []),
        assumptions=trace.caveats.assumptions,
        tables=tables,
        **(trace.profile.results if trace.profile else {}),
    )


def _views(trace: LoadedTrace, options: Options, width: int) -> tuple[list[views.View], list[str]]:
    names, warnings = list(options.all_views), []
    if trace.timeless:
        options.refuse(["time_granularity", "time_sliced"], "Darshan counters have no times of calls")
    if trace.timeless and "time_range" in names:
        names = [*dict.fromkeys("file_name" if name == "time_range" else name for name in names)]
        if options.is_set("views"):
            warnings.append("Darshan counters have no times of calls, so file_name stands in for the time_range view")
    # Recorder's own tools number a bucket by its end.
    return [views.View(name, width, first_bucket=int(trace.by_midpoint)) for name in names], warnings


def _unmatched(db: Connection, layering: layers.Layering) -> list[str]:
    preset = layering.preset
    if not layering.filled:
        found = ", ".join(arrow(db, "SELECT DISTINCT cat FROM kinds ORDER BY 1 LIMIT 8")["cat"].to_pylist())
        return [f"preset '{preset.name}' matches no event (categories: {found}); try --preset dynamic"]
    # A profile whose only calls hang has a warning of its own.
    if layering.boundary and not layering.has(layering.boundary) and not layering.has("open_call"):
        other = "; try --preset dlio-old" if preset.name == "dlio" and not layering.has(layers.COMPUTE) else ""
        return [
            f"the boundary layer '{layering.boundary}' has no events, so views lack shares of it and time scores{other}"
        ]
    return []


def checkpoint_key(sources: Sequence[TraceFile], preset: Preset, options: Options) -> str:
    # Recorder's clock starts where the global.json beside its files says.
    beside = {source.path.with_name("global.json") for source in sources if source.reader == "recorder"}
    inputs = [(source.path.name, source.reader, _digest(source.path)) for source in sources]
    described = [__version__, _CHECKPOINT_REVISION, inputs, [_digest(each) for each in sorted(beside) if each.exists()]]
    given = [options.is_set(name) for name in ("views", "time_granularity", "time_resolution", "aggregate_window")]
    return hashlib.sha256(json.dumps([described, asdict(preset), asdict(options), given]).encode()).hexdigest()


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def _restore(folder: Path) -> Analysis | None:
    """The analysis in `folder`. A damaged checkpoint is as good as none."""
    try:
        stored = json.loads((folder / "analysis.json").read_bytes())
        tables = {name: pq.ParquetFile(folder / f"{name}.parquet").read() for name in stored["tables"]}
        return validated(Analysis, stored["analysis"] | {"tables": tables, "from_checkpoint": True})
    except (OSError, ValueError, LookupError, TypeError, pa.ArrowException):
        return None


def _save(folder: Path, analysis: Analysis) -> None:
    """`_restore` starts from analysis.json, so that comes last, and a save that is cut short leaves no checkpoint."""
    for name, table in analysis.tables.items():
        with replacing(folder / f"{name}.parquet") as draft:
            pq.write_table(table, draft)
    document = {"analysis": analysis.to_json(), "tables": [*analysis.tables]}
    write_file(folder / "analysis.json", json.dumps(document).encode())
