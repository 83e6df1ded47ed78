"""Attributes that were replaced, and can be put back."""

import inspect
from typing import Any


class Patches:
    def __init__(self) -> None:
        self._originals: list[tuple[Any, str, Any]] = []

    def replace(self, owner: Any, attribute: str, value: Any) -> None:
        self._originals.append((owner, attribute, inspect.getattr_static(owner, attribute)))
        setattr(owner, attribute, value)

    def remove(self) -> None:
        while self._originals:
            setattr(*self._originals.pop())
