"""Two variants side by side, and the change of each stage between them."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tqperf.probe.stages import MASTER_PARTS, PARTS, is_chief, stage
from tqperf.report import comparison as spell
from tqperf.report import words
from tqperf.report.breakdown import MARGIN, WIDTH, draw_panel, panel, sheet, write
from tqperf.report.render.figures import FASTER, INK, MUTED, SLOWER, label, numbered, parts, to_png, wrapped
from tqperf.results.files import write_file
from tqperf.results.location import Location
from tqperf.stats.summary import grouped
from tqperf.verdicts.compare import Comparison
from tqperf.verdicts.history.series import digest

Rows = Sequence[Sequence[Comparison]]

# Inches.
_NAMES, _GAP = 1.5, 0.35
_ABOVE_PANEL, _BELOW_PANEL, _TWO_BARS, _STAGE_BAR = 0.62, 0.38, 1.32, 0.2
_SCALES_A_CHART = 6
_PANELS_A_CHART = 12
_MOST_STAGES = 7
_VERDICT_COLOURS = {"slower": SLOWER, "faster": FASTER}


def comparison_charts(comparisons: Sequence[Comparison]) -> dict[str, bytes]:
    """`comparison.png` and `stage-deltas.png`, and numbered sequels for more variants or scales than fit."""
    sides, deltas = [], []
    for rows in map(_rows, spell.by_pair(comparisons)):
        sides += [_side_by_side(part) for part in parts(rows, _SCALES_A_CHART)]
        staged = [found for row in rows for found in row if found.stage_deltas_s]
        deltas += [_stage_deltas(part) for part in parts(staged, _PANELS_A_CHART)]
    return numbered("comparison", sides) | numbered("stage-deltas", deltas)


def save_charts(comparisons: Sequence[Comparison], output: Path | None, results: str | None) -> list[str]:
    """Write the first chart to `output` and the others beside it, or all to the store. Returns their addresses."""
    charts = comparison_charts(comparisons)
    if output:
        paths = (output if name == "comparison.png" else output.with_name(f"{output.stem}-{name}") for name in charts)
        return [write_file(path, png) for path, png in zip(paths, charts.values(), strict=True)]
    store, folder = Location(results), f"comparisons/{digest(list(map(spell.comparison_json, comparisons)))[:8]}"
    for name, png in charts.items():
        store.write(f"{folder}/{name}", png)
    return [store.address(f"{folder}/{name}") for name in charts]


def _rows(pair: Sequence[Comparison]) -> Rows:
    """Two panels a row. An operation without a payload is drawn only if it changed, or if there is nothing else."""
    shown = [found for found in pair if _is_chief(found) or found.verdict in _VERDICT_COLOURS] or pair
    rows = (row for own in grouped(shown, _workload).values() for row in grouped(own, _is_chief).values())
    return [part for row in rows for part in parts(row, 2)]


def _workload(found: Comparison) -> tuple[str, str]:
    return found.payload, found.scale


def _is_chief(found: Comparison) -> bool:
    return is_chief(found.op)


def _side_by_side(rows: Rows) -> bytes:
    pair = [found for row in rows for found in row]
    cells = [cell for found in pair for cell in (found.a, found.b)]
    row_height, width = _ABOVE_PANEL + _TWO_BARS + _BELOW_PANEL, (WIDTH - 2 * MARGIN - _NAMES - _GAP) / 2
    with sheet(label(spell.pair_title(pair), 100), _what_ran(pair), row_height * len(rows), cells) as (figure, header):
        for index, row in enumerate(rows):
            top = header + row_height * index
            if not index or _workload(row[0]) != _workload(rows[index - 1][0]):
                write(figure, MARGIN, top + 0.1, label(words.scale_title([row[0].a]), 120), size=10.5, weight="bold")
            top += _ABOVE_PANEL
            for side, (letter, cell) in enumerate((("A", row[0].a), ("B", row[0].b))):
                middle = top + _TWO_BARS * (side + 0.35) / 2
                write(figure, MARGIN, middle, letter, weight="bold")
                write(figure, MARGIN + 0.18, middle, wrapped(words.variant_name(cell), 15), size=8.5)
            for column, found in enumerate(row):
                left = MARGIN + _NAMES + column * (width + _GAP)
                _draw_verdict(figure, left, top - 0.22, words.operation(found.op), found)
                draw_panel(panel(figure, left, top, width, _TWO_BARS), [found.a, found.b], width)
        return to_png(figure)


def _stage_deltas(pair: Sequence[Comparison]) -> bytes:
    bars = [_bars(found) for found in pair]
    row_height, half = _STAGE_BAR * max(map(len, bars)) + 0.75, WIDTH / 2
    title = f"{label(spell.pair_title(pair), 70)}: change in each stage, B less A"
    with sheet(title, _what_ran(pair), row_height * -(-len(pair) // 2), []) as (figure, header):
        for index, found in enumerate(pair):
            left, top = MARGIN + half * (index % 2), header + row_height * (index // 2) + 0.15
            write(figure, left, top, label(spell.subject(found), 60), size=10.5, weight="bold")
            _draw_verdict(figure, left, top + 0.2, "", found)
            axes = panel(figure, left + 1.5, top + 0.45, half - 2.1, _STAGE_BAR * len(bars[index]))
            _draw_deltas(axes, bars[index], found.a.total_s)
        return to_png(figure)


def _bars(found: Comparison) -> list[tuple[str, float]]:
    """The largest changes, the rest as one, and the total. Mooncake's `transfer` is followed by its parts."""
    ranked = sorted(found.stage_deltas_s.items(), key=lambda item: -abs(item[1]))
    if rest := ranked[_MOST_STAGES:]:
        ranked[_MOST_STAGES:] = [("other stages", sum(delta for _, delta in rest))]
    of_transfer, bars = found.part_deltas_s.get("transfer", {}), []
    for name, delta in ranked:
        bars.append((name, delta))
        if name == "transfer" and of_transfer.keys() & MASTER_PARTS:
            bars += of_transfer.items()
    return [*bars, ("total", found.b.total_s - found.a.total_s)]


