"""Each stage's name, label, group and colour, in the order in which reports show them."""

from collections.abc import Iterable
from dataclasses import dataclass

OPERATIONS = ("put", "list", "get", "clear")
UNATTRIBUTED = "unattributed"


@dataclass(frozen=True)
class Stage:
    name: str
    label: str
    group: str
    colour: str


# Colours are from the colour-blind-safe sets of Paul Tol and of Okabe and Ito, ordered so that neighbours differ.
STAGES = {
    stage.name: stage
    for stage in (
        Stage("retrieve_meta", "Retrieve metadata", "control", "#332288"),
        Stage("key_gen", "Generate keys", "prepare", "#DDCC77"),
        Stage("route", "Route to units", "prepare", "#117733"),
        Stage("classify", "Classify values", "prepare", "#FFAABB"),
        Stage("serialize", "Serialise", "prepare", "#E69F00"),
        Stage("d2h", "Device to host", "move", "#882255"),
        Stage("alloc", "Allocate buffers", "buffers", "#44AA99"),
        Stage("register", "Register buffers", "buffers", "#D55E00"),
        Stage("d2d", "Device to device", "move", "#F0E442"),
        Stage("transfer", "Transfer", "move", "#0072B2"),
        Stage("loop_overhead", "Batch loop", "move", "#88CCEE"),
        Stage("deserialize", "Deserialise", "assemble", "#999933"),
        Stage("merge", "Merge results", "assemble", "#CC6677"),
        Stage("h2d", "Host to device", "move", "#663333"),
        Stage("meta_processing", "Process metadata", "control", "#CCDDAA"),
        Stage("notify", "Notify controller", "control", "#AA4499"),
        Stage("set_custom_meta", "Set custom metadata", "control", "#225555"),
        Stage(UNATTRIBUTED, "Unattributed", "remainder", "#BBBBBB"),
    )
}


def in_order(names: Iterable[str]) -> list[str]:
    """The distinct stage names among `names`, in display order."""
    wanted = set(names)
    return [name for name in STAGES if name in wanted]
