"""Expected failures. Each becomes one message and an exit status, never a traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class TqperfError(Exception):
    """Base of every expected failure."""

    exit_status = 2


class InputError(TqperfError):
    """Bad usage, a bad setting or an unreadable file."""


class PreflightError(TqperfError):
    """This host or cluster cannot run what was asked for."""


class StoreError(TqperfError):
    """The result store cannot be opened, read or written."""


class DamagedRunError(StoreError):
    """A file of one run cannot be understood. The other runs may well be sound."""


class NewerFormatError(StoreError):
    """A later release wrote this run in a format that this one cannot read."""


class MeasurementError(TqperfError):
    """A measurement started and did not give a true result."""

    exit_status = 3


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to a mistyped one, or else lists the choices."""
    by_lower = {choice.lower(): choice for choice in valid}
    nearest = get_close_matches(name.lower(), by_lower, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean '{by_lower[nearest[0]]}'?"
    return f"Choose from: {', '.join(by_lower.values())}." if by_lower else "There are none to choose from."


def some_of(names: Sequence[str], most: int = 1) -> str:
    """For a message that concerns many: the first names, and how many more there are."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def exit_status(*, failed: bool = False, slower: bool = False) -> int:
    """Of a command that came to its end. A failed measurement outranks a slowdown, which it puts in doubt."""
    return MeasurementError.exit_status if failed else 1 if slower else 0
