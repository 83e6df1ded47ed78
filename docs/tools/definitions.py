"""The code's own definitions as Markdown: docstrings, the fields of dataclasses with their comments, and signatures.

A name is `module` or `module:attribute`, below `tqperf`.
"""

import ast
import dataclasses
import inspect
import json
import pkgutil
import re
from itertools import takewhile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def resolve(name):
    return pkgutil.resolve_name(f"tqperf.{name}".replace(".:", ":").removesuffix("."))


def table(header, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(str(cell).split()).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def doc(*names):
    """Their docstrings. The first line of a longer one only says what the module is for, and is left out."""
    texts = (inspect.getdoc(resolve(name)).partition("\n\n") for name in names)
    return "\n\n".join(rest or first for first, _, rest in texts)


def head_comment(path):
    """What a file says of itself in its first comment. An indented line is code."""
    lines = (line for line in (ROOT / path).read_text().splitlines() if not line.startswith("#!"))
    comment = "\n".join(line[2:] for line in takewhile(lambda line: line.startswith("#"), lines))
    return re.sub(r"(?m)(?:\n?^  .*)+", lambda found: f"\n\n```text\n{found[0].strip(chr(10))}\n```", comment).replace(
        "\n\n\n", "\n\n"
    )


def keys(name):
    """Of a dataclass that users write, with their defaults."""
    rows = [(f"`{each.name}`", _default(each), text) for each, text in _described(resolve(name))]
    return table(("Key", "Default", "Meaning"), rows)


def fields(name, without=None):
    """Of a dataclass that users read, less those of the base class `without`."""
    known = {each.name for each in dataclasses.fields(resolve(without))} if without else set()
    described = [(each, text) for each, text in _described(resolve(name)) if each.name not in known]
    rows = [(f"`{each.name}`", f"`{_plain(each.type)}`", text) for each, text in described]
    return table(("Name", "Type", "Meaning"), rows)


def signature(name):
    found = resolve(name)
    found = getattr(found, "fn", found)  # of a flow
    whole = inspect.signature(found)
    bare = [each.replace(annotation=each.empty) for each in whole.parameters.values() if each.name != "self"]
    shown = whole.replace(parameters=bare, return_annotation=whole.empty)
    title = f"tqperf.{name}".replace(".:", ":").replace(":", ".")
    text = inspect.getdoc(found) or ""
    text = "" if text.startswith(f"{found.__name__}(") else text  # what a dataclass without a docstring gets
    summary, _, arguments = text.partition("\nArgs:\n")
    parts = [f"### `{title}`", f"```text\n{found.__name__}{shown}\n```", summary.strip()]
    parts.append(re.sub(r"(?m)^    (\w+):", r"- `\1`:", arguments))
    if dataclasses.is_dataclass(found):
        parts[1:] = [summary.strip(), fields(name)]
    return "\n\n".join(filter(None, parts))


def _described(cls):
    """Each field with the comment that ends its line, or else the one above it."""
    comments = {}
    for base in filter(dataclasses.is_dataclass, reversed(cls.__mro__)):
        lines = inspect.getsource(base).splitlines()
        for node in ast.parse("\n".join(lines)).body[0].body:
            if isinstance(node, ast.AnnAssign):
                beside = lines[node.end_lineno - 1].encode()[node.end_col_offset :].decode().strip(" #")
                above = takewhile(lambda line: line.lstrip().startswith("#"), reversed(lines[: node.lineno - 1]))
                comments[node.target.id] = beside or " ".join(line.strip(" #") for line in reversed(list(above)))
    return [(each, _sentence(comments[each.name])) for each in dataclasses.fields(cls)]


def _sentence(comment):
    text = re.sub(r"\bNone\b", "null", comment)
    is_name = re.match(r"\w+(_|\d|, \w+(,| or ))", text)
    return text and (text if is_name else text[0].upper() + text[1:]).removesuffix(".") + "."


def _default(field):
    value = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    if value is dataclasses.MISSING:
        return "required"
    return "" if value is None or dataclasses.is_dataclass(value) else f"`{json.dumps(value).replace(chr(34), '')}`"


def _plain(annotation):
    text = annotation.__name__ if type(annotation) is type else str(annotation)
    text = re.sub(r"Optional\[(.*)\]", r"\1 | None", re.sub(r"(?:\w+\.)+(?=\w)", "", text))
    return text.replace("None", "null")
