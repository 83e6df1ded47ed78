"""Between the form of the Prefect UI and a library that was written for the command line."""

import dataclasses
import re
from collections.abc import Collection, Iterable

from tqperf.suites.schema import Suite

_SETTINGS = {field.name for field in dataclasses.fields(Suite)}
# A quoted text, a bracket, or the gap before a key.
_TOKEN = re.compile(r"""(?<!\w)(?:"(?:\\.|[^"\\])*"|'[^']*')|[\[\]{}]|[\s,;]+(?=(?P<setting>\w+)[\w.@-]*=)""")
_FREE_TEXT = re.compile(r"name=|[^=]*\.(env|config)\.")


def separated(overrides: Iterable[str]) -> list[str]:
    """One box of the form may hold several overrides, as a command line does."""
    return [override for box in overrides for override in _in_box(box.strip())]


def with_parameter_names(message: str, parameters: Collection[str]) -> str:
    """A flag that the form has as a parameter is named as it is there."""

    def renamed(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_")
        return f"the parameter `{name}`" if name in parameters else flag[0]

    return re.sub(r"(?<= )--([a-z][a-z-]*)", renamed, message)


def _in_box(text: str) -> list[str]:
    """Free text can hold an `=` of its own, so there only a setting's name begins the next override."""
    found, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if token["setting"] and not depth and (token["setting"] in _SETTINGS or not _FREE_TEXT.match(text, start)):
            found.append(text[start : token.start()])
            start = token.end()
    return [override for override in (*found, text[start:]) if override]
