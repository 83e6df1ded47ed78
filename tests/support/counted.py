"""A small package under the real counter, in a process of its own, in place of a counted session."""

import multiprocessing
import sys
import textwrap
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from support.made_runs import run_of
from tqperf.bench.counting import counted_rows
from tqperf.probe import counter
from tqperf.probe.code import SourceCode
from tqperf.probe.operation import Operation
from tqperf.probe.recorder import Recorder, carrying_submit, span
from tqperf.results.rows import FunctionRow

CONFIG = "backend: {storage_backend: SimpleStorage, SimpleStorage: {units: 2}, Other: {size: 1}}"
VARIANTS = {"a": {"backend": "SimpleStorage", "reference_of": "b"}, "b": {"backend": "SimpleStorage"}}


def counted_run(a, b, rows=()):
    """Each side is its files by name. `__init__.py` has `start`, `put` and `get`."""
    tables = {"work": [], "functions": []}
    for name, files in {"a": a, "b": b}.items():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            work, functions = pool.apply(_count, (name, {"config.yaml": CONFIG} | files))
        tables["work"] += work
        tables["functions"] += functions
    return replace(run_of(list(rows), variants=VARIANTS), **tables)


def _count(variant, files):
    from concurrent.futures import ThreadPoolExecutor

    ThreadPoolExecutor.submit = carrying_submit(ThreadPoolExecutor.submit)
    with TemporaryDirectory() as folder:
        (package := Path(folder, "transfer_queue")).mkdir()
        for name, text in files.items():
            (package / name).write_text(textwrap.dedent(text))
        sys.path.insert(0, folder)
        for name in [name for name in sys.modules if name.startswith("transfer_queue")]:
            del sys.modules[name]
        counter.install()
        import transfer_queue

        transfer_queue.start()
        _, *played = ([_call(kind, getattr(transfer_queue, kind)) for kind in ("put", "get")] for _ in range(3))
        counts, code = {"writer": counter.take_counts(None)}, SourceCode.loaded()
        sys.settrace(None)
    rows, _ = counted_rows(variant, "SimpleStorage", {("s", "dense"): played}, counts, code)
    return rows, [FunctionRow(**vars(each), variant=variant) for each in code.functions]


def _call(kind, function):
    recorder = Recorder()
    recorder.start(kind)
    with span("key_gen", kind):
        function()
    recorder.stop()
    return Operation(**recorder.drain(), process="writer")
