"""Whether `capacity` names a server that is made to wait, predicts its knee from light loads, and guides `tune`.

PYTHONPATH=tests python benchmarks/capacity.py knee|tune [key=value…]
"""

import dataclasses
import sys
import tempfile
import time

from support.scratch import CONTROLLER, UNIT, Scratch

from tqperf.bench.job import measure
from tqperf.experiments.tuning import tune_job
from tqperf.experiments.tuning_report import tuning_report
from tqperf.report.render.blocks import plain
from tqperf.suites.load import load_suite
from tqperf.verdicts.explaining.capacity import capacities

WAIT = "import time; time.sleep({})"
PLANTS = {"controller": (CONTROLLER, "_handle_notify_data_update_request", 0.04), "units": (UNIT, "_handle_put", 0.065)}
LIGHT = 2  # workers


def knee(folder, overrides):
    variants = ["variants.simple=null", "variants.mooncake=null"]
    for name, (module, function, seconds) in PLANTS.items():
        copy = Scratch(f"{folder}/{name}").plant(module, function, WAIT.format(seconds))
        variants += [f"variants.{name}={{backend: SimpleStorage, transferqueue: {copy.folder}}}"]
    found = measure(load_suite("capacity", [*variants, "step.pace=5", "rounds=1", "iterations=2", *overrides]))
    light = dataclasses.replace(found.run, iterations=[row for row in found.run.iterations if row.writers <= LIGHT])
    for curve in found.load:
        first = next(each for each in capacities(light) if each.variant == curve.variant)
        print(
            f"A wait in the {curve.variant}: from up to {LIGHT} workers, the {first.process} saturates at "
            f"{first.saturates_at_workers:.2f} in {first.request}. The knee is at {curve.knee:.2f}, with the "
            f"{curve.limit} as the limit: {first.saturates_at_workers / curve.knee - 1:+.0%} ({found.run.run_id})"
        )


def tune(folder, overrides):
    copy = Scratch(f"{folder}/units").plant(UNIT, "_handle_put", WAIT.format(0.004))
    suite = [f"variants.simple.transferqueue={copy.folder}", "job.workers=64", *overrides]
    began = time.monotonic()
    with tune_job({"num_data_storage_units": ["1", "2", "4"]}, overrides=suite) as job:
        job.run()
    document, data = tuning_report(job.assessment, job.race.first_final)
    print(f"{time.monotonic() - began:.0f} s ({job.result.run_id})", *map(plain, document.answer[:3]), sep="\n")
    print(*data["ranking"], sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made:
        {"knee": knee, "tune": tune}[sys.argv[1]](made, sys.argv[2:])
