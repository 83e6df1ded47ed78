"""What the scales and columns of old files mean, and the iteration that a reader makes of one call's columns.

A column is named here without its leading `put.` or `get.`.

The old fields become these stages:

- `retrieve_meta`, `meta_processing`, `notify`, `set_custom_meta`, `d2d`: The same name.
- `key_val_gen`, `key_gen`: `key_gen`.
- `classify`, `scatter`, `gather`: `classify`.
- `rdma`, whatever the protocol: `transfer`.
- `py_overhead`; under GDR, the loop's total less `d2d` and `rdma`: `loop_overhead`.
- `merge_to_tensordict`: `merge`.
- The rest of the total, even if negative: `unattributed`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from tqperf.probe.stages import STAGES, UNATTRIBUTED, in_order
from tqperf.results.rows import Iteration
from tqperf.units import GIB

DENSE = "dense"
_FLOAT32 = 4

OPS = ("put", "get")
Columns = Mapping[str, float]

# Outside the Mooncake client. A stage that is missing here and in `Names` has a column of tqperf's own.
OUTER = {
    "put": {
        "retrieve_meta": "kv_batch_put.retrieve_meta_s",
        "key_gen": "storage_mgr.put.key_val_gen_s",
        "meta_processing": "storage_mgr.put.meta_processing_s",
        "notify": "storage_mgr.put.notify_s",
        "set_custom_meta": "client.put.set_custom_meta_s",
    },
    "get": {
        "retrieve_meta": "kv_batch_get.retrieve_meta_s",
        "key_gen": "storage_mgr.key_gen_s",
        "merge": "storage_mgr.merge_to_tensordict_s",
    },
}


@dataclass(frozen=True)
class Size:
    """Of the data in one call, as far as the file tells."""

    bytes: int
    samples: int | None = None
    fields: int | None = None
    length: int | None = None


def _dense(samples: int, fields: int, length: int) -> Size:
    return Size(samples * fields * length * _FLOAT32, samples, fields, length)


# Files that were written long ago keep these meanings, whatever becomes of the suites' presets.
PRESETS = {
    "tiny": _dense(64, 4, 1024),
    "small": _dense(1024, 9, 8192),
    "medium": _dense(4096, 15, 32768),
    "large": _dense(8192, 18, 100000),
}


def split_label(label: str) -> tuple[str, str]:
    """The inverse of `tqperf.suites.workload.scale_label`."""
    found = re.fullmatch(r"(\S+) \((\S+)\)", label)
    scale, payload = found.groups() if found else (label, DENSE)
    return scale.lower() if scale.lower() in PRESETS else scale, payload


def shape_of(label: str) -> Size | None:
    """Only a dense payload's size follows from its scale."""
    scale, payload = split_label(label)
    if payload != DENSE:
        return None
    found = re.fullmatch(r"([0-9]{1,9})x([0-9]{1,9})x([0-9]{1,9})", scale)
    return _dense(*map(int, found.groups())) if found else PRESETS.get(scale)


def is_size_of(shape: Size, gib: float) -> bool:
    """Whether `gib` is the shape's size, perhaps as a spreadsheet rounded it."""
    exact = shape.bytes / GIB
    return any(abs(gib - exact) <= 0.5001 * 10**-digits and round(gib, digits) == gib for digits in range(2, 17))


class Names:
    """The columns, or their beginnings, that differ between PUT and GET only by that word."""

    def __init__(self, op: str) -> None:
        self.total = f"kv_batch_{op}.total_s"
        self.client = f"mooncake.{op}"
        self.batch = f"mooncake.batch_{op}_tensor"
        self.loop = f"mooncake.{op}_loop"
        self.gdr_batch = f"mooncake.gdr_batch_{op}"
        self.gdr_loop = f"mooncake.gdr_{op}_loop"


NAMES = {op: Names(op) for op in OPS}


def own_column(stage: str) -> str:
    return f"tqperf.{stage}_s"


def telling_columns(op: str) -> list[str]:
    """Every column that a total, a stage or a batch count is read from."""
    names = NAMES[op]
    return [
        names.total,
        *OUTER[op].values(),
        *(f"{names.client}.{field}_s" for field in ("classify", "scatter", "gather")),
        *(f"{names.batch}.{field}" for field in ("count", "total_s")),
        *(f"{names.loop}.{field}_s" for field in ("rdma_total", "py_overhead")),
        *(f"{names.gdr_batch}.{field}" for field in ("count", "d2d_total_s", "rdma_total_s")),
        *(f"{names.gdr_loop}.{field}_s" for field in ("rdma_total", "d2d_total", "loop_total")),
        *map(own_column, STAGES),
    ]


def used_gdr(op: str, columns: Columns) -> bool | None:
    """None if the columns show neither path."""
    names = NAMES[op]
    if columns.get(f"{names.gdr_batch}.count") or columns.get(f"{names.gdr_loop}.loop_total_s"):
        return True
    return False if columns.get(f"{names.batch}.count") or columns.get(f"{names.loop}.rdma_total_s") else None


