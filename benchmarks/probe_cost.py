"""What the probes cost an operation. Target: under 1%.

Two estimates: the number of spans times the cost of one, and pairs of iterations with the probes on and off, taken in
turns in the same processes.
"""

import asyncio
import math
import statistics
import time
from pathlib import Path

from scipy import stats

from tqperf.bench import preflight
from tqperf.bench.cycle import Cycle
from tqperf.bench.lap import Lap
from tqperf.bench.session import Session
from tqperf.cluster.connection import connected
from tqperf.probe.points import Probe
from tqperf.probe.recorder import Recorder
from tqperf.probe.stages import OPERATIONS
from tqperf.suites.load import load_suite

PAIRS = 120


def switchable_client(setup):
    from tqperf.bench.cycle_client import CycleClient
    from tqperf.probe.install import Probes

    class Switchable(CycleClient):
        def switch(self, on):
            self._probes.remove()
            if on:
                self._probes = Probes(self.recorder, setup.backend)

    return Switchable(setup)


def seconds_per_span(calls=200, repeats=200):
    """For a coroutine, the dearer kind of function."""

    async def nothing():
        pass

    recorder = Recorder()
    probed = recorder.wrap(nothing, Probe(":nothing", "transfer"))

    async def timed(function):
        recorder.start("put")
        start = time.perf_counter()
        for _ in range(calls):
            await function()
        recorder.stop()
        return time.perf_counter() - start

    return statistics.median(asyncio.run(timed(probed)) - asyncio.run(timed(nothing)) for _ in range(repeats)) / calls


def traces(session, work, index, on):
    session.call("Switching", session.crew.members, "switch", on)
    # Patching a class empties the interpreter's caches for it, which a real run pays once, in its warm-up.
    for _ in range(2):
        found = {
            each.kind: each
            for step in Cycle().steps(Lap(session, work, 0, index, index))
            for each in step.action() or ()
        }
    assert (len(found["put"].spans) > 1) == on
    return found


def main():
    cost = seconds_per_span()
    print(f"one span: {cost * 1e6:.2f} µs")
    env = [f"variants.{name}.env.PYTHONPATH={Path(__file__).parent.resolve()}" for name in ("simple", "mooncake")]
    suite = load_suite("nightly", env)
    plan = preflight.check(suite, None)
    tiny, small = plan.groups[0].workloads
    with connected():
        for variant in plan.variants:
            with Session(plan, variant, plan.groups[0], client_class="probe_cost:switchable_client") as session:
                traces(session, tiny, 0, True)
                pairs = [
                    {on: traces(session, tiny, 2 * pair + on, on) for on in (pair % 2 == 0, pair % 2 == 1)}
                    for pair in range(PAIRS)
                ]
                probed = {"tiny": [pair[True] for pair in pairs]}
                probed["small"] = [traces(session, small, index, True) for index in range(2)]
            for op in OPERATIONS:
                line = f"{variant.name:9}{op:6}"
                for scale, rounds in probed.items():
                    spans = len(rounds[0][op].spans) - 1
                    share = spans * cost / statistics.median(found[op].total_s for found in rounds)
                    line += f"{scale}: {spans:3} spans, {share:.3%}   "
                logs = [math.log(pair[True][op].total_s / pair[False][op].total_s) for pair in pairs]
                low, high = stats.ttest_1samp(logs, 0).confidence_interval()
                change = math.expm1(statistics.fmean(logs))
                print(f"{line}on/off at tiny: {change:+.1%} (95%: {math.expm1(low):+.1%} to {math.expm1(high):+.1%})")


if __name__ == "__main__":
    main()
