"""Names in a column that groups rows."""

import unicodedata
from collections.abc import Iterable


class Labels:
    """Gives each name as it was first spelled, so that `PUT` in one row does not split from `put` in the others."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._first: dict[str, str] = {}
        for name in known:
            self(name)

    def __call__(self, text: str) -> str:
        return self._first.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), text)
