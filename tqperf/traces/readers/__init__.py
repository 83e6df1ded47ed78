"""The trace formats, and the way from a path to the files in it.

Give files, folders (not searched recursively) or glob patterns. Content picks the reader, unless `--reader` does.

- `dftracer`. Files: `.pfw`, `.pfw.gz`. Default preset: `posix`. Notes: All three generations. A hash is sought in its
  own file, then in the others. `fread` and `fwrite` count bytes, not items. Aggregate records are spread over their
  window.
- `datacrumbs`. Files: `.pfw`, `.pfw.gz`. Default preset: `dynamic`. Notes: Traces and profiles.
- `darshan`. Files: `.darshan`. Default preset: `posix`. Notes: Needs the `darshan` extra. Reads DXT segments if every
  log has them, and counters otherwise. A process is `LOG#HOST#RANK#0`, so ranks of different logs stay apart.
- `darshan-counters`. Files: `.darshan`. Default preset: `posix`. Notes: Counters even where there is DXT, which lacks
  metadata calls. There is no time view or chart. A shared file's totals are divided equally among the ranks.
- `recorder`. Files: `.parquet`. Default preset: `posix`. Notes: POSIX calls only. A call's midpoint picks its time
  bucket, and buckets count from 1.
- `tqperf`. Files: `.tqtrace`. Default preset: `tq`. Notes: Profiles, alone or with the same job's DFTracer files.

Chrome's trace format as one JSON document, which the PyTorch profiler and `tqperf export` write, is refused by name.

A damaged file gives what is readable, and a warning says what was lost: cut lines, cut gzip streams, empty files,
undefined hashes, partial Darshan modules. No events at all is an error (status 2). Two faults of real tracers, a comma
at the end of `args` and a raw line break in a name, make a record invalid JSON. Such records are skipped and counted,
and `--repair` reads them.
"""

import glob
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tqperf.errors import InputError, suggest
from tqperf.profiling.format import SUFFIX
from tqperf.traces.engine import Connection
from tqperf.traces.options import Options
from tqperf.traces.readers import darshan, dftracer, profile, recorder
from tqperf.traces.readers.events import EventBatch, Notes
from tqperf.traces.readers.lines import head

# Yields each file's batches and then its notes.
Scan = Callable[[Connection, Sequence[Path], Options], Iterator[EventBatch | Notes]]


def _each(scan_file: Callable[..., Iterator[EventBatch | Notes]], **fixed: bool) -> Scan:
    return lambda db, paths, options: (item for path in paths for item in scan_file(db, path, options, **fixed))


@dataclass(frozen=True)
class Reader:
    recognises: Callable[[bytes], bool]
    scan: Scan
    suffixes: tuple[str, ...]
    preset: str
    family: str = "lines"  # files of one family can be analysed together
    filtered: bool = False  # whether ignore lists and suffixes apply


# In the order in which they are tried on a file's content.
READERS = {
    "darshan": Reader(darshan.is_darshan, darshan.scan, (".darshan",), "posix", "darshan"),
    "darshan-counters": Reader(darshan.is_darshan, partial(darshan.scan, wanted="counters"), (), "posix", "darshan"),
    "recorder": Reader(recorder.is_recorder, _each(recorder.scan), (".parquet",), "posix", "recorder"),
    "tqperf": Reader(profile.is_profile, _each(profile.scan), (SUFFIX,), "tq"),
    "datacrumbs": Reader(dftracer.is_datacrumbs, _each(dftracer.scan, crumbs=True), (), "dynamic", filtered=True),
    "dftracer": Reader(dftracer.is_dftracer, _each(dftracer.scan), (".pfw", ".pfw.gz"), "posix", filtered=True),
}
_TRACE_SUFFIXES = tuple(suffix for reader in READERS.values() for suffix in reader.suffixes)
_CHROME = (
    "it is in Chrome's trace format, as the PyTorch profiler saves it, which Perfetto opens and tqperf does not read. "
    "A DFTracer trace needs one JSON record on each line, which `jq -c '(.traceEvents? // .)[]'` gives back."
)


@dataclass(frozen=True)
class TraceFile:
    path: Path
    reader: str


def find_sources(paths: Sequence[str | Path], reader: str | None) -> tuple[list[TraceFile], list[str]]:
    """The trace files among files, folders and glob patterns, and warnings about files that were passed over."""
    if reader is not None and reader not in READERS:
        raise InputError(f"There is no reader '{reader}'. {suggest(reader, READERS)}")
    files = {path.resolve(): path.absolute() for given in paths for path in _expand(Path(given).expanduser())}
    sources, warnings = [], []
    for path in sorted(files.values()):
        if path.name.endswith(".gz") and path.with_suffix("").resolve() in files:
            warnings.append(f"{path.name}: left out, since {path.stem} is the same trace unpacked")
        elif not reader and dftracer.is_chrome_document(_start(path)):
            warnings.append(f"{path.name}: left out, since {_CHROME}")
        elif name := reader or _recognise(path):
            sources.append(TraceFile(path, name))
        else:
            warnings.append(f"{path.name}: left out, since it is in none of the formats {', '.join(READERS)}")
    if not sources:
        raise InputError(" ".join([f"No trace was found in {', '.join(map(str, paths))}.", *warnings[:3]]))
    if len({READERS[source.reader].family for source in sources}) > 1:
        mixed = " and ".join(sorted({source.reader for source in sources}))
        raise InputError(f"{mixed} files keep different clocks and cannot be analysed together. Name one kind.")
    return sources, warnings


def _expand(path: Path) -> list[Path]:
    try:
        if path.is_file():
            return [path]
        if not path.is_dir():
            if not (matches := glob.glob(str(path))):
                raise InputError(f"{path} does not exist.")
            return [file for match in map(Path, matches) if match.exists() for file in _expand(match)]
        files = [file for file in path.iterdir() if file.is_file() and not file.name.startswith((".", "_"))]
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    # Tracers leave indexes and summaries beside their traces. Where no name looks like a trace, content decides.
    return [file for file in files if file.name.lower().endswith(_TRACE_SUFFIXES)] or files


def _start(path: Path) -> bytes:
    try:
        return head(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def _recognise(path: Path) -> str | None:
    start = _start(path)
    by_content = (name for name, reader in READERS.items() if reader.recognises(start))
    # An empty or damaged file still belongs to its format's reader, which says what was lost.
    by_name = (name for name, reader in READERS.items() if path.name.lower().endswith(reader.suffixes))
    return next(by_content, None) or next(by_name, None)
