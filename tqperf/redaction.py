"""Keeps secrets out of manifests, messages and logs."""

import os
import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "***"
_SECRET_WORDS = r"secret|passw|credential|signature|auth_string|(?:access|api|private|auth)[_-]?key|token(?![a-z])"
_SECRET_NAME = re.compile(_SECRET_WORDS, re.IGNORECASE)
_URL_LOGIN = re.compile(r"(?<=://)(?!git@)[^/\s]+@|(?<=://)[^/\s:@]+:(?!\d+/)[^\s@]+@")
_ASSIGNMENT = re.compile(rf"((?:{_SECRET_WORDS})[\w-]*=)(?!\d+\b)[^&\s'\"]+", re.IGNORECASE)
# A shorter value would also match ordinary words and numbers.
_SHORTEST_SECRET = 8


def redact_text(text: str) -> str:
    """`text` without URL logins, secret `name=value` pairs or the values of secret environment variables."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and _SECRET_NAME.search(name):
            text = text.replace(value, HIDDEN)
    return _ASSIGNMENT.sub(rf"\1{HIDDEN}", _URL_LOGIN.sub(f"{HIDDEN}@", text))


def redact(value: Any) -> Any:
    """A copy of JSON-like data with every secret hidden."""
    if isinstance(value, Mapping):
        return {
            key: HIDDEN if item and isinstance(item, str) and _SECRET_NAME.search(str(key)) else redact(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [redact(item) for item in value]
    return redact_text(value) if isinstance(value, str) else value
