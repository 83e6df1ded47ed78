"""What a report says, apart from where it is shown. `terminal`, `markdown` and `html` each have one `render`.

Every string in a document is plain text, and the renderers escape it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from tqperf.redaction import redact_texts
from tqperf.report.render.escape import unbroken

if TYPE_CHECKING:
    from markupsafe import Markup

    from tqperf.results.run import Run

_LONGEST_UNWRAPPED = 32  # characters in a cell
# Only what tqperf's own messages quote. Other backticks are a user's, and stay.
QUOTED = re.compile(r"`((?:tqperf|prefect|ray|ulimit|modprobe|jq) [^`\n]+|[a-z][a-z\d_-]{2,}(?:: \w+)?)`")

Tone = Literal["strong", "muted", "good", "warning", "bad", "code"]


@dataclass(frozen=True)
class Phrase:
    text: str
    tone: Tone | None = None
    link: str | None = None  # a web address, a path from the page's folder, or "#" and an anchor
    colour: str | None = None  # as #RRGGBB
    hint: str | None = None  # a page shows it under the pointer


# A sentence, a list's item or a table's cell. Leading spaces indent it.
Line = str | Phrase | tuple[str | Phrase, ...]


def phrases(line: Line | None) -> list[Phrase]:
    """The line's parts, without line breaks or control characters."""
    parts = line if isinstance(line, tuple) else (line,)
    found = (part if isinstance(part, Phrase) else Phrase(plain(part)) for part in parts)
    return [Phrase(unbroken(one.text), one.tone, one.link, one.colour, one.hint) for one in found if one.text]


def with_code(line: Line | None) -> list[Phrase]:
    """As `phrases`, with the commands and settings that messages put between backticks as code."""
    return [
        replace(phrase, text=text, tone="code" if number % 2 else phrase.tone)
        for phrase in phrases(line)
        for number, text in enumerate(QUOTED.split(phrase.text))
        if text
    ]


def plain(line: Line | None) -> str:
    """The line's text. None is a value that was not measured."""
    if isinstance(line, Phrase | tuple):
        return "".join(phrase.text for phrase in phrases(line))
    return "–" if line is None else unbroken(line)


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Line]
    numbered: bool = False


