"""What all probes together cost an operation, in the client and the servers. Targets: 3% at `tiny`, 1% at `small`.

    python benchmarks/probe_cost.py [--scale tiny] [--variant simple] [--seconds 100] [--before CHECKOUT]

Turns with the probes on and off are taken in the same processes, in a random order. With `--before`, the probes of
another checkout take turns too. One client makes the cycle's calls with nothing between them, so that nearly all of the
time buys certainty. Full garbage collections are off on all sides, since they add half to some GETs.
"""

import argparse
import gc
import statistics
from functools import partial
from pathlib import Path

from on_off import BEFORE, OFF, ON, compare, instruments

from tqperf.bench import preflight
from tqperf.bench.session import Session
from tqperf.cluster.connection import connected
from tqperf.suites.load import load_suite

NO_FULL_COLLECTIONS = (*gc.get_threshold()[:2], 2**30)
CYCLES_AT_TINY = 4  # in a turn


def switchable_client(setup):
    from tqperf.bench.client import Client
    from tqperf.bench.payloads.batch import Batch
    from tqperf.bench.payloads.layout import layout

    class Switchable(Client):
        def prepare(self, works):
            batches = [Batch(layout(work, 0), "probe_cost", "") for work in works]
            self.batches = [(batch, batch.build()) for batch in batches]

        def turn(self, on, checkout, cycles):
            modules = instruments(checkout)
            recorder = modules.recorder.Recorder()
            placed = [modules.install.Probes(recorder, setup.backend), modules.server_log.Collections()] if on else []
            # Patching a class empties the interpreter's caches for it, which a real run pays once, in its warm-up.
            self.cycle(recorder, *self.batches[0], on)
            found = [self.cycle(recorder, *self.batches[-1], on) for _ in range(cycles)]
            for each in placed:
                each.remove()
            return {kind: statistics.median(each[kind] for each in found) for kind in found[0]}

        def cycle(self, recorder, batch, data, on):
            place, totals = (batch.keys, batch.partition), {}
            calls = {
                "put": partial(self.backend.put, *place, data),
                "list": partial(self.backend.keys, batch.partition),
                "get": partial(self.backend.get, *place),
                "clear": partial(self.backend.clear, *place),
            }
            for kind, call in calls.items():
                recorder.start(kind)
                result = call()
                recorder.stop()
                del result  # only now, since a run does not time its release either
                fields = recorder.drain()
                assert bool(fields["messages"]) == on
                totals[kind] = fields["spans"][0].end_s
            return totals | {"all calls": sum(totals.values())}

    gc.set_threshold(*NO_FULL_COLLECTIONS)
    return Switchable(setup)


def turn(session, before, cycles, side):
    on, checkout = side != OFF, before if side == BEFORE else None

    def switch(server):
        gc.set_threshold(*NO_FULL_COLLECTIONS)
        if getattr(server, "_tqperf_log", None):
            server._tqperf_log.remove()
        server._tqperf_log = instruments(checkout).server_log.ServerLog() if on else None

    session.ask(dict.fromkeys(session.servers, switch))
    return session.call("A turn", session.writers, "turn", on, checkout, cycles)[0]


def main(scale, variant, seconds, before):
    path = f"variants.{variant}.env.PYTHONPATH={Path(__file__).parent.resolve()}"
    plan = preflight.check(load_suite("nightly", [path, "scenario=cycle", "probes=false"]), None)
    (chosen,), group = [each for each in plan.variants if each.name == variant], plan.groups[0]
    with connected(), Session(plan, chosen, group, "probe_cost:switchable_client") as session:
        works = [work for work in group.workloads if work.scale in ("tiny", scale)]
        session.call("Preparing the data", session.writers, "prepare", works)
        measure = partial(turn, session, before and str(before.resolve()), CYCLES_AT_TINY if scale == "tiny" else 1)
        compare(f"{variant} {scale}", measure, seconds, (OFF, ON, BEFORE) if before else (OFF, ON))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--scale", choices=("tiny", "small"), default="tiny")
    parser.add_argument("--variant", choices=("simple", "mooncake"), default="simple")
    parser.add_argument("--seconds", type=float, default=100)
    parser.add_argument("--before", type=Path)
    main(**vars(parser.parse_args()))
