"""A profile as a script: the same calls and bytes, in the same order and as many at once, on made-up data.

`scenario=FOLDER` makes the calls of a profile again on made-up data, with the same bytes, order and concurrency, and
without the time in which the job did something else. A call follows the one of its process that had ended last, so a
faster TransferQueue gets its calls sooner.

A profile has no keys, so tqperf chooses samples that have the fields asked for, and spreads a field's bytes evenly over
them. Samples that the job wrote before the profile began are written first, untimed. Failed calls and checkpoints are
left out with a warning. The limits are 200,000 calls, 256 processes and ten million keys. A profile of format 1 has no
shapes, and is refused.
"""

import dataclasses
import heapq
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tqperf.bench.payloads.layout import Field, numbers, text
from tqperf.bench.scenarios.samples import MadeSample, Samples
from tqperf.bench.scenarios.script import KEYLESS, TRAINER, Phase, Script, ScriptCall
from tqperf.errors import InputError, some_of
from tqperf.profiling import format
from tqperf.profiling.steps import finished_calls
from tqperf.suites.schema import ITEM_BYTES

_MOST_PROCESSES, _MOST_KEYS = 256, 10_000_000
_BEFORE = -1  # in place of a call: what the job had before the profile began
_READS = ("kv_batch_get", "kv_batch_get_by_meta", "get_data", "get_meta")
_CLEARS = ("kv_clear", "clear_samples")
_QUESTIONS = {
    **{name: {} for name in ("kv_list", "get_partition_list", "get_production_status", "check_production_status")},
    **{f"{verb}_consumption_status": {"task_name": "status"} for verb in ("get", "check")},
    "reset_consumption": {"task_name": "status"},
}
_ON_SAMPLES = ("kv_put", "kv_batch_put", "put", "set_custom_meta", "kv_retrieve_meta", "kv_retrieve_keys")


def recorded_script(folder: Path) -> Script:
    calls, warnings = finished_calls(folder)
    if any(call.site is None and call.keys is None and call.operation.kind in ("put", "get") for call in calls):
        raise InputError(f"The profile in {folder} has no shapes, as format 1 had none. Record it again.")
    if skipped := Counter(call.function for call in calls if not _can_replay(call)):
        named = some_of([f"{number:,} of {function}" for function, number in skipped.items()])
        warnings.append(f"Calls that failed, concerned no sample or were checkpoints are not replayed: {named}.")
    calls = list(filter(_can_replay, calls))
    if not calls:
        raise InputError(f"The profile in {folder} has no call that can be replayed.")
    if sum(call.keys or 0 for call in calls if call.operation.kind != "list") > _MOST_KEYS:
        raise InputError(f"The calls in {folder} name more than {_MOST_KEYS:,} keys in all. Profile fewer steps.")
    if unsized := sum(call.unsized for call in calls):
        warnings.append(f"{unsized:,} calls moved values whose size was not recorded, and are replayed with less.")
    casting = _Casting()
    cast = [casting.cast(number, call) for number, call in enumerate(calls)]
    if casting.provided:
        lacking = sum(len(call.samples) for call in casting.provided)
        warnings.append(
            f"The profile uses {lacking:,} samples that it does not write. They are written first, untimed."
        )
    first = [{TRAINER: [call]} for call in casting.provided]
    return Script([*first, *_in_phases(calls, _processes(calls), cast)], warnings, len(first))


def _bare(call: format.Call) -> str:
    return call.name.removeprefix("async_")


def _can_replay(call: format.Call) -> bool:
    name = _bare(call)
    has_samples = name in (*_ON_SAMPLES, *_READS, *_CLEARS) and call.keys
    is_empty = call.operation.kind in ("put", "get") and not call.fields
    return bool(has_samples or name in (*_QUESTIONS, "clear_partition")) and not (call.operation.failed or is_empty)


def _processes(calls: Sequence[format.Call]) -> list[int]:
    """The one that read most is the reader."""
    read = Counter({call.operation.process: 0 for call in calls})
    for call in calls:
        read[call.operation.process] += (call.operation.bytes or 0) * (call.operation.kind == "get")
    if len(read) > _MOST_PROCESSES:
        raise InputError(f"The profile has calls of {len(read):,} processes, and up to {_MOST_PROCESSES} are replayed.")
    places = {process: number for number, (process, _) in enumerate(read.most_common(), TRAINER)}
    return [places[call.operation.process] for call in calls]


