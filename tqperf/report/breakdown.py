"""The breakdown chart: a row for each scale, a panel for each operation, and a stacked bar for each variant."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import FuncFormatter, MaxNLocator

from tqperf.probe.inside import summed
from tqperf.probe.stages import OTHER, STEP, in_order, moves_payload, operations_in_order, stage
from tqperf.report import words
from tqperf.report.render.figures import INK, MUTED, SLOWER, chart, label, parts, to_png, wrapped
from tqperf.results.rows import Cell
from tqperf.units import format_seconds

# Inches. Panels are placed by hand, which is several times quicker than a layout engine.
WIDTH, MARGIN, _NAMES, _GAP = 12.0, 0.2, 1.75, 0.3
_LINE, _BAR_ROW, _ABOVE_PANEL, _BELOW_PANEL = 0.19, 0.66, 0.55, 0.35
_LEGEND_COLUMNS = 6
_CALLS_A_LINE = 4
_NARROWEST_LABELLED = 0.3
_NO_STAGES: dict[str, Any] = {"facecolor": "white", "edgecolor": MUTED, "hatch": "///", "linewidth": 0.6}


def breakdown_chart(scales: Sequence[Sequence[Cell]], name: str, title: str = "where the time goes") -> bytes:
    """`scales` holds the cells of each row. Variants share a panel's axis; panels do not share theirs."""
    cells = [cell for row in scales for cell in row]
    of_cycle = operations_in_order(cell.op for cell in cells if not cell.calls)
    lines = [(row, *line) for row in scales for line in enumerate(_step_lines(row) if row[0].calls else [of_cycle])]
    rows = [
        _ABOVE_PANEL * (0.5 if n else 1) + _BAR_ROW * len(words.by_variant(row)) + _BELOW_PANEL for row, n, _ in lines
    ]
    with sheet(f"{label(name, 60)}: {title}", words.what_ran_lines(cells), sum(rows), cells) as (figure, top):
        for index, (row, number, ops) in enumerate(lines):
            start = top + sum(rows[:index])
            if not number:
                write(figure, MARGIN, start + 0.1, label(words.scale_title(row), 120), size=10.5, weight="bold")
            _draw_row(figure, row, ops, start + _ABOVE_PANEL * (0.5 if number else 1))
        return to_png(figure)


def _step_lines(cells: Sequence[Cell]) -> list[Sequence[str]]:
    """The whole step has a line of its own."""
    kinds = operations_in_order(cell.op for cell in cells if cell.op != STEP)
    lines = parts(kinds, _CALLS_A_LINE)
    return [[STEP], *lines] if any(cell.op == STEP for cell in cells) else lines


def inside_chart(scales: Sequence[Sequence[Cell]], name: str) -> bytes:
    """The same bars, divided by the parts of all stages together."""

    def by_part(cell: Cell) -> Cell:
        together = summed({"": own} for own in cell.inside_s.values()).get("", {})
        named = {part: seconds for part, seconds in together.items() if part != OTHER}
        return replace(cell, stages_s=named and named | {OTHER: cell.total_s - sum(named.values())})

    title = "time in the servers, on the way, and in all else"
    return breakdown_chart([[by_part(cell) for cell in row if cell.op != STEP] for row in scales], name, title)


