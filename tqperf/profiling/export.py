"""A profile, or the spans of a stored run, as Chrome trace JSON, which Perfetto opens.

Slices on one track must nest, but coroutines overlap. So an operation gets a track for each of its concurrent
branches. Where that would take too many, it is one asynchronous slice, and Perfetto stacks those of one name together.

In a timeline, a process gets a counter of calls in flight and four tracks, or what one call's branches need. Calls that
do not fit are single slices, stacked by name, with stages as arguments. The controller and the units have tracks too,
with an arrow for each request and reply.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, TextIO

from tqperf.errors import InputError
from tqperf.probe import stages
from tqperf.probe.inside import Servers
from tqperf.probe.operation import Operation, Span, attribute
from tqperf.probe.stages import SERVER_PARTS
from tqperf.profiling.format import Call, Decoder, profile_files, read_calls, server_logs
from tqperf.results.files import replacing
from tqperf.results.rows import ITERATIONS, SPANS, WAITS, Iteration, OfIteration
from tqperf.results.store import Store
from tqperf.stats.summary import grouped

Detailed = tuple[Operation, dict[str, Any]]  # with what its slice shows when it is selected
Event = dict[str, Any]
MOST_TRACKS = 4  # of a process, unless a single operation needs more
_SERVER_TRACK = 99_999


def export_profile(path: Path, output: Path) -> tuple[int, list[str]]:
    """Write the profile in a folder, or one of its files. Returns the number of operations, and warnings."""
    refuse_overwriting(path, output)
    files = profile_files(path)
    warnings: list[str] = []
    decoders = [Decoder(file) for file in files]
    origin = min((each.started_at for each, _ in _profiled(decoders, warnings)), default=None)
    if origin is None:
        raise InputError(" ".join([f"{path} holds no operation that `tqperf profile` recorded.", *warnings[:3]]))
    servers = Servers(server_logs((each.actor, each.log) for each in decoders))
    again = _profiled(map(Decoder, files), [])
    joined = ((servers.joined([operation])[0], details) for operation, details in again)
    return _write(joined, origin, output), warnings


def refuse_overwriting(profile: Path, output: Path) -> None:
    if output.resolve() in [file.resolve() for file in profile_files(profile)]:
        raise InputError(f"{output} is the profile itself. Name another --output.")


def export_run(store: Store, run_id: str, output: Path) -> int:
    """Write the spans of a stored run. Returns the number of operations."""
    spans = grouped(store.rows(run_id, SPANS), _key)
    waits = grouped((replace(row, process=_process(row, row.process)) for row in store.rows(run_id, WAITS)), _key)
    operations = [
        (
            Operation(
                each.op,
                each.started_at.timestamp(),
                spans[_key(each)],
                process=_process(each, f"{stages.operation(each.op).role} {each.client}"),
                waits=waits.get(_key(each), []),
            ),
            {name: getattr(each, name) for name in ("scale", "payload", "iteration", "warmup", "bytes")},
        )
        for each in store.rows(run_id, ITERATIONS)
        if each.started_at is not None and _key(each) in spans
    ]
    if not operations:
        raise InputError(f"Run {run_id} has no spans. Only runs that were measured with probes have them.")
    operations.sort(key=lambda each: each[0].started_at)
    return _write(operations, operations[0][0].started_at, output)


def _key(row: OfIteration | Iteration) -> tuple[object, ...]:
    return *row.key, row.round, row.iteration, row.client


def _process(row: OfIteration | Iteration, name: str) -> str:
    return f"{row.variant}, round {row.round + 1}, {name}"


def _profiled(decoders: Iterable[Decoder], warnings: list[str]) -> Iterator[Detailed]:
    for decoder in decoders:
        for call in read_calls(decoder, warnings):
            yield _detailed(call, {"bytes": call.operation.bytes, "keys": call.keys, "failed": call.operation.failed})
        if left := decoder.open_calls():
            name = decoder.path.name
            warnings.append(f"{name}: {len(left):,} of its calls had not returned. They are marked as open.")
        for call in left:
            yield _detailed(replace(call, name=f"{call.name} (open)"), {})


def _detailed(call: Call, details: dict[str, Any]) -> Detailed:
    process = " ".join(filter(None, (call.actor, call.operation.process)))
    return replace(call.operation, process=process), {"call": call.name, "site": call.site, **details}


def _write(operations: Iterable[Detailed], origin: float, output: Path) -> int:
    with replacing(output) as draft, draft.open("w", encoding="utf-8") as file:
        return write_chrome_trace(operations, origin, file)


def write_chrome_trace(operations: Iterable[Detailed], origin: float, file: TextIO) -> int:
    """Write the operations as they come, counting time from the Unix time `origin`, and return their number."""
    processes: dict[str, _Tracks] = {}

    def events() -> Iterator[Event]:
        for operation, details in operations:
            for name in (operation.process, *(wait.process for wait in operation.waits)):
                if name not in processes:
                    processes[name] = _Tracks(len(processes) + 1, processes)
                    yield {"ph": "M", "name": "process_name", "pid": len(processes), "args": {"name": name}}
            yield from processes[operation.process].events(operation, details, origin)
        for tracks in processes.values():
            yield from tracks.in_flight()

    file.write('{"displayTimeUnit": "ms", "traceEvents": [')
    for number, event in enumerate(events()):
        file.write(f"{',' * bool(number)}\n{json.dumps(event)}")
    file.write("\n]}\n")
    return sum(tracks.operations for tracks in processes.values())


class _Tracks:
    def __init__(self, pid: int, processes: Mapping[str, "_Tracks"]) -> None:
        self.operations = 0
        self._arrows = 0  # their ends, so two for each
        self._pid, self._processes = pid, processes
        self._free_from: list[int] = []  # for each track, when its last operation ended
        self._changes: Counter[int] = Counter()  # in the number of operations under way

    def events(self, operation: Operation, details: dict[str, Any], origin: float) -> Iterator[Event]:
        self.operations += 1
        start = round((operation.started_at - origin) * 1e6) * 1000
        self._changes[start] += 1
        self._changes[start + _ns(operation.total_s)] -= 1
        name = details.get("call") or operation.kind.upper()
        placed, known = list(_branches(operation.spans)), len(self._free_from)
        end = start + _ns(max(span.end_s for span in operation.spans))
        tracks = self._take(1 + max(branch for _, branch in placed), start, end)
        if not tracks:
            stages = {f"{stage}_s": seconds for stage, seconds in attribute(operation.spans).stages_s.items()}
            shared = {"name": name, "cat": "overlapping", "pid": self._pid, "id2": {"local": hex(self.operations)}}
            yield {"ph": "b", **shared, "ts": start / 1000, "args": details | stages}
            yield {"ph": "e", **shared, "ts": (start + _ns(operation.total_s)) / 1000}
            yield from self._requests(operation, start, {})
            return
        for track in range(known, len(self._free_from)):
            yield {"ph": "M", "name": "thread_name", **self._ids(track), "args": {"name": f"calls {track + 1}"}}
        for span, branch in placed:
            root = span.parent_id is None
            yield {
                "ph": "X",
                "name": name if root else span.name if span.stage == "unattributed" else span.stage,
                "cat": span.stage,
                **self._ids(tracks[branch]),
                "ts": (start + _ns(span.start_s)) / 1000,
                "dur": (_ns(span.end_s) - _ns(span.start_s)) / 1000,
                "args": {"function": span.name, "thread": span.thread, **(details if root else {})},
            }
        yield from self._requests(operation, start, {span.span_id: tracks[branch] for span, branch in placed})

    def _requests(self, operation: Operation, start: int, tracks: Mapping[int, int]) -> Iterator[Event]:
        """The servers' slices, with an arrow to each from the span that waits, and one back."""
        for _, together in groupby(operation.waits, lambda wait: wait.request):
            waits = list(together)
            served = [wait for wait in waits if wait.part in SERVER_PARTS]
            server = self._processes[waits[0].process]._ids(_SERVER_TRACK)
            for wait in served:
                times = {"ts": (start + _ns(wait.start_s)) / 1000, "dur": (_ns(wait.end_s) - _ns(wait.start_s)) / 1000}
                args = {"request": wait.kind, "for": operation.process}
                yield {"ph": "X", "name": wait.part, "cat": "server", **server, **times, "args": args}
            if tracks and served:
                client = self._ids(tracks[waits[0].span_id])
                ends = [(client, waits[0].start_s, 1), (server, served[0].start_s, 1)]
                ends += [(server, served[-1].end_s, -1), (client, waits[-1].end_s, -1)]
                # An arrow binds to the slice around its end, so each is a nanosecond inside.
                for number, (ids, at_s, inwards) in enumerate(ends):
                    arrow = {"name": served[0].kind, "cat": "request", "id": self._pid << 32 | self._arrows // 2}
                    self._arrows += 1
                    yield {
                        "ph": "sf"[number % 2],
                        "bp": "e",
                        **arrow,
                        **ids,
                        "ts": (start + _ns(at_s) + inwards) / 1000,
                    }

    def in_flight(self) -> Iterator[Event]:
        level = 0
        for moment, change in sorted(self._changes.items()):
            level += change
            yield {"ph": "C", "name": "in flight", "pid": self._pid, "ts": moment / 1000, "args": {"calls": level}}

    def _take(self, count: int, start: int, end: int) -> list[int]:
        """That many free tracks, or none."""
        known = len(self._free_from)
        free = [track for track, moment in enumerate(self._free_from) if moment <= start]
        most = max(MOST_TRACKS, count) if len(free) == known else MOST_TRACKS
        taken = [*free, *range(known, most)][:count]
        if len(taken) < count:
            return []
        for track in taken:
            self._free_from[track : track + 1] = [end]
        return taken

    def _ids(self, track: int) -> dict[str, int]:
        # Perfetto takes a thread id for one thread, whatever the process.
        return {"pid": self._pid, "tid": self._pid * 100_000 + track}


def _branches(spans: Sequence[Span]) -> Iterator[tuple[Span, int]]:
    """Each span with its branch: its parent's if it fits there, else the first that is idle."""
    stacks: list[list[Span]] = []
    for span in sorted(spans, key=lambda span: (span.start_s, span.span_id)):
        for stack in stacks:
            while stack and stack[-1].end_s <= span.start_s:
                stack.pop()
        under_parent = (
            n
            for n, stack in enumerate(stacks)
            if stack and stack[-1].span_id == span.parent_id and stack[-1].end_s >= span.end_s
        )
        idle = (n for n, stack in enumerate(stacks) if not stack)
        branch = next(under_parent, next(idle, len(stacks)))
        if branch == len(stacks):
            stacks.append([])
        stacks[branch].append(span)
        yield span, branch


def _ns(seconds: float) -> int:
    return round(seconds * 1e9)
