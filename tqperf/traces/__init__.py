"""Layer-by-layer analysis of I/O traces: `analyze(path, Options(...))` returns an `Analysis`."""

from tqperf.traces.analysis import analyze
from tqperf.traces.options import Options
from tqperf.traces.result import Analysis

__all__ = ["Analysis", "Options", "analyze"]
