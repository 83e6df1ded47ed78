import os

from tqperf.probe.usage import memory, trim_heap


def test_trimming_gives_back_freed_buffers_that_lie_below_one_in_use():
    buffers = [b"x" * (2**16 + number % 2) for number in range(2048)]
    del buffers[:-1]
    before = memory({"own": os.getpid()})["own"]
    trim_heap(None)
    assert before - memory({"own": os.getpid()})["own"] > 2**26
