"""The source of the TransferQueue that a process has loaded."""

import hashlib
import importlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tqperf.probe.statements import Function, Statements

PACKAGE = "transfer_queue"
CONFIG = f"{PACKAGE}/config.yaml"
_ABOVE_PACKAGES = re.compile(rf"^.*/(?:(?:site|dist)-packages/|lib/python[\d.]+/|(?={PACKAGE}/|tqperf/))")
_NEVER_RUN = (".pyc", ".pyi", ".md", ".rst", ".typed")


@dataclass(frozen=True)
class SourceCode:
    texts: dict[str, str]  # of the Python files, by path from the package's own folder on
    config: str = ""
    others: tuple[tuple[str, str], ...] = ()  # every other file with its digest, native libraries among them

    @classmethod
    def loaded(cls, _: object = None) -> "SourceCode":
        package = importlib.import_module(PACKAGE)
        folder, version = Path(str(package.__file__)).parent, str(getattr(package, "__version__", "")).encode()
        paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix not in _NEVER_RUN)
        files = {str(path.relative_to(folder.parent)): path.read_bytes() for path in paths}
        config = files.pop(CONFIG, b"").decode(errors="replace")
        texts = {name: files.pop(name).decode(errors="replace") for name in list(files) if name.endswith(".py")}
        others = ((name, hashlib.sha256(data).hexdigest()) for name, data in files.items() if data.strip() != version)
        return cls(texts, config, tuple(others))

    def line(self, file: str, number: int) -> str | None:
        lines = self._lines.get(file, [])
        return lines[number - 1].strip() if 0 < number <= len(lines) else None

    @cached_property
    def statements(self) -> Statements:
        return Statements(self.texts)

    @cached_property
    def functions(self) -> list[Function]:
        return self.statements.functions()

    @cached_property
    def _lines(self) -> dict[str, list[str]]:
        return {file: text.split("\n") for file, text in self.texts.items()}


def short_path(file: str) -> str:
    """The same on every node, and for every copy of a package."""
    return _ABOVE_PACKAGES.sub("", file)
