"""A profile on disk: a folder with one file a process, holding a header line and then one JSON line a call.

Each process writes JSON lines to `HOST-PID.tqtrace`. The header has `tqperf_trace` (2; format 1 still opens),
`transferqueue`, `actor` and `warnings[]`.

- `id`, `call`, `op`, `site`, `host`, `pid`, `tid`, `failed`: What ran, and where.
- `keys`, `bytes`, `tag_bytes`, `partition`, `task`: Counts, and a CRC-32 of each of the two names.
- `indexes`, `ready`: The controller's indexes of the samples that it created, wrote or cleared; the answer to
  `check_production_status`.
- `fields{}`: Each one's `type`, `shape` (null where lengths vary) and `bytes`.
- `start_ns`, `total_ns`: Unix time and duration.
- `spans`: Each is `[parent's index, function, stage, thread, start, end]`, in nanoseconds from `start_ns`.
- `clock_ns`, `messages`: The process's monotonic clock at the start, and `[id, span's index, start, end]` of each
  message that it encoded or decoded.
- `open`: It had not returned. Lines of `alive_ns` extend it, until its `id` comes again.

A line of `alive_ns` may also have the process's `memory_bytes`, `descriptors` and `threads`. They are read every half
second, and after four minutes at intervals of 1/500 of the process's age.

A server writes a `served` line for each request: the ids of request and reply, its kind, the thread, and by its own
monotonic clock when it had arrived and been decoded, handled, encoded and sent.
"""

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from tqperf.errors import InputError
from tqperf.probe import stages
from tqperf.probe.footprint import Footprint
from tqperf.probe.operation import Message, Operation, Span, attribute
from tqperf.probe.recorder import OpenOperation
from tqperf.probe.server_log import MOST_ENTRIES, Log, Served

SUFFIX = ".tqtrace"
MARK = "tqperf_trace"
FORMAT_VERSION = 2
SIZES = Footprint._fields  # of a process, on a line of `alive_ns`
NOT_WHOLE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_NS = 1e9
_LARGEST = 4 * 10**18  # the sum of two still fits 64 bits
_encode = msgspec.json.Encoder().encode  # a tenth of the time of `json`


def header_line(transferqueue: str, warnings: Sequence[str], actor: str | None = None) -> bytes:
    return _line({MARK: FORMAT_VERSION, "transferqueue": transferqueue, "actor": actor, "warnings": warnings})


def call_line(operation: OpenOperation, details: dict[str, Any]) -> bytes:
    """Stages are left for the reader to work out, which the program should not wait for."""
    rows, noted = operation.rows()
    spans = [
        (parent, name, stage, thread, int(start * _NS), int(end * _NS))
        for parent, name, stage, thread, start, end in rows
    ]
    times = {"tid": spans[0][3], "start_ns": int(operation.started_at * 1e6) * 1000, "total_ns": spans[0][5]}
    messages = [(name, span, int(start * _NS), int(end * _NS)) for name, span, start, end in noted]
    joinable = {"clock_ns": int(operation.calls[0].start * _NS), "messages": messages}
    return _line({"op": operation.kind, **details, **times, "spans": spans, **joinable})


def served_line(served: Sequence[Any]) -> bytes:
    request, reply, kind, thread, arrived, decoded, worked, encoded, sent = served
    moments = int(arrived * _NS), int(decoded * _NS), int(worked * _NS), int(encoded * _NS), int(sent * _NS)
    return _line({"served": (request, reply, kind, thread, *moments)})


def alive_line(size: Mapping[str, int]) -> bytes:
    return _line({"alive_ns": time.time_ns(), **size})


def _line(record: dict[str, Any]) -> bytes:
    try:
        return _encode(record) + b"\n"
    except (TypeError, UnicodeEncodeError):  # a path that is not UTF-8, or a name of a subclass of `str`
        return f"{json.dumps(record)}\n".encode()


