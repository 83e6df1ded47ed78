"""The tables of stages and of operations, in the order in which reports show them.

They say how to show a name, and do not limit the names: one that is not listed is kept, and shown after the others.
"""

import re
import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

UNATTRIBUTED = "unattributed"
EVENT_LOOP, SOCKET_WAIT = "event_loop", "socket_wait"
STEP = "step"  # all the calls of a script; its stages are their kinds
EMPTY = ".empty"  # ends the kind of a call that found too few samples
OUTBOUND, QUEUE, INBOUND, IN_TRANSIT, OTHER = "outbound", "server_queue", "inbound", "in_transit", "other"
SERVER_PARTS = ("server_decode", "server_work", "server_encode")
MASTER_PARTS = ("master_lookup", "master_allocate", "master_commit", "master_remove")
MASTER_LOOKUP, MASTER_ALLOCATE, MASTER_COMMIT, MASTER_REMOVE = MASTER_PARTS
DATA = "data"
MASTER = "Mooncake master"  # as a process


@dataclass(frozen=True)
class Stage:
    name: str
    label: str
    colour: str


@dataclass(frozen=True)
class OperationKind:
    name: str
    label: str
    moves_payload: bool = False  # so it has a rate, and a ceiling to be held against
    role: str = "writer"  # the client that calls it in the cycle


OPERATIONS = {
    kind.name: kind
    for kind in (
        OperationKind("put", "PUT", moves_payload=True),
        OperationKind("list", "list", role="reader"),
        OperationKind("get", "GET", moves_payload=True, role="reader"),
        OperationKind("clear", "clear"),
    )
}


# Colours are from the colour-blind-safe sets of Paul Tol and of Okabe and Ito, ordered so that neighbours differ.
STAGES = {
    stage.name: stage
    for stage in (
        Stage("retrieve_meta", "Retrieve metadata", "#332288"),
        Stage("key_gen", "Generate keys", "#DDCC77"),
        Stage("route", "Route to units", "#117733"),
        Stage("classify", "Classify values", "#FFAABB"),
        Stage("serialize", "Serialise", "#E69F00"),
        Stage("d2h", "Device to host", "#882255"),
        Stage("alloc", "Allocate buffers", "#44AA99"),
        Stage("register", "Register buffers", "#D55E00"),
        Stage("d2d", "Device to device", "#F0E442"),
        Stage("transfer", "Transfer", "#0072B2"),
        Stage("loop_overhead", "Batch loop", "#88CCEE"),
        Stage("deserialize", "Deserialise", "#999933"),
        Stage("merge", "Merge results", "#CC6677"),
        Stage("h2d", "Host to device", "#663333"),
        Stage("meta_processing", "Process metadata", "#CCDDAA"),
        Stage("notify", "Notify controller", "#AA4499"),
        Stage("set_custom_meta", "Set custom metadata", "#225555"),
        Stage(SOCKET_WAIT, "Wait for a socket", "#775599"),
        Stage(EVENT_LOOP, "Wait for event loop", "#EEBB88"),
        Stage(UNATTRIBUTED, "Unattributed", "#BBBBBB"),
    )
}
# The parts of a stage that waits for a server.
PARTS = {
    part.name: part
    for part in (
        Stage(OUTBOUND, "On the way to the server", "#88CCEE"),
        Stage(QUEUE, "Behind other requests", "#D55E00"),
        Stage("server_decode", "The server decodes", "#999933"),
        Stage("server_work", "The server's handler", "#117733"),
        Stage("server_encode", "The server encodes", "#E69F00"),
        Stage(INBOUND, "On the way back", "#332288"),
        Stage(IN_TRANSIT, "On the way, out or back", "#44AA99"),
        Stage(MASTER_LOOKUP, "Mooncake's master finds the values", "#882255"),
        Stage(MASTER_ALLOCATE, "Mooncake's master allocates", "#CC6677"),
        Stage(DATA, "Mooncake moves the bytes", "#0072B2"),
        Stage(MASTER_COMMIT, "Mooncake's master commits", "#DDCC77"),
        Stage(MASTER_REMOVE, "Mooncake's master removes", "#AA4499"),
        Stage(OTHER, "The client, before and after", "#BBBBBB"),
    )
}
# The kinds of call in the shipped scripts. Their colours are not those of any stage, which a chart may show too.
CALLS = {
    name: Stage(name, name, colour)
    for name, colour in {
        "kv_batch_put.tags": "#B66DFF",
        "async_kv_put.tags": "#EE7733",
        "async_kv_batch_put": "#6699CC",
        "kv_list": "#EE3377",
        "kv_batch_get": "#009E73",
        "kv_batch_put": "#004488",
        "client.kv_retrieve_meta": "#997700",
        "client.async_kv_retrieve_meta": "#997700",
        "client.get_meta.empty": "#EE3377",
        "client.get_meta": "#997700",
        "client.get_data": "#BBCC33",
        "client.async_get_data": "#BBCC33",
        "client.put": "#33BBEE",
        "client.async_put": "#33BBEE",
        "client.set_custom_meta": "#EE7733",
        "client.kv_retrieve_keys": "#555555",
        "client.async_kv_retrieve_keys": "#555555",
        "client.check_consumption_status": "#555555",
        "kv_clear": "#CC3311",
        "client.clear_partition": "#CC3311",
    }.items()
}
_SPARE_COLOURS = ("#77AADD", "#EE8866", "#99DDFF", "#44BB99", "#BBCC33", "#222255", "#666633", "#EE3377")


