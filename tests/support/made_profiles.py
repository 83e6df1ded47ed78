"""Small profiles whose answers are known by construction."""

import json

from tqperf.profiling.format import SUFFIX, header_line

EPOCH_NS = 1_700_000_000 * 10**9


def call(name, start, end, op="put", site="/src/train.py:7", stage="transfer", **more):
    """A call that is all one stage, with its times in seconds."""
    total = round((end - start) * 1e9)
    spans = [[None, name, "unattributed", 1, 0, total], [0, "Client.send", stage, 1, 0, total]]
    times = {"start_ns": EPOCH_NS + round(start * 1e9), "total_ns": total}
    return {
        "op": op,
        "call": name,
        "site": site,
        "bytes": 100 if op == "put" else None,
        **times,
        "spans": spans,
        **more,
    }


def alive(at, **size):
    return {"alive_ns": EPOCH_NS + round(at * 1e9), **size}


def write(folder, records, pid=1, actor=None):
    path = folder / f"host-{pid}{SUFFIX}"
    lines = [json.dumps({"id": n, "host": "host", "pid": pid, **each}) + "\n" for n, each in enumerate(records)]
    with path.open("ab") as file:
        file.write(header_line("0.1.11", [], actor) + "".join(lines).encode())
    return path
