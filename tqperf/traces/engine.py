"""The DuckDB connection that every step runs in. Data enters and leaves it as Arrow tables only."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from tqperf.errors import InputError

Connection = duckdb.DuckDBPyConnection
NS = 10**9
DEFAULT_MEMORY_MIB = 1024
# Each thread needs room of its own to sort and group in, or DuckDB fails where it could have spilled.
_MIB_PER_THREAD = 128
# With a thread on every core, DuckDB contends with Arrow and with other work: more CPU time, and little less waiting.
CORES_PER_THREAD = 2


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
