"""Whether tqperf's own memory stays flat in a long soak: the driver's, and that of the clients, which hold its probes.

python benchmarks/soak_memory.py [key=value…]    # by default one variant, for ten times its share of the suite
"""

import sys
import threading
import time

import psutil

from tqperf.bench.job import Job
from tqperf.suites.load import load_suite

MIB = 2**20


def watch(job, seen, stop):
    own = psutil.Process()
    while not stop.wait(5):
        if job.has_begun and "iteration" in job.live.activity:
            memory = own.memory_info()
            seen.append((time.monotonic(), (memory.rss - memory.shared) / MIB))


def main():
    suite = load_suite("soak", ["variants.mooncake=null", "soak_s=1200", *sys.argv[1:]])
    seen, stop = [], threading.Event()
    with Job(suite) as job:
        threading.Thread(target=watch, args=(job, seen, stop), daemon=True).start()
        job.run()
        stop.set()
    print("The driver, in MiB, at each tenth:", [round(size, 1) for _, size in seen[:: len(seen) // 10]])
    for each in job.assessment.drifts:
        if each.metric == "memory_bytes":
            print(f"{each.process} at {each.scale}: {each.verdict}, {each.per_iteration:,.0f} bytes an iteration")


if __name__ == "__main__":
    main()
