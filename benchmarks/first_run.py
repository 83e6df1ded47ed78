"""How long `make run` takes once installed, and how much it settles.

    python benchmarks/first_run.py [REPEATS]

Targets: three minutes, half of the comparisons, and no interval wider than a factor of two.
"""

import json
import subprocess
import sys
import time


def main(repeats):
    for _ in range(repeats):
        began = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-m", "tqperf", "run", "--format", "json"], capture_output=True, check=True
        )
        took_s, answer = time.monotonic() - began, json.loads(done.stdout)
        found = answer["comparisons"]
        widths = {f"{each['op']} at {each['scale']}": each["interval"][1] / each["interval"][0] for each in found}
        settled, widest = sum(each["verdict"] != "inconclusive" for each in found), max(widths, key=widths.get)
        print(
            f"{took_s:.0f} s, {settled} of {len(found)} settled, widest {widths[widest]:.2f} ({widest}), "
            f"{answer['run_id']}",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
