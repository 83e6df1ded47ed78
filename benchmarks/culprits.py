"""Whether `ab` names a planted slowdown first. Ten plants, each of about a third of its operation at `tiny`.

PYTHONPATH=tests python benchmarks/culprits.py [RUN…]
"""

import sys
import tempfile

from settling import UntilFound
from support.scratch import CONTROLLER, MANAGER, UNIT, UNITS, Scratch

from tqperf.bench.job import measure
from tqperf.suites.load import load_suite
from tqperf.suites.references import two_versions

SHARE = 0.35
TINY = ["scenario=cycle", "scales=[tiny]"]
WAYS = {
    "busy": "import time as t\nend = t.perf_counter() + {0}\nwhile t.perf_counter() < end: pass",
    "sleeping": "import time as t; t.sleep({0})",
    "awaiting": "import asyncio as a; await a.sleep({0})",
}
# A run has one plant in each of these operations. The number is how often the function runs in a row.
RUNS = [
    {
        "put": ("writer", "metadata.py", "extract_field_schema", "sleeping", 2),
        "list": ("controller", CONTROLLER, "_handle_kv_list_request", "sleeping", 1),
        "get": ("storage unit", UNIT, "_handle_get", "busy", 1),
        "clear": ("controller", CONTROLLER, "clear_meta", "busy", 1),
    },
    {
        "put": ("controller", CONTROLLER, "_handle_notify_data_update_request", "busy", 1),
        "get": ("reader", UNITS, "_pack_field_values", "busy", 4),
        "clear": ("storage unit", UNIT, "_handle_clear", "sleeping", 1),
    },
    {
        "put": ("writer", MANAGER, "notify_data_update", "awaiting", 1),
        "get": ("storage unit", UNIT, "get_data", "sleeping", 1),
        "clear": ("controller", CONTROLLER, "mark_clearing", "sleeping", 1),
    },
]


def main(numbers):
    suite, named = load_suite("review", [*TINY, "budget_s=120", "name=culprits"]), []
    plain = measure(load_suite("review", [*TINY, "rounds=1", "iterations=40", "name=calibration"])).run
    totals = {cell.op: cell.total_s for cell in plain.cells}
    for plants in (RUNS[number] for number in numbers):
        with tempfile.TemporaryDirectory() as folder:
            base, new = Scratch(f"{folder}/base"), Scratch(f"{folder}/new")
            for op, (_, module, function, way, calls) in plants.items():
                new.plant(module, function, WAYS[way].format(SHARE * totals[op] / calls))
            with UntilFound(two_versions(suite, str(base.folder), str(new.folder)), plants, sampled=True) as job:
                job.run()
            compared = {each.op: each for each in job.assessment.comparisons}
        for op, (process, _, function, way, _) in plants.items():
            found = compared[op]
            first = [(each.process, each.function, each.changed) for each in found.culprits[:1]]
            named.append(first == [(process, function, True)])
            deltas = [f"{each.function} {each.delta_s * 1e3:+.1f} ms" for each in found.culprits]
            print(f"{way} in {function}: {op} {found.verdict}, {found.ratio:.2f}; {first}, of {deltas}", flush=True)
    print(f"named first: {sum(named)} of {len(named)}")


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]] or range(len(RUNS)))
