"""The parts of Mooncake's `transfer` and the paths of its bytes, as a table."""

from collections.abc import Sequence

from tqperf.probe.stages import DATA, MASTER_PARTS, OTHER
from tqperf.probe.transfers import HOST, LINK, PROCESS
from tqperf.report import words
from tqperf.report.render.blocks import Table
from tqperf.results.rows import Cell
from tqperf.units import format_seconds

_PATHS = {PROCESS: "In process", HOST: "On the host", LINK: "Over a link"}
_OF_PATHS = "The last three columns are shares of the bytes, by where the other end of the copy was."
_AS_GROUP = (
    "* Mooncake's counters do not tell calls apart. These have the shares of all the writes, reads or clears that "
    "their process made in one phase of the step."
)


def transfer_table(cells: Sequence[Cell]) -> Table:
    """The cells of one scale."""
    split = [cell for cell in cells if cell.inside_s.get("transfer", {}).keys() & MASTER_PARTS]
    notes = []
    if any(cell.path_shares for cell in split):
        notes.append(_OF_PATHS)
    if any(cell.split_as_group for cell in split):
        notes.append(_AS_GROUP)
    return Table.of(f"Mooncake's transfer: {words.scale_title(cells)}", list(map(_row, split)), 2, notes)


def _row(cell: Cell) -> dict[str, str | None]:
    parts, whole_s = cell.inside_s["transfer"], cell.stages_s["transfer"]
    return {
        "Variant": words.variant_name(cell),
        "Op": words.operation(cell.op) + (" *" if cell.split_as_group else ""),
        "Transfer": format_seconds(whole_s),
        "Master": words.percent(sum(parts.get(part, 0) for part in MASTER_PARTS) / whole_s),
        "Data": words.percent(parts[DATA] / whole_s) if DATA in parts else None,
        "Other": words.percent(parts[OTHER] / whole_s),
        **{title: words.percent(cell.path_shares.get(path)) for path, title in _PATHS.items()},
    }
