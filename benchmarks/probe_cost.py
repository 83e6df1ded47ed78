"""What all probes together cost an operation, in the clients and the servers. Targets: 1% at `small`, 3% at `tiny`.

    python benchmarks/probe_cost.py [TINY_PAIRS SMALL_PAIRS [VARIANT…]]

Pairs of iterations with the probes on and off are taken in turns in the same processes. The order within a pair is
random. Full garbage collections are off on both sides: they add half to some GETs, and would drown the rest.
"""

import gc
import math
import random
import statistics
import sys
from pathlib import Path

from scipy import stats

from tqperf.bench import preflight
from tqperf.bench.iteration import LiveIteration
from tqperf.bench.scenarios import cycle
from tqperf.bench.session import Session
from tqperf.cluster.connection import connected
from tqperf.probe import server_log
from tqperf.probe.stages import OPERATIONS
from tqperf.suites.load import load_suite

NO_FULL_COLLECTIONS = (*gc.get_threshold()[:2], 2**30)


def switchable_client(setup):
    from tqperf.bench.scenarios.cycle_client import CycleClient
    from tqperf.probe.install import Probes

    class Switchable(CycleClient):
        is_on = True

        def switch(self, on):
            if on == self.is_on:
                return
            self.is_on = on
            if on:
                self._probes = Probes(self.recorder, setup.backend)
                self.instruments.append(server_log.Collections(self._name))
            else:
                self._probes.remove()
                self.instruments.pop().remove()

    gc.set_threshold(*NO_FULL_COLLECTIONS)
    return Switchable(setup)


def totals(session, works, index, on):
    def switch_server(server):
        gc.set_threshold(*NO_FULL_COLLECTIONS)
        if getattr(server, "_tqperf_log", None):
            server._tqperf_log.remove()
        server._tqperf_log = server_log.ServerLog() if on else None

    session.call("Switching", session.clients, "switch", on)
    session.ask(dict.fromkeys(session.servers, switch_server))
    # Patching a class empties the interpreter's caches for it, which a real run pays once, in its warm-up.
    for work in works:
        cycle.play(iteration := LiveIteration(session, work, 0, index, index))
        found = {each.kind: each for each in iteration.operations}
    assert bool(found["put"].messages) == on
    return {kind: each.total_s for kind, each in found.items()}


def main(counts, names):
    env = [f"variants.{name}.env.PYTHONPATH={Path(__file__).parent.resolve()}" for name in ("simple", "mooncake")]
    plan = preflight.check(load_suite("nightly", [*env, "scenario=cycle"]), None)
    toss = random.Random(0).sample
    with connected():
        for variant in (variant for variant in plan.variants if not names or variant.name in names):
            with Session(plan, variant, plan.groups[0], client_class="probe_cost:switchable_client") as session:
                for work, count in zip(plan.groups[0].workloads, counts, strict=True):
                    works = [work] * (2 if work.scale == "tiny" else 1)
                    pairs = [
                        {on: totals(session, works, 2 * pair + on, on) for on in toss([True, False], 2)}
                        for pair in range(count + 1)
                    ][1:]
                    for op in OPERATIONS if pairs else ():
                        logs = [math.log(pair[True][op] / pair[False][op]) for pair in pairs]
                        low, high = map(math.expm1, stats.mstats.trimmed_mean_ci(logs))
                        off_ms = statistics.median(pair[False][op] for pair in pairs) * 1e3
                        print(
                            f"{variant.name:9}{work.scale:6}{op:6}{off_ms:7.1f} ms, {count} pairs: "
                            f"{math.expm1(stats.trim_mean(logs, 0.2)):+.1%} (95%: {low:+.1%} to {high:+.1%})",
                            flush=True,
                        )


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:3]] or [500, 60], sys.argv[3:])
