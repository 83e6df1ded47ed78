"""A package as statements, each with a digest of all that decides what it does.

Comments, docstrings, annotations, layout and place leave a digest as it is. The blocks around a statement change it,
and so do the constants, class attributes and imports that it names, however indirectly. An attribute is looked up by
its name in the whole package, so a doubt counts as a difference.
"""

import ast
import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from sys import stdlib_module_names

AT_IMPORT = "<module>"  # in place of a function
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_UNREAD = ("annotation", "returns", "type_comment", "kind", "ctx", *_BLOCKS)
_ANYWHERE = ""  # in place of a file

Name = tuple[str, str]  # the file in which it is looked up, and the name
Definition = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Function:
    file: str
    name: str  # without its class, as py-spy gives it; the functions of one name in a file count as one
    line: int
    digest: str


@dataclass(frozen=True, eq=False)
class Statement:
    """A compound statement without its blocks, or a simple one."""

    file: str
    function: str
    line: int
    text: str  # its tree, after those of the statements around it
    names: frozenset[Name]
    implies: tuple["Statement", ...] = ()  # these count as run with it: its function's signature, and its class


@dataclass(frozen=True)
class _Scope:
    file: str
    function: str = AT_IMPORT
    path: str = ""
    implies: tuple[Statement, ...] = ()
    in_class: bool = False


@dataclass
class _Remote:
    """A Ray actor or task. It may run in a process that nobody looks into."""

    whole: Statement
    lines: range


class Statements:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self._package = next(iter(texts), "").partition("/")[0]
        self._at: dict[tuple[str, int], list[Statement]] = defaultdict(list)
        self._of_function: dict[tuple[str, str], list[Statement]] = defaultdict(list)
        self._bindings: dict[Name, list[Statement]] = defaultdict(list)
        self._classes: dict[str, list[Statement]] = defaultdict(list)
        self._remote: dict[str, _Remote] = {}
        self._starred: set[str] = set()
        self.digest = cache(self._digest)
        for file, text in texts.items():
            try:
                self._read(ast.parse(text.removeprefix("\ufeff")).body, _Scope(file))
            except (SyntaxError, ValueError):  # this Python cannot read it, so any of its lines stands for all of it
                whole = Statement(file, AT_IMPORT, 1, text, frozenset())
                self._at |= {(file, number + 1): [whole] for number in range(text.count("\n") + 1)}

    def at(self, file: str, line: int) -> list[Statement]:
        """Those that a line belongs to. At import, only what has an effect besides giving a name is a statement."""
        return self._at.get((file, line), [])

    def functions(self) -> list[Function]:
        return [
            Function(file, name, own[0].line, digest_of(*map(self.digest, own)))
            for (file, name), own in self._of_function.items()
        ]

    def unseen(self, ran: Collection[Statement], lines: Collection[tuple[str, int]]) -> list[Statement]:
        """What these statements depend on without a line to show it: classes, and actors whose lines nobody saw."""
        named = {name for statement in ran for _, name in statement.names}
        found = [each for name in sorted(named) for each in self._classes.get(name, ())]
        seen = {line for line in lines if any(each.function != AT_IMPORT for each in self.at(*line))}
        for name in sorted(named & self._remote.keys()):
            remote = self._remote[name]
            if not any((remote.whole.file, number) in seen for number in remote.lines):
                found.append(remote.whole)
        return found

    def _digest(self, statement: Statement) -> str:
        texts, seen, pending = set(), set(statement.names), list(statement.names)
        while pending:
            file, name = pending.pop()
            for binding in self._bindings.get((file, name), ()):
                texts.add(binding.text)
                pending += binding.names - seen
                seen |= binding.names
            if file in self._starred and (_ANYWHERE, name) not in seen:
                seen.add((_ANYWHERE, name))
                pending.append((_ANYWHERE, name))
        return digest_of(statement.text, *sorted(texts))

    def _read(self, block: Sequence[ast.AST], scope: _Scope) -> None:
        for node in block:
            if _is_idle(node):
                continue
            if isinstance(node, Definition):
                self._read_function(node, scope)
            elif isinstance(node, ast.ClassDef):
                self._read_class(node, scope)
            elif scope.function == AT_IMPORT and isinstance(node, ast.Import | ast.ImportFrom):
                self._read_import(node, scope)
            else:
                self._read_statement(node, scope)

    def _read_statement(self, node: ast.AST, scope: _Scope) -> None:
        statement, targets = _statement(node, scope), _targets(node)
        if scope.function == AT_IMPORT:
            for name in targets:
                self._bind(name, statement)
        is_assignment = bool(targets) and isinstance(node, ast.Assign | ast.AnnAssign)
        only_names = is_assignment and (scope.in_class or not any(isinstance(n, ast.Call) for n in ast.walk(node)))
        if scope.function != AT_IMPORT or not only_names:
            self._place(statement, node)
        for name, inner in _blocks(node):
            within = _Scope(scope.file, scope.function, f"{statement.text}.{name}", scope.implies, scope.in_class)
            self._read(inner, within)

    def _read_function(self, node: Definition, scope: _Scope) -> None:
        if scope.function != AT_IMPORT:
            self._place(_statement(node, scope), node)
        inner = _Scope(scope.file, node.name)
        signature = _statement(node, inner)
        scoping = [each for each in node.body if isinstance(each, ast.Global | ast.Nonlocal)]
        implied = (signature, *(_statement(each, inner) for each in scoping))
        self._of_function[scope.file, node.name] += implied
        of_class = scope.implies if scope.in_class else ()
        self._read(node.body, _Scope(scope.file, node.name, "", (*implied, *of_class)))
        self._note_remote(node, scope)

    def _read_class(self, node: ast.ClassDef, scope: _Scope) -> None:
        """Libraries read a class's attributes too, so all count. An enum's members count where they are named."""
        header = _statement(node, scope)
        is_enum = any(ast.unparse(base).endswith("Enum") for base in node.bases)
        body = [each for each in node.body if not (is_enum or _is_idle(each) or isinstance(each, Definition))]
        parts = [header, *(_statement(each, scope) for each in body)]
        names = frozenset(name for part in parts for name in part.names)
        whole = Statement(scope.file, AT_IMPORT, node.lineno, " ".join(part.text for part in parts), names)
        self._classes[node.name].append(whole)
        if scope.function == AT_IMPORT:
            self._bind(node.name, header)
        else:
            self._place(header, node)
        self._read(node.body, _Scope(scope.file, scope.function, scope.path, (*scope.implies, whole), in_class=True))
        self._note_remote(node, scope)

    def _read_import(self, node: ast.Import | ast.ImportFrom, scope: _Scope) -> None:
        """Loading a library has effects of its own. The package's modules show theirs by the lines that they run."""
        for alias in node.names:
            module = alias.name if isinstance(node, ast.Import) else "." * node.level + (node.module or "")
            top = module.partition(".")[0]
            names = frozenset({(_ANYWHERE, alias.name)} if top in ("", self._package) else ())
            binding = Statement(scope.file, AT_IMPORT, node.lineno, f"{module} {alias.name}", names)
            self._bindings[scope.file, alias.asname or alias.name.partition(".")[0]].append(binding)
            if alias.name == "*":
                self._starred.add(scope.file)
            if alias.asname:
                self._bindings[_ANYWHERE, alias.asname].append(binding)
            if not names and top not in stdlib_module_names:
                self._place(Statement(scope.file, AT_IMPORT, node.lineno, f"import {module}", frozenset()), node)

    def _note_remote(self, node: Definition | ast.ClassDef, scope: _Scope) -> None:
        if any("remote" in ast.unparse(decorator) for decorator in node.decorator_list):
            lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
            inside = dict.fromkeys(each for number in lines for each in self.at(scope.file, number))
            names = frozenset(name for each in inside for name in each.names)
            text = " ".join(each.text for statement in inside for each in (*statement.implies, statement))
            self._remote[node.name] = _Remote(Statement(scope.file, AT_IMPORT, node.lineno, text, names), lines)

    def _bind(self, name: str, statement: Statement) -> None:
        self._bindings[statement.file, name].append(statement)
        self._bindings[_ANYWHERE, name].append(statement)

    def _place(self, statement: Statement, node: ast.AST) -> None:
        last = getattr(node, "end_lineno", statement.line)
        if blocks := _blocks(node):  # its header ends where its first block begins, unless both are on one line
            last = max(statement.line, _line(blocks[0][1][0]) - 1)
        for number in range(statement.line, last + 1):
            self._at[statement.file, number].append(statement)
        if statement.function != AT_IMPORT:
            self._of_function[statement.file, statement.function].append(statement)


