"""Darshan logs, and which of their I/O the events lack.

A child process reads them, because a cut log can crash Darshan's C library.
"""

import importlib.util
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from tqperf.errors import InputError
from tqperf.report.words import count
from tqperf.traces.engine import NS, Connection
from tqperf.traces.options import Options
from tqperf.traces.readers.events import METADATA, EventBatch, Notes, batch_of
from tqperf.units import format_seconds
from tqperf.validation import validated

_MAGIC = 6567223
DEADLINE_S = 1200
# Importing pydarshan takes longer than reading most logs.
_LOGS_PER_CHILD = 32
_READ = ("POSIX", "STDIO", "DXT_POSIX")
# They describe the machine, or repeat what other modules hold.
_WITHOUT_IO = ("NULL", "BG/Q", "LUSTRE", "APXC", "APMPI", "HEATMAP")
# Libraries whose I/O normally goes on through POSIX calls, and is counted there.
_ABOVE_POSIX = ("MPI-IO", "DXT_MPIIO", "H5F", "H5D", "PNETCDF_FILE", "PNETCDF_VAR")
_COUNTERS = "--reader darshan-counters"


def is_darshan(head: bytes) -> bool:
    return head[8:16] in (_MAGIC.to_bytes(8, "little"), _MAGIC.to_bytes(8, "big"))


def scan(db: Connection, paths: Sequence[Path], options: Options, wanted: str = "dxt") -> Iterator[EventBatch | Notes]:
    if importlib.util.find_spec("darshan") is None:
        raise InputError("Reading Darshan logs needs pydarshan. Install tqperf's `darshan` extra.")
    done = 0
    while done < len(paths):
        logs = paths[done : done + _LOGS_PER_CHILD]
        with tempfile.TemporaryDirectory(prefix="tqperf-") as folder:
            ending = _run_child(wanted, folder, logs)
            for index in range(len(logs)):
                stem = Path(folder, str(index))
                done += 1
                if not stem.with_suffix(".json").exists():
                    cause = _last_error(stem) or ending
                    yield Notes(warnings=(f"pydarshan cannot read it ({cause}); the whole log is lost",))
                    break  # a new child takes the logs after it
                yield from _collect(db, stem)


def _run_child(wanted: str, folder: str, logs: Sequence[Path]) -> str:
    """Returns how the child ended, in words."""
    command = [sys.executable, "-P", "-m", "tqperf.traces.readers.darshan_child", wanted, folder, *map(str, logs)]
    try:
        child = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=DEADLINE_S)
    except subprocess.TimeoutExpired:
        return f"no end after {DEADLINE_S} s"
    return child.stderr.strip().rpartition("\n")[2] or f"its process ended with status {child.returncode}"


def _last_error(stem: Path) -> str | None:
    """The C library reports damage on stderr only, and pydarshan then behaves as if the records had ended."""
    log = stem.with_suffix(".stderr")
    errors = [line for line in log.read_text(errors="replace").splitlines() if "Error" in line] if log.exists() else []
    return errors[-1].removeprefix("Error: ").rstrip(".") if errors else None


def _collect(db: Connection, stem: Path) -> Iterator[EventBatch | Notes]:
    with pa.OSFile(str(stem.with_suffix(".arrow"))) as file:
        yield from (batch_of(db, pa.table(batch)) for batch in pa.ipc.open_stream(file))
    yield validated(LogSummary, json.loads(stem.with_suffix(".json").read_bytes())).notes(_last_error(stem))


@dataclass
class Tally:
    rows: int = 0
    bytes: int = 0
    transfers: int = 0
    transfer_ns: int = 0
    metadata_calls: int = 0
    metadata_ns: int = 0

    def add(self, rows: Iterable[Mapping[str, Any]]) -> None:
        for row in rows:
            self.rows += 1
            if row["io_cat"] == METADATA:
                self.metadata_calls += row["count"]
                self.metadata_ns += row.get("time_ns", 0)
            else:
                self.bytes += row.get("size") or 0
                self.transfers += row["count"]
                self.transfer_ns += row["time_ns"]


@dataclass(frozen=True, kw_only=True)
class LogSummary:
    """What the child reports about a log."""

    run_time_s: float
    whole_seconds: bool  # whether the header's start and end lack fractions
    dxt: bool
    modules: dict[str, bool]  # whether Darshan ran out of memory for each
    read: Tally  # the events
    beside: dict[str, Tally]  # with DXT, each module's counters

    def notes(self, damage: str | None) -> Notes:
        warnings = [*(self._lacking_in_dxt() if self.dxt else self._lacking_in_counters())]
        if damage:
            warnings.append(f"it is damaged ({damage}); the records from the damage on are lost")
        rounded = "Logs before format 3.41 time the job in whole seconds, which Darshan may overstate by up to two."
        # A log without events has no say in the job's time, or in whether DXT can be used.
        used = self.read.rows > 0
        return Notes(
            warnings=tuple(warnings),
            common_warnings=tuple(self._unread()),
            assumptions=(rounded,) if used and self.whole_seconds else (),
            span_s=(0, self.run_time_s) if used else None,
            origin_ns=0,
            timeless=used and not self.dxt,
        )

    def _lacking_in_counters(self) -> Iterator[str]:
        for name in ("POSIX", "STDIO"):
            if self.modules.get(name):
                yield f"Darshan ran out of memory for {name} records, so some are missing"

    def _lacking_in_dxt(self) -> Iterator[str]:
        posix, stdio = (self.beside.get(name, Tally()) for name in ("POSIX", "STDIO"))
        # Darshan's flag is not enough: its triggers and exclusions drop a file's segments without setting it.
        fewer = self.read.transfers < posix.transfers
        if fewer or self.modules["DXT_POSIX"]:
            cause = " when Darshan ran out of memory" if self.modules["DXT_POSIX"] else ""
            held = f"it holds {self.read.transfers:,} of the {posix.transfers:,} reads and writes counted"
            yield f"DXT was cut short{cause}: {held if fewer else 'calls are missing'}; {_COUNTERS} reads the totals"
            yield from self._lacking_in_counters()
        if calls := stdio.transfers + stdio.metadata_calls:
            seconds = format_seconds((stdio.transfer_ns + stdio.metadata_ns) / NS)
            lost = f"{count(calls, 'call')}, {count(stdio.bytes, 'byte')} and {seconds}"
            yield f"DXT lacks STDIO, so its {lost} are left out; {_COUNTERS} includes them"
        if posix.metadata_ns > max(self.read.transfer_ns, posix.transfer_ns):
            lost = f"{format_seconds(posix.metadata_ns / NS)} in {count(posix.metadata_calls, 'call')}"
            yield f"DXT lacks metadata calls, which hold most of the POSIX time ({lost}); {_COUNTERS} includes them"

    def _unread(self) -> Iterator[str]:
        moved = self.read.bytes or ("POSIX" in self.beside and self.beside["POSIX"].bytes)
        accounted = _READ + _WITHOUT_IO + _ABOVE_POSIX * bool(moved and self.modules.keys() & {"POSIX", "DXT_POSIX"})
        if unread := [name for name in self.modules if name not in accounted]:
            modules = f"module{'s' * (len(unread) > 1)} {', '.join(unread)}"
            yield f"the I/O in Darshan's {modules} is left out, as tqperf reads only POSIX, STDIO and DXT_POSIX"
        elif not self.read.rows and self.modules and self.modules.keys().isdisjoint(_READ):
            yield f"it holds only {', '.join(self.modules)}, and tqperf reads only POSIX, STDIO and DXT_POSIX"
