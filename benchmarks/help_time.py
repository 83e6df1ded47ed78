"""How long `tqperf --help` takes. Target: under 0.5 s."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

times = []
for _ in range(11):
    start = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("tqperf"), "--help"], check=True, capture_output=True)
    times.append(time.perf_counter() - start)
print(f"median of {len(times)}: {statistics.median(times):.2f} s")