@dataclass(frozen=True)
class Table:
    """The first `text_columns` columns hold words and the rest numbers. A table without rows is not shown."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Line | None]]
    text_columns: int = 1
    notes: Sequence[Line] = ()

    @classmethod
    def of(
        cls, title: str, rows: Sequence[Mapping[str, Line | None]], text_columns: int = 1, notes: Sequence[Line] = ()
    ) -> "Table":
        """A table without the number columns that nothing was measured for."""
        names = list(rows[0]) if rows else []
        kept = names[:text_columns] + [name for name in names[text_columns:] if any(row[name] for row in rows)]
        return cls(title, kept, [[row[name] for name in kept] for row in rows], text_columns, notes)

    def key_columns(self) -> int:
        """How many columns it takes to tell the rows apart."""
        names = [[plain(cell) for cell in row[: self.text_columns]] for row in self.rows]
        enough = (n for n in range(1, self.text_columns) if len({tuple(row[:n]) for row in names}) == len(names))
        return next(enough, self.text_columns)

    def styles(self) -> list[Literal["words", "long", "number"]]:
        """For each column. One with a long cell, such as a path, is aligned left and wraps, wherever it stands."""
        longest = (max(len(plain(cell)) for cell in column) for column in zip(*self.rows, strict=True))
        return [
            "long" if length > _LONGEST_UNWRAPPED else "words" if index < self.text_columns else "number"
            for index, length in enumerate(longest)
        ]


@dataclass(frozen=True)
class Tree:
    """Shown in letters of one width, so that its lines can be aligned with spaces."""

    line: Line
    children: Sequence["Tree"] = ()

    def lines(self, first: str = "", rest: str = "") -> Iterator[Line]:
        yield Phrase(first, "muted"), *phrases(self.line)
        for number, child in enumerate(self.children, 1):
            branch, trunk = ("└── ", "    ") if number == len(self.children) else ("├── ", "│   ")
            yield from child.lines(rest + branch, rest + trunk)


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Chart:
    """The place of `STEM.png` and its sequels, if the renderer is given them. So a document costs no drawing."""

    stem: str
    description: str
    caption: str = ""

    def among(self, files: Mapping[str, bytes]) -> list[str]:
        return [name for name in files if re.fullmatch(rf"{re.escape(self.stem)}(-\d+)?\.png", name)]


@dataclass(frozen=True)
class Drawing:
    """A chart that only a page shows."""

    svg: "Markup"
    title: Line = ""
    caption: str = ""
    anchor: str | None = None


@dataclass(frozen=True)
class Frame:
    name: str
    value: float  # with its children's
    hint: str
    colour: str
    is_culprit: bool = False
    children: Sequence["Frame"] = ()


@dataclass(frozen=True)
class Flame:
    """A flame graph, which only a page shows."""

    root: Frame
    caption: str = ""


@dataclass(frozen=True)
class Section:
    """A section in which a renderer has nothing to show is left out, with its title."""

    title: str
    blocks: Sequence["Block"]
    # `folded` is collapsed wherever that is possible. So is `detail`, which only a page and --verbose show.
    shown: Literal["open", "folded", "detail"] = "open"
    anchor: str | None = None


Block = Line | Bullets | Table | Tree | Code | Chart | Drawing | Flame | Section


@dataclass(frozen=True)
class Headline:
    """Heads a document in place of its title and its run's status, which say only that measuring went well."""

    verdict: str
    tone: Tone
    subject: str  # what the verdict is on
    advice: str = ""

    @property
    def title(self) -> str:
        return f"{self.verdict.capitalize()}: {self.subject}"

    @property
    def text(self) -> str:
        return f"{self.title}. {self.advice}".strip()


@dataclass(frozen=True)
class Document:
    """A page and Markdown begin with the answer. The terminal ends with it, where it stays on the screen."""

    title: str
    answer: Sequence[Block] = ()
    evidence: Sequence[Block] = ()
    errors: Sequence[str] = ()
    warnings: Sequence[str] = ()
    files: Sequence[str] = ()
    run: "Run | None" = None  # whose id, start and status are shown
    headline: Headline | None = None
    brief: bool = False  # the evidence is collapsed, but for a page's first section; the terminal needs --verbose

    @property
    def mishap(self) -> str | None:
        """How the run ended, if it went wrong and the headline does not say so."""
        word = self.run.outcome.word if self.run else "ok"
        return None if word == "ok" or (self.headline and self.headline.verdict == word) else word

    @classmethod
    def of_run(
        cls, run: "Run", title: str, answer: Sequence[Block], evidence: Sequence[Block], warnings: Sequence[str]
    ) -> "Document":
        return cls(title, answer, evidence, run.outcome.errors, warnings, run.files, run)

    def adding(self, answer: Sequence[Block], warnings: Sequence[str] = ()) -> "Document":
        return replace(self, answer=[*self.answer, *answer], warnings=[*self.warnings, *warnings])

    def headed(self, headline: Headline | None) -> "Document":
        """With this headline, unless it has one."""
        return replace(self, headline=self.headline or headline)

    def redacted(self) -> "Document":
        """Without secrets. The paths stay whole, because they are where the user must go next."""
        return replace(redact_texts(replace(self, run=None)), run=self.run, files=self.files)

    def without(self, *levels: str) -> "Document":
        """Less the sections that are shown in these ways."""

        def kept(blocks: Sequence[Block]) -> list[Block]:
            return [
                replace(block, blocks=kept(block.blocks)) if isinstance(block, Section) else block
                for block in blocks
                if not (isinstance(block, Section) and block.shown in levels)
            ]

        return replace(self, answer=kept(self.answer), evidence=kept(self.evidence))
