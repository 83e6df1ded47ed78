"""Load traces, and their replay against TransferQueue."""

from tqperf.replay.schedule import Schedule, read_schedule
from tqperf.replay.shaping import Shaping
from tqperf.replay.steps import Step, StepTable, read_step_table

__all__ = ["Schedule", "Shaping", "Step", "StepTable", "read_schedule", "read_step_table"]
