"""Where tqperf keeps its own files on a host."""

import os
from pathlib import Path


def home(*parts: str) -> Path:
    """A folder below `TQPERF_HOME` (default `~/.tqperf`). It is not created."""
    return Path(os.environ.get("TQPERF_HOME") or "~/.tqperf").expanduser().absolute().joinpath(*parts)
