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
    meaning: str = ""  # in what its time is spent
    large_with: str = ""  # what usually makes it large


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
        Stage(
            "retrieve_meta",
            "Retrieve metadata",
            "#332288",
            "Asking the controller about keys. For list, that is the whole operation.",
            "Many keys, or another request that holds up the controller's only loop.",
        ),
        Stage(
            "key_gen",
            "Generate keys",
            "#DDCC77",
            "Listing the storage keys, values, shapes and dtypes.",
            "Many values.",
        ),
        Stage(
            "route",
            "Route to units",
            "#117733",
            "SimpleStorage: dividing samples among the storage units.",
            "Jagged fields and many units, since each unit unbinds them again.",
        ),
        Stage(
            "classify",
            "Classify values",
            "#FFAABB",
            "Sorting tensors from other values, cutting batches and gathering their results.",
            "Many values.",
        ),
        Stage(
            "serialize",
            "Serialise",
            "#E69F00",
            "Encoding the payload. SimpleStorage makes slices contiguous here, and copies GPU data to the host.",
            "Bytes to copy, many values, or values that are no tensors.",
        ),
        Stage(
            "d2h",
            "Device to host",
            "#882255",
            "Copying from the accelerator, on Mooncake's host path.",
            "Bytes, or many small copies.",
        ),
        Stage("alloc", "Allocate buffers", "#44AA99", "Allocating receive buffers on the host.", "Bytes and values."),
        Stage(
            "register",
            "Register buffers",
            "#D55E00",
            "Registering and unregistering buffers with Mooncake.",
            "Many buffers, above all with HTTP metadata.",
        ),
        Stage(
            "d2d",
            "Device to device",
            "#F0E442",
            "GDR: copying to and from the staging buffer. On a GET it includes allocating on the GPU, as `h2d` does "
            "on the host path. TransferQueue allocates and copies in one loop, and a probe for each value would slow "
            "GDR alone.",
            "Bytes, or many small copies.",
        ),
        Stage(
            "transfer",
            "Transfer",
            "#0072B2",
            "Moving or removing data. It includes the other side's work and, on Mooncake, the requests to its master. "
            "On Yuanrong it includes encoding into shared memory.",
            "Many values, each a frame or an object of its own, more often than with bytes.",
        ),
        Stage(
            "loop_overhead",
            "Batch loop",
            "#88CCEE",
            "The rest of each batch's worker, such as building pointer lists.",
            "Many values.",
        ),
        Stage("deserialize", "Deserialise", "#999933", "Decoding the payload.", "As `serialize`."),
        Stage(
            "merge",
            "Merge results",
            "#CC6677",
            "Packing the values into a TensorDict, and freeing them.",
            "Many samples to stack or nest, and garbage collections.",
        ),
        Stage(
            "h2d",
            "Host to device",
            "#663333",
            "Copying to the accelerator. This is tqperf's copy, after any GET that returns host data.",
            "Bytes, or many small copies.",
        ),
        Stage(
            "meta_processing",
            "Process metadata",
            "#CCDDAA",
            "Deriving field schemas and backend metadata.",
            "Jagged fields.",
        ),
        Stage(
            "notify",
            "Notify controller",
            "#AA4499",
            "Telling the controller that data has arrived or gone.",
            "Many samples and fields, or a busy controller.",
        ),
        Stage("set_custom_meta", "Set custom metadata", "#225555", "Sending the samples' tags.", "Many samples."),
        Stage(
            SOCKET_WAIT,
            "Wait for a socket",
            "#775599",
            "Waiting for one of the client's pooled sockets, from release 0.1.11 on.",
            "More calls in flight than sockets.",
        ),
        Stage(
            EVENT_LOOP,
            "Wait for event loop",
            "#EEBB88",
            "Waiting to be resumed around a hand-over to a task or thread. Waiting to pick up a server's reply stays "
            "in that stage.",
            "Many concurrent calls in one process.",
        ),
        Stage(UNATTRIBUTED, "Unattributed", "#BBBBBB", "The wrappers' own time.", "A missing probe."),
    )
}
# The parts of a stage that waits for a server.
PARTS = {
    part.name: part
    for part in (
        Stage(
            OUTBOUND,
            "On the way to the server",
            "#88CCEE",
            "On the way there. That includes ZeroMQ's work on each frame, and a unit's proxy thread.",
        ),
        Stage(
            QUEUE,
            "Behind other requests",
            "#D55E00",
            "Waiting while the server served other requests. `behind_s` names them.",
        ),
        Stage("server_decode", "The server decodes", "#999933", "In the server, reading the request."),
        Stage("server_work", "The server's handler", "#117733", "In the server's handler."),
        Stage("server_encode", "The server encodes", "#E69F00", "In the server, writing the reply."),
        Stage(INBOUND, "On the way back", "#332288", "Likewise on the way back."),
        Stage(
            IN_TRANSIT,
            "On the way, out or back",
            "#44AA99",
            "There and back together, where two hosts' clocks are too uncertain to tell them apart.",
        ),
        Stage(
            MASTER_LOOKUP,
            "Mooncake's master finds the values",
            "#882255",
            "Asking the master where the values are, there and back.",
        ),
        Stage(MASTER_ALLOCATE, "Mooncake's master allocates", "#CC6677", "Asking the master for room in a PUT."),
        Stage(
            DATA,
            "Mooncake moves the bytes",
            "#0072B2",
            "From handing the first value to the transport until the last has arrived.",
        ),
        Stage(MASTER_COMMIT, "Mooncake's master commits", "#DDCC77", "Telling the master that the values are written."),
        Stage(MASTER_REMOVE, "Mooncake's master removes", "#AA4499", "Asking the master to remove the values."),
        Stage(
            OTHER,
            "The client, before and after",
            "#BBBBBB",
            "In the client, before and after. It is most of `set_custom_meta`, which loops over the samples. On "
            "Mooncake it is preparing each value's request, and waiting to get Python's interpreter lock back.",
        ),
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
