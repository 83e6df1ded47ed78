"""A document as one HTML page. Everything is inside the file, and the only script is that of the flame graphs."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from importlib import resources

from markupsafe import Markup

from tqperf import __version__
from tqperf.report.render import blocks as doc
from tqperf.report.render.blocks import Block, Document, Line, Phrase, plain, with_code
from tqperf.report.render.escape import address, printable

PAGE = "report.html"
_HEAD = Markup("""<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; \
script-src {}">""")
_ENLARGE = Markup('<span class="enlarge"><input type="checkbox"> Full size</span>')
_FLAME = Markup("""<div class="controls"><input type="search" placeholder="Find a function" aria-label="Find">
<button>Zoom out</button><output></output></div>
<div class="frames"></div><noscript>This flame graph needs JavaScript.</noscript>""")
_LISTED = range(4, 16)  # so many sections get contents; a longer list would hide what it lists
_MOST_KEYS = 3  # the style sheet keeps so many cells of a row in view


def tag(name: str, *children: str, **attributes: object) -> Markup:
    """An element, in which all that is not `Markup` is escaped.

    In an attribute's name `_` stands for `-`, except at the end; a value of None leaves it out.
    """
    given = {key.rstrip("_").replace("_", "-"): value for key, value in attributes.items() if value is not None}
    opening = name + "".join(f' {key}="%s"' for key in given)
    if name == "img":
        return Markup(f"<{opening}>") % tuple(given.values())
    inner = Markup().join(child if isinstance(child, Markup) else printable(child) for child in children)
    return Markup(f"<{opening}>%s</{name}>") % (*given.values(), inner)


