"""The rate of each stage that moves the payload, as a share of what the hardware gave a plain copy, or states."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tqperf.probe.stages import moves_payload, operation
from tqperf.probe.transfers import HOST, LINK, PROCESS
from tqperf.results.rows import Ceiling, Cell, OfCell
from tqperf.results.run import Run
from tqperf.units import format_bytes, gbit_per_s
from tqperf.verdicts.explaining.causes import Cause

CEILING_NAMES = {
    "tcp": "TCP stream",
    "rdma": "RDMA ports' stated rate",
    "memcpy": "memory copy",
    "d2h": "pinned D2H copy",
    "h2d": "pinned H2D copy",
}
PATH_NAMES: dict[str | None, str] = {PROCESS: "within the process", HOST: "within the host", LINK: "over the link"}
_TRANSFER_CEILING = {"tcp": "tcp", "zmq": "tcp", "ray": "tcp", "shm": "memcpy"}


@dataclass(frozen=True, kw_only=True)
class Share(OfCell):
    stage: str  # transfer, d2h or h2d
    gbit_per_s: float  # one client's payload, or the part of it that took `path`, over the stage's time
    ceiling: str  # its kind: tcp, rdma, memcpy, d2h or h2d
    ceiling_gbit_per_s: float
    share: float  # above 1 when the stage uses several streams, or part of the payload stays on the node
    note: str | None
    goes_with: str | None = None  # bytes, values, both or calls, where that was measured
    path: str | None = None  # process, host or link, where the paths of the bytes are known


def ceiling_shares(run: Run, causes: Sequence[Cause] = ()) -> list[Share]:
    """A share for each moving stage of PUT and GET whose ceiling is known from this run."""
    known = {(each.cell.key, each.stage): each.goes_with for each in causes}
    return [
        share
        for cell in run.cells
        if moves_payload(cell.op) and cell.bytes
        for stage in ("d2h", "transfer", "h2d")
        if cell.stages_s.get(stage, 0.0) > 0
        if (share := _tightest(cell, stage, run.ceilings, known.get((cell.key, stage))))
    ]


def _tightest(cell: Cell, stage: str, ceilings: list[Ceiling], goes_with: str | None) -> Share | None:
    """The paths are in use together, so the one that is nearest to its ceiling bounds the stage."""
    taken: list[str | None] = [path for path, share in cell.path_shares.items() if share and stage == "transfer"]
    shares = [
        _share(cell, stage, path, ceiling, goes_with)
        for path in taken or [None]
        if (ceiling := _ceiling(cell, stage, path, ceilings))
    ]
    return max(shares, key=lambda each: each.share, default=None)


def _ceiling(cell: Cell, stage: str, path: str | None, ceilings: list[Ceiling]) -> Ceiling | None:
    if path == PROCESS:
        return _nearest(cell, "memcpy", ceilings)
    if stage == "transfer" and cell.transport == "rdma" and cell.adapter_gbit_per_s:
        return Ceiling(kind="rdma", bytes=cell.bytes, gbit_per_s=cell.adapter_gbit_per_s, source="", target="")
    kind = _TRANSFER_CEILING.get(cell.transport or "") if stage == "transfer" else stage
    if kind == "tcp" and cell.transport == "ray" and (cell.op == "put" or cell.placement == "one node"):
        kind = "memcpy"  # Ray's object store is shared memory, and only a GET from another node uses the network
    if path:  # the stream went from the writer to the reader, and so took one of the two
        ceilings = [each for each in ceilings if (each.source != each.target) == (path == LINK)]
    return _nearest(cell, kind, ceilings)


def _nearest(cell: Cell, kind: str | None, ceilings: list[Ceiling]) -> Ceiling | None:
    measured = [ceiling for ceiling in ceilings if ceiling.kind == kind and ceiling.gbit_per_s > 0]
    return min(measured, key=lambda ceiling: abs(math.log(max(ceiling.bytes, 1) / cell.bytes)), default=None)


def _share(cell: Cell, stage: str, path: str | None, ceiling: Ceiling, goes_with: str | None) -> Share:
    fraction = cell.path_shares[path] if path else 1
    rate = fraction * gbit_per_s(cell.bytes, cell.stages_s[stage])
    clients = cell.writers if operation(cell.op).role == "writer" else cell.readers
    notes = [f"The rate is that of one of {clients} clients that ran at once."] if clients > 1 else []
    if path:
        notes.append(f"The rate is that of the {fraction:.0%} of the bytes that went {PATH_NAMES[path]}.")
    elif stage == "transfer" and cell.placement not in (None, "one node") and cell.link_bytes is not None:
        link_share = gbit_per_s(cell.link_bytes, cell.stages_s[stage]) / ceiling.gbit_per_s
        notes.append(
            f"{format_bytes(cell.link_bytes)} crossed the link for a payload of {format_bytes(cell.bytes)}"
            + (f", which is {link_share:.0%} of the ceiling." if ceiling.kind != "memcpy" else ".")
        )
    return Share(
        **cell.cell_names,
        stage=stage,
        gbit_per_s=rate,
        ceiling=ceiling.kind,
        ceiling_gbit_per_s=ceiling.gbit_per_s,
        share=rate / ceiling.gbit_per_s,
        note=" ".join(notes) or None,
        goes_with=goes_with,
        path=path,
    )
