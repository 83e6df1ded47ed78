"""The tasks of the flow `tq-analyze`."""

from pathlib import Path

from tqperf.report.render import markdown
from tqperf.tasks.artifacts import show_markdown
from tqperf.tasks.named import named_task
from tqperf.traces.chart import analysis_charts
from tqperf.traces.outputs import write_outputs
from tqperf.traces.report import analysis_report
from tqperf.traces.request import Request, fulfil
from tqperf.traces.result import Analysis


@named_task("analyze-traces")
def analyze_traces(request: Request) -> Analysis:
    return fulfil(request)


@named_task("report-analysis")
def report_analysis(analysis: Analysis, request: Request) -> list[Path]:
    """Write the files that were asked for, and show the result in Prefect's UI."""
    written = write_outputs(analysis, request)
    charts = analysis_charts(analysis, request.name)
    show_markdown("analyze", markdown.artifact(analysis_report(analysis, request), charts), prefix="tq")
    return written
