"""The charts and the page of a measuring run.

- `breakdown.png`. Drawn for: every run. Shows: A row for each scale and a panel for each operation. A bar is a
  variant's stages; a dot is one iteration's total. Variants share a panel's axis, and each panel has its own.
- `inside.png`. Drawn for: servers that were probed. Shows: The same bars, divided into the parts of their waits.
- `comparison.png`, `stage-deltas.png`. Drawn for: several variants. Shows: Each variant beside the first or its
  reference, with ratio, interval and verdict, and the change in each stage and in the parts of Mooncake's `transfer`.
- `growth.png`. Drawn for: a sweep. Shows: Each stage against the swept value, on logarithmic axes. A stage steeper than
  the dotted line grows faster than linearly; a flagged one is thick. Stages under 1% at every point are left out.
- `load.png`. Drawn for: a sweep of the load. Shows: Throughput with its knee, latency, and how busy each server is.
- `drift.png`. Drawn for: a soak. Shows: What each process holds, and each call's time.
- `clients.png`. Drawn for: several clients. Shows: Their rate together, and each one's time.
- `ceilings.png`. Drawn for: known ceilings. Shows: `transfer`, `d2h` and `h2d` as a share of a plain copy on the same
  hardware. For RDMA, the ceiling is the stated rate of the ports in use.
- `report.html`. Drawn for: every run, failed ones too. Shows: The verdict, all charts, flame graphs and tables, CPU
  time, page faults, memory, nodes, the environment and the resolved suite.

A stage has one colour everywhere, even one that tqperf does not know by name. A hatched bar is a total without stages
(`probes=false`, or an imported file). What does not fit one image goes on in `breakdown-2.png` and so on.

A run's folder never changes, so `tqperf report --output` must name another place. Use it for a killed run, which has
iterations but no charts. `report` exits 0 whatever the run's status was, and `runs` warns of a run that it cannot read
and lists the rest.
"""

from collections.abc import Iterator, Sequence

from tqperf.probe.stages import moves_payload
from tqperf.report import words
from tqperf.report.breakdown import breakdown_chart, inside_chart
from tqperf.report.capacity import by_variant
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
    servers = by_variant(assessment.capacity)
    for curve in assessment.load:
        yield load_chart(curve, servers.get((curve.variant, curve.scenario), []), assessment.run.manifest.name)


def _growth_charts(assessment: Assessment) -> Iterator[bytes]:
    for (variant, payload), lines in grouped(assessment.growth, lambda line: (line.variant, line.payload)).items():
        cells = [cell for cell in assessment.run.cells if (cell.variant, cell.payload) == (variant, payload)]
        lines.sort(key=lambda line: not moves_payload(line.op))
        for part in parts(lines, 8):
            yield growth_chart(part, cells, assessment.run.manifest.name)
