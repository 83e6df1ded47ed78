"""The flow `tq-analyze`."""

from pathlib import Path
from typing import Any

from tqperf.errors import InputError
from tqperf.tasks.analyze import analyze_traces, report_analysis
from tqperf.tasks.redacting import redacting_flow
from tqperf.traces.options import Options
from tqperf.traces.outputs import analysis_json
from tqperf.traces.request import Request, with_words


@redacting_flow("tq-analyze")
def analyze(
    path: str,
    preset: str | None = None,
    settings: list[str] | None = None,
    output_dir: str | None = None,
    ray_address: str | None = None,
) -> dict[str, Any]:
    """Analyse I/O traces layer by layer.

    Args:
        path: A trace file, a folder or a glob pattern.
        preset: posix, dlio, dlio-old, dynamic, stack, tq or a YAML file. Default: the one that suits the reader.
        settings: Each as key=value, such as view_types=[time_range,file_name] or output=parquet.
        output_dir: An absolute path, for the tables and the chart.
        ray_address: The Ray cluster that scans the files. Default: RAY_ADDRESS, else none.
    """
    folder = Path(output_dir).expanduser() if output_dir else None
    given = Request(paths=(path,), options=Options(preset=preset), output_dir=folder, ray_address=ray_address)
    request = with_words(given, settings or [])
    # A worker runs a flow in a temporary folder, and deletes it afterwards.
    writing = request.output_dir or request.sqlite_path or set(request.outputs) - {"console"}
    if writing and not (request.output_dir and request.output_dir.is_absolute()):
        raise InputError("To write files, give output_dir as an absolute path.")
    analysis = analyze_traces(request)
    return analysis_json(analysis, report_analysis(analysis, request))
