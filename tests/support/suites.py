import json

from tqperf.bench.job import measure
from tqperf.suites.load import load_suite


def write_suite(folder, variants, **settings):
    """A suite file that is as small as it can be unless told otherwise."""
    path = folder / "suite.yaml"
    small = {"scales": ["16x3x256"], "warmup": 1, "iterations": 2, "rounds": 1, "ceilings": False, "deadline_s": 60}
    path.write_text(json.dumps(small | settings | {"variants": variants}))
    return path


def measured(folder, ray_address, variants, **settings):
    """The assessment of such a suite, stored in `folder`."""
    return measure(load_suite(write_suite(folder, variants, **settings)), str(folder / "results"), ray_address)


def cell(run, variant, op, scale=None, payload=None):
    (found,) = [
        item
        for item in run.cells
        if (item.variant, item.op) == (variant, op) and scale in (None, item.scale) and payload in (None, item.payload)
    ]
    return found


def measure_with(play, job):
    """Run the job with another function in place of its scenario."""
    with job:
        job.set_up()
        for round in job.rounds():
            for variant in round.to_start:
                round.start(variant)
            for workload in round.workloads():
                for iteration in round.iterations(workload):
                    with round.guarding(iteration.variant):
                        play(iteration)
                        iteration.parse()
                        job.live.add(iteration)
        return job.report()