def stage(name: str) -> Stage:
    """A stage that is not listed has the same colour in every chart of every run."""
    spare = _SPARE_COLOURS[zlib.crc32(ascii(name).encode()) % len(_SPARE_COLOURS)]
    return STAGES.get(name) or PARTS.get(name) or CALLS.get(name) or Stage(name, name, spare)


def operation(name: str) -> OperationKind:
    return OPERATIONS.get(name) or OperationKind(name, name)


def moves_payload(name: str) -> bool:
    return operation(name).moves_payload


def is_chief(name: str) -> bool:
    """Whether reports lead with this operation."""
    return name == STEP or moves_payload(name)


def call_kind(function: str, tags_only: bool) -> str:
    return function + ".tags" * tags_only


def is_client(process: str) -> bool:
    return process.startswith(("writer", "reader"))


def code_part(stage: str, in_client: bool) -> str:
    """Names the client's or the servers' share of a stage."""
    return f"{stage}/{'client' if in_client else 'server'}"


def role_of(process: str) -> str:
    """Without its number."""
    return re.sub(r"[ #]\d+$", "", process)


def in_order(names: Iterable[str]) -> list[str]:
    """The distinct stage names among `names`, in display order, which `unattributed` ends."""
    return sorted(_as_listed(names, STAGES | PARTS | CALLS), key=UNATTRIBUTED.__eq__)


def folded(stages_s: Mapping[str, float], missing: Collection[str]) -> dict[str, float]:
    """With the time of the `missing` stages in `unattributed`."""
    kept = {name: seconds for name, seconds in stages_s.items() if name not in missing}
    if len(kept) < len(stages_s):
        kept[UNATTRIBUTED] = sum(seconds for name, seconds in stages_s.items() if name in (*missing, UNATTRIBUTED))
    return kept


def one_sided(a: Collection[str], b: Collection[str]) -> set[str]:
    """Of two sets of stages on one data path, those that may have lost their probe. Sockets are often free."""
    return ({*a} ^ {*b}) - {SOCKET_WAIT, UNATTRIBUTED} if a and b else set()


def operations_in_order(names: Iterable[str]) -> list[str]:
    return _as_listed(names, [*OPERATIONS, STEP, *CALLS])


def _as_listed(names: Iterable[str], table: Collection[str]) -> list[str]:
    wanted = set(names)
    return [name for name in table if name in wanted] + sorted(wanted.difference(table))
