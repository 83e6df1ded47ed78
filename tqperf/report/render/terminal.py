"""A document in the terminal."""

from collections.abc import Sequence

import rich.table
from rich import box
from rich.console import Console, JustifyMethod
from rich.text import Text

from tqperf.report.render import blocks as doc
from tqperf.report.render.blocks import Block, Document, Line, Phrase, Table, phrases
from tqperf.report.render.escape import printable

_STYLES = {
    None: "",
    "strong": "bold",
    "muted": "dim",
    "good": "bold green",
    "warning": "yellow",
    "bad": "bold red",
    "code": "",
}
_WRAPS_WELL = 28  # a column of words may shrink to this
_GAP = Text()

Part = Text | rich.table.Table


def render(document: Document, console: Console, verbose: bool = False) -> None:
    """Lines are not wrapped, so that paths can be copied."""
    document = document if verbose else document.without("detail")
    width, is_whole = console.width, verbose or not document.brief
    # Where a page holds the rest, the other files would only push the answer off the screen.
    last = [file for file in document.files if file.endswith(".html")] or document.files
    parts = [_text(document.title, "bold"), _GAP, *_blocks(document.evidence, width), _GAP] if is_whole else []
    parts += [Text(f"  {printable(file)}") for file in document.files if is_whole and file not in last]
    parts.append(_GAP)
    if headline := document.headline:
        parts += [_text(Phrase(headline.title, headline.tone), "bold"), _text(headline.advice), _GAP]
    parts += _blocks(document.answer, width)
    if not is_whole and document.evidence:
        parts.append(_text(Phrase("The tables are on the page, and here with --verbose.", "muted")))
    for kind, style, messages in (("warning", "yellow", document.warnings), ("error", "red", document.errors)):
        parts += [Text.assemble((f"{kind}: ", style), printable(message)) for message in messages]
    if run := document.run:
        status = Phrase(headline.verdict, headline.tone) if headline else Phrase("ok", "good")
        parts.append(_text((f"Run {run.run_id}: ", Phrase(document.mishap, "bad") if document.mishap else status)))
    parts += [Text(f"  {printable(file)}") for file in last]
    for part, following in zip(parts, [*parts[1:], _GAP], strict=True):
        if not (part is _GAP and following is _GAP):
            console.print(part, soft_wrap=isinstance(part, Text))


def _blocks(blocks: Sequence[Block], width: int) -> list[Part]:
    return [part for block in blocks for part in _block(block, width)]


def _block(block: Block, width: int) -> list[Part]:
    match block:
        case doc.Section():
            inner = _blocks(block.blocks, width)
            return inner and [_GAP, _text(block.title, "bold underline"), *inner, _GAP]
        case doc.Bullets():
            marks = (f"{number}. " if block.numbered else "- " for number in range(1, len(block.items) + 1))
            return [Text(mark) + _text(item) for mark, item in zip(marks, block.items, strict=True)]
        case doc.Table():
            return _table(block, width) if block.rows else []
        case doc.Tree():
            return [Text("\n").join(map(_text, block.lines())), _GAP]
        case doc.Code():
            return [Text(printable(block.text)), _GAP]
        case doc.Chart() | doc.Drawing() | doc.Flame():
            return []
        case _:
            return [_text(block)]


def _text(line: Line | None, style: str = "") -> Text:
    return Text.assemble(*((one.text, one.colour or _STYLES[one.tone]) for one in phrases(line)), style=style)


def _table(table: Table, width: int) -> list[Part]:
    """A table too wide for the terminal goes on below, with the columns that identify a row repeated."""
    header, *rows = ([_text(cell) for cell in row] for row in (table.header, *table.rows))
    styles = table.styles()
    parts: list[Part] = [_GAP, _text(table.title, "bold")] if table.title else []
    for columns in _fitting([header, *rows], table.key_columns(), width):
        part = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for index in columns:
            justify: JustifyMethod = "right" if styles[index] == "number" else "left"
            part.add_column(header[index], justify=justify, overflow="fold")
        for row in rows:
            part.add_row(*(row[index] for index in columns))
        parts.append(part)
    return [*parts, *(_text(note, "" if isinstance(note, Phrase) else "dim") for note in table.notes), _GAP]


def _fitting(rows: Sequence[Sequence[Text]], key_columns: int, width: int) -> list[list[int]]:
    keys = list(range(key_columns))
    widths = [
        min(2 + max(cell.cell_len for cell in column), width // 2 if index in keys else _WRAPS_WELL)
        for index, column in enumerate(zip(*rows, strict=True))
    ]
    parts = [list(keys)]
    for index in range(len(keys), len(widths)):
        if parts[-1] != keys and sum(widths[column] for column in (*parts[-1], index)) - 2 > width:
            parts.append(list(keys))
        parts[-1].append(index)
    return parts
