"""Python imports this at start-up. It begins profiling, then runs the `sitecustomize` that it hides, if any."""

import importlib.machinery
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _load(name: str, path: list[str]) -> None:
    spec = importlib.machinery.PathFinder.find_spec(name, path)
    if spec is not None and spec.loader is not None:
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    if os.environ.get("TQPERF_PROFILE"):
        try:
            # The program's Python need not have tqperf, and must not gain the packages that lie beside it.
            _load("tqperf", [os.path.normpath(os.path.join(_HERE, "..", "..", ".."))])
            importlib.import_module("tqperf.profiling.session").profile_process()
        except Exception as error:
            print(f"tqperf profile (process {os.getpid()}): not recording: {error!r}", file=sys.stderr)
    _load("sitecustomize", [entry for entry in sys.path if os.path.abspath(entry) != _HERE])