@contextmanager
def sheet(title: str, lines: Sequence[str], tall: float, cells: Sequence[Cell]) -> Iterator[tuple[Figure, float]]:
    """A figure with `tall` inches of room between a heading and the legend of `cells`, and where that room begins."""
    texts, keys = [wrapped(line, 165) for line in lines], _legend_keys(cells) if cells else []
    tops = list(accumulate((_LINE * (text.count("\n") + 1) for text in texts), initial=0.45))
    with chart(WIDTH, tops[-1] + tall + 0.3 + 0.22 * -(-len(keys) // _LEGEND_COLUMNS), constrained=False) as figure:
        write(figure, MARGIN, 0.15, title, size=13, weight="bold")
        for text, top in zip(texts, tops, strict=False):
            write(figure, MARGIN, top, text, color=SLOWER if "FALLBACK" in text else MUTED)
        if keys:
            figure.legend(handles=keys, loc="lower center", ncols=_LEGEND_COLUMNS, handlelength=1.2, columnspacing=1.5)
        yield figure, tops[-1] + 0.05


def write(figure: Figure, left: float, top: float, text: str, **style: Any) -> None:
    figure.text(left / WIDTH, 1 - top / figure.get_figheight(), text, va="top", **style)


def panel(figure: Figure, left: float, top: float, width: float, tall: float) -> Axes:
    height = figure.get_figheight()
    return figure.add_axes((left / WIDTH, 1 - (top + tall) / height, width / WIDTH, tall / height))


def _draw_row(figure: Figure, cells: Sequence[Cell], ops: Sequence[str], top: float) -> None:
    variants = words.by_variant(cells)
    for index, own in enumerate(variants):
        middle = top + _BAR_ROW * (index + 0.5)
        colour = SLOWER if any(cell.fallback for cell in own) else INK
        name = label(own[0].variant, 20 if colour == INK else 10) + ("" if colour == INK else " (fallback)")
        write(figure, MARGIN, middle - 0.2, name, weight="bold", color=colour)
        path = "\n".join(wrapped(part, 28, lines=2) for part in words.data_path(own[0]).split(", ", 1))
        write(figure, MARGIN, middle - 0.04, path, size=7.5, color=MUTED)
    weights = {op: 3.0 if moves_payload(op) else 1.3 for op in ops}
    unit = (WIDTH - 2 * MARGIN - _NAMES - _GAP * (len(ops) - 1)) / sum(weights.values())
    left = MARGIN + _NAMES
    for op in ops:
        width = unit * weights[op]
        axes = panel(figure, left, top, width, _BAR_ROW * len(variants))
        write(figure, left, top - 0.18, label(words.operation(op), 32), size=10, weight="bold")
        draw_panel(axes, [next((cell for cell in own if cell.op == op), None) for own in variants], width)
        left += width + _GAP


def draw_panel(axes: Axes, cells: Sequence[Cell | None], inches: float) -> None:
    """A bar for each cell, on axes that are `inches` wide."""
    present = [cell for cell in cells if cell]
    end = 1.04 * max((_reach(cell) for cell in present), default=1.0)
    start = min((sum(min(s, 0.0) for s in cell.stages_s.values()) for cell in present), default=0.0)
    axes.set(xlim=(start, end), ylim=(len(cells), 0), yticks=[])
    unit, factor = ("s", 1.0) if end >= 2 else ("ms", 1e3)
    ticks = MaxNLocator(max(2, int(inches * 1.6)), steps=[1, 2, 5, 10]).tick_values(start, end)
    # A label at the right edge would touch the zero of the next panel.
    axes.set_xticks([tick for tick in ticks if start <= tick <= end - 0.05 * (end - start) / inches])
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value * factor:g} {unit}" if value else "0"))
    axes.tick_params(labelsize=8, length=2, labelbottom=bool(present))
    axes.grid(axis="x")
    for row, cell in enumerate(cells):
        caption = _caption(cell) if cell else "not measured"
        axes.text(start + 0.04 * (end - start) / inches, row + 0.25, caption, size=8.5, color=INK if cell else MUTED)
        if cell:
            _draw_bar(axes, cell, row, inches / (end - start))


def _draw_bar(axes: Axes, cell: Cell, row: int, inches_per_s: float) -> None:
    if not cell.stages_s:
        axes.add_artist(Rectangle((0, row + 0.32), cell.total_s, 0.4, **_NO_STAGES))
    right = left = 0.0
    for name, seconds in cell.stages_s.items():
        # Old files can have a negative remainder. It is drawn left of zero, not hidden.
        start = right if seconds >= 0 else left + seconds
        right, left = right + max(seconds, 0.0), left + min(seconds, 0.0)
        colour = stage(name).colour
        axes.add_artist(Rectangle((start, row + 0.32), abs(seconds), 0.4, facecolor=colour, linewidth=0, zorder=2))
        room = abs(seconds) * inches_per_s
        if room >= _NARROWEST_LABELLED:
            share = f"{seconds / cell.total_s:.0%}"
            text = f"{label(name)} {share}" if room >= 0.066 * len(name) + 0.4 else share
            axes.text(start + abs(seconds) / 2, row + 0.53, text, ha="center", va="center", size=8, color=_on(colour))
    totals = [total for one_round in cell.totals_s for total in one_round]
    axes.plot(totals, [row + 0.84] * len(totals), "o", color=INK, alpha=0.55, markersize=3.5, markeredgewidth=0)


def _caption(cell: Cell) -> str:
    figures = [format_seconds(cell.total_s), words.count(cell.calls, "call") if cell.calls else ""]
    if moves_payload(cell.op):
        together = cell.aggregate_gbit_per_s
        figures += [
            f"{words.rate(together)} in all" if together else words.rate(cell.gbit_per_s) or "",
            words.count(cell.batches, "batch", "batches") if cell.batches else "",
            f"{cell.retried} retried" if cell.retried else "",
        ]
    return " · ".join(filter(None, figures))


def _reach(cell: Cell) -> float:
    stacked = sum(max(seconds, 0.0) for seconds in cell.stages_s.values())
    return max(cell.total_s, stacked, *(total for one_round in cell.totals_s for total in one_round))


def _legend_keys(cells: Sequence[Cell]) -> list[Patch | Line2D]:
    names = in_order(name for cell in cells for name in cell.stages_s)
    keys: list[Patch | Line2D] = [Patch(color=stage(name).colour, label=label(name, 24)) for name in names]
    if not all(cell.stages_s for cell in cells):
        keys.append(Patch(label="total, no stages", **_NO_STAGES))
    return [*keys, Line2D([], [], marker="o", linestyle="", color=INK, alpha=0.55, markersize=4, label="one iteration")]


def _on(background: str) -> str:
    red, green, blue = to_rgb(background)
    return "white" if 0.299 * red + 0.587 * green + 0.114 * blue < 0.52 else "black"
