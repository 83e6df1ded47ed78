"""Keeps known causes of noise out of the timed calls, so that a few iterations can compare two backends.

`steady`, which `quick` uses, does two things:

- A full garbage collection takes a tenth of a second or more in any process that has imported torch, and falls into
  whichever call is under way. Each process holds it back until the iteration has ended, and then makes it if Python's
  own rule says that it is due. It is stored in `deferred_gc_s`, and reported as the finding `collections`.
- A single list varies by half, and an iteration of seconds has only one. So a lone reader lists five times, as a
  trainer that polls would, and the call of median time is kept.

A change that makes more garbage, or slows only the first list after a PUT, does not show in such times. So `ab`,
`bisect`, `tune` and any run that compares versions, soaks or checks the history do without it.
"""

import gc
import time

LISTS = 5
_NEVER = 2**30
_usual = gc.get_threshold()[2]


def collect_if_due(_: object) -> float:
    """The CPU time of the full collection, or 0 if none was due. Further ones are held back until the next call."""
    young, middle, _ = gc.get_threshold()
    before, began = gc.get_stats()[2]["collections"], time.thread_time()
    gc.set_threshold(1, middle, _usual)
    # Python decides when an allocation passes the first threshold, by counts that it does not show.
    _ = [set[int]() for _ in range(8)]
    gc.set_threshold(young, middle, _NEVER)
    return time.thread_time() - began if gc.get_stats()[2]["collections"] > before else 0.0
