"""Users' SQL: one expression over the columns of one row, and nothing more."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import duckdb

from tqperf.errors import InputError, suggest
from tqperf.traces.engine import Connection, literal, scalar

LONGEST_EXPRESSION = 10_000
_ROW_LOCAL = {"BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT"}
_ROW_LOCAL |= {"FUNCTION", "OPERATOR", "TYPE"}


@dataclass(frozen=True)
class Expression:
    sql: str  # in brackets, ready to embed
    columns: frozenset[str]


def parse(db: Connection, text: str, owner: str, known: Collection[str] | None = None) -> Expression:
    """Check `text` by its syntax tree. The connection's own lack of file access is the second line of defence."""
    if len(text) > LONGEST_EXPRESSION:
        raise InputError(f"{owner} is longer than {LONGEST_EXPRESSION:,} characters.")
    sql = f"({text}\n)"
    # Text that parses both bare and in brackets cannot close the brackets around it.
    for statement in (f"SELECT {text}", f"SELECT {sql}"):
        tree = json.loads(scalar(db, f"SELECT json_serialize_sql({literal(statement)})"))
        if tree["error"]:
            raise InputError(f"{owner} is not one SQL expression: {tree['error_message']}.")
    nodes = list(_nodes(tree))
    if any(node["class"] not in _ROW_LOCAL for node in nodes):
        raise InputError(f"{owner} may use only the columns of one row: no subqueries, windows or files.")
    columns = frozenset(".".join(node["column_names"]).lower() for node in nodes if node["class"] == "COLUMN_REF")
    if known is not None:
        require_columns(columns, known, owner)
    return Expression(sql, columns)


def require_columns(columns: Collection[str], known: Collection[str], owner: str) -> None:
    for name in sorted(columns):
        if name not in known:
            raise InputError(f"{owner} names no column '{name}'. Text goes in single quotes. {suggest(name, known)}")


@contextmanager
def blamed_on(owner: str) -> Iterator[None]:
    """Reports a query's failure as a fault of the user's expression in it."""
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        raise InputError(f"{owner} cannot be evaluated: {str(error).splitlines()[0]}") from error


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            if "class" in item:
                yield item
            pending.extend(item.values())
        elif isinstance(item, list):
            pending.extend(item)
