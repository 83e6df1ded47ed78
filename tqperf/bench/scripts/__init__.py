"""Scenarios of many calls: a training step, a stream, or the calls of a profiled job."""
