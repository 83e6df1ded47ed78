"""A replayed profile's time in TransferQueue over the job's: python benchmarks/profile_replay.py [TURNS].

The target is within 25%. The job is the tests' training step, timed by its own log and without recording. It takes
turns with the replay of one recorded step, each on a TransferQueue of its own in one Ray.
"""

import math
import statistics
import sys
import tempfile
from contextlib import ExitStack

import profile_cost
from profile_cost import Switch, SwitchableRollout, ray, timed_step, tq, training_job
from scipy.stats import mstats

from tqperf.bench import preflight
from tqperf.bench.iteration import LiveIteration
from tqperf.bench.job import Job
from tqperf.bench.scenarios import scripted
from tqperf.bench.session import Session
from tqperf.cluster.connection import connected
from tqperf.stats.summary import middle_mean
from tqperf.suites.load import load_suite

ray.cloudpickle.register_pickle_by_value(profile_cost)


def record(driver, workers, folder):
    for destination in (folder, None):
        driver.switch(destination, vars(training_job))
        ray.get([worker.record.remote(destination) for worker in workers])
        training_job.step(workers)


def main(turns=20):
    with connected(cpus=8), ExitStack() as stack:
        stack.callback(tq.close)
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        driver, workers = Switch(), training_job.start(worker_class=SwitchableRollout)
        training_job.step(workers)
        record(driver, workers, folder)
        plan = preflight.plan(load_suite("rl-step", [f"scenario={folder}"]), preflight.survey([], joined=True))
        session = stack.enter_context(Session(plan, plan.variants[0], plan.groups[0], Job.client_class))

        def replay(turn):
            scripted.play(iteration := LiveIteration(session, plan.groups[0].workloads[0], 0, turn, turn))
            iteration.parse()
            return iteration.rows[0].total_s

        sides = {"job": lambda _: timed_step(driver, workers, None, 32)["any call in flight"], "replay": replay}
        found = [{name: sides[name](turn) for name in sorted(sides, reverse=turn % 2)} for turn in range(turns + 1)][1:]
    logs = [math.log(each["replay"] / each["job"]) for each in found]
    low, high = map(math.exp, mstats.trimmed_mean_ci(logs, limits=(0.25, 0.25)))
    job_s, ratio = statistics.median(each["job"] for each in found), math.exp(middle_mean(logs))
    print(f"job {job_s:.3f} s; replay {ratio:.2f} times that (95%: {low:.2f} to {high:.2f}) in {turns} turns")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
