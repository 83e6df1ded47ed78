"""Charts of load and limits: growth along a sweep, clients that ran at once, and the hardware's ceilings."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from tqperf.probe.stages import in_order, operations_in_order, stage
from tqperf.report import words
from tqperf.report.render.figures import (
    INK,
    MARKERS,
    MUTED,
    SERIES,
    SLOWER,
    chart,
    label,
    plain_log_axis,
    titled,
    to_png,
)
from tqperf.results.rows import Cell
from tqperf.verdicts.explaining.growth import Growth, StageGrowth
from tqperf.verdicts.explaining.shares import CEILING_NAMES, PATH_NAMES, Share

# Smaller stages would stretch the axis over decades that say nothing.
_SMALLEST_SHARE = 0.01


def growth_chart(lines: Sequence[Growth], cells: Sequence[Cell], name: str) -> bytes:
    """A log-log panel for each of one variant's `lines`, on which linear growth runs parallel to the dotted line."""
    columns = 2 if len(lines) > 1 else 1
    rows = math.ceil(len(lines) / columns)
    ran = words.what_ran_lines(cells)
    with chart(11, 1.1 + 0.18 * len(ran) + 3.0 * rows) as figure:
        body = titled(figure, f"{label(name, 60)}: growth with {lines[0].over}", ran)
        for index, line in enumerate(lines):
            _draw_panel(body.add_subplot(rows, columns, index + 1), line)
        stages = in_order(stage.stage for line in lines for stage in _shown(line))
        keys = [
            Line2D([], [], color=INK, marker="o", markersize=4, label="total"),
            *(Line2D([], [], label=label(s, 24), **_style(s)) for s in stages),
            Line2D([], [], color=MUTED, linestyle=":", label="linear growth"),
        ]
        figure.legend(handles=keys, loc="outside lower center", ncols=7)
        return to_png(figure)


def _draw_panel(axes: Axes, line: Growth) -> None:
    totals = _milliseconds(line.total)
    axes.loglog(line.values, totals, color=INK, marker="o", markersize=4, linewidth=1.8)
    axes.plot(line.values, [totals[0] * value / line.values[0] for value in line.values], ":", color=MUTED)
    for one in _shown(line):
        axes.plot(line.values, _milliseconds(one), linewidth=3 if one.superlinear else 1.2, **_style(one.stage))
    flagged = ", ".join(f"{stage.stage} (power {stage.exponent:.1f})" for stage in line.superlinear)
    power = "" if line.total.exponent is None else f", total grows with power {line.total.exponent:.1f}"
    title = f"{words.operation(line.op)}, {label(line.payload, 20)}{power}"
    axes.set_title(
        f"{title}\nFaster than linear: {label(flagged, 50)}" if flagged else title, color=SLOWER if flagged else INK
    )
    plain_log_axis(axes.yaxis)
    axes.set_xticks(line.values[:: math.ceil(len(line.values) / 9)])
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.minorticks_off()
    axes.set(xlabel=line.over, ylabel="ms")
    axes.grid()


def _shown(line: Growth) -> list[StageGrowth]:
    def matters(stage: StageGrowth) -> bool:
        pairs = zip(stage.seconds, line.total.seconds, strict=True)
        return any(part and total and part >= _SMALLEST_SHARE * total for part, total in pairs)

    return [stage for stage in line.stages if matters(stage)]


def _milliseconds(stage: StageGrowth) -> list[float]:
    return [seconds * 1e3 if seconds and seconds > 0 else math.nan for seconds in stage.seconds]


def _style(name: str) -> dict[str, Any]:
    marker = MARKERS[zlib.crc32(ascii(name).encode()) % len(MARKERS)]
    return {"color": stage(name).colour, "marker": marker, "markersize": 4}


def clients_chart(cells: Sequence[Cell], name: str) -> bytes:
    """A row for each cell: the rate of all its clients together, and each one's time."""
    ops = operations_in_order(cell.op for cell in cells)
    variants = list(dict.fromkeys(cell.variant for cell in cells))
    cells = sorted(cells, key=lambda cell: (ops.index(cell.op), variants.index(cell.variant), cell.payload))
    with chart(11, _height(cells, len(cells))) as figure:
        rates, times = titled(
            figure, f"{label(name, 60)}: clients that ran at once", words.what_ran_lines(cells)
        ).subplots(1, 2, sharey=True)
        for row, cell in enumerate(cells):
            colour = SERIES[variants.index(cell.variant) % len(SERIES)]
            rate = cell.aggregate_gbit_per_s if cell.client_s else cell.gbit_per_s
            if rate is not None:
                rates.bar_label(rates.barh(row, rate, 0.6, color=colour), [words.rate(rate)], padding=3)
            each = [seconds * 1e3 for seconds in cell.client_s or [cell.total_s]]
            times.plot(each, [row] * len(each), "o", color=colour, alpha=0.7, markeredgecolor="white", markersize=7)
        names = [f"{_name(cell)}, {words.count(len(cell.client_s) or 1, 'client')}" for cell in cells]
        rates.set_yticks(range(len(cells)), names)
        rates.set(title="All clients together", xlabel="Gb/s", ylim=(len(cells) - 0.4, -0.6))
        rates.margins(x=0.2)
        times.set(title="Each client's time", xlabel="ms", xlim=(0, times.dataLim.x1 * 1.05))
        times.grid()
        return to_png(figure)


def ceilings_chart(shares: Sequence[tuple[Share, Cell]], name: str) -> bytes:
    cells = [cell for _, cell in shares]
    with chart(11, _height(cells, len(shares))) as figure:
        axes = titled(
            figure, f"{label(name, 60)}: share of the hardware's ceiling", words.what_ran_lines(cells)
        ).subplots()
        colours = [stage(share.stage).colour for share, _ in shares]
        bars = axes.barh(range(len(shares)), [100 * share.share for share, _ in shares], 0.6, color=colours)
        captions = [
            f"{words.percent(share.share)}: {words.rate(share.gbit_per_s)} of {words.rate(share.ceiling_gbit_per_s)}, "
            f"{CEILING_NAMES.get(share.ceiling, share.ceiling)}"
            for share, _ in shares
        ]
        axes.bar_label(bars, captions, padding=4, size=8.5, bbox={"color": "white", "pad": 0.5})
        axes.axvline(100, color=INK, linestyle=":", zorder=0)
        names = [f"{_name(cell)} {share.stage} {PATH_NAMES.get(share.path, '')}".strip() for share, cell in shares]
        axes.set_yticks(range(len(shares)), names)
        widest = max(share.share for share, _ in shares)
        axes.set(xlabel="% of ceiling", xlim=(0, max(105, 165 * widest)), ylim=(len(shares) - 0.4, -0.6))
        return to_png(figure)


def _height(cells: Sequence[Cell], rows: int) -> float:
    return 1.5 + 0.18 * len(words.what_ran_lines(cells)) + 0.28 * rows


def _name(cell: Cell) -> str:
    return f"{label(words.variant_name(cell), 30)}, {label(words.scale_name(cell), 30)}, {words.operation(cell.op)}"
