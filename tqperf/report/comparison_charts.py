"""Two variants side by side, and the change of each stage between them."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tqperf.report import comparison as spell
from tqperf.report import words
from tqperf.report.breakdown import draw_panel, legend_keys
from tqperf.report.figures import FASTER, INK, MUTED, SLOWER, chart, label, to_png, wrapped
from tqperf.verdicts.compare import Comparison

Rows = Sequence[Sequence[Comparison]]

# Inches.
_WIDTH, _MARGIN, _NAMES, _GAP, _LINE = 12.0, 0.2, 1.5, 0.35, 0.19
_ABOVE_PANEL, _BELOW_PANEL, _TWO_BARS, _STAGE_BAR = 0.62, 0.38, 1.32, 0.2
_LEGEND_COLUMNS = 7
_SCALES_A_CHART = 6
_PANELS_A_CHART = 12
_MOST_STAGES = 7
_VERDICT_COLOURS = {"slower": SLOWER, "faster": FASTER}


def comparison_charts(comparisons: Sequence[Comparison]) -> dict[str, bytes]:
    """`comparison.png` and `stage-deltas.png`, and numbered sequels for more variants or scales than fit."""
    sides, deltas = [], []
    for pair in spell.by_pair(comparisons):
        rows = _rows(pair)
        sides += [_side_by_side(rows[at : at + _SCALES_A_CHART]) for at in range(0, len(rows), _SCALES_A_CHART)]
        staged = [found for row in rows for found in row if found.stage_deltas_s]
        deltas += [_stage_deltas(staged[at : at + _PANELS_A_CHART]) for at in range(0, len(staged), _PANELS_A_CHART)]
    return {
        f"{stem}-{number}.png" if number > 1 else f"{stem}.png": png
        for stem, images in (("comparison", sides), ("stage-deltas", deltas))
        for number, png in enumerate(images, 1)
    }


def _rows(pair: Sequence[Comparison]) -> list[list[Comparison]]:
    """Two panels a row. List and clear are drawn only where they changed, or where there is nothing else."""
    shown = [found for found in pair if found.op in ("put", "get") or found.verdict in _VERDICT_COLOURS] or pair
    rows: dict[tuple[str, str, bool], list[Comparison]] = {}
    for found in shown:
        rows.setdefault((found.payload, found.scale, found.op in ("put", "get")), []).append(found)
    return list(rows.values())


def _side_by_side(rows: Rows) -> bytes:
    pair = [found for row in rows for found in row]
    keys = legend_keys([cell for found in pair for cell in (found.a, found.b)])
    header, row_height = _header_height(pair), _ABOVE_PANEL + _TWO_BARS + _BELOW_PANEL
    height = header + row_height * len(rows) + 0.2 + 0.22 * -(-len(keys) // _LEGEND_COLUMNS)
    width = (_WIDTH - 2 * _MARGIN - _NAMES - _GAP) / 2
    with chart(_WIDTH, height, constrained=False) as figure:
        _draw_header(figure, pair, spell.pair_title(pair))
        for index, row in enumerate(rows):
            top = header + row_height * index
            _text(figure, _MARGIN, top + 0.1, label(words.scale_title([row[0].a]), 120), size=10.5, weight="bold")
            top += _ABOVE_PANEL
            for side, (letter, cell) in enumerate((("A", row[0].a), ("B", row[0].b))):
                middle = top + _TWO_BARS * (side + 0.35) / 2
                _text(figure, _MARGIN, middle, letter, weight="bold")
                _text(figure, _MARGIN + 0.18, middle, wrapped(words.variant_name(cell), 15), size=8.5)
            for column, found in enumerate(row):
                left = _MARGIN + _NAMES + column * (width + _GAP)
                _draw_verdict(figure, left, top - 0.22, words.operation(found.op), found)
                draw_panel(_panel(figure, left, top, width, _TWO_BARS), [found.a, found.b], width)
        figure.legend(handles=keys, loc="lower center", ncols=_LEGEND_COLUMNS, handlelength=1.2, columnspacing=1.5)
        return to_png(figure)


def _stage_deltas(pair: Sequence[Comparison]) -> bytes:
    bars = [_bars(found) for found in pair]
    tall, header = _STAGE_BAR * max(map(len, bars)), _header_height(pair)
    row_height, half = tall + 0.75, _WIDTH / 2
    with chart(_WIDTH, header + row_height * -(-len(pair) // 2), constrained=False) as figure:
        _draw_header(figure, pair, f"{spell.pair_title(pair)}: change in each stage, B less A")
        for index, found in enumerate(pair):
            left, top = _MARGIN + half * (index % 2), header + row_height * (index // 2) + 0.15
            _text(figure, left, top, label(spell.subject(found), 60), size=10.5, weight="bold")
            _draw_verdict(figure, left, top + 0.2, "", found)
            axes = _panel(figure, left + 1.2, top + 0.45, half - 1.8, _STAGE_BAR * len(bars[index]))
            _draw_deltas(axes, bars[index], found.a.total_s)
        return to_png(figure)


def _bars(found: Comparison) -> list[tuple[str, float]]:
    """The largest changes, the rest as one, and the total."""
    ranked = sorted(found.stage_deltas_s.items(), key=lambda item: -abs(item[1]))
    rest = [("other stages", sum(delta for _, delta in ranked[_MOST_STAGES:]))] * (len(ranked) > _MOST_STAGES)
    return [*ranked[:_MOST_STAGES], *rest, ("total", found.b.total_s - found.a.total_s)]


def _draw_deltas(axes: Axes, bars: Sequence[tuple[str, float]], total_s: float) -> None:
    deltas = [delta for _, delta in bars]
    low, high = min(0.0, *deltas), max(0.0, *deltas)
    # A change of a few percent must not fill the panel as a doubling does.
    spare = max(0.1 * total_s - (high - low), 0.0) / 2 + 0.22 * (high - low)
    colours = [INK if name == "total" else words.stage_colour(name) for name, _ in bars]
    drawn = axes.barh(range(len(bars)), deltas, height=0.72, color=colours)
    axes.bar_label(drawn, [spell.signed_seconds(delta) for delta in deltas], padding=3, size=8)
    axes.axvline(0, color=MUTED, linewidth=0.8)
    axes.set(xlim=(low - spare, high + spare), ylim=(len(bars) - 0.5, -0.5), xticks=[])
    axes.set_yticks(range(len(bars)), [name for name, _ in bars], size=8.5)
    axes.tick_params(length=0)
    axes.spines[["left", "bottom"]].set_visible(False)


def _draw_verdict(figure: Figure, left: float, top: float, name: str, found: Comparison) -> None:
    interval = spell.interval_text(found)
    spread = f"{interval}, one start only" if interval and found.one_round else interval or "no interval"
    text = f"{name} {spell.verdict_text(found)} · B/A {spell.ratio_text(found.ratio)} ({spread})".strip()
    _text(figure, left, top, text, size=9, weight="bold", color=_VERDICT_COLOURS.get(found.verdict, MUTED))


def _what_ran(pair: Sequence[Comparison]) -> list[str]:
    sides = {"A": [found.a for found in pair], "B": [found.b for found in pair]}
    return [wrapped(f"{side}, {line}", 165) for side, cells in sides.items() for line in words.what_ran_lines(cells)]


def _header_height(pair: Sequence[Comparison]) -> float:
    return 0.5 + _LINE * sum(text.count("\n") + 1 for text in _what_ran(pair))


def _draw_header(figure: Figure, pair: Sequence[Comparison], title: str) -> None:
    _text(figure, _MARGIN, 0.15, label(title, 100), size=13, weight="bold")
    top = 0.45
    for text in _what_ran(pair):
        _text(figure, _MARGIN, top, text, color=SLOWER if "FALLBACK" in text else MUTED)
        top += _LINE * (text.count("\n") + 1)


def _panel(figure: Figure, left: float, top: float, width: float, tall: float) -> Axes:
    height = figure.get_figheight()
    return figure.add_axes((left / _WIDTH, 1 - (top + tall) / height, width / _WIDTH, tall / height))


def _text(figure: Figure, left: float, top: float, text: str, **style: object) -> None:
    figure.text(left / _WIDTH, 1 - top / figure.get_figheight(), text, va="top", **style)  # type: ignore[arg-type]
