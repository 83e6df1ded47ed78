"""The source of the TransferQueue that this process has loaded."""

import ast
import hashlib
import importlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

PACKAGE = "transfer_queue"
_ABOVE_PACKAGES = re.compile(rf"^.*/(?:(?:site|dist)-packages/|lib/python[\d.]+/|(?={PACKAGE}/|tqperf/))")


@dataclass(frozen=True)
class Function:
    file: str
    name: str  # without its class, as py-spy gives it; the functions of one name in a file count as one
    line: int
    digest: str  # blind to comments, layout and place


@dataclass(frozen=True)
class SourceCode:
    texts: dict[str, str]  # by file, from the package's own folder on

    @classmethod
    def loaded(cls, _: object = None) -> "SourceCode":
        folder = Path(str(importlib.import_module(PACKAGE).__file__)).parent
        paths = sorted(folder.rglob("*.py"))
        return cls({str(path.relative_to(folder.parent)): path.read_text(errors="replace") for path in paths})

    def line(self, file: str, number: int) -> str | None:
        lines = self.texts.get(file, "").split("\n")
        return lines[number - 1].strip() if file in self.texts and 0 < number <= len(lines) else None

    @cached_property
    def functions(self) -> list[Function]:
        return [function for file, text in self.texts.items() for function in _functions(file, text)]


def short_path(file: str) -> str:
    """The same on every node, and for every copy of a package."""
    return _ABOVE_PACKAGES.sub("", file)


def _functions(file: str, text: str) -> Iterator[Function]:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):  # such a file was never imported
        return
    by_name = defaultdict(list)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            by_name[node.name].append(node)
    for name, nodes in by_name.items():
        digest = hashlib.sha256("".join(map(ast.dump, nodes)).encode()).hexdigest()[:16]
        yield Function(file, name, nodes[0].lineno, digest)