@dataclass(frozen=True, kw_only=True)
class Call:
    """One call that the program made. None means that it was not recorded."""

    name: str
    site: str | None
    actor: str | None
    host: str
    pid: int
    start_ns: int
    total_ns: int  # of an open call, until its process last reported
    operation: Operation
    keys: int | None
    fields: dict[str, dict[str, Any]]
    unsized: bool  # it moved more than `operation.bytes`
    tag_bytes: int | None = None
    partition: int | None = None  # a hash of its name
    task: int | None = None  # likewise
    indexes: Sequence[int] | None = None  # the controller's, of the samples that it created, wrote or cleared
    ready: bool | None = None  # the answer to `check_production_status`

    @property
    def empty(self) -> bool | None:
        """Whether it asked for samples, and there were none."""
        if self.operation.failed:
            return False
        if self.name.endswith("check_production_status"):
            return None if self.ready is None else not self.ready
        if self.name.endswith("get_meta") or self.operation.kind == "list":
            return None if self.keys is None else self.keys == 0
        return False

    @property
    def function(self) -> str:
        """Its name, after `client.` if it is a method of the client."""
        return "client." * ("Client." in self.operation.spans[0].name) + self.name

    @property
    def kind(self) -> str:
        """What a script of the same calls names it."""
        return stages.call_kind(self.function, self.operation.kind == "tag" and "kv_" in self.name)

    def stages_ns(self) -> dict[str, int]:
        found = {stage: round(seconds * _NS) for stage, seconds in attribute(self.operation.spans).stages_s.items()}
        if found:
            # Rounding must not keep the stages from adding up to the total.
            found[max(found, key=found.__getitem__)] += self.total_ns - sum(found.values())
        return found

    def innermost(self) -> Span:
        """Of an open call, the span that it has been in for longest."""
        waiting = [span for span in self.operation.spans if span.end_s >= self.operation.total_s]
        parents = {span.parent_id for span in waiting}
        return min((span for span in waiting if span.span_id not in parents), key=lambda span: span.start_s)


class Decoder:
    """Takes one file's lines in order, in any format up to the present one."""

    def __init__(self, path: Path) -> None:
        self.version: int | None = None
        self.transferqueue: str | None = None
        self.warnings: list[str] = []
        self.log = Log()  # if the process is a server: the first requests that it served
        self.sizes: list[tuple[int, ...]] = []  # the Unix time in nanoseconds, and then each of `SIZES`
        self.actor: str | None = None
        self.path = path
        self._open: dict[int, Call] = {}
        self._alive_ns = 0
        self._left_open: list[Call] = []

    def read(self, line: str | bytes) -> Call | None:
        """The finished call on this line, if any. What is not a whole record raises one of `NOT_WHOLE`."""
        record = json.loads(line)
        if MARK in record:
            self._begin(record)
        elif "alive_ns" in record:
            self._alive_ns = _count(record["alive_ns"])
            if SIZES[0] in record:
                self.sizes.append((self._alive_ns, *(_count(record[name]) for name in SIZES)))
        elif "served" in record:
            request, reply, kind, thread, *moments = record["served"]
            entry = Served(
                str(request), str(reply), str(_text(kind)), _count(thread), *(_count(ns) / _NS for ns in moments)
            )
            if len(self.log.served) < MOST_ENTRIES:
                self.log.served.append(tuple(entry))
        elif record.get("open"):
            self._open[record["id"]] = _call(record, self.actor)
        else:
            self._open.pop(record.get("id"), None)
            return _call(record, self.actor)
        return None

    def open_calls(self) -> list[Call]:
        """The calls that no line so far has ended."""
        return [*self._left_open, *(_until(call, self._alive_ns) for call in self._open.values())]

    def _begin(self, header: dict[str, Any]) -> None:
        """A second `with` block, or a later process with the same id, starts the file anew."""
        if (version := _count(header[MARK])) > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has trace format {version}, and this tqperf reads up to {FORMAT_VERSION}. Upgrade it."
            )
        self._left_open, self._open = self.open_calls(), {}
        self.version, self.actor = version, _text(header.get("actor"))
        self.transferqueue = _text(header.get("transferqueue"))
        self.warnings += [text for text in map(_text, header.get("warnings") or ()) if text]


