# One layer for each category in the trace.
kind: dynamic
