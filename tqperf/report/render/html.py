"""A document as one HTML page. Styles and images are inside the file, and nothing is fetched or executed."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from importlib import resources

from tqperf import __version__
from tqperf.report.render import blocks as doc
from tqperf.report.render.blocks import Block, Document, Line, Phrase, phrases, plain
from tqperf.report.render.escape import address, printable

PAGE = "report.html"
_HEAD = """<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">"""


class Markup(str):
    """HTML, as opposed to text that is yet to be escaped."""


def tag(name: str, *children: str, **attributes: object) -> Markup:
    """An element. In an attribute's name `_` stands for `-`, except at the end; a value of None leaves it out."""
    inner = "".join(child if isinstance(child, Markup) else escape(printable(child), False) for child in children)
    pairs = ((key.rstrip("_").replace("_", "-"), value) for key, value in attributes.items() if value is not None)
    opening = "".join([name, *(f' {key}="{escape(str(value))}"' for key, value in pairs)])
    return Markup(f"<{opening}>" if name == "img" else f"<{opening}>{inner}</{name}>")


def data_uri(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def render(document: Document, files: Mapping[str, bytes]) -> bytes:
    """The page as UTF-8, with the charts that are among `files`."""
    top = [tag("h1", plain(document.title))]
    if run := document.run:
        status = tag("span", run.outcome.word, class_="status " + ("good" if run.outcome.status == "ok" else "bad"))
        started = f" Run {run.run_id}, started {run.manifest.started_at:%Y-%m-%d %H:%M %Z}"
        top.append(tag("p", status, started, class_="muted"))
    body = tag(
        "main",
        *top,
        *_messages(document.errors, "errors"),
        tag("div", *_blocks(document.answer, 2, files), class_="answer"),
        *_messages(document.warnings, "warnings"),
        *_blocks(document.evidence, 2, files),
        tag("footer", f"Made by tqperf {__version__}"),
    )
    style = resources.files("tqperf.report.render").joinpath("page.css").read_text("utf-8")
    head = tag("head", Markup(_HEAD), tag("title", f"tqperf: {plain(document.title)}"), tag("style", Markup(style)))
    return f"<!doctype html>\n{tag('html', head, tag('body', body), lang='en')}\n".encode(errors="replace")


def _messages(messages: Sequence[str], kind: str) -> list[Markup]:
    return [tag("ul", *(tag("li", message) for message in messages), class_=kind)] if messages else []


def _blocks(blocks: Sequence[Block], level: int, files: Mapping[str, bytes]) -> list[Markup]:
    return [part for block in blocks for part in _block(block, level, files)]


def _block(block: Block, level: int, files: Mapping[str, bytes]) -> list[Markup]:
    match block:
        case doc.Section():
            inner = _blocks(block.blocks, level + 1, files)
            outer, heading = ("section", f"h{level}") if block.shown == "open" else ("details", "summary")
            return inner and [tag(outer, tag(heading, plain(block.title)), *inner, id=block.anchor)]
        case doc.Bullets():
            items = [tag("li", *_line(item)) for item in block.items]
            return items and [tag("ol" if block.numbered else "ul", *items)]
        case doc.Table() if block.rows:
            styles = block.styles()
            rows = (_row("td", row, styles) for row in block.rows)
            grid = tag("table", tag("thead", _row("th", block.header, styles)), tag("tbody", *rows))
            notes = (tag("p", *_line(note), class_="muted") for note in block.notes)
            return [*[tag(f"h{level}", plain(block.title))] * bool(block.title), _scrolling(grid), *notes]
        case doc.Tree():
            return [_scrolling(tag("pre", *(part for line in block.lines() for part in (*_line(line), "\n"))))]
        case doc.Code():
            return [_scrolling(tag("pre", block.text))]
        case doc.Chart():
            images = (tag("img", src=data_uri(files[name]), alt=block.description) for name in block.among(files))
            return [_figure(image, block.caption) for image in images]
        case doc.Drawing():
            title = [tag(f"h{level}", *_line(block.title), id=block.anchor)] * bool(block.title)
            return [*title, _figure(Markup(block.svg), block.caption)]
        case doc.Table():
            return []
        case _:
            return [tag("p", *_line(block))]


def _line(line: Line | None) -> list[str]:
    return [
        tag(
            "a" if one.link else "span",
            one.text,
            href=one.link and address(one.link),
            class_=one.tone,
            style=one.colour and f"color: {one.colour}",
            title=one.hint,
        )
        if one.link or one.tone or one.colour or one.hint
        else one.text
        for one in phrases(line)
    ]


def _row(name: str, cells: Sequence[Line | None], styles: Sequence[str]) -> Markup:
    """A table can have 100,000 cells, and `tag` would take most of the page's time on those that are plain."""
    parts = (
        tag(name, *_line(cell), class_=style)
        if isinstance(cell, Phrase | tuple)
        else f'<{name} class="{style}">{escape(plain(cell), False)}</{name}>'
        for cell, style in zip(cells, styles, strict=True)
    )
    return Markup(f"<tr>{''.join(parts)}</tr>")


def _figure(picture: Markup, caption: str) -> Markup:
    return tag("figure", _scrolling(picture), *[tag("figcaption", caption)] * bool(caption))


def _scrolling(wide: Markup) -> Markup:
    return tag("div", wide, class_="scroll")
