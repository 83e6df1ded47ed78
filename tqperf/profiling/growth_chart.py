"""The chart of a profiled job over time: a panel for each thing that can grow."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tqperf.profiling.format import SIZES
from tqperf.profiling.growth import LIVE, LIVE_BYTES, LIVE_KEYS, JobDrift
from tqperf.profiling.growth_report import subject
from tqperf.report.drift_chart import SIZE_PANELS
from tqperf.report.render.figures import GRID, INK, MUTED, SERIES, SLOWER, chart, label, plain_log_axis, titled, to_png
from tqperf.stats.summary import grouped
from tqperf.units import MIB
from tqperf.verdicts.drifts import TIME

# Title, the least height of the axis so that what is flat looks flat, and the unit.
_PANELS = {
    TIME: ("Median time of a call, ms", 0, 1e-3),
    LIVE_KEYS: ("Live keys", 10, 1),
    LIVE_BYTES: ("Live bytes, MiB", 0, MIB),
    **SIZE_PANELS,
}
_Curve = tuple[JobDrift, list[float], list[float]]


def growth_chart(drifts: Sequence[JobDrift], points: Sequence[Mapping[str, Any]], name: str) -> bytes:
    """`points` are the rows of the table `growth`. What was not recorded has no panel."""
    curves = [
        (drifts[number], [each["at_s"] for each in own], [each["value"] for each in own])
        for number, own in grouped(points, lambda each: each["drift"]).items()
    ]
    # Colours run out, so they go to what grows, and then to what changed most.
    curves.sort(key=lambda curve: (not curve[0].is_growing, -abs(curve[0].last - curve[0].level)))
    by_metric = grouped(curves, lambda curve: curve[0].metric)
    rows = [metrics for metrics in ((TIME,), LIVE, SIZES) if metrics[0] in by_metric]
    with chart(10, 0.9 + 2.4 * len(rows)) as figure:
        body = titled(figure, f"Growth over the job: {label(name, 70)}", ["A thick line is growing."])
        for metrics, room in zip(rows, body.subfigures(len(rows), squeeze=False)[:, 0], strict=True):
            subjects = dict.fromkeys(subject(drift) for drift, _, _ in curves if drift.metric in metrics)
            colours = dict(zip(subjects, SERIES, strict=False))
            panels = room.subplots(1, len(metrics), squeeze=False)[0]
            for metric, axes in zip(metrics, panels, strict=True):
                _draw(axes, metric, by_metric[metric], colours)
                axes.set_xlim(0, max(each["at_s"] for each in points) * 1.01 or 1)
            if metrics != LIVE:
                more = f"{len(subjects) - len(colours):,} more in grey" if len(subjects) > len(colours) else None
                panels[-1].legend(
                    *panels[0].get_legend_handles_labels(), title=more, loc="upper left", bbox_to_anchor=(1, 1.05)
                )
        return to_png(figure)


def _draw(axes: Axes, metric: str, curves: Sequence[_Curve], colours: Mapping[str, str]) -> None:
    title, least, unit = _PANELS[metric]
    for drift, at_s, values in curves:
        base, colour = values[0] if metric in SIZES else 0, colours.get(subject(drift))
        axes.plot(
            at_s,
            [(value - base) / unit for value in values],
            color=colour or GRID,
            linewidth=2.4 if drift.is_growing else 1,
            marker="." if len(values) == 1 else None,
            zorder=3 if colour else 2,
            label=label(subject(drift), 40) if colour else None,
        )
    if metric == TIME:
        axes.set_yscale("log")
        plain_log_axis(axes.yaxis)
    else:
        low, high = axes.get_ylim()
        axes.set_ylim(0 if metric in LIVE else min(low, -least / 10), max(high, least))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=unit == 1))
    axes.set_title(title, color=SLOWER if any(drift.is_growing for drift, _, _ in curves) else INK)
    axes.set_xlabel("Seconds from the job's start", color=MUTED)
    axes.grid()