def _draw_deltas(axes: Axes, bars: Sequence[tuple[str, float]], total_s: float) -> None:
    deltas = [delta for _, delta in bars]
    low, high = min(0.0, *deltas), max(0.0, *deltas)
    # A change of a few percent must not fill the panel as a doubling does.
    spare = max(0.1 * total_s - (high - low), 0.0) / 2 + 0.22 * (high - low)
    colours = [INK if name == "total" else stage(name).colour for name, _ in bars]
    drawn = axes.barh(
        range(len(bars)), deltas, height=[0.4 if name in PARTS else 0.72 for name, _ in bars], color=colours
    )
    axes.bar_label(drawn, [spell.signed_seconds(delta) for delta in deltas], padding=3, size=8)
    axes.axvline(0, color=MUTED, linewidth=0.8)
    axes.set(xlim=(low - spare, high + spare), ylim=(len(bars) - 0.5, -0.5), xticks=[])
    axes.set_yticks(range(len(bars)), [label(name, 24) for name, _ in bars], size=8.5)
    for text, (name, _) in zip(axes.get_yticklabels(), bars, strict=True):
        if name in PARTS:
            text.set(color=MUTED, style="italic", size=7.5)
    axes.tick_params(length=0)
    axes.spines[["left", "bottom"]].set_visible(False)


def _draw_verdict(figure: Figure, left: float, top: float, name: str, found: Comparison) -> None:
    interval = spell.interval_text(found)
    spread = f"{interval}, one start only" if interval and found.one_round else interval or "no interval"
    text = f"{name} {spell.verdict_text(found)} · B/A {spell.ratio_text(found.ratio)} ({spread})".strip()
    write(figure, left, top, text, size=9, weight="bold", color=_VERDICT_COLOURS.get(found.verdict, MUTED))


def _what_ran(pair: Sequence[Comparison]) -> list[str]:
    sides = {"A": [found.a for found in pair], "B": [found.b for found in pair]}
    return [f"{side}, {line}" for side, cells in sides.items() for line in words.what_ran_lines(cells)]
