"""Charts of rates: clients that ran at once, and moving stages against the hardware's ceiling."""

from collections.abc import Sequence

from tqperf.report import words
from tqperf.report.figures import INK, SERIES, chart, label, titled, to_png
from tqperf.report.run_tables import CEILING_NAMES
from tqperf.results.rows import Cell
from tqperf.verdicts.shares import Share


def clients_chart(cells: Sequence[Cell], name: str) -> bytes:
    """A row for each of the PUT and GET `cells`: the rate of all its clients together, and each one's time."""
    cells = sorted(cells, key=lambda cell: (cell.op != "put", cell.variant, cell.payload))
    variants = list(dict.fromkeys(cell.variant for cell in cells))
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
        colours = [words.stage_colour(share.stage) for share, _ in shares]
        bars = axes.barh(range(len(shares)), [100 * share.share for share, _ in shares], 0.6, color=colours)
        captions = [
            f"{words.percent(share.share)}: {words.rate(share.gbit_per_s)} of {words.rate(share.ceiling_gbit_per_s)}, "
            f"{CEILING_NAMES.get(share.ceiling, share.ceiling)}"
            for share, _ in shares
        ]
        axes.bar_label(bars, captions, padding=4, size=8.5, bbox={"color": "white", "pad": 0.5})
        axes.axvline(100, color=INK, linestyle=":", zorder=0)
        axes.set_yticks(range(len(shares)), [f"{_name(cell)} {share.stage}" for share, cell in shares])
        widest = max(share.share for share, _ in shares)
        axes.set(xlabel="% of ceiling", xlim=(0, max(105, 165 * widest)), ylim=(len(shares) - 0.4, -0.6))
        return to_png(figure)


def _height(cells: Sequence[Cell], rows: int) -> float:
    return 1.5 + 0.18 * len(words.what_ran_lines(cells)) + 0.28 * rows


def _name(cell: Cell) -> str:
    payload = "" if cell.payload == "dense" else f" {cell.payload}"
    return f"{label(words.variant_name(cell), 30)}, {label(cell.scale + payload, 30)}, {words.operation(cell.op)}"
