"""Nested Python objects, such as a data set's row, made from a template and a sample's letters."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

_NUMBER_BYTES = 8


def filled(template: Any, letters: bytes) -> Any:
    """Each `int`, `float` and `str` in the template becomes a value. The rest stays as it is."""
    kinds, source = list(_leaves(template)), BytesIO(letters)
    for_text = len(letters) - _NUMBER_BYTES * (kinds.count(int) + kinds.count(float))

    def fill(part: Any) -> Any:
        if isinstance(part, dict):
            return {name: fill(own) for name, own in part.items()}
        if isinstance(part, list):
            return list(map(fill, part))
        if part is str:
            return source.read(for_text // kinds.count(str)).decode("ascii")
        if part in (int, float):
            number = int.from_bytes(source.read(_NUMBER_BYTES)) % (2**31 - 1)
            return number if part is int else number / 2**31
        return part

    return fill(template)


def _leaves(template: Any) -> Iterator[Any]:
    if isinstance(template, dict | list):
        for part in template.values() if isinstance(template, dict) else template:
            yield from _leaves(part)
    else:
        yield template
