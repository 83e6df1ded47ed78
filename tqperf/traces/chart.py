"""The charts of an analysis. That of layers over time has one strip a layer, on a common clock."""

import numpy as np
import pyarrow.compute as pc

from tqperf.probe.stages import stage
from tqperf.profiling.growth_chart import growth_chart
from tqperf.report.render.figures import MUTED, SERIES, chart, label, to_png
from tqperf.traces.report import job_line
from tqperf.traces.result import Analysis
from tqperf.traces.totals import OPERATION
from tqperf.units import format_seconds

MOST_STRIPS = 20


def analysis_charts(analysis: Analysis, name: str) -> dict[str, bytes]:
    """PNG bytes by file name."""
    charts = {"layers.png": image} if (image := layers_chart(analysis, name)) else {}
    if analysis.drifts:
        charts["growth.png"] = growth_chart(analysis.drifts, analysis.tables["growth"].to_pylist(), name)
    return charts


def layers_chart(analysis: Analysis, name: str) -> bytes | None:
    """PNG bytes, or None for a trace without times of calls."""
    timeline = analysis.tables.get("timeline")
    heaviest = sorted(analysis.layers, key=lambda layer: -analysis.layers[layer].time_sum_s)[:MOST_STRIPS]
    layers = [layer for layer in analysis.layers if layer in heaviest]
    if timeline is None or not layers:
        return None
    staged, left_out = "tqperf" in analysis.readers, len(layers) < len(analysis.layers)
    width = timeline["end_s"][0].as_py() - timeline["start_s"][0].as_py()
    edges = np.arange(round(pc.max(timeline["end_s"]).as_py() / width) + 1) * width
    with chart(10, 1.5 + 0.55 * len(layers)) as figure:
        strips = figure.subplots(len(layers), sharex=True, squeeze=False)[:, 0]
        for index, (layer, axes) in enumerate(zip(layers, strips, strict=True)):
            own = timeline.filter(pc.equal(timeline["layer"], layer))
            heights = np.zeros(len(edges) - 1)
            heights[np.rint(own["start_s"].to_numpy() / width).astype(int)] = own["calls_in_progress"].to_numpy()
            colour = (MUTED if layer == OPERATION else stage(layer).colour) if staged else SERIES[index % len(SERIES)]
            axes.stairs(heights, edges, fill=True, color=colour, linewidth=0)
            peak = heights.max() or 1
            axes.set_ylim(0, peak * 1.1)
            axes.set_yticks([peak], [f"{peak:.2g}" if peak < 10 else f"{peak:,.0f}"], fontsize=8)
            total = format_seconds(analysis.layers[layer].time_sum_s)
            axes.set_ylabel(f"{label(layer, 28)}\n{total}", rotation=0, ha="right", va="center")
            axes.grid(axis="x")
        strips[-1].set_xlim(0, edges[-1])
        strips[-1].set_xlabel("Seconds from the job's start")
        figure.align_ylabels(strips)
        shown = f" The {len(layers)} largest of {len(analysis.layers)} layers." if left_out else ""
        spread = " A stage's time is spread evenly over its call." if staged else ""
        figure.suptitle(f"Layers over time: {label(name, 70)}", x=0.01, ha="left")
        strips[0].set_title(
            f"{job_line(analysis)}.{shown}\nHeight: calls in progress, the mean over {format_seconds(width)}. "
            f"Each strip has its own scale.{spread}",
            color=MUTED,
            fontsize=9,
        )
        return to_png(figure)
