"""`[TQ-TIMING]` lines, gathered into calls that carry the old script's columns, and a log of them as iterations."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tqperf.errors import InputError
from tqperf.legacy.columns import (
    NAMES,
    OPS,
    PRESETS,
    OldResults,
    Size,
    client_stages,
    old_iteration,
    outer_stages,
    shape_of,
    used_gdr,
    variant_for,
)
from tqperf.redaction import COLOURS
from tqperf.tables import open_lines
from tqperf.units import GIB, format_bytes

MARK = "[TQ-TIMING]"
HEADING = re.compile(r"=== scale=(.{1,200}?) iter=([0-9]{1,9})\b.{0,200}===")
_WHOLE_CALL = 5
_FIELD = re.compile(r"(?<!\S)(\w+)=([^\s:,]*)")
_NUMBER = r"((?:[0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE](?:-[0-9]{1,3}|\+?0*[0-9]))?)"
_COUNTS = ("n", "fields", "batches")
_UNITS = dict.fromkeys(_COUNTS, "") | {"data": "GB"}

_PRINTED_GIB = 0.00005  # a batch line rounds its size to four decimals
_SIZE_SLACK = 0.02


@dataclass(frozen=True)
class LineKind:
    op: str
    depth: int  # 0 is a batch and _WHOLE_CALL the public function; inner lines are printed first
    prefix: str  # of its columns
    fields: str  # the times that it prints


KINDS = {
    "client::put": LineKind("put", 4, "client.put", "storage_put set_custom_meta"),
    "client::get_data": LineKind("get", 4, "client.get_data", "storage_get"),
    "storage_mgr::put_data": LineKind("put", 3, "storage_mgr.put", "key_val_gen storage_put meta_processing notify"),
    "storage_mgr::get_data": LineKind("get", 3, "storage_mgr", "key_gen rdma_get merge_to_tensordict"),
} | {
    name: kind
    for op in OPS
    for name, kind in {
        f"kv_batch_{op}": LineKind(op, _WHOLE_CALL, f"kv_batch_{op}", f"retrieve_meta storage_{op} total"),
        f"mooncake::{op}": LineKind(op, 2, NAMES[op].client, "classify scatter gather total"),
        f"mooncake::{op}_loop": LineKind(op, 1, NAMES[op].loop, "rdma_total py_overhead loop_total"),
        f"mooncake::gdr_{op}_loop": LineKind(op, 1, NAMES[op].gdr_loop, "rdma_total d2d_total loop_total"),
        f"mooncake::batch_{op}_tensor": LineKind(op, 0, NAMES[op].batch, "rdma"),
        f"mooncake::gdr_batch_{op}": LineKind(op, 0, NAMES[op].gdr_batch, "d2d rdma"),
    }.items()
}


@dataclass
class LoggedCall:
    op: str
    line: int
    scale: str | None  # from the heading above it
    iteration: int | None
    depth: int = 0
    columns: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    samples: int | None = None
    fields: int | None = None
    keys: int | None = None
    batch_keys: int = 0  # the keys and the size that the batch lines add up to
    batch_gib: float = 0.0

    def add(self, kind: LineKind, values: dict[str, float]) -> None:
        self.depth = kind.depth
        count = int(values.get("n", 0))
        if kind.depth == 0:
            self._add_batch(kind, values)
            return
        self.columns |= {f"{kind.prefix}.{name}_s": values[name] for name in kind.fields.split() if name in values}
        if kind.depth > 2:
            self.samples, self.fields = count or self.samples, int(values.get("fields", 0)) or self.fields
        else:
            self.keys = count or self.keys
        if "batches" in values:
            # Ray drops repeated lines from its log, so the loop's own count is the one to trust.
            names = NAMES[self.op]
            batch = names.gdr_batch if kind.prefix == names.gdr_loop else names.batch
            self.columns[f"{batch}.count"] = values["batches"]

    def _add_batch(self, kind: LineKind, values: dict[str, float]) -> None:
        self.batch_keys += int(values.get("n", 0))
        self.batch_gib += values.get("data", 0.0)
        sums = {"total_s": "rdma"} if kind.fields == "rdma" else {"d2d_total_s": "d2d", "rdma_total_s": "rdma"}
        self.columns[f"{kind.prefix}.count"] += 1
        for column, name in sums.items():
            self.columns[f"{kind.prefix}.{column}"] += values.get(name, 0.0)


def gather_calls(lines: Iterable[str]) -> tuple[list[LoggedCall], list[int]]:
    """The calls in a log, and the numbers of the marked lines that could not be read."""
    calls: list[LoggedCall] = []
    unread = []
    current: dict[str, LoggedCall] = {}
    scale = iteration = None
    for number, line in enumerate(lines, 1):
        if "===" in line and (heading := HEADING.search(line)):
            scale, iteration, current = heading[1], int(heading[2]), {}
        for text in COLOURS.sub("", line).split(MARK)[1:]:
            kind = KINDS.get(next(iter(text.split()), "").rstrip(":"))
            values = _values(kind, text) if kind else None
            if kind is None or values is None:
                unread.append(number)
                continue
            call = current.get(kind.op)
            if call is None or (call.depth > 0 and kind.depth <= call.depth):
                call = current[kind.op] = LoggedCall(kind.op, number, scale, iteration)
                calls.append(call)
            call.add(kind, values)
    return calls, unread


def _values(kind: LineKind, text: str) -> dict[str, float] | None:
    """None if a field that matters is damaged, as in a line that was cut short."""
    units = _UNITS | dict.fromkeys(kind.fields.split(), "s")
    found = {name: re.fullmatch(_NUMBER + units[name], value) for name, value in _FIELD.findall(text) if name in units}
    values = {name: float(number[1]) for name, number in found.items() if number}
    return values if len(values) == len(found) and not values.keys() <= _UNITS.keys() else None


def read_log(path: str | os.PathLike[str]) -> OldResults:
    with open_lines(path) as lines:
        calls, unread = gather_calls(lines)
    warnings = []
    if unread:
        warnings.append(f"{path}: {len(unread)} {MARK} line(s) are damaged or of no known kind, from line {unread[0]}.")
    whole = [call for op in OPS for call in _complete([call for call in calls if call.op == op])]
    if not whole:
        raise InputError(
            f"{path} has no {MARK} line that can be read, and so no timings. Released versions of TransferQueue "
            "print none. The wall times are in breakdown_results.csv of the same run."
        )
    whole.sort(key=lambda call: call.line)
    if len(whole) < len(calls):
        kept = {id(call) for call in whole}
        line = next(call.line for call in calls if id(call) not in kept)
        warnings.append(
            f"{path}: {len(calls) - len(whole)} call(s) lack their last lines and are left out, from line {line}."
        )
    partial = not all(NAMES[call.op].total in call.columns for call in whole)
    if partial:
        warnings.append(
            f"{path} has no kv_batch_put or kv_batch_get lines, so its totals cover only the inner part of each call "
            "and its rates are too high. The whole times are in breakdown_results.csv of the same run."
        )
    if any(call.scale is None for call in whole):
        warnings.append(
            f"{path} has calls under no '=== scale=… ===' heading. Any warm-up among them counts as measured."
        )
    iterations = []
    sizes: dict[str, Size] = {}
    seen: Counter[object] = Counter()
    gdr_scales = {(call.scale, call.iteration) for call in whole if call.scale and used_gdr(call.op, call.columns)}
    for call in whole:
        label, size = _sized(call, path)
        first = sizes.setdefault(label, size)
        if abs(first.bytes - size.bytes) > _SIZE_SLACK * first.bytes:
            raise InputError(f"{path}, line {call.line}: an earlier call gives this scale another size.")
        variant = variant_for((call.scale, call.iteration) in gdr_scales or bool(used_gdr(call.op, call.columns)))
        place = variant, label, call.op
        iterations.append(old_iteration(variant, label, first, call.op, call.columns, _total(call), seen[place]))
        seen[place] += 1
    return OldResults("timing log", iterations, warnings, partial)


def _complete(calls: Sequence[LoggedCall]) -> list[LoggedCall]:
    """The calls that got as far as the outermost line that this build prints."""
    outermost = max(((call.depth, _has_total(call)) for call in calls), default=None)
    return [call for call in calls if (call.depth, _has_total(call)) == outermost and _total(call) > 1e-9]


def _has_total(call: LoggedCall) -> bool:
    return NAMES[call.op].total in call.columns or f"{NAMES[call.op].client}.total_s" in call.columns


def _total(call: LoggedCall) -> float:
    names = NAMES[call.op]
    in_client = call.columns.get(f"{names.client}.total_s") or sum(client_stages(call.op, call.columns).values())
    return call.columns.get(names.total) or in_client + sum(outer_stages(call.op, call.columns).values())


def _sized(call: LoggedCall, path: str | os.PathLike[str]) -> tuple[str, Size]:
    """Label and size. A log states none: it is that of a known shape if the lines agree, else the batches' sum."""
    if call.scale is None:
        shapes = PRESETS if call.samples or call.keys else {}
    else:
        shapes = {call.scale: shape} if (shape := shape_of(call.scale)) else {}
    for label, shape in shapes.items():
        if _agrees(call, shape):
            return label, shape
    if not (size := round(_batch_gib(call) * GIB)):
        raise InputError(
            f"{path}, line {call.line}: the size of this call is unknown, because it fits no known scale and its batch "
            "lines are missing. Use breakdown_results.csv of the same run."
        )
    return call.scale or format_bytes(size).replace(" ", ""), Size(size, call.samples, call.fields)


def _agrees(call: LoggedCall, shape: Size) -> bool:
    keys = shape.samples and shape.fields and shape.samples * shape.fields
    expected = ((call.samples, shape.samples), (call.fields, shape.fields), (call.keys, keys))
    exact, summed = shape.bytes / GIB, _batch_gib(call)
    close = not summed or abs(summed - exact) <= _SIZE_SLACK * exact + _PRINTED_GIB
    return close and all(seen in (None, wanted) for seen, wanted in expected)


def _batch_gib(call: LoggedCall) -> float:
    """0 unless every batch has its line."""
    return call.batch_gib if call.batch_keys >= (call.keys or 0) else 0.0
