"""The pace of a profiled job's rollout workers."""

from pathlib import Path

from tqperf.errors import InputError
from tqperf.profiling.steps import finished_calls


def worker_pace(folder: Path) -> float:
    """The trajectories that one writes in a second, from the job's first call to its last.

    A trajectory is written with many fields, and later gains a few at a time. So only the wide writes count.
    """
    calls, _ = finished_calls(folder)
    writes = [call for call in calls if call.operation.kind == "put" and call.keys and not call.operation.failed]
    widest = max((len(call.fields) for call in writes), default=0)
    if not (first_writes := [call for call in writes if 2 * len(call.fields) > widest]):
        raise InputError(f"The profile in {folder} has no write with fields, so it tells no pace. Give a number.")
    seconds = (max(call.start_ns + call.total_ns for call in calls) - calls[0].start_ns) / 1e9
    workers = {call.operation.process for call in first_writes}
    return sum(call.keys or 0 for call in first_writes) / len(workers) / seconds
