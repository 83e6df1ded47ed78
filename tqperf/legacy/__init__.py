"""The files of the scripts that tqperf replaces: their CSV, `[TQ-TIMING]` logs and perftest.py results."""