class _Casting:
    """Chooses each call's samples, in the order in which the calls began."""

    def __init__(self) -> None:
        self.provided: list[ScriptCall] = []
        self._samples = Samples()

    def cast(self, number: int, recorded: format.Call) -> tuple[ScriptCall, set[int]]:
        """The call, and the earlier ones that must have ended."""
        name, kind = _bare(recorded), recorded.operation.kind
        partition = None if recorded.partition is None else f"partition_{recorded.partition}"
        call = ScriptCall(function=recorded.function, partition=partition, wanted=[*recorded.fields] * (kind != "put"))
        if name in _QUESTIONS:
            return dataclasses.replace(call, options=_QUESTIONS[name]), set()
        samples, needs = self._choose(number, recorded, partition)
        self._samples.use(samples, name, kind, number, recorded.fields)
        call = dataclasses.replace(call, partition=samples[0].partition if samples else partition)
        if name == "get_meta":  # under a task of its own, nothing is consumed yet
            sampling = {"dp_rank": 0, "batch_index": 0, "task_name": f"task_{number}", "partition_id": call.partition}
            options = {"batch_size": len(samples), "task_name": f"task_{number}", "sampling_config": sampling}
            call = dataclasses.replace(call, options=options)
        elif name != "clear_partition":
            size = max(1, (recorded.tag_bytes or 0) // len(samples))
            call = dataclasses.replace(
                call,
                samples=[sample.name for sample in samples],
                inserts=name == "put" and partition is not None,
                written=_fields(recorded.fields, len(samples)) if kind == "put" else (),
                tags=[{"tag": str(number).rjust(size)}] * len(samples) if kind == "tag" or recorded.tag_bytes else None,
            )
        return call, needs - {number, _BEFORE}

    def _choose(self, number: int, recorded: format.Call, partition: str | None) -> tuple[list[MadeSample], set[int]]:
        name, kind, wanted = _bare(recorded), recorded.operation.kind, set(recorded.fields)
        find = partial(self._samples.find, name)
        size, keyed = recorded.keys or 0, True if name.startswith("kv_") else None
        if name == "clear_partition":
            found = [each for has_keys in (True, False) for each in find(None, partition, has_keys, lambda _: True)]
            return found, {user for each in found for user in each.users}
        # A write that may create its samples does so, unless there are enough that it would complete.
        if name in ("kv_put", "kv_batch_put") or (name == "put" and partition):
            completes = (lambda own: bool(own) and not own & wanted) if wanted else (lambda own: not own)
            found = find(size, partition, True, completes) if keyed else []
            found = found if len(found) == size else self._samples.new(size, str(partition), bool(keyed), number)
            return found, {each.made_by for each in found}
        found = find(size, partition, keyed, lambda own: bool(own) and not own & wanted) if kind == "put" else []
        if len(found) < size:
            found = find(size, partition, keyed, wanted.issubset if name in _READS else lambda _: True)
        found += self._provide(size - len(found), found, recorded, partition)
        if name in _READS:
            return found, {each.made_by for each in found} | {each.writers[own] for each in found for own in wanted}
        replaced = [each for each in found if kind == "clear" or wanted & each.writers.keys()]
        return found, {each.made_by for each in found} | {user for each in replaced for user in each.users}

    def _provide(
        self, size: int, like: Sequence[MadeSample], recorded: format.Call, partition: str | None
    ) -> list[MadeSample]:
        if not size:
            return []
        partition, keyed = like[0].partition if like else partition, not like or not like[0].name.startswith(KEYLESS)
        samples = self._samples.new(size, partition or "partition", keyed, _BEFORE)
        fields = (recorded.fields if _bare(recorded) in _READS else {}) or {"earlier": {}}
        for sample in samples:
            sample.writers = dict.fromkeys(fields, _BEFORE)
        written = [dataclasses.replace(own, lengths=own.lengths[:size]) for own in _fields(fields, recorded.keys or 1)]
        function, names = "kv_batch_put" if keyed else "client.put", [sample.name for sample in samples]
        call = ScriptCall(function=function, partition=samples[0].partition, samples=names, written=written)
        self.provided.append(dataclasses.replace(call, inserts=not keyed))
        return samples


def _fields(recorded: Mapping[str, Mapping[str, Any]], samples: int) -> list[Field]:
    try:
        return [_field(name, own, samples) for name, own in recorded.items()]
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"The profile's description of the fields {some_of(list(recorded))} is damaged.") from error


