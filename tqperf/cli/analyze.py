"""`tqperf analyze`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from tqperf.cli.common import Repeated, ReportFormat, Switch, show
from tqperf.errors import InputError


def _shown(default: float) -> Parameter:
    """For an option that does something else when it is given its default."""
    return Parameter(show_default=lambda _: str(default))


def command(
    *path: str,
    reader: str | None = None,
    preset: str | None = None,
    view: Repeated = (),
    logical_views: Switch = False,
    time_granularity: Annotated[float | None, _shown(1.0)] = None,
    time_sliced: Switch = False,
    time_resolution: Annotated[float | None, _shown(1e6)] = None,
    aggregate_window: Annotated[float | None, _shown(5.0)] = None,
    epochs: Switch = False,
    quantiles: Switch = False,
    repair: Switch = False,
    no_ignore: Switch = False,
    ignore_file: Repeated = (),
    suffix: Repeated = (),
    output: Repeated = (),
    output_dir: Path | None = None,
    layout: Literal["long", "wide"] = "long",
    checkpoint_dir: Path | None = None,
    ray_address: str | None = None,
    memory_mib: int = 1024,
    verbose: Switch = False,
    format: ReportFormat = "text",
) -> int:
    """Analyse I/O traces layer by layer: where the time goes, from the training loop to the file system.

    Parameters
    ----------
    path
        Trace files, folders or glob patterns, and settings in DFAnalyzer's `key=value` spelling.
    reader
        `dftracer`, `datacrumbs`, `darshan`, `darshan-counters`, `recorder` or `tqperf`. Default: by content.
    preset
        `posix`, `dlio`, `dlio-old`, `dynamic`, `stack`, `tq` or a YAML file. Default: the one that suits the reader.
    view
        `time_range` (the default), `proc_name`, `file_name`, `epoch` or a logical view. Repeat it, or use commas.
    logical_views
        Add `host_name`, `proc_id` and `thread_id`; with the file view, also `file_dir` and `file_pattern`.
    time_granularity
        Seconds in one time bucket.
    time_sliced
        Cut calls at bucket edges. Otherwise a call counts wholly in the bucket where it starts.
    time_resolution
        Ticks in a second, for DFTracer and DataCrumbs files. If given, it wins over a file's own unit.
    aggregate_window
        Seconds that a DFTracer aggregate record covers. If given, it wins over a file's own interval.
    epochs
        Number the epochs, add the `epoch` view and make the epoch layer the boundary.
    quantiles
        Add percentiles of call times, and trimmed statistics to every view.
    repair
        Also read records that are not JSON only because of a stray comma, or a line break in a name.
    no_ignore
        Keep the events that the preset's ignore lists would drop.
    ignore_file
        Also drop events whose file name contains this text.
    suffix
        `TEXT=SUFFIX`, as in `/scratch/train=_reader`: a category suffix by file name. Replaces the preset's.
    output
        Write the tables as `csv`, `json`, `sqlite` or `parquet`, with the chart. Repeat it, or use commas.
    output_dir
        The folder for them. Default: `tqperf-analysis`. Without `--output`, it means CSV.
    layout
        `long` has a row for each key and layer. `wide` has one for each key, with the layers side by side.
    checkpoint_dir
        Keep results here, and reuse them while the inputs and all options are the same.
    ray_address
        Scan the files as tasks on this Ray cluster. Default: `RAY_ADDRESS`. `local` uses no Ray.
    memory_mib
        What DuckDB may hold before it spills to `TMPDIR`. It runs a thread for each 128 MiB, up to half the cores.
    verbose
        Show every sub-metric and every ignore rule.
    """
    from tqperf.traces.options import Options
    from tqperf.traces.outputs import analysis_json, write_outputs
    from tqperf.traces.report import analysis_report
    from tqperf.traces.request import Request, fulfil, with_words

    options = Options(
        reader=reader,
        preset=preset,
        views=_split(view) or Options.views,
        logical_views=logical_views,
        time_granularity=Options.time_granularity if time_granularity is None else time_granularity,
        time_resolution=Options.time_resolution if time_resolution is None else time_resolution,
        time_sliced=time_sliced,
        aggregate_window=Options.aggregate_window if aggregate_window is None else aggregate_window,
        quantiles=quantiles,
        epochs=epochs,
        repair=repair,
        ignore=not no_ignore,
        ignore_files=ignore_file,
        suffixes=dict(map(_suffix, suffix)) if suffix else None,
    )
    flags = Request(
        options=options,
        ray_address=ray_address,
        checkpoint_dir=checkpoint_dir,
        memory_mib=memory_mib,
        outputs=_split(output),
        output_dir=output_dir,
        wide=layout == "wide",
        verbose=verbose,
    )
    request = with_words(flags, path)
    analysis = fulfil(request)
    written = write_outputs(analysis, request)
    show(analysis_report(analysis, request, written), analysis_json(analysis, written), format)
    return 0


def _split(values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.strip() for value in values for name in value.split(","))


def _suffix(text: str) -> tuple[str, str]:
    part, _, suffix = text.rpartition("=")
    if not part or not suffix:
        raise InputError(f"--suffix {text}: write it as TEXT=SUFFIX, as in /scratch/train=_reader.")
    return part, suffix
