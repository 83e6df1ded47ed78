"""What recording adds to a job's time in TransferQueue: python benchmarks/profile_cost.py [PAIRS [PROMPTS]].

The target is under 5%. The job is the tests' training step, on an embedded Ray. Steps with and without recording are
taken in turns in the same processes, and timed by the job's own log, so that all of the recorder's work lies inside the
times. The change is the mean of the middle half of the pairs, since one pause of the host can double a step.
"""

import math
import os
import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

# On few cores, TransferQueue would otherwise log a warning in each PUT and GET.
os.environ["TQ_LOGGING_LEVEL"] = "ERROR"

import ray
import transfer_queue as tq
from scipy.stats import mstats

from tqperf.cluster.connection import connected
from tqperf.profiling.recording import Recording
from tqperf.profiling.summary import in_flight
from tqperf.stats.summary import middle_mean

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
import training_job

ray.cloudpickle.register_pickle_by_value(training_job)


class Switch:
    recording = None

    def switch(self, folder, job):
        if self.recording:
            self.recording.remove()
        self.recording = folder and Recording(Path(folder), print)
        # The job imported these by name, perhaps before the probes came.
        job.update(async_kv_put=tq.async_kv_put, kv_clear=tq.kv_clear)


class SwitchableRollout(training_job.Rollout, Switch):
    def record(self, folder):
        self.switch(folder, training_job.Rollout.answer.__globals__)


def timed_step(driver, workers, folder, prompts):
    driver.switch(folder, vars(training_job))
    ray.get([worker.record.remote(folder) for worker in workers])
    # Patching a class empties the interpreter's caches for it, and a first call opens the file. A job pays that once.
    warm_up = training_job.step(workers, prompts=len(workers))
    calls = training_job.step(workers, prompts)
    if folder:
        lines = sum(file.read_text().count('"failed":false') for file in Path(folder).iterdir())
        assert lines == len(warm_up) + len(calls), (lines, len(warm_up) + len(calls))
    edges = [round(call[edge] * 1e9) for call in calls for edge in ("start", "end")]
    times = {"any call in flight": in_flight([edges]).busy_s}
    return times | {"sum over the calls": sum(call["end"] - call["start"] for call in calls)}


def main(pairs=50, prompts=32):
    with connected(), ExitStack() as stack:
        stack.callback(tq.close)
        driver, workers = Switch(), training_job.start(worker_class=SwitchableRollout)
        timed_step(driver, workers, None, prompts)
        found = []
        for pair in range(pairs):
            with tempfile.TemporaryDirectory() as folder:
                order = (pair % 2 == 0, pair % 2 == 1)
                found.append({on: timed_step(driver, workers, folder if on else None, prompts) for on in order})
    for name in found[0][True]:
        logs = [math.log(pair[True][name] / pair[False][name]) for pair in found]
        low, high = map(math.expm1, mstats.trimmed_mean_ci(logs, limits=(0.25, 0.25)))
        plain, change = statistics.median(pair[False][name] for pair in found), math.expm1(middle_mean(logs))
        print(f"{name}: {plain:.3f} s a step, {change:+.1%} (95%: {low:+.1%} to {high:+.1%}) in {pairs} pairs")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
