"""A replay in the store."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import pyarrow as pa

from tqperf.errors import StoreError
from tqperf.replay.rows import INSIDE, REQUESTS, STEPS, RequestRow
from tqperf.replay.schedule import Description
from tqperf.replay.summary import ReplaySummary, summarise
from tqperf.results.run import Manifest
from tqperf.results.store import Store
from tqperf.results.writer import RunWriter
from tqperf.validation import validated

KIND = "replay"
# Converting rows holds the interpreter's lock, so a larger part would make the generator late.
_ROWS_A_PART = 500
_SECONDS_A_PART = 5.0


@contextmanager
def recording(writer: RunWriter) -> Iterator[Callable[[RequestRow], None]]:
    """Yields a function that takes a row and never waits for the store. All rows are stored on leaving."""
    rows: list[RequestRow] = []
    writes: list[Future[None]] = []
    flushed = time.monotonic()

    def record(row: RequestRow) -> None:
        nonlocal rows, flushed
        rows.append(row)
        if len(rows) == _ROWS_A_PART or time.monotonic() - flushed > _SECONDS_A_PART:
            writes.append(background.submit(writer.append, REQUESTS, rows))
            rows, flushed = [], time.monotonic()

    with ThreadPoolExecutor(1) as background:
        try:
            yield record
        finally:
            for write in (*writes, background.submit(writer.append, REQUESTS, rows)):
                write.result()


def load_summary(store: Store, manifest: Manifest) -> ReplaySummary:
    """The figures of a replay, from the store alone. They cover whatever a killed replay had stored."""
    try:
        description = validated(Description, manifest.suite["schedule"])
        parts = [REQUESTS.schema.empty_table(), *store.arrow_parts(manifest.run_id, REQUESTS)]
        requests = pa.concat_tables(parts, promote_options="default")
    except (KeyError, ValueError, pa.ArrowException) as error:
        raise StoreError(f"Run {manifest.run_id} is not a whole replay: {error}") from error
    return summarise(description, requests, store.rows(manifest.run_id, STEPS), store.rows(manifest.run_id, INSIDE))