def server_logs(found: Iterable[tuple[str | None, Log]]) -> dict[str, Log]:
    """From each process's actor and log, to the names that a run gives its servers."""
    roles: dict[str, list[Log]] = {}
    for actor, log in sorted((each for each in found if each[1].served), key=lambda each: each[0] or ""):
        roles.setdefault("controller" if "Controller" in (actor or "") else "storage unit", []).append(log)
    return {
        role + f" {number}" * (len(logs) > 1): log for role, logs in roles.items() for number, log in enumerate(logs)
    }


def profile_files(path: Path) -> list[Path]:
    return sorted(path.glob(f"*{SUFFIX}")) if path.is_dir() else [path]


def read_calls(decoder: Decoder, warnings: list[str]) -> Iterator[Call]:
    """The finished calls of one file, in the order in which they ended."""
    path, bad = decoder.path, 0
    try:
        with path.open("rb") as file:
            for line in filter(bytes.strip, file):
                try:
                    call = decoder.read(line)
                except NOT_WHOLE:
                    call, bad = None, bad + 1
                if call is not None:
                    yield call
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if bad:
        warnings.append(f"{path.name}: {bad:,} of its lines are not whole records and were skipped.")


def _call(record: dict[str, Any], actor: str | None) -> Call:
    spans = [
        Span(index, parent, str(name), str(stage), _count(thread), _count(start) / _NS, _count(end) / _NS)
        for index, (parent, name, stage, thread, start, end) in enumerate(record["spans"])
    ]
    if spans[0].parent_id is not None or any(span.parent_id not in range(span.span_id) for span in spans[1:]):
        raise ValueError("a span comes before its parent")
    kind, host, pid = str(record["op"]), str(_text(record["host"])), _count(record["pid"])
    start_ns, failed = _count(record["start_ns"]), bool(record.get("failed"))
    counts = ("bytes", "keys", "tag_bytes", "partition", "task")
    size, keys, tag_bytes, partition, task = (
        None if record.get(key) is None else _count(record[key]) for key in counts
    )
    fields = {str(_text(name)): dict(field) for name, field in record.get("fields", {}).items()}
    for field in fields.values():
        _count(field.get("bytes", 0))
    unsized = size is None or any(field.get("unsized") for field in fields.values())
    messages = [
        Message(str(name), spans[_count(span)].span_id, _count(start) / _NS, _count(end) / _NS)
        for name, span, start, end in record.get("messages", ())
    ]
    joinable: dict[str, Any] = {"clock_s": _count(record.get("clock_ns", 0)) / _NS, "messages": messages}
    return Call(
        name=_text(record.get("call")) or spans[0].name.rpartition(".")[2],
        site=_text(record.get("site")),
        actor=actor,
        host=host,
        pid=pid,
        start_ns=start_ns,
        total_ns=_count(record["total_ns"]),
        operation=Operation(
            kind, start_ns / _NS, spans, failed=failed, bytes=size, process=f"{host}:{pid}", **joinable
        ),
        keys=keys,
        tag_bytes=tag_bytes,
        partition=partition,
        task=task,
        indexes=None if record.get("indexes") is None else list(map(_count, record["indexes"])),
        ready=None if record.get("ready") is None else bool(record["ready"]),
        fields=fields,
        unsized=unsized and stages.moves_payload(kind) and not failed,
    )


def _until(call: Call, alive_ns: int) -> Call:
    """An open call's spans are written as they stood. Those that were open have been so since."""
    total_ns, then = max(call.total_ns, alive_ns - call.start_ns), call.operation.total_s
    spans = [replace(span, end_s=total_ns / _NS) if span.end_s >= then else span for span in call.operation.spans]
    return replace(call, total_ns=total_ns, operation=replace(call.operation, spans=spans))


def _count(value: Any) -> int:
    if type(value) is not int or not 0 <= value <= _LARGEST:
        raise ValueError("not a count")
    return value


def _text(value: Any) -> str | None:
    """A path can hold bytes that are not UTF-8."""
    return None if value is None else str(value).encode(errors="replace").decode()
