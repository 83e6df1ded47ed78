"""Made-up readings of a soak."""

import random

from tqperf.results.rows import SoakReading


def readings(
    variant, kept=lambda at: 0, opened=lambda at: 0, listing=lambda at: 1, host=lambda at: 1, seed=0, scale="s"
):
    """The controller has `kept` more bytes and `opened` more descriptors, and list takes `listing` times as long."""
    chance, found = random.Random(f"{variant}{seed}"), []
    for at in range(10, 2001, 20):
        stages = {"put": {"transfer": 0.01}, "list": {"list_keys": 0.001 * listing(at), "unattributed": 0.0001}}
        stages = {
            op: {name: seconds * host(at) * chance.lognormvariate(0, 0.05) for name, seconds in own.items()}
            for op, own in stages.items()
        }
        memory = {name: round(3e8 + chance.gauss(0, 3e4)) for name in ("writer", "controller")}
        found.append(
            SoakReading(
                variant=variant,
                scale=scale,
                payload="dense",
                iterations=at,
                memory_bytes=memory | {"controller": memory["controller"] + kept(at)},
                descriptors={"writer": 80, "controller": 50 + opened(at)},
                threads={"writer": 40, "controller": 30},
                total_s={op: sum(own.values()) for op, own in stages.items()},
                stages_s=stages,
                yardstick_s=0.002 * host(at) * chance.lognormvariate(0, 0.05),
            )
        )
    return found