def label_of(function: str, file: str) -> str:
    return f"{function} ({file})"


def digest_of(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:16]


def _statement(node: ast.AST, scope: _Scope) -> Statement:
    names: set[Name] = set()
    for each in _own_nodes(node):
        if isinstance(each, ast.Name):
            names.add((scope.file, each.id))
        elif isinstance(each, ast.Attribute):
            names.add((_ANYWHERE, each.attr))
        elif isinstance(each, ast.alias):  # of an import inside a function
            names.add((_ANYWHERE, each.name))
        elif isinstance(each, ast.Constant) and isinstance(each.value, str) and each.value.isidentifier():
            names.add((_ANYWHERE, each.value))  # as for getattr
    own = {(scope.file, name) for name in _targets(node) if isinstance(node, ast.Assign | ast.AnnAssign)}
    return Statement(
        scope.file, scope.function, _line(node), scope.path + _tree(node), frozenset(names - own), scope.implies
    )


def _parts(node: ast.AST) -> Iterator[object]:
    """Its fields, without its blocks and annotations. The `body` of an expression is no block."""
    for name, value in ast.iter_fields(node):
        if name not in _UNREAD or (name in _BLOCKS and isinstance(node, ast.expr)):
            yield value


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for part in _parts(node):
        for each in part if isinstance(part, list) else [part]:
            if isinstance(each, ast.AST):
                yield from _own_nodes(each)


def _tree(part: object) -> str:
    if isinstance(part, ast.AST):
        return f"{type(part).__name__}({','.join(map(_tree, _parts(part)))})"
    return f"[{','.join(map(_tree, part))}]" if isinstance(part, list) else repr(part)


def _blocks(node: ast.AST) -> list[tuple[str, list[ast.AST]]]:
    return [(name, inner) for name in _BLOCKS if (inner := getattr(node, name, None))]


def _targets(node: ast.AST) -> list[str]:
    """The names that it assigns to. None if it changes an object instead, as in `os.environ[name] = value`."""
    stored = [each for each in _own_nodes(node) if isinstance(getattr(each, "ctx", None), ast.Store)]
    if any(isinstance(each, ast.Attribute | ast.Subscript) for each in stored):
        return []
    return [each.id for each in stored if isinstance(each, ast.Name)]


def _line(node: ast.AST) -> int:
    return int(getattr(node.pattern if isinstance(node, ast.match_case) else node, "lineno", 0))


def _is_idle(node: ast.AST) -> bool:
    """A docstring, `...` or `pass`."""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