def batch_count(op: str, columns: Columns) -> int | None:
    return round(sum(columns.get(f"{name}.count", 0) for name in (NAMES[op].batch, NAMES[op].gdr_batch))) or None


def client_stages(op: str, columns: Columns) -> dict[str, float]:
    """The stages inside the Mooncake client."""
    names = NAMES[op]

    def first(*candidates: str) -> float:
        return next(filter(None, map(columns.get, candidates)), 0.0)

    d2d = first(f"{names.gdr_loop}.d2d_total_s", f"{names.gdr_batch}.d2d_total_s")
    direct = first(f"{names.gdr_loop}.rdma_total_s", f"{names.gdr_batch}.rdma_total_s")
    gdr_loop = first(f"{names.gdr_loop}.loop_total_s")
    return {
        "classify": sum(first(f"{names.client}.{field}_s") for field in ("classify", "scatter", "gather")),
        "d2d": d2d,
        "transfer": direct + first(f"{names.loop}.rdma_total_s", f"{names.batch}.total_s"),
        "loop_overhead": first(f"{names.loop}.py_overhead_s") + (gdr_loop and gdr_loop - d2d - direct),
    }


def outer_stages(op: str, columns: Columns) -> dict[str, float]:
    return {stage: columns.get(column, 0.0) for stage, column in OUTER[op].items()}


def stages_of(op: str, columns: Columns, total_s: float) -> dict[str, float]:
    """Stages that add up to `total_s`, or none at all. The old script writes 0 for a line that it never saw."""
    own = {stage: columns[own_column(stage)] for stage in STAGES if own_column(stage) in columns}
    found = {stage: s for stage, s in (outer_stages(op, columns) | client_stages(op, columns) | own).items() if s}
    if found:
        found[UNATTRIBUTED] = total_s - sum(s for stage, s in found.items() if stage != UNATTRIBUTED)
    return {stage: found[stage] for stage in in_order(found)}


def columns_of(
    op: str, stages: Mapping[str, float], total_s: float, gdr: bool, batches: int | None
) -> dict[str, float]:
    """The inverse of `stages_of`. As in the old files, classify includes d2h and the total leaves out h2d."""
    names, rest = NAMES[op], dict(stages)
    columns = {names.total: total_s - rest.pop("h2d", 0.0)}
    columns |= {column: rest.pop(stage) for stage, column in OUTER[op].items() if stage in rest}
    if "classify" in rest or "d2h" in rest:
        columns[f"{names.client}.classify_s"] = rest.pop("classify", 0.0) + rest.pop("d2h", 0.0)
    columns |= {f"{names.batch}.count": 0, f"{names.gdr_batch}.count": 0}
    if "transfer" in rest:
        transfer, overhead, count = rest.pop("transfer"), rest.pop("loop_overhead", 0.0), batches or 1
        if gdr:
            d2d = rest.pop("d2d", 0.0)
            columns |= _below(names.gdr_batch, count=count, d2d_total_s=d2d, rdma_total_s=transfer)
            columns |= _below(
                names.gdr_loop, rdma_total_s=transfer, d2d_total_s=d2d, loop_total_s=transfer + d2d + overhead
            )
        else:
            columns |= _below(names.batch, count=count, total_s=transfer, avg_s=transfer / count)
            columns |= _below(names.gdr_batch, d2d_total_s=0, rdma_total_s=0)
            columns |= _below(
                names.loop, rdma_total_s=transfer, py_overhead_s=overhead, loop_total_s=transfer + overhead
            )
    return columns | {own_column(stage): seconds for stage, seconds in rest.items() if stage != UNATTRIBUTED}


def _below(prefix: str, **fields: float) -> dict[str, float]:
    return {f"{prefix}.{field}": value for field, value in fields.items()}


@dataclass(frozen=True)
class OldResults:
    format: str  # breakdown csv, timing log or perftest csv
    iterations: list[Iteration]
    warnings: list[str] = field(default_factory=list)
    partial_totals: bool = False  # the totals cover only the inner part of each call


def variant_for(gdr: bool) -> str:
    return "gdr" if gdr else "baseline"


def old_iteration(
    variant: str, label: str, size: Size, op: str, columns: Columns, total_s: float, iteration: int, round_: int = 0
) -> Iteration:
    """Transport, device, nodes and version stay unknown: the old files never recorded them."""
    scale, kind = split_label(label)
    return Iteration(
        variant=variant,
        scale=scale,
        payload=kind,
        op=op,
        **vars(size),
        gdr=used_gdr(op, columns),
        round=round_,
        iteration=iteration,
        total_s=total_s,
        stages_s=stages_of(op, columns, total_s),
        batches=batch_count(op, columns),
    )
