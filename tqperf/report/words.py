"""How reports name cells. Every word comes from what was observed, never from what the suite asked for."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from tqperf.probe import stages
from tqperf.report.render.blocks import Line, Phrase
from tqperf.results.rows import Cell, Subject
from tqperf.stats.summary import grouped
from tqperf.units import format_bytes, format_seconds
from tqperf.verdicts.assessment import Assessment

_TRANSPORTS = {
    "tcp": "TCP",
    "rdma": "RDMA",
    "zmq": "ZeroMQ",
    "nixl": "NIXL",
    "shm": "shared memory",
    "ray": "Ray's object store",
}


def operation(op: str) -> str:
    return stages.operation(op).label


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def known(spell: Callable[[float], str], value: float | None) -> str | None:
    return None if value is None else spell(value)


def seconds(value: float | None) -> str | None:
    return "0" if value == 0 else known(format_seconds, value)


def spelled(value: float, unit: str) -> str:
    if unit == "s":
        return format_seconds(value)
    if unit == "bytes":
        return format_bytes(round(value))
    return f"{value:,.0f} {unit}".strip() if 1e3 <= value < 1e12 else f"{value:.4g} {unit}".strip()


def fact(name: str, value: object) -> tuple[str, str | None]:
    """A row of a table of the environment."""
    if name.endswith("_bytes") and str(value).isdecimal():
        return name, f"{format_bytes(int(str(value)))} ({value})"
    return name, None if value is None else str(round(value, 2) if isinstance(value, float) else value)


def source_line(file: str, line: int) -> str:
    return file.removeprefix("transfer_queue/") + f":{line}" * bool(line)


def rate(gbit_per_s: float | None) -> str | None:
    if gbit_per_s is None:
        return None
    return f"{gbit_per_s:,.0f} Gb/s" if gbit_per_s >= 100 else f"{gbit_per_s:#.3g} Gb/s".replace(". ", " ")


def percent(share: float | None) -> str | None:
    return None if share is None else "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def parts(parts_s: Mapping[str, float]) -> str | None:
    """The parts that are a tenth of their stage or more, largest first."""
    whole_s, ranked = sum(parts_s.values()), sorted(parts_s.items(), key=lambda item: -item[1])
    return ", ".join(f"{part} {percent(own / whole_s)}" for part, own in ranked if own > whole_s / 10) or None


def data_path(cell: Subject) -> str:
    """Backend, transport, GDR path and device, as far as they were recorded."""
    transport = _TRANSPORTS.get(cell.transport or "", cell.transport)
    if transport and cell.metadata:
        transport += f" with {cell.metadata} metadata"
    on_accelerator = cell.device not in (None, "cpu")
    parts = [
        " over ".join(filter(None, (cell.backend, transport))),
        "GDR path" if cell.gdr else "host path" if cell.gdr is False and on_accelerator else None,
        cell.device and f"{cell.device.upper()} data",
    ]
    return ", ".join(filter(None, parts))


def what_ran(cell: Subject) -> str:
    """The data path, the placement and the version, and any fallback."""
    version = " ".join(filter(None, (cell.tq_version, cell.tq_commit and f"({cell.tq_commit[:8]})")))
    parts = [data_path(cell), cell.placement, version and f"TransferQueue {version}"]
    text = ", ".join(filter(None, parts)) or "set-up not recorded"
    return f"{text}. FALLBACK: {cell.fallback}" if cell.fallback else text


def what_ran_lines(cells: Iterable[Subject]) -> list[str]:
    """One line a variant, or more if its cells did not all run alike."""
    lines = []
    for variant, own in grouped(cells, lambda cell: cell.variant).items():
        ways = grouped(own, what_ran)
        for way, alike in ways.items():
            where = ", ".join(f"{operation(cell.op)} at {cell.scale}" for cell in alike)
            lines.append(f"{variant}: {way}" if len(ways) == 1 else f"{variant} ({where}): {way}")
    return lines


def what_ran_notes(cells: Iterable[Subject]) -> list[Line]:
    return [Phrase(line, "warning") if "FALLBACK" in line else line for line in what_ran_lines(cells)]


def variant_name(cell: Subject) -> str:
    """The suite's name for a variant can promise a path that was not taken, so a fallback is marked on it."""
    return f"{cell.variant} (fallback)" if cell.fallback else cell.variant


def scale_name(cell: Subject) -> str:
    return cell.scale if cell.payload == "dense" or cell.calls else f"{cell.scale} {cell.payload}"


def scale_title(cells: Sequence[Subject]) -> str:
    """The scale and payload that `cells` share, with shape, size and clients."""
    first = cells[0]
    if first.calls:
        written = f": {count(first.samples, 'key')} and {format_bytes(first.bytes)} a step" if first.samples else ""
        return first.scale + (written and f"{written}, {first.payload}, {count(first.writers, 'worker')}")
    shape = f"{first.samples} samples × {first.fields} fields × {first.length}"
    parts = [
        shape if None not in (first.samples, first.fields, first.length) else None,
        first.payload,
        " or ".join(dict.fromkeys(format_bytes(cell.bytes) for cell in cells)),
    ]
    if max(first.writers, first.readers) > 1:
        parts[-1] = f"{parts[-1]} a client, {count(first.writers, 'writer')}, {count(first.readers, 'reader')}"
    return f"{first.scale}: {', '.join(filter(None, parts))}"


def by_scale(assessment: Assessment) -> list[list[Cell]]:
    """The cells of each payload and scale, ordered by the suite's variants and then by operation."""
    variants = assessment.run.variants
    payloads = list(dict.fromkeys(cell.payload for cell in assessment.run.cells))
    operations = stages.operations_in_order(cell.op for cell in assessment.run.cells)
    by_payload = sorted(assessment.run.cells, key=lambda cell: payloads.index(cell.payload))
    groups = grouped(by_payload, lambda cell: (cell.payload, cell.scale))

    def position(cell: Cell) -> tuple[int, int]:
        return variants.index(cell.variant), operations.index(cell.op)

    return [sorted(cells, key=position) for cells in groups.values()]


def by_variant(cells: Iterable[Cell]) -> list[list[Cell]]:
    return list(grouped(cells, lambda cell: cell.variant).values())


def where_time_went(assessment: Assessment, without: Collection[str] = ()) -> list[str]:
    """A sentence for each variant on where the time went, of the largest payload and of each step."""
    if not assessment.run.cells:
        return ["Nothing was measured."]
    lines, scales = [], sorted(by_scale(assessment), key=lambda cells: -cells[0].bytes)
    chosen = [cells for cells in scales if not cells[0].calls][:1] + [cells for cells in scales if cells[0].calls]
    for own in (own for cells in chosen for own in by_variant(cells) if own[0].variant not in without):
        if moves := [_in_brief(cell) for cell in own if stages.is_chief(cell.op)]:
            lines.append(f"{variant_name(own[0])} at {scale_name(own[0])}: {'; '.join(moves)}.")
    return lines


def largest_stage(cell: Cell) -> str | None:
    return max(cell.stages_s, key=cell.stages_s.__getitem__, default=None)


def _in_brief(cell: Cell) -> str:
    size = count(cell.calls, "call") if cell.calls else rate(cell.gbit_per_s)
    text = f"{operation(cell.op)} takes {format_seconds(cell.total_s)} ({size})"
    stage = largest_stage(cell)
    return f"{text}, {cell.stages_s[stage] / cell.total_s:.0%} of it in {stage}" if stage else text


def amount(count: float) -> str:
    """A count for each call, which may be a mean."""
    return f"{count:,.{0 if count >= 100 else 2}f}".removesuffix(".00")
