from tqperf.bench.run_log import RunLog


def test_a_warning_in_every_call_is_counted_and_other_lines_stay():
    log = RunLog()
    for number in range(5000):
        log.add("writer", f"12:00:{number} WARNING TQ_CLIENT_{number * 7919:08x} has too few cores\n")
    log.add("reader", "Traceback:\n" + "  File x.py, line 3\n" * 200 + "KeyError: 7\n")
    lines = log.text().splitlines()
    assert len(lines) == 100 + 202 + 1 and lines[-2] == "[reader] KeyError: 7"
    assert lines[-1].startswith("[tqperf] 4,900 further lines like this are left out: 12:00:4999 WARNING")
