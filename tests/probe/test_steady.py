import json
import subprocess
import sys

PROGRAM = """
import gc, json
from tqperf.probe.steady import collect_if_due

def full():
    return gc.get_stats()[2]["collections"]

gc.collect()
idle_s, before = collect_if_due(None), full()
kept = [[] for _ in range(500_000)]
meanwhile = full() - before
due_s = collect_if_due(None)
print(json.dumps([idle_s, meanwhile, due_s > 0, full() - before, collect_if_due(None)]))
"""


def test_a_full_collection_waits_for_its_turn_and_is_made_only_if_due():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True)
    assert json.loads(done.stdout) == [0, 0, True, 1, 0]
