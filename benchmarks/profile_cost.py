"""What recording adds to a job's time in TransferQueue, in its clients and the servers. The target is under 5%.

    python benchmarks/profile_cost.py [--seconds 100] [--prompts 32] [--before CHECKOUT]

The job is the tests' training step, on an embedded Ray. Steps with and without recording are taken in the same
processes, in a random order, and timed by the job's own log, so that all of the recorder's work lies inside the times.
With `--before`, the recorder of another checkout takes turns too. Full garbage collections are off on all sides.
"""

import argparse
import gc
import os
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

HERE = Path(__file__).parent.resolve()
# On few cores, TransferQueue would otherwise log a warning in each PUT and GET.
os.environ["TQ_LOGGING_LEVEL"] = "ERROR"
os.environ["PYTHONPATH"] = f"{HERE}:{HERE.parent / 'tests' / 'support'}"
sys.path.insert(0, str(HERE.parent / "tests" / "support"))

import ray  # noqa: E402
import training_job  # noqa: E402
import transfer_queue as tq  # noqa: E402
from on_off import BEFORE, OFF, ON, compare, instruments  # noqa: E402

from tqperf.cluster.connection import connected  # noqa: E402
from tqperf.probe.usage import cpu_times, risen  # noqa: E402
from tqperf.profiling.summary import in_flight  # noqa: E402


def switch(owner, folder, checkout):
    """Run in each process. It gives that process's id."""
    gc.set_threshold(*gc.get_threshold()[:2], 2**30)
    if getattr(owner, "recording", None):
        owner.recording.remove()
    owner.recording = folder and instruments(checkout).recording.Recording(Path(folder), print)
    # The job imported these by name, perhaps before the probes came.
    vars(training_job).update(async_kv_put=tq.async_kv_put, kv_clear=tq.kv_clear)
    return os.getpid()


def timed_step(workers, servers, prompts, before, side):
    with tempfile.TemporaryDirectory() as made:
        wanted = None if side == OFF else made, before if side == BEFORE else None
        pids = ray.get([actor.__ray_call__.remote(switch, *wanted) for actor in workers + servers])
        pids = dict(enumerate([*pids, switch(training_job, *wanted)]))
        # Patching a class empties the interpreter's caches for it, and a first call opens the file. A job pays once.
        warm_up = training_job.step(workers, prompts=len(workers))
        cpu = cpu_times(pids)
        calls = training_job.step(workers, prompts)
        cpu = risen(cpu, cpu_times(pids))
        text = "".join(file.read_text() for file in Path(made).iterdir())
    if side != OFF:
        assert text.count('"failed":false') == len(warm_up) + len(calls) < text.count('"served"')
    edges = [round(call[edge] * 1e9) for call in calls for edge in ("start", "end")]
    return {
        "any call in flight": in_flight([edges]).busy_s,
        "sum over the calls": sum(call["end"] - call["start"] for call in calls),
        "CPU time": sum(cpu.values()),
    }


def main(seconds, prompts, before):
    with connected(), ExitStack() as stack:
        stack.callback(tq.close)
        workers = training_job.start()
        named = ray.util.list_named_actors(all_namespaces=True)
        servers = [ray.get_actor(**each) for each in named if "rollout" not in each["name"]]
        measure = partial(timed_step, workers, servers, prompts, before and str(before.resolve()))
        compare(f"{prompts} prompts", measure, seconds, (OFF, ON, BEFORE) if before else (OFF, ON))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=100)
    parser.add_argument("--prompts", type=int, default=32)
    parser.add_argument("--before", type=Path)
    main(**vars(parser.parse_args()))
