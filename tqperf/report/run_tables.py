"""The tables of a measuring run."""

from collections.abc import Sequence

from tqperf.report import words
from tqperf.report.render.blocks import Table
from tqperf.results.rows import Cell
from tqperf.stats.summary import PERCENTILES
from tqperf.units import format_bytes, format_seconds
from tqperf.verdicts.assessment import Assessment
from tqperf.verdicts.explaining.growth import TOTAL
from tqperf.verdicts.explaining.shares import CEILING_NAMES

_OF_STEPS = "A step's time is that with any call in flight. A call's is its mean, waiting for the others included."


def summary(cells: Sequence[Cell]) -> Table:
    """The cells of one scale."""
    rows = [
        {
            "Variant": words.variant_name(cell),
            "Op": words.operation(cell.op),
            "Time": format_seconds(cell.total_s),
            **{name: words.seconds(cell.latency_s.get(name)) for name in PERCENTILES},
            "Spread": None if cell.variation is None else f"±{cell.variation:.0%}",
            "n": str(cell.n),
            "Calls": words.known("{:,}".format, cell.calls),
            "Calls/s": words.known("{:,.0f}".format, cell.calls_per_s),
            "Rate": words.rate(cell.gbit_per_s),
            "All clients": words.rate(cell.aggregate_gbit_per_s),
            "Batches": words.known(str, cell.batches),
            "Retried": f"{cell.retried} of {cell.n}" if cell.retried else None,
            "Largest stage": _largest_stage(cell),
        }
        for cell in cells
    ]
    notes = [*words.what_ran_notes(cells), *_get_less_put(cells), *[_OF_STEPS] * bool(cells[0].calls)]
    return Table.of(words.scale_title(cells), rows, 2, notes)


def resources(cells: Sequence[Cell]) -> Table:
    rows = [
        {
            "Variant": words.variant_name(cell),
            "Op": words.operation(cell.op),
            "Median": format_seconds(cell.median_s),
            "CPU time": words.seconds(cell.cpu_s),
            "Page faults": words.known("{:,.0f}".format, cell.page_faults),
            "Peak memory": words.known(format_bytes, cell.peak_rss_bytes),
            "On the link": words.known(format_bytes, cell.link_bytes),
        }
        for cell in cells
    ]
    return Table.of(words.scale_title(cells), rows, 2)


def processes(cells: Sequence[Cell]) -> Table:
    rows = [
        {
            "Variant": words.variant_name(cell),
            "Op": words.operation(cell.op),
            "Process": process,
            "CPU time": words.seconds(cpu_s),
            "Collecting garbage": words.seconds(cell.gc_by_process_s.get(process)),
            "Memory": words.known(format_bytes, cell.rss_by_process_bytes.get(process)),
        }
        for cell in cells
        for process, cpu_s in cell.cpu_by_process_s.items()
    ]
    return Table.of(words.scale_title(cells), rows, 3)


def clients(assessment: Assessment) -> Table:
    cells = [cell for group in words.by_scale(assessment) for cell in group if cell.client_s]
    rows = [
        {
            "Scale": words.scale_name(cell),
            "Variant": words.variant_name(cell),
            "Op": words.operation(cell.op),
            "Each client's time": ", ".join(map(format_seconds, cell.client_s)),
            "All clients": words.rate(cell.aggregate_gbit_per_s),
        }
        for cell in cells
    ]
    return Table.of("Clients that ran at once", rows, 4, words.what_ran_notes(cells))


def shares(assessment: Assessment) -> Table:
    cells = {cell.key: cell for cell in assessment.run.cells}
    shares = [(share, cells[share.key]) for share in assessment.shares]
    rows = [
        {
            "Scale": words.scale_name(cell),
            "Variant": words.variant_name(cell),
            "Stage": f"{words.operation(share.op)} {share.stage}",
            "Ceiling": f"{CEILING_NAMES.get(share.ceiling, share.ceiling)}, {words.rate(share.ceiling_gbit_per_s)}",
            "Stage's rate": words.rate(share.gbit_per_s),
            "Share": words.percent(share.share),
            "Cost goes with": share.goes_with,
        }
        for share, cell in shares
    ]
    notes = words.what_ran_notes(cell for _, cell in shares)
    notes += [f"{s.variant} {words.operation(s.op)} at {s.scale}: {s.note}" for s, _ in shares if s.note]
    if rows:
        notes.append("A share explains a stage only where its cost goes with the bytes.")
    if any(share.share > 1 for share, _ in shares):
        notes.append("Above 100%, the stage used several streams or part of the payload stayed in its process or node.")
    return Table.of("Share of the hardware's ceiling", rows, 4, list(dict.fromkeys(notes)))


def growth(assessment: Assessment) -> Table:
    fell_back = {cell.variant: words.variant_name(cell) for cell in assessment.run.cells if cell.fallback}
    rows = [
        {
            "Variant": fell_back.get(line.variant, line.variant),
            "Payload": line.payload,
            "Op": words.operation(line.op),
            line.over.capitalize(): f"{line.values[0]} to {line.values[-1]}",
            "Faster than linear": ", ".join(
                f"{'the total' if stage.stage == TOTAL else stage.stage} (power {stage.exponent:.1f})"
                for stage in line.superlinear
            )
            or "none found",
            "First": words.seconds(line.total.seconds[0]),
            "Last": words.seconds(line.total.seconds[-1]),
            "Power": words.known("{:.2f}".format, line.total.exponent),
        }
        for line in assessment.growth
    ]
    notes = [*words.what_ran_notes(assessment.run.cells), "A power of 1 is linear growth, and 2 is quadratic."]
    return Table.of("Growth along the sweep", rows, 5, notes)


def _largest_stage(cell: Cell) -> str | None:
    name = words.largest_stage(cell)
    return name and f"{name} {cell.stages_s[name] / cell.total_s:4.0%}"


def _get_less_put(cells: Sequence[Cell]) -> list[str]:
    """The old script's rough guess at the cost of the master's lookup, which only Mooncake has."""
    totals = {(cell.variant, cell.op): cell.total_s for cell in cells if cell.backend == "MooncakeStore"}
    return [
        f"{variant}: GET less PUT is {format_seconds(total - totals[variant, 'put'])}"
        for (variant, op), total in totals.items()
        if op == "get" and (variant, "put") in totals
    ]
