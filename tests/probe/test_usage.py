import os

import psutil
import pytest

from tqperf.probe.usage import memory, own_size, trim_heap


def test_trimming_gives_back_freed_buffers_that_lie_below_one_in_use():
    buffers = [b"x" * (2**16 + number % 2) for number in range(2048)]
    del buffers[:-1]
    before = memory({"own": os.getpid()})["own"]
    trim_heap(None)
    assert before - memory({"own": os.getpid()})["own"] > 2**26


def test_a_process_reads_its_own_size():
    before = own_size()
    with open(os.devnull):
        kept = b"x" * 2**26
        after = own_size()
    assert after["descriptors"] == before["descriptors"] + 1
    assert after["memory_bytes"] - before["memory_bytes"] == pytest.approx(len(kept), rel=0.1)
    assert after["threads"] == psutil.Process().num_threads()
