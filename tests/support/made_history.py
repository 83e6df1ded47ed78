"""Made-up nights for the tests of the history."""

import random
from datetime import UTC, datetime, timedelta

from tqperf.results.rows import CELLS, Cell
from tqperf.results.run import Manifest, Outcome

MACHINE = {"cpu_model": "Example CPU", "cpu_count": 8, "memory_bytes": 2**36, "gpus": [], "adapters": []}


OK = Outcome(status="ok")
FAILED = Outcome(status="failed", errors=["Starting tcp, round 1: ImportError: no module named zmq"])


def add_nights(
    store,
    count,
    merge=1.0,
    transfer=1.0,
    name="nightly",
    kind="breakdown",
    torch="2.12",
    machine=MACHINE,
    suite=(),
    outcome=OK,
    ops=("put", "get"),
    page=False,
    **seen,
):
    """Nights with a steady PUT and a GET whose merge stage takes `merge` times as long. Returns their run ids.

    A night without an `outcome` was killed. One that has failed measured nothing.
    """
    run_ids, first = [], len(store.run_ids())
    for night in range(first, first + count):
        start, node = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=night), f"10.0.0.{night}"
        manifest = Manifest(
            run_id=f"{start:%Y%m%d-%H%M%S}-night{night}x",
            kind=kind,
            name=name,
            started_at=start,
            suite={"iterations": 5, "variants": {"tcp": {"transferqueue": f"git+repo@c{night}"}}} | dict(suite),
            environment={"hardware": {node: machine}, "versions": {"torch": torch}, "load": {node: night}},
        )
        jitter, cells = random.Random(night), []
        for op, stages in (
            ("put", {"transfer": 0.1 * transfer}),
            ("get", {"transfer": 0.1 * transfer, "merge": 0.1 * merge}),
        ):
            stages_s = {stage: seconds * jitter.uniform(0.99, 1.01) for stage, seconds in stages.items()}
            total = sum(stages_s.values())
            subject = {"variant": "tcp", "scale": "small", "payload": "dense", "bytes": 2**20, "transport": "tcp"}
            subject |= {"nodes": {"writer": node, "reader": node}, "tq_version": "0.1.11", "tq_commit": f"c{night}"}
            cells.append(Cell(**subject | {"n": 5} | seen, op=op, total_s=total, median_s=total, stages_s=stages_s))
        writer = store.begin(manifest)
        if outcome and outcome.status != "failed":
            writer.append(CELLS, [cell for cell in cells if cell.op in ops])
        if page:
            writer.write("report.html", f"<!doctype html><h1>{manifest.run_id}</h1>".encode())
        if outcome:
            writer.finish(outcome)
        run_ids.append(manifest.run_id)
    return run_ids
