"""The CSV files of breakdown_test.py and of TransferQueue's perftest.py."""

import os
from collections import Counter
from collections.abc import Iterator

from tqperf.errors import InputError
from tqperf.legacy.columns import (
    DENSE,
    NAMES,
    OPS,
    PRESETS,
    OldResults,
    Size,
    is_size_of,
    old_iteration,
    shape_of,
    split_label,
    telling_columns,
    used_gdr,
    variant_for,
)
from tqperf.results.rows import Iteration
from tqperf.suites.schema import BACKENDS
from tqperf.tables import Column, InputTable, Row, any_of, open_table
from tqperf.tables.values import Labels
from tqperf.units import GIB, format_bytes

MAX_ROWS = 100_000
_LARGEST = 1e9  # seconds, GiB or a count; anything above is a slip, and would overflow the store's integers
_EXPECTED = "'data_gb' (breakdown_test.py) or 'total_data_size_gb' (perftest.py)"


def read_csv(path: str | os.PathLike[str]) -> OldResults:
    with open_table(path, any_of("data_gb", "total_data_size_gb"), _EXPECTED, MAX_ROWS) as table:
        if table.find("data_gb"):
            return OldResults("breakdown csv", list(_breakdown(table)), table.warnings)
        iterations = list(_perftest(table))
    if all(row.warmup for row in iterations):
        raise InputError(f"{path} holds only perftest.py's first iteration, which is its warm-up.")
    notes = [
        f"{path}: {variant} at {scale} has only perftest.py's warm-up iteration, and so no result."
        for (variant, scale), rows in Counter((row.variant, row.scale) for row in iterations).items()
        if rows == len(OPS)
    ]
    return OldResults("perftest csv", iterations, table.warnings + notes)


def _breakdown(table: InputTable) -> Iterator[Iteration]:
    scale, gib = table.require("scale"), table.require("data_gb")
    samples, fields, round_column = table.find("batch_size"), table.find("field_num"), table.find("round")
    totals = {op: (table.find(f"{op}.{NAMES[op].total}"), table.find(f"{op}_wall_s")) for op in OPS}
    ops = [op for op in OPS if any(totals[op])]
    if not ops:
        table.require("put_wall_s")
    telling = {op: {name: found for name in telling_columns(op) if (found := table.find(f"{op}.{name}"))} for op in ops}
    sizes: dict[tuple[str, str], int] = {}
    seen: Counter[object] = Counter()
    labels = Labels(PRESETS)
    for row in table.rows():
        label = labels(row.required(scale, Row.text))
        size = _size(label, _positive(row, gib), _count(row, samples), _count(row, fields))
        if sizes.setdefault(split_label(label), size.bytes) != size.bytes:
            raise row.error(gib, "an earlier row gives this scale another size. Give each size its own name.")
        columns = {
            op: {name: value for name, column in telling[op].items() if (value := _amount(row, column)) is not None}
            for op in ops
        }
        variant = variant_for(any(used_gdr(op, columns[op]) for op in ops))
        round_ = _count(row, round_column) or 0
        place = variant, split_label(label), round_
        for op in ops:
            inner, wall = totals[op]
            total_s = _amount(row, inner) or _positive(row, wall or inner)
            yield old_iteration(variant, label, size, op, columns[op], total_s, seen[place], round_)
        seen[place] += 1


def _size(label: str, gib: float, samples: int | None, fields: int | None) -> Size:
    shape = shape_of(label)
    if shape and samples in (None, shape.samples) and is_size_of(shape, gib):
        return Size(shape.bytes, shape.samples, fields or shape.fields, shape.length)
    return Size(round(gib * GIB), samples, fields)


def _perftest(table: InputTable) -> Iterator[Iteration]:
    size, backend, device = table.require("total_data_size_gb"), table.require("backend"), table.find("device")
    gdr, times = table.find("use_gdr"), {op: table.require(f"{op}_time") for op in OPS}
    seen: Counter[tuple[str, str]] = Counter()
    labels = Labels(BACKENDS)
    for row in table.rows():
        gib = _positive(row, size)
        preset = next((name for name, shape in PRESETS.items() if is_size_of(shape, gib)), None)
        size_bytes = PRESETS[preset].bytes if preset else round(gib * GIB)
        scale = preset or format_bytes(size_bytes).replace(" ", "")
        name, where = labels(row.required(backend, Row.text)), (row.text(device) or "").lower() or None
        # use_gdr is what was asked for. It names the variant, and is not stored as the path that was taken.
        variant = "-".join(filter(None, (name, None if where == "cpu" else where, "gdr" * _is_true(row, gdr))))
        for op, column in times.items():
            yield Iteration(
                variant=variant,
                scale=scale,
                payload=DENSE,
                op=op,
                bytes=size_bytes,
                backend=name,
                device=where,
                round=0,
                iteration=seen[variant, scale],
                warmup=not seen[variant, scale],
                total_s=_positive(row, column),
            )
        seen[variant, scale] += 1


def _is_true(row: Row, column: Column | None) -> bool:
    text = (row.text(column) or "false").lower()
    if text not in ("true", "1", "yes", "false", "0", "no"):
        raise row.error(column, "this is neither True nor False.")
    return text in ("true", "1", "yes")


def _amount(row: Row, column: Column | None) -> float | None:
    value = row.number(column)
    if value is not None and not 0 <= value <= _LARGEST:
        raise row.error(column, f"{value:g} is not between 0 and {_LARGEST:g}.")
    return value


def _positive(row: Row, column: Column | None) -> float:
    value = _amount(row, column)
    if value is None or value < 1 / _LARGEST:
        raise row.error(column, "a value above zero is needed.")
    return value


def _count(row: Row, column: Column | None) -> int | None:
    return None if _amount(row, column) is None else row.whole(column)
