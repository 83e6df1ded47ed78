"""A replay over time, and where its slowest requests spent theirs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tqperf.probe import stages
from tqperf.replay.rows import StepRow
from tqperf.replay.summary import Cohort, ReplaySummary
from tqperf.report import words
from tqperf.report.render.figures import GRID, INK, MUTED, SERIES, SLOWER, chart, label, plain_log_axis, to_png, wrapped
from tqperf.stats.summary import PERCENTILES
from tqperf.units import format_seconds

_LATENCY_COLOURS = {"p50": "#56B4E9", "p90": "#0072B2", "p99": "#332288"}
_NODE_STYLES = {"cpu": "-", "mem": "--", "io": ":"}
_MOST_NODE_LABELS = 12
_MOST_BARS = 12
_LEGEND: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.005, 1)}


def timeline_chart(summary: ReplaySummary, title: str, subtitle: str) -> bytes:
    nodes = sorted({name for step in summary.observed for name in step.nodes}, key=lambda name: (_node(name), name))
    edges = np.arange(len(summary.timeline) + 1) * summary.interval_s
    with chart(11, 8 if nodes else 6) as figure:
        panels = figure.subplots(3 if nodes else 2, sharex=True)
        figure.suptitle(wrapped(title, 100, 2), x=0.01, ha="left")
        panels[0].set_title(wrapped(subtitle, 120, 2), color=MUTED)
        _draw_rates(panels[0], summary, edges)
        _draw_latency(panels[1], summary, edges)
        if nodes:
            _draw_nodes(panels[2], summary.observed, nodes)
        for axes in panels:
            axes.grid()
        panels[-1].set_xlim(0, edges[-1])
        panels[-1].set_xlabel(f"Replay time (s), in intervals of {summary.interval_s:g} s")
        return to_png(figure)


def _draw_rates(axes: Any, summary: ReplaySummary, edges: Any) -> None:
    timeline = summary.timeline
    axes.stairs([part.offered_per_s for part in timeline], edges, fill=True, color="#D5DAE0", label="offered")
    axes.stairs(
        [part.achieved_per_s for part in timeline], edges, baseline=None, color=SERIES[2], lw=2, label="achieved"
    )
    if summary.shed or summary.failed:
        axes.stairs([part.lost_per_s for part in timeline], edges, baseline=None, color=SLOWER, label="shed or failed")
    axes.set_ylabel("Requests a second")
    axes.set_ylim(bottom=0)
    axes.legend(**_LEGEND)


def _draw_latency(axes: Any, summary: ReplaySummary, edges: Any) -> None:
    axes.set_ylabel("Latency (ms), by due time")
    if not summary.completed:
        axes.text(0.5, 0.5, "No request completed", ha="center", transform=axes.transAxes)
        return
    for name in reversed(PERCENTILES):
        values = np.array([part.latency_s[name] for part in summary.timeline], float) * 1000
        if not np.isnan(values).all():
            axes.plot(edges[:-1] + summary.interval_s / 2, values, ".-", color=_LATENCY_COLOURS[name], label=name)
    if any(step.p99_latency_s for step in summary.observed):
        times, values = _stairs(summary.observed, [step.p99_latency_s or None for step in summary.observed])
        axes.plot(times, values * 1000, "--", color=SERIES[1], label="p99 in the trace")
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.set_ylim(low / 1.6, high * 1.6)
    plain_log_axis(axes.yaxis)
    axes.legend(**_LEGEND)


def _draw_nodes(axes: Any, steps: Sequence[StepRow], names: Sequence[str]) -> None:
    for index, name in enumerate(names):
        named = index < _MOST_NODE_LABELS
        axes.plot(
            *_stairs(steps, [step.nodes.get(name) for step in steps]),
            _NODE_STYLES[name.rpartition("_")[2]],
            color=SERIES[_node(name) % len(SERIES)] if named else GRID,
            label=name if named else "other nodes" if index == _MOST_NODE_LABELS else None,
            zorder=3 if named else 2,
        )
    axes.set_ylabel("Utilisation in the trace")
    axes.set_ylim(0, max(1.0, axes.get_ylim()[1]))
    axes.legend(**_LEGEND, fontsize=7)


def _node(column: str) -> int:
    return int(column.split("_")[1])


def _stairs(steps: Sequence[StepRow], values: Sequence[float | None]) -> tuple[Any, Any]:
    """A line that is level within each step, and broken where the trace has no value."""
    times = np.array([(step.start_s, step.end_s) for step in steps]).ravel()
    levels = np.repeat(np.array(values, float), 2)
    breaks = 2 * (np.flatnonzero(times[2::2] > times[1:-1:2]) + 1)
    return np.insert(times, breaks, np.nan), np.insert(levels, breaks, np.nan)


def slowest_chart(slowest: Cohort, typical: Cohort, name: Callable[[str, str | None], str]) -> bytes:
    causes = list(slowest.largest_first)[:_MOST_BARS]
    seconds = [slowest.largest_first[cause] for cause in causes]
    usual = np.array([typical.largest_first.get(cause) for cause in causes], float)
    with chart(11, 1.5 + 0.28 * len(causes)) as figure:
        axes = figure.subplots()
        rows = range(len(causes))
        colours = [stages.stage(stage).colour if stage else "white" for _, stage in causes]
        edges = [colour if stage else MUTED for colour, (_, stage) in zip(colours, causes, strict=True)]
        axes.barh(rows, np.array(seconds) * 1000, color=colours, edgecolor=edges)
        for row, value in zip(rows, seconds, strict=True):
            text = f"{format_seconds(value)}, {words.percent(value / slowest.latency_s)}"
            end = np.fmax(value, usual[row]) * 1000
            axes.annotate(text, (end, row), xytext=(8, 0), textcoords="offset points", va="center")
        legend = f"middle half of the requests ({format_seconds(typical.latency_s)} in all)"
        axes.plot(usual * 1000, rows, "D", color=INK, markeredgecolor="white", label=legend, clip_on=False)
        axes.set_yticks(rows, [label(name(*cause), 40) for cause in causes])
        axes.invert_yaxis()
        axes.margins(x=0.15, y=0.02)
        axes.set_xlabel("Mean time a request (ms). Outlined bars are not stages of TransferQueue.")
        axes.legend(loc="lower right")
        count, total = words.count(slowest.requests, "request"), format_seconds(slowest.latency_s)
        figure.suptitle(f"Where the slowest 1% spent their time: {count}, {total} on average", x=0.01, ha="left")
        return to_png(figure)