def data_uri(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def render(document: Document, files: Mapping[str, bytes]) -> bytes:
    """The page as UTF-8, with the charts that are among `files`."""
    body = tag(
        "main",
        *_top(document),
        *_messages(document.errors, "errors"),
        tag("div", *_blocks(document.answer, 2, files), class_="answer"),
        *_messages(document.warnings, "warnings"),
        *_evidence(document, files),
        tag("footer", f"Made by tqperf {__version__}"),
    )
    allowed = "'none'"
    if _FLAME in body:
        script = _asset("vendor/d3-flame-graph.js") + _asset("flames.js")
        allowed = f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
        body += tag("script", Markup(script))
    title = document.headline.title if document.headline else document.title
    style = tag("style", Markup(_asset("page.css")))
    head = tag("head", _HEAD.format(Markup(allowed)), tag("title", f"tqperf: {plain(title)}"), style)
    return f"<!doctype html>\n{tag('html', head, tag('body', body), lang='en')}\n".encode(errors="replace")


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _evidence(document: Document, files: Mapping[str, bytes]) -> list[Markup]:
    """Led by its contents, if it has many sections."""
    parts: list[Markup] = []
    links: list[Markup] = []
    for number, block in enumerate(document.evidence, 1):
        if isinstance(block, doc.Table) and block.title:
            block = doc.Section(block.title, [replace(block, title="")])
        if isinstance(block, doc.Section):
            anchor = block.anchor or f"section-{number}"
            shown = "folded" if document.brief and links else block.shown
            if own := _block(replace(block, anchor=anchor, shown=shown), 2, files):
                parts += own
                links.append(tag("a", plain(block.title), href=address(f"#{anchor}")))
        else:
            parts += _block(block, 2, files)
    if len(links) not in _LISTED:
        return parts
    return [tag("nav", tag("span", "Contents:", class_="muted"), *links), *parts]


def _top(document: Document) -> list[Markup]:
    run, headline = document.run, document.headline
    top, about = [tag("h1", plain(document.title))], []
    if headline:
        verdict = tag("span", f"{headline.verdict.capitalize()}:", class_=f"verdict {headline.tone}")
        top = [tag("h1", verdict, " ", tag("small", plain(headline.subject)))]
        top.append(tag("p", *_line(headline.advice), class_=f"advice {headline.tone}"))
    if document.mishap:
        about.append(tag("span", document.mishap, class_="status bad"))
    elif run and not headline:
        about.append(tag("span", "ok", class_="status good"))
    if run:
        started = f" Run {run.run_id}, started {run.manifest.started_at:%Y-%m-%d %H:%M %Z}"
        top.append(tag("p", *about, started, class_="muted"))
    return top


def _messages(messages: Sequence[str], kind: str) -> list[Markup]:
    """They keep their line breaks."""
    split = (enumerate(doc.QUOTED.split(message)) for message in messages)
    items = [tag("li", *(tag("code", text) if number % 2 else text for number, text in parts)) for parts in split]
    return items and [tag("ul", *items, class_=kind)]


def _blocks(blocks: Sequence[Block], level: int, files: Mapping[str, bytes]) -> list[Markup]:
    return [part for block in blocks for part in _block(block, level, files)]


def _block(block: Block, level: int, files: Mapping[str, bytes]) -> list[Markup]:
    match block:
        case doc.Section():
            inner = _blocks(block.blocks, level + 1, files)
            if block.shown == "open":
                return inner and [tag("section", tag(f"h{level}", plain(block.title)), *inner, id=block.anchor)]
            # A link to something inside opens it.
            return inner and [tag("details", tag("summary", plain(block.title)), tag("div", *inner, id=block.anchor))]
        case doc.Bullets():
            items = [tag("li", *_line(item)) for item in block.items]
            return items and [tag("ol" if block.numbered else "ul", *items)]
        case doc.Table() if block.rows:
            keys = min(max(block.key_columns(), 1), _MOST_KEYS)
            styles = [f"{style} key" if index < keys else style for index, style in enumerate(block.styles())]
            header, rows = _rows("th", [block.header], styles), _rows("td", block.rows, styles)
            shape = f"--keys: {keys}; --columns: {len(styles) - keys + 1}"
            grid = tag("table", tag("thead", *header), tag("tbody", *rows), style=shape)
            title = [tag(f"h{level}", plain(block.title))] if block.title else []
            notes = (tag("p", *_line(note), class_="muted") for note in block.notes)
            return [*title, _scrolling(grid), *notes]
        case doc.Tree():
            return [_scrolling(tag("pre", *(part for line in block.lines() for part in (*_line(line), "\n"))))]
        case doc.Code():
            return [tag("pre", block.text, class_="listing")]
        case doc.Chart():
            images = (tag("img", src=data_uri(files[name]), alt=block.description) for name in block.among(files))
            return [_figure(_scrolling(tag("label", image, _ENLARGE)), block.caption) for image in images]
        case doc.Drawing():
            title = [tag(f"h{level}", *_line(block.title), id=block.anchor)] if block.title else []
            return [*title, _figure(block.svg, block.caption)]
        case doc.Flame():
            root = json.dumps(asdict(block.root), separators=(",", ":"))
            return [tag("figure", _FLAME, tag("figcaption", block.caption), class_="flame", data_root=root)]
        case doc.Table():
            return []
        case _:
            return [tag("p", *_line(block))]


def _line(line: Line | None) -> list[str]:
    return [
        tag(
            "a" if one.link else "code" if one.tone == "code" else "span",
            one.text,
            href=one.link and address(one.link),
            class_=one.tone,
            style=one.colour and f"color: {one.colour}",
            title=one.hint,
        )
        if one.link or one.tone or one.colour or one.hint
        else one.text
        for one in with_code(line)
    ]


def _rows(name: str, rows: Sequence[Sequence[Line | None]], styles: Sequence[str]) -> list[Markup]:
    """They share one template, since a table can have 100,000 cells and `tag` would take most of the page's time."""
    template = tag("tr", *(tag(name, "%s", class_=style) for style in styles))
    return [
        template % tuple(Markup().join(_line(one)) if isinstance(one, Phrase | tuple) else plain(one) for one in row)
        for row in rows
    ]


def _figure(picture: Markup, caption: str) -> Markup:
    return tag("figure", picture, tag("figcaption", caption) if caption else "")


def _scrolling(wide: Markup) -> Markup:
    return tag("div", wide, class_="scroll")
