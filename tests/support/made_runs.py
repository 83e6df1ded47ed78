"""Made-up runs for the tests of the store and the renderers."""

import random
from datetime import UTC, datetime

from tqperf.results.rows import CEILINGS, ITERATIONS, Iteration
from tqperf.results.run import Manifest, Outcome, Run

STAGES_MS = {
    "put": {"retrieve_meta": 4, "key_gen": 6, "register": 10, "transfer": 70, "notify": 9, "unattributed": 1},
    "list": {"retrieve_meta": 1.9, "unattributed": 0.1},
    "get": {"retrieve_meta": 3, "alloc": 12, "transfer": 100, "merge": 33, "unattributed": 2},
    "clear": {"retrieve_meta": 3, "transfer": 12, "notify": 4, "unattributed": 1},
}
OBSERVED = {
    "payload": "dense",
    "bytes": 2**28,
    "backend": "MooncakeStore",
    "transport": "tcp",
    "gdr": False,
    "device": "cpu",
    "nodes": {"writer": "10.0.0.1", "reader": "10.0.0.1"},
    "tq_version": "0.1.11",
    "batches": 24,
    "verified": True,
}


def iterations(variant="tcp", scale="small", slower=1.0, stages=None, rounds=1, noise=0.0, probes=True, **observed):
    """Four measured iterations a round of each operation, after a warm-up. `stages` multiplies single stages."""
    jitter = random.Random(f"{variant}{scale}{observed.get('client')}")
    rows = []
    for round_ in range(rounds):
        for iteration in range(5):
            for op, stages_ms in STAGES_MS.items():
                factor = slower * (1 + jitter.uniform(-noise, noise)) / 1000
                stages_s = {name: ms * factor * (stages or {}).get(name, 1) for name, ms in stages_ms.items()}
                place = {"variant": variant, "scale": scale, "op": op, "round": round_, "iteration": iteration}
                times = {"total_s": sum(stages_s.values()), "stages_s": stages_s if probes else {}}
                rows.append(Iteration(**OBSERVED | observed, **place, **times, warmup=iteration == 0))
    return rows


def run_of(rows, name="example", outcome=None, ceilings=(), **suite):
    manifest = Manifest(
        run_id="20260102-030405-example-ab12",
        kind="breakdown",
        name=name,
        started_at=datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC),
        suite=suite,
        environment={"versions": {"torch": "2.13.0"}, "nodes": [{"cpu": "Example CPU"}]},
    )
    return Run(manifest=manifest, outcome=outcome or Outcome(status="ok"), iterations=rows, ceilings=list(ceilings))


def stored(store, run):
    writer = store.begin(run.manifest)
    writer.append(ITERATIONS, run.iterations)
    writer.append(CEILINGS, run.ceilings)
    writer.finish(run.outcome)
    return run.run_id
