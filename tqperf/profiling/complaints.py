"""How profiling reports a fault from inside the profiled program."""

import os
import sys
from contextlib import suppress


def complain(message: str) -> None:
    """A profiler's trouble is one line on stderr, and never the job's trouble."""
    with suppress(Exception):
        print(f"tqperf profile (process {os.getpid()}): {message}", file=sys.stderr)
