"""Where the time of a TransferQueue PUT or GET goes, and which commit made it slower.

The names below keep working from release to release, as do the commands' flags and JSON keys. Everything else may
change.

A `Suite` has its keys as attributes, and a row its columns. `tqperf.results.rows` has the tables `ITERATIONS`, `CELLS`,
`SPANS` and `CEILINGS` with their rows. `tqperf.errors.TqperfError` is the base of `InputError`, `PreflightError`,
`StoreError` and `MeasurementError`, and its `exit_status` is 2 or 3.

`measure` waits for other runs on this host, and the process must not be connected to Ray. The flow `breakdown` returns
the run's JSON document, and raises if a variant failed. The other flows return theirs too, and take times in seconds.

```python
from tqperf.bench.job import measure
from tqperf.results.store import Store
from tqperf.suites.load import load_suite

assessment = measure(load_suite("quick", ["scales=[tiny]"]), results="results")
for cell in Store("results").load("latest").cells:
    print(cell.variant, cell.op, cell.total_s, cell.stages_s)
```
"""

# Importing typing would take longer than all the rest of `import tqperf`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from tqperf.profiling.session import profile

__version__ = "0.3.0.dev0"
__all__ = ["__version__", "profile"]


def __getattr__(name: str) -> object:
    if name == "profile":
        from tqperf.profiling.session import profile

        return profile
    raise AttributeError(f"module 'tqperf' has no attribute '{name}'")
