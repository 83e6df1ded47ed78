"""What a run's processes printed. It is held until the run ends, so it must not grow with the run's length.

Of lines that differ only in their numbers and ids, it keeps 100 and counts the rest. It holds at most 20 million
characters.
"""

import re
from collections import Counter

_MOST_CHARACTERS = 20_000_000
_MOST_ALIKE = 100  # lines that differ only in their numbers and ids
_NUMBER = re.compile(r"[\da-f]{6,}|\d+")


class RunLog:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._seen: Counter[str] = Counter()
        self._left_out: dict[str, str] = {}  # a whole line for each pattern, since a secret is recognised only so
        self._room = _MOST_CHARACTERS

    def add(self, source: str, text: str) -> None:
        for line in text[: max(0, self._room)].splitlines() if text.strip() else ():
            # Indented lines are those of tracebacks, which have gaps without them.
            pattern = None if line[:1].isspace() else _NUMBER.sub("#", line)
            if pattern:
                self._seen[pattern] += 1
            if not pattern or self._seen[pattern] <= _MOST_ALIKE:
                self._lines.append(f"[{source}] {line}\n")
                self._room -= len(line)
            else:
                self._left_out[pattern] = line

    def text(self) -> str:
        left_out = [
            f"[tqperf] {self._seen[pattern] - _MOST_ALIKE:,} further lines like this are left out: {line}\n"
            for pattern, line in self._left_out.items()
        ]
        return "".join([*self._lines, *left_out])
