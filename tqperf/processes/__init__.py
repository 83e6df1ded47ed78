"""Child processes that never outlive tqperf, and the output of its own."""
