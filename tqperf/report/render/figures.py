"""The look of every chart, and the way from a figure to PNG bytes.

with chart(8, 4) as figure:
    figure.subplots().set_title(label(title))
    return to_png(figure)
"""

import io
import textwrap
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, SubFigure
from matplotlib.rcsetup import cycler

from tqperf.report.render.escape import one_line

Item = TypeVar("Item")

INK = "#1F2328"
MUTED = "#59636E"
GRID = "#E4E7EB"
SLOWER = "#D55E00"
FASTER = "#0072B2"
# Okabe and Ito's colour-blind-safe set, for whatever is not a stage: variants, jobs, layers.
SERIES = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999933")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a user's "$" is a dollar sign; so log axes need a formatter that writes plain text
    "font.size": 9,
    "text.color": INK,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.labelcolor": MUTED,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=SERIES),
    "grid.color": GRID,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "figure.titlesize": 12,
    "figure.titleweight": "bold",
}
# Matplotlib's settings belong to the whole process.
_DRAWING = threading.RLock()


@contextmanager
def chart(width: float, height: float, constrained: bool = True) -> Iterator[Figure]:
    """A figure of that size in inches. Draw it and call `to_png` inside the block, where the style holds."""
    with _DRAWING, matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        figure = Figure(figsize=(width, height), layout="constrained" if constrained else None)
        FigureCanvasAgg(figure)
        yield figure


def titled(figure: Figure, title: str, lines: Sequence[str]) -> SubFigure:
    """Head a constrained figure with a title and smaller lines, and return the room below them."""
    figure.suptitle(title, x=0.01, ha="left")
    body = figure.add_subfigure(figure.add_gridspec()[0])
    body.suptitle(
        "\n".join(wrapped(line, 150) for line in lines), x=0.01, ha="left", size=9, weight="normal", color=MUTED
    )
    return body


def to_png(figure: Figure, dpi: int = 110) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi, metadata={"Software": None}, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def parts(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    """What does not fit one image goes on in the next."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def numbered(stem: str, images: Iterable[bytes]) -> dict[str, bytes]:
    return {f"{stem}-{number}.png" if number > 1 else f"{stem}.png": png for number, png in enumerate(images, 1)}


def label(text: object, limit: int = 80) -> str:
    """A user's text as one line of at most `limit` characters."""
    line = one_line(text)
    # Legends drop entries that start with an underscore; a zero-width space keeps them.
    line = f"\u200b{line}" if line.startswith("_") else line
    # Names that share a long start differ at their end.
    return line if len(line) <= limit else f"{line[: limit // 2]}…{line[len(line) - (limit - 1) // 2 :]}"


def wrapped(text: object, width: int, lines: int = 3) -> str:
    """A user's text on at most `lines` lines of `width` characters."""
    return textwrap.fill(one_line(text), width, max_lines=lines, placeholder="…")


def plain_log_axis(axis: Any) -> None:
    """Label a logarithmic `axes.xaxis` or `axes.yaxis` with plain numbers."""
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1,) if low <= 0 or high / low > 300 else (1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())
