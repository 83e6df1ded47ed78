"""Whether the load generator holds 1,000 requests a second against an operation that does nothing.

The clients are threads, and the rows go to a store as in a real replay. Each request is two calls.
"""

import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from tqperf.replay import Shaping, read_schedule
from tqperf.replay.generator import WRITE, Leg, play
from tqperf.replay.stored import KIND, load_summary, recording
from tqperf.results.run import Manifest
from tqperf.results.store import Store
from tqperf.units import format_seconds

RATE, SECONDS, CLIENTS = 1000, 20, 4


class IdleClients:
    def __init__(self, threads: ThreadPoolExecutor) -> None:
        self._threads = threads

    def __len__(self) -> int:
        return CLIENTS

    def submit(self, client: int, leg: str, request: int, size: int) -> Future[Leg]:
        return self._threads.submit(Leg, dict.fromkeys(("put",) if leg == WRITE else ("get", "clear"), 0.0))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "steady.csv")
        trace.write_text(f"request_rate\n{RATE}\n")
        schedule = read_schedule(trace, Shaping(loop=SECONDS))
        store = Store(folder)
        writer = store.begin(Manifest.new(KIND, "steady", {"schedule": vars(schedule.description)}, {}))
        with ThreadPoolExecutor(CLIENTS) as threads, recording(writer) as record:
            play(schedule, IdleClients(threads), record, backlog=2000)
        summary = load_summary(store, writer.manifest)
    lateness = ", ".join(f"{name} {format_seconds(value or 0)}" for name, value in summary.parts_s["lateness"].items())
    print(f"{summary.completed:,} completed, {summary.shed} shed, {summary.achieved_per_s:,.1f}/s (target: {RATE:,})")
    print(f"lateness: {lateness} (target: p99 under 10 ms)")


if __name__ == "__main__":
    main()
