"""The DuckDB connection that an analysis runs in, and the check of users' SQL.

Data enters and leaves it as Arrow tables only. A user's SQL is one expression over the columns of one row, and no more.

DuckDB holds at most `--memory-mib` (1024) and spills the rest to `TMPDIR`. It loads no extension and opens no other
file.

These are the limits:

- One line of a trace: 16 MiB.
- Layers, and their sub-metrics in all: 500 and 10,000.
- Rows in one view: 3 million.
- Pieces that bucket edges cut events into: 100 million.
- Depth of a call tree: 256.
"""

import json
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import duckdb

from tqperf.errors import InputError, suggest

Connection = duckdb.DuckDBPyConnection
NS = 10**9
DEFAULT_MEMORY_MIB = 1024
# Each thread needs room of its own to sort and group in, or DuckDB fails where it could have spilled.
_MIB_PER_THREAD = 128
# With a thread on every core, DuckDB contends with Arrow and with other work: more CPU time, and little less waiting.
CORES_PER_THREAD = 2

LONGEST_EXPRESSION = 10_000
_ROW_LOCAL = {"BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT"}
_ROW_LOCAL |= {"FUNCTION", "OPERATOR", "TYPE"}


@contextmanager
def connect(memory_mib: int = DEFAULT_MEMORY_MIB) -> Iterator[Connection]:
    """A database that spills to a temporary folder and can reach no other file, no extension and no network."""
    offline: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with tempfile.TemporaryDirectory(prefix="tqperf-") as spill, duckdb.connect(config=offline) as db:
        cores = scalar(db, "SELECT current_setting('threads')")
        threads = max(1, min(cores // CORES_PER_THREAD, memory_mib // _MIB_PER_THREAD))
        db.execute(f"""
            SET temp_directory = {literal(spill)}; SET memory_limit = '{memory_mib}MiB'; SET threads = {threads};
            SET enable_progress_bar = false; SET python_enable_replacements = false;
            SET enable_external_access = false""")
        try:
            yield db
        except duckdb.OutOfMemoryException as error:
            raise InputError(
                f"The analysis does not fit in {memory_mib} MiB, or {tempfile.gettempdir()} is full. "
                "Raise --memory-mib, or point TMPDIR at a larger disk."
            ) from error


@contextmanager
def exposed(db: Connection, name: str, table: Any) -> Iterator[None]:
    """Makes an Arrow table visible to SQL under `name`."""
    db.register(name, table)
    try:
        yield
    finally:
        db.unregister(name)


@contextmanager
def repeatable(db: Connection) -> Iterator[None]:
    """One thread, so that floating-point sums over sorted rows come out the same every time."""
    threads = scalar(db, "SELECT current_setting('threads')")
    db.execute("SET threads = 1")
    yield
    db.execute(f"SET threads = {threads}")


def arrow(db: Connection, query: str) -> Any:
    return db.sql(query).to_arrow_table()


def scalar(db: Connection, query: str) -> Any:
    return db.execute(query).fetchall()[0][0]


def records(db: Connection, query: str) -> list[dict[str, Any]]:
    rows = db.execute(query).fetchall()
    names = [column[0] for column in db.description]
    return [dict(zip(names, row, strict=True)) for row in rows]


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True)
class Expression:
    sql: str  # in brackets, ready to embed
    columns: frozenset[str]


def parse(db: Connection, text: str, owner: str, known: Collection[str] | None = None) -> Expression:
    """Check `text` by its syntax tree. The connection's own lack of file access is the second line of defence."""
    if len(text) > LONGEST_EXPRESSION:
        raise InputError(f"{owner} is longer than {LONGEST_EXPRESSION:,} characters.")
    sql = f"({text}\n)"
    nodes = []

    def noting(item: dict[str, Any]) -> dict[str, Any]:
        if "class" in item:
            nodes.append(item)
        return item

    # Text that parses both bare and in brackets cannot close the brackets around it.
    for statement in (f"SELECT {text}", f"SELECT {sql}"):
        tree = json.loads(scalar(db, f"SELECT json_serialize_sql({literal(statement)})"), object_hook=noting)
        if tree["error"]:
            raise InputError(f"{owner} is not one SQL expression: {tree['error_message']}.")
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
