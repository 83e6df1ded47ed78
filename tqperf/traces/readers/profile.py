"""The traces that `tqperf profile` writes. A call is one event, and so is each of its stages."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from tqperf.profiling.format import MARK, NOT_WHOLE, Call, Decoder
from tqperf.profiling.summary import Tallies
from tqperf.traces.engine import Connection
from tqperf.traces.options import Options
from tqperf.traces.readers.events import CALL, EVENTS, OTHER, SHARE, EventBatch, Notes, batch_of
from tqperf.traces.readers.lines import LineFile

FINISHED, OPEN = "tq", "tq_open"  # categories; that of a stage is `tq.STAGE`
_PLACE = ("func_name", "io_cat", "host", "pid", "tid", "start_ns", "end_ns")  # what a call shares with its stages
_COLUMNS = ("cat", "time_ns", "size", "sized", "form", *_PLACE)
_CHUNK_BYTES = 2**18
_FORMAT_1 = "Profile format 1 has no call sites, lacks some of the client's calls and counts only the bytes of tensors."


def is_profile(head: bytes) -> bool:
    return f'"{MARK}"'.encode() in head[:100]


def scan(db: Connection, path: Path, options: Options) -> Iterator[EventBatch | Notes]:
    file, decoder, tallies = LineFile(path, _CHUNK_BYTES), Decoder(path), Tallies()
    failed = 0
    for lines in file.tables():
        rows, lost = [], []
        for number, line in zip(lines["number"].to_pylist(), lines["line"].to_pylist(), strict=True):
            try:
                call = decoder.read(line) if line else None
            except NOT_WHOLE:
                lost.append(number)
                continue
            if call is not None:
                stages_ns, place = call.stages_ns(), _place(call)
                tallies.add(call, stages_ns)
                failed += call.operation.failed
                sized = False if call.unsized else None
                rows.append((FINISHED, call.total_ns, call.operation.bytes, sized, CALL, *place))
                rows += [(f"{FINISHED}.{stage}", ns, None, None, SHARE, *place) for stage, ns in stages_ns.items()]
        file.lost(pa.array(lost))
        if rows:
            yield _batch(db, rows)
    tallies.close(decoder)
    if tallies.open:
        yield _batch(db, [(OPEN, call.total_ns, None, None, CALL, *_place(call)) for call in tallies.open])
    warnings = [f"{failed:,} of its operations raised an error; their time is included"] if failed else []
    yield Notes(
        warnings=(*warnings, *file.warnings()),
        common_warnings=tuple(dict.fromkeys(text.rstrip(".") for text in decoder.warnings)),
        assumptions=(_FORMAT_1,) if decoder.version == 1 else (),
        bad_lines=file.bad_lines,
        calls=tallies,
    )


def _place(call: Call) -> tuple[Any, ...]:
    process = call.host, str(call.pid), str(call.operation.spans[0].thread)
    return call.operation.kind, OTHER, *process, call.start_ns, call.start_ns + call.total_ns


def _batch(db: Connection, rows: Sequence[tuple[Any, ...]]) -> EventBatch:
    columns = {"count": [1] * len(rows), **dict(zip(_COLUMNS, zip(*rows, strict=True), strict=True))}
    return batch_of(db, pa.table({name: pa.array(values, EVENTS.field(name).type) for name, values in columns.items()}))
