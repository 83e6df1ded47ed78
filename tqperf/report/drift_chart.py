"""The chart of a soak: a row for each variant and scale, and a panel for each thing that can grow."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from tqperf.report import words
from tqperf.report.render.figures import INK, MUTED, SERIES, SLOWER, chart, label, titled, to_png
from tqperf.results.rows import SoakReading
from tqperf.units import MIB
from tqperf.verdicts.drifts import DESCRIPTORS, MEMORY, THREADS, TIME, Drift
from tqperf.verdicts.explaining.leaks import series

# Title, the least height of the axis so that what is flat looks flat, and the unit.
SIZE_PANELS = {
    MEMORY: ("Memory gained, MiB", 4, MIB),
    DESCRIPTORS: ("Descriptors gained", 10, 1),
    THREADS: ("Threads gained", 10, 1),
}
_PANELS = {**SIZE_PANELS, TIME: ("Time of a call, ms", 0, 1e-3)}
_CALL_STYLES = ("-", "--", "-.", ":")


def drift_chart(soaks: Sequence[Sequence[SoakReading]], drifts: Sequence[Drift], name: str) -> bytes:
    processes = list(dict.fromkeys(each for readings in soaks for each in readings[0].memory_bytes))
    colours = {each: SERIES[number % len(SERIES)] for number, each in enumerate(processes)}
    with chart(11, 1.3 + 2.3 * len(soaks)) as figure:
        body = titled(figure, f"{label(name, 60)}: growth by process", ["A thick line is growing."])
        rows = body.subplots(len(soaks), len(_PANELS), squeeze=False, width_ratios=(3, 2, 2, 3))
        for readings, panels in zip(soaks, rows, strict=True):
            first = readings[0]
            growing = [
                each for each in drifts if each.is_growing and (each.variant, each.scale, each.payload) == first.key
            ]
            for metric, axes in zip(_PANELS, panels, strict=True):
                thick = {each.op or each.process for each in growing if each.metric == metric}
                _draw_panel(axes, readings, metric, thick, colours)
            panels[0].set_ylabel(f"{label(first.variant, 28)}\n{label(first.scale, 28)}", color=INK)
        for axes in rows[-1]:
            axes.set_xlabel("steps")
        keys = [Line2D([], [], color=colour, label=label(each, 24)) for each, colour in list(colours.items())[:16]]
        figure.legend(handles=keys, loc="outside lower center", ncols=8)
        return to_png(figure)


def _draw_panel(
    axes: Axes, readings: Sequence[SoakReading], metric: str, thick: set[str | None], colours: dict[str, str]
) -> None:
    title, least, unit = _PANELS[metric]
    names = list(getattr(readings[0], metric))
    if metric == TIME:  # a step has more kinds of call than a panel has room for
        names = sorted(names, key=lambda op: op not in thick)[: len(_CALL_STYLES)]
    for number, name in enumerate(names):
        at, values = series(readings, metric, name)
        width = 2.6 if name in thick else 1.0
        if metric == TIME:
            colour, times = SLOWER if name in thick else MUTED, [value / unit for value in values]
            axes.plot(at, times, _CALL_STYLES[number], color=colour, linewidth=width, label=words.operation(name))
        else:
            axes.plot(at, [(value - values[0]) / unit for value in values], color=colours[name], linewidth=width)
    low, high = axes.get_ylim()
    axes.set_ylim(0 if metric == TIME else min(low, -least / 10), 1.35 * high if metric == TIME else max(high, least))
    axes.set_title(title, color=SLOWER if thick else INK)
    axes.grid()
    if metric == TIME and names:
        axes.legend(ncols=2, fontsize=7.5, loc="upper left")
