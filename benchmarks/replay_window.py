"""How long `tqperf replay --dry-run` takes to reach the last ten minutes of a generated five-million-row trace.

The last window is the worst case, since every row before it is read and checked for order.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROWS, PER_SECOND, WINDOW_S = 5_000_000, 10, 600


def azure(row: int) -> str:
    moment = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(1_715_299_200 + row // PER_SECOND))
    return f"{moment}.{row % PER_SECOND}00000+00:00,{row % 4000 + 1},{row % 300 + 1}\n"


def burstgpt(row: int) -> str:
    return f"{row // PER_SECOND},ChatGPT,{row % 4000 + 1},{row % 300 + 1},{row % 4000 + row % 300 + 2},API log\n"


def mooncake(row: int) -> str:
    lengths = f'"input_length": {row % 4000 + 1}, "output_length": {row % 300 + 1}'
    return f'{{"timestamp": {row * 1000 // PER_SECOND}, {lengths}, "hash_ids": [0, {row}, {row + 1}, {row + 2}]}}\n'


FORMATS: dict[str, tuple[str, Callable[[int], str]]] = {
    "Azure": ("TIMESTAMP,ContextTokens,GeneratedTokens\n", azure),
    "BurstGPT": ("Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n", burstgpt),
    "Mooncake": ("", mooncake),
}


def main() -> None:
    print("target: under 10 s and 500 MiB")
    for name, (header, line) in FORMATS.items():
        with tempfile.TemporaryDirectory() as folder:
            trace = Path(folder, "trace")
            with trace.open("w") as stream:
                stream.write(header)
                stream.writelines(map(line, range(ROWS)))
            window = ["--start", str(ROWS // PER_SECOND - WINDOW_S), "--duration", str(WINDOW_S)]
            command = [sys.executable, "-m", "tqperf", "replay", str(trace), *window, "--dry-run", "--format", "json"]
            started = time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                assert process.stdout
                requests = json.load(process.stdout)["requests"]
                usage = os.wait4(process.pid, 0)[2]
            print(
                f"{name}: {requests:,} requests of {trace.stat().st_size / 2**20:.0f} MiB in "
                f"{time.perf_counter() - started:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), "
                f"peak {usage.ru_maxrss / 1024:.0f} MiB"
            )


if __name__ == "__main__":
    main()
