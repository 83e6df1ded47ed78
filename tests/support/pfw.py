"""Small DFTracer traces whose answers are known by construction."""

import json

EPOCH_US = 1_700_000_000_000_000


def call(name, start, end, cat="POSIX", pid=1, tid=None, **args):
    """One event, with its times in seconds."""
    times = {"ts": EPOCH_US + round(start * 1e6), "dur": round(end * 1e6) - round(start * 1e6)}
    return {"id": 1, "name": name, "cat": cat, "pid": pid, "tid": tid or pid, "ph": "X", **times, "args": args}


def definition(kind, name, value):
    return {"id": 1, "name": kind, "cat": "dftracer", "ph": "M", "args": {"name": name, "value": value}}


def write(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [record if isinstance(record, str) else json.dumps(record, separators=(",", ":")) for record in records]
    path.write_text("\n".join(["[", *lines, "]"]) + "\n")
    return path


def column(analysis, view, layer, metric, sub=None):
    """One metric of one layer, by the view's key."""
    rows = analysis.tables[view].to_pylist()
    return {row[view]: row[metric] for row in rows if (row["layer"], row["sub"]) == (layer, sub)}
