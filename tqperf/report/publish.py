"""The charts and the page of a measuring run."""

from collections.abc import Iterator, Sequence

from tqperf.probe.stages import moves_payload
from tqperf.report import words
from tqperf.report.breakdown import breakdown_chart, inside_chart
from tqperf.report.capacity_chart import load_chart
from tqperf.report.comparison_charts import comparison_charts
from tqperf.report.drift_chart import drift_chart
from tqperf.report.load_charts import ceilings_chart, clients_chart, growth_chart
from tqperf.report.render import html
from tqperf.report.render.blocks import Document
from tqperf.report.render.figures import numbered, parts
from tqperf.report.run import run_report
from tqperf.results.rows import Cell
from tqperf.results.writer import RunWriter
from tqperf.stats.summary import grouped
from tqperf.verdicts.assessment import Assessment
from tqperf.verdicts.explaining.causes import CALLS, VALUES

# More than these, and a chart goes on in a second image.
_SCALES_A_CHART = 6
_BARS_A_CHART = 32
_SOAKS_A_CHART = 4


def publish(assessment: Assessment, writer: RunWriter) -> dict[str, bytes]:
    """Add the charts and `report.html` to the run's folder, and return them by name."""
    files = render_files(assessment)
    for name, data in files.items():
        writer.write(name, data)
    return files


def render_files(assessment: Assessment, report: Document | None = None) -> dict[str, bytes]:
    """The charts and `report.html`, by name. The page shows `report`, by default the run's own."""
    run, name = assessment.run, assessment.run.manifest.name
    cells = {cell.key: cell for cell in run.cells}
    shares = [(share, cells[share.key]) for share in assessment.shares if share.goes_with not in (VALUES, CALLS)]
    pages = _breakdown_pages(assessment)
    split = [rows for rows in pages if any(cell.inside_s for row in rows for cell in row)]
    moving = [cell for cell in run.cells if moves_payload(cell.op)]
    concurrent = moving if any(cell.client_s for cell in moving) else []
    soaks = list(grouped(sorted(run.soak, key=lambda reading: reading.variant), lambda reading: reading.key).values())
    charts = {
        **numbered("breakdown", (breakdown_chart(rows, name) for rows in pages)),
        **numbered("inside", (inside_chart(rows, name) for rows in split)),
        **comparison_charts(assessment.comparisons),
        **numbered("growth", _growth_charts(assessment)),
        **numbered("load", _load_charts(assessment)),
        **numbered("drift", (drift_chart(part, assessment.drifts, name) for part in parts(soaks, _SOAKS_A_CHART))),
        **numbered("clients", (clients_chart(part, name) for part in parts(concurrent, _BARS_A_CHART))),
        **numbered("ceilings", (ceilings_chart(part, name) for part in parts(shares, _BARS_A_CHART))),
    }
    return charts | {html.PAGE: html.render(report or run_report(assessment), charts)}


def _breakdown_pages(assessment: Assessment) -> list[Sequence[list[Cell]]]:
    scales = words.by_scale(assessment)
    if len(scales) <= _SCALES_A_CHART:
        return parts(scales, _SCALES_A_CHART)
    groups = grouped(scales, lambda row: row[0].payload).values()
    return [part for group in groups for part in parts(group, _SCALES_A_CHART)]


def _load_charts(assessment: Assessment) -> Iterator[bytes]:
    servers = grouped(assessment.capacity, lambda each: (each.variant, each.scenario))
    for curve in assessment.load:
        yield load_chart(curve, servers.get((curve.variant, curve.scenario), []), assessment.run.manifest.name)


def _growth_charts(assessment: Assessment) -> Iterator[bytes]:
    for (variant, payload), lines in grouped(assessment.growth, lambda line: (line.variant, line.payload)).items():
        cells = [cell for cell in assessment.run.cells if (cell.variant, cell.payload) == (variant, payload)]
        lines.sort(key=lambda line: not moves_payload(line.op))
        for part in parts(lines, 8):
            yield growth_chart(part, cells, assessment.run.manifest.name)
