"""LLM serving sweeps as one table of points."""

from tqperf.results.points import Point
from tqperf.serving.ranking import Front, Limit, Ranking, parse_limit, rank
from tqperf.serving.sweep import Missing, Sweep, read_sweep

__all__ = ["Front", "Limit", "Missing", "Point", "Ranking", "Sweep", "parse_limit", "rank", "read_sweep"]