def _field(name: str, recorded: Mapping[str, Any], samples: int) -> Field:
    """A profile has the bytes of all samples together, which are spread evenly."""
    kind, size = str(recorded.get("type", "")), int(recorded.get("bytes") or 0)

    def lengths(item_bytes: int, least: int = 1) -> Any:
        each, rest = divmod(max(size // item_bytes, least * samples), samples)
        return each + (np.arange(samples) < rest)

    if kind.startswith("torch."):
        dtype, shape = kind.removeprefix("torch."), list(recorded.get("shape") or ())
        dtype = dtype if dtype in ITEM_BYTES else "uint8"
        own = lengths(ITEM_BYTES[dtype])
        is_even = None not in shape and own[0] == own[-1]
        return numbers(
            name, "jagged" if not is_even else "scalar" if len(shape) == own[0] == 1 else "dense", dtype, own
        )
    if parts := -(-int(recorded.get("tensors") or 0) // samples):
        return numbers(name, "dicts", "uint8", lengths(1, parts), parts)
    return text(name, lengths(1))


def _in_phases(
    recorded: Sequence[format.Call], processes: Sequence[int], cast: Sequence[tuple[ScriptCall, set[int]]]
) -> list[Phase]:
    """Leaves out the time in which the job did something else.

    All three go by the calls' starts. `cast` has each call with those that must have ended.

    Within a phase, a call follows the one of its process that had ended last. So a faster TransferQueue gets its
    calls sooner, as it would from the job.
    """
    phases: list[_Phase] = []
    for number, (own, process, (call, needs)) in enumerate(zip(recorded, processes, cast, strict=True)):
        if not phases or not phases[-1].admits(own.start_ns, process, call, needs):
            phases.append(_Phase(own.start_ns))
        phases[-1].add(number, own, process, call, needs)
    return [{process: part.calls for process, part in phase.parts.items()} for phase in phases]


@dataclass
class _Part:
    calls: list[ScriptCall] = field(default_factory=list)
    rows: dict[int, int] = field(default_factory=dict)  # of the calls, by their number in the profile
    flying: list[tuple[int, int]] = field(default_factory=list)  # a heap of each call's end and row
    landed: tuple[int, int] | None = None  # the call that had ended last
    delay_s: float = 0


class _Phase:
    def __init__(self, start_ns: int) -> None:
        self.parts: dict[int, _Part] = {}
        self._began = self._busy_until = start_ns  # `_began` moves on by the time in which no call was in flight

    def admits(self, start_ns: int, process: int, call: ScriptCall, needs: set[int]) -> bool:
        """Processes cannot wait for each other within a phase, and metadata is fetched before it."""
        waits_for = {other for other, part in self.parts.items() if any(each in part.rows for each in needs)}
        if start_ns >= self._busy_until and self.parts.keys() != {process}:
            return False
        return not waits_for - {process} and not (waits_for and call.needs_meta)

    def add(self, number: int, own: format.Call, process: int, call: ScriptCall, needs: set[int]) -> None:
        part = self.parts.setdefault(process, _Part())
        while part.flying and part.flying[0][0] <= own.start_ns:
            part.landed, part.delay_s = heapq.heappop(part.flying), 0
        # While its process has calls in flight, a gap is their work, which the replay does again.
        if own.start_ns >= self._busy_until:
            self._began, part.delay_s = self._began + own.start_ns - self._busy_until, 0
        elif not part.flying:
            part.delay_s = (own.start_ns - (part.landed[0] if part.landed else self._began)) / 1e9
        after = {part.rows[other] for other in needs if other in part.rows} | set((part.landed or ())[1:])
        part.rows[number], end_ns = len(part.calls), own.start_ns + own.total_ns
        heapq.heappush(part.flying, (end_ns, len(part.calls)))
        part.calls.append(replace(call, after=sorted(after), delay_s=part.delay_s))
        self._busy_until = max(self._busy_until, end_ns)
