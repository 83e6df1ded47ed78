"""Made-up reviews, whose work is really counted."""

from dataclasses import replace

from support.counted import counted_run
from support.made_runs import iterations
from tqperf.results.rows import Sample
from tqperf.results.run import Outcome

COMMITS = {"a": ["1a2b3c4d" * 5, "Release <b>0.1.11</b>"], "b": ["5e6f7a8b" * 5, "Check every key twice"]}
_PACKAGE = """
def start(): pass
def put():
    check()
def get():
    return 1
def check():
    {}
"""


def review(put=1.0, noise=0.01, outcome=None, scales=("s",)):
    """B's `check` differs and is `put` times as long, unless `put` is None. GET is untouched."""
    sides = [{"__init__.py": _PACKAGE.format(body)} for body in ("keys = 1", "keys = 2" if put else "keys = 1")]
    run = counted_run(*sides)
    rows = [
        row
        for scale in scales
        for name, factor in (("a", 1), ("b", put or 1))
        for row in iterations(name, scale, stages={"key_gen": factor}, rounds=4, noise=noise)
        if row.op in ("put", "get")
    ]
    work = [row for row in run.work if not row.op]
    work += [replace(row, scale=scale) for scale in scales for row in run.work if row.op]
    manifest = replace(run.manifest, kind="ab", name="review", environment={"commits": COMMITS})
    return replace(run, manifest=manifest, iterations=rows, work=work, outcome=outcome or Outcome(status="ok"))


def sampled(run, helper="Packer.pack"):
    """With stacks of PUT, in which Ray wraps each method."""
    wrapper, file = "span_wrapper (ray/util/tracing/tracing_helper.py)", "transfer_queue/__init__.py"
    samples = []
    for cell in (cell for cell in run.cells if cell.op == "put"):
        for stage, name in (("transfer", helper), ("key_gen", "TransferQueueController.check")):
            stack = [f"Server.serve ({file})", wrapper, f"{name} ({file})"]
            place = {"function": name.rpartition(".")[2], "file": file, "line": 8, "code": None, "stack": stack}
            times = {"seconds": cell.stages_s[stage], "count": 100}
            samples.append(Sample(**cell.cell_names, **place, **times, stage=stage, process="writer"))
    return replace(run, samples=samples)


def swapped(run):
    """The review of the revert."""
    variants = {"b": {"backend": "SimpleStorage", "reference_of": "a"}, "a": {"backend": "SimpleStorage"}}
    return replace(run, manifest=replace(run.manifest, suite={"variants": variants}))
