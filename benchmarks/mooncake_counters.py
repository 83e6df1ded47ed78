"""What splitting Mooncake's `transfer` costs a timed call, and an iteration. Target: under 1% of a call.

    python benchmarks/mooncake_counters.py [TINY_SECONDS SMALL_SECONDS]

Pairs of iterations with and without the readings are taken in turns in the same processes, in a random order, for so
many seconds. Full garbage collections are off on both sides, as in probe_cost.py.
"""

import gc
import itertools
import sys
import time
from functools import partial
from pathlib import Path

from on_off import ON, compare

from tqperf.bench import preflight
from tqperf.bench.iteration import LiveIteration
from tqperf.bench.scenarios import cycle
from tqperf.bench.session import Session
from tqperf.cluster.connection import connected
from tqperf.suites.load import load_suite

FUNCTIONS = ("batch_upsert_from", "batch_get_into", "batch_remove")


def switchable_client(setup):
    from tqperf.bench.scenarios.cycle_client import CycleClient

    class Switchable(CycleClient):
        noting = None

        def switch(self, on):
            store_class = type(self.backend.storage_client._store)
            self.noting = self.noting or {name: getattr(store_class, name) for name in FUNCTIONS}
            for name, function in self.noting.items():
                setattr(store_class, name, function if on else function.__wrapped__)
            if on:  # the calls in between were counted by Mooncake alone
                self._counters._read_page()

    gc.set_threshold(*gc.get_threshold()[:2], 2**30)
    return Switchable(setup)


def totals(session, work, indexes, side):
    on, index = side == ON, next(indexes)
    session.call("Switching", session.clients, "switch", on)
    session._splits_transfer = on
    began = time.perf_counter()
    cycle.play(iteration := LiveIteration(session, work, 0, index, index))
    iteration.parse()
    assert ("transfer" in iteration.rows[0].inside_s) == on
    calls = {row.op: row.total_s for row in iteration.rows}
    return calls | {"all calls": sum(calls.values()), "iteration": time.perf_counter() - began}


def main(durations_s):
    settings = [f"variants.mooncake.env.PYTHONPATH={Path(__file__).parent.resolve()}", "variants.simple=null"]
    plan = preflight.check(load_suite("nightly", [*settings, "scenario=cycle", "reference=null"]), None)
    indexes, group = itertools.count(), plan.groups[0]
    with connected(), Session(plan, plan.variants[0], group, "mooncake_counters:switchable_client") as session:
        for work, seconds in zip(group.workloads, durations_s, strict=True):
            if seconds:
                compare(work.scale, partial(totals, session, work, indexes), seconds)


if __name__ == "__main__":
    main([float(word) for word in sys.argv[1:3]] or [300, 300])
