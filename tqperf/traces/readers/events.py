"""The event model: what every reader yields, whatever it reads."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from tqperf.profiling.summary import Tallies
from tqperf.traces.engine import Connection, arrow, exposed

READ, WRITE, METADATA, PROCESS_CONTROL, IPC, OTHER, SYNC = range(1, 8)
_FUNCTIONS = {
    READ: "read readv pread preadv fread pread64 preadv64",
    WRITE: "write writev pwrite pwritev fwrite pwrite64 pwritev64",
    METADATA: """open open64 fopen fopen64 close fclose opendir readdir readdir64 closedir mkdir rmdir stat stat64
        fstat fstat64 fstatat fstatat64 __xstat __xstat64 __lxstat __lxstat64 __fxstat __fxstat64 seek lseek lseek64
        fseek fseeko fseeko64 ftell ftello ftello64 access fcntl ftruncate ftruncate64 link unlink readlink remove
        rename openat openat64 creat creat64 lstat lstat64""",
    PROCESS_CONTROL: "exec exit fork kill pipe wait",
    IPC: "msgctl msgget msgrcv msgsnd semctl semget semop shmat shmctl shmdt shmget",
    SYNC: "fsync fdatasync msync sync fflush",
}
FUNCTIONS = {io_cat: names.split() for io_cat, names in _FUNCTIONS.items()}

# How a row's time relates to its interval.
CALL = 0  # one call, busy from start to end
WINDOW = 1  # several calls somewhere in the interval
SHARE = 2  # the part of one call that went on one stage, somewhere in the interval

# Times are whole nanoseconds, so that sums are exact in any order, and so the same on any cluster.
EVENTS = pa.schema(
    {
        "cat": pa.string(),
        "func_name": pa.string(),
        "io_cat": pa.int8(),  # null: by the function's name
        "sized": pa.bool_(),  # for a tracer's read or write: whether it recorded the size, be that 0
        "app": pa.string(),
        "host": pa.string(),
        "host_hash": pa.string(),
        "pid": pa.string(),
        "tid": pa.string(),
        "file_name": pa.string(),
        "file_hash": pa.string(),
        "start_ns": pa.int64(),
        "end_ns": pa.int64(),
        "time_ns": pa.int64(),
        "count": pa.int64(),
        "size": pa.int64(),
        "form": pa.int8(),
    }
)
# An event is stored as numbers. Three of them are hashes that stand for its texts.
TEXTS = {
    "call": "cat, func_name, io_cat, sized",
    "file": "file_name, file_hash",
    "proc": "app, host, host_hash, pid, tid",
}
IDS = ", ".join(f"hash({columns}) AS {key}" for key, columns in TEXTS.items())
NUMBERS = "start_ns, end_ns, time_ns, count, size, form"


@dataclass(frozen=True)
class EventBatch:
    """A bounded part of one file, as Arrow tables."""

    numbers: Any  # `IDS` and `NUMBERS` of every event
    texts: Any  # `IDS` and `TEXTS`, at least once for each id
    side: dict[str, Any] = field(default_factory=dict)  # rows for the tables hashes, forks, marks and gauges


def batch_of(db: Connection, events: Any) -> EventBatch:
    """The batch of a table with columns of `EVENTS`. Those that it lacks are null."""
    given = events.column_names
    whole = [
        events[each.name].cast(each.type) if each.name in given else pa.nulls(len(events), each.type) for each in EVENTS
    ]
    with exposed(db, "events", pa.table(whole, schema=EVENTS)):
        numbers = arrow(db, f"SELECT {IDS}, {NUMBERS} FROM events")
        return EventBatch(numbers, arrow(db, f"SELECT DISTINCT {IDS}, {', '.join(TEXTS.values())} FROM events"))


@dataclass(frozen=True, kw_only=True)
class Notes:
    """What is known about a file once it has been read. It ends the file's batches."""

    warnings: tuple[str, ...] = ()
    common_warnings: tuple[str, ...] = ()  # about how it was recorded, so given once for all the files alike
    assumptions: tuple[str, ...] = ()
    unit_assumed: bool = False  # it states no time unit, and no option gives one
    aggregated: bool = False  # it has aggregate records, whose windows are still to be set
    bad_lines: int = 0
    span_s: tuple[float, float] | None = None  # the job's start and end, where the format states them
    origin_ns: int | None = None  # where time buckets start, if not at the earliest event
    timeless: bool = False  # only totals, with no place in time
    calls: Tallies | None = None  # of a profile
