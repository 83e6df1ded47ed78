"""Whether `ab` finds a delay in writes of tags alone, and where: PYTHONPATH=tests python benchmarks/tag_plant.py."""

import tempfile

from support.scratch import Scratch

from tqperf.experiments.versions import ab
from tqperf.report.comparison import interval_text
from tqperf.suites.load import load_suite

PLANT = "if fields is None: import time; time.sleep(0.002)"


def main():
    with tempfile.TemporaryDirectory() as folder:
        base, new = Scratch(f"{folder}/base"), Scratch(f"{folder}/new")
        for function in ("async_kv_put", "async_kv_batch_put"):
            new.plant("interface.py", function, PLANT)
        for each in ab(str(base.folder), str(new.folder), load_suite("review")).comparisons:
            named = [culprit.function for culprit in each.culprits]
            print(each.scale, each.op, each.verdict, f"{each.ratio:.2f} ({interval_text(each)})", each.stage, *named)


if __name__ == "__main__":
    main()
