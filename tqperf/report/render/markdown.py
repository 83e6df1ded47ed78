"""A document as Markdown: for a pull request, or with its charts inside for the Prefect UI."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tqperf.report.render import blocks as doc
from tqperf.report.render.blocks import Block, Document, Line, Phrase, Section, plain, with_code
from tqperf.report.render.escape import address, markdown_text, printable
from tqperf.report.render.html import data_uri, tag

# An artifact lives in Prefect's database, which gains one every night.
_IMAGE_BUDGET_BYTES = 400_000
# GitHub refuses a comment of more than 65,536 characters.
_LONGEST_COMMENT = 65_000


def render(document: Document, verbose: bool = False) -> str:
    """For a pull request, which shows no image that is inside the text."""
    files = Section("Files", [doc.Bullets(document.files)], "folded")
    if document.brief:
        document = replace(document, evidence=list(map(_collapsed, document.evidence)))
    text = _page(document if verbose else document.without("detail"), {}, "", files)
    if len(text) > _LONGEST_COMMENT and not verbose:
        cut = Section("Files", ["The collapsed sections are left out, to shorten this report.", *files.blocks])
        return _page(document.without("detail", "folded"), {}, "", cut)
    return text


def artifact(document: Document, files: Mapping[str, bytes], history: str = "") -> str:
    """For the Prefect UI, which collapses nothing. `history` is what `section` gave, to follow the answer."""
    images, left_out, room = {}, [], _IMAGE_BUDGET_BYTES
    for name in (name for name in files if name.endswith(".png")):
        if len(small := _fewer_colours(files[name])) <= room:
            images[name], room = small, room - len(small)
        else:
            left_out.append(name)
    more = [f"More charts are in the run's folder: {', '.join(left_out)}."] if left_out else []
    ending = Section("Files", [*more, doc.Bullets(document.files)])
    return _page(document.without("detail", "folded"), images, history, ending)


def section(document: Document) -> str:
    """A document as a section of another's artifact."""
    brief = document.without("detail", "folded")
    blocks = [*brief.answer, doc.Bullets([*brief.errors, *brief.warnings]), *brief.evidence]
    return _block(Section(brief.title, blocks), 2, {})


def _collapsed(block: Block) -> Block:
    return replace(block, shown="folded") if isinstance(block, Section) and block.shown == "open" else block


def _page(document: Document, images: Mapping[str, bytes], history: str, ending: Block) -> str:
    run = document.run
    heading = f"# {markdown_text(document.title)}" + (f": {markdown_text(run.outcome.word)}" if run else "")
    advice = []
    if headline := document.headline:
        heading = f"# {markdown_text(headline.title)}" + (f" ({document.mishap})" if document.mishap else "")
        advice = [Phrase(headline.advice, "strong")]
    answer = [*advice, *document.answer, Section("Errors", [doc.Bullets(document.errors)])]
    rest = [Section("Warnings", [doc.Bullets(document.warnings)]), *document.evidence, ending]
    rest += [f"Run {run.run_id}"] if run else []
    return "\n\n".join(filter(None, [heading, _blocks(answer, 2, images), history, _blocks(rest, 2, images)]))


def _blocks(blocks: Sequence[Block], level: int, images: Mapping[str, bytes]) -> str:
    return "\n\n".join(filter(None, (_block(block, level, images) for block in blocks)))


def _block(block: Block, level: int, images: Mapping[str, bytes]) -> str:
    match block:
        case doc.Section():
            inner = _blocks(block.blocks, level + 1, images)
            if block.shown == "open":
                return inner and f"{'#' * level} {markdown_text(block.title)}\n\n{inner}"
            return inner and f"<details>{tag('summary', plain(block.title))}\n\n{inner}\n\n</details>"
        case doc.Bullets():
            numbered = enumerate(block.items, 1)
            return "\n".join(f"{f'{number}.' if block.numbered else '-'} {_line(item)}" for number, item in numbered)
        case doc.Table() if block.rows:
            header, *rows = ([_line(cell) for cell in row] for row in (block.header, *block.rows))
            rule = ["--:" if style == "number" else "---" for style in block.styles()]
            grid = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
            title = block.title and f"{'#' * level} {markdown_text(block.title)}"
            return "\n\n".join(filter(None, [title, grid, *map(_line, block.notes)]))
        case doc.Tree():
            return _fenced("\n".join(map(plain, block.lines())))
        case doc.Code():
            return _fenced(printable(block.text))
        case doc.Chart():
            shown = [f"![{markdown_text(block.description)}]({data_uri(images[name])})" for name in block.among(images)]
            return "\n\n".join(shown)
        case doc.Table() | doc.Drawing() | doc.Flame():
            return ""
        case _:
            return _line(block)


def _line(line: Line | None) -> str:
    text = ""
    for phrase in with_code(line):
        is_code = phrase.tone == "code" and "|" not in phrase.text  # which would end a table's cell
        own = f"`{phrase.text}`" if is_code else markdown_text(phrase.text)
        # A path or an anchor would lead nowhere from a pull request.
        if own and phrase.link and phrase.link.startswith(("http://", "https://")):
            own = f"[{own}]({address(phrase.link)})"
        if own and phrase.tone in ("strong", "good", "bad"):
            own = f"**{own}**"
        text += " " * phrase.text.startswith(" ") + own + " " * phrase.text.endswith(" ")
    whole = plain(line)
    # The character itself, since the Prefect UI shows an entity as text.
    return "\N{NO-BREAK SPACE}" * (len(whole) - len(whole.lstrip(" ")) if whole.strip() else 0) + text.strip()


def _fenced(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("``+", text)), default=2) + 1)
    return f"{fence}\n{text}\n{fence}"


def _fewer_colours(png: bytes) -> bytes:
    from PIL import Image

    buffer = io.BytesIO()
    Image.open(io.BytesIO(png)).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(buffer, "png")
    return buffer.getvalue()
