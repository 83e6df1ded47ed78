"""Puts the probes on the TransferQueue that this process has loaded.

If a function to be probed has gone, its time would fall into its caller's stage, making one stage too small and the
other too large. So in each operation that runs that caller, both stages are absent and their time is `unattributed`.
`missing_stages` names them, and comparisons and the history count them as `unattributed` on the other side too. Results
that lack that column, and profiles, get the same treatment for any stage that only one side has on the same data path.

Probes cover the releases 0.1.8 to 0.1.11.
"""

import importlib
import inspect
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from packaging.version import InvalidVersion, Version

from tqperf.probe.patches import OnServed, Patches, note_messages, note_socket_waits
from tqperf.probe.points import POINTS, Probe
from tqperf.probe.recorder import Recorder, carrying_submit
from tqperf.probe.stages import UNATTRIBUTED


class Probes(Patches):
    """Patches TransferQueue until `remove`. Do this before `tq.init`, since the client keeps bound methods.

    With a `backend`, only its points are patched and expected. `served` is for a process that may be a server.
    """

    def __init__(self, recorder: Recorder, backend: str | None = None, served: OnServed | None = None) -> None:
        super().__init__()
        self._recorder = recorder
        self._wrappers: dict[tuple[int, str], Any] = {}
        self.version = str(getattr(importlib.import_module("transfer_queue"), "__version__", "unknown"))
        self.replace(ThreadPoolExecutor, "submit", carrying_submit(ThreadPoolExecutor.submit))
        for point in POINTS:
            wanted = backend is None or not point.backends or backend in point.backends
            if wanted and not self._patch(point) and self._expected(point):
                recorder.missing.append(point)
        note_messages(self, served)
        note_socket_waits(self)

    @property
    def warnings(self) -> list[str]:
        return [
            f"TransferQueue {self.version} has no {point.name} to probe, so the stage '{point.stage}' is not measured "
            "where that function is called. Its time and its caller's own time are in 'unattributed'."
            for point in self._recorder.missing
        ]

    def _patch(self, point: Probe) -> bool:
        module, _, path = point.target.partition(":")
        *owners, attribute = path.split(".")
        try:
            owner: Any = importlib.import_module(f"transfer_queue.{module}".rstrip("."))
            for name in owners:
                owner = getattr(owner, name)
            declared = inspect.getattr_static(owner, attribute)
        except (ImportError, AttributeError):
            return False
        if isinstance(declared, staticmethod | classmethod):
            self.replace(owner, attribute, type(declared)(self._recorder.wrap(declared.__func__, point)))
        else:
            # Ray pickles a function by name only while its module and the package hold the same object.
            function = getattr(owner, attribute)
            wrapper = self._wrappers.setdefault((id(function), point.name), self._recorder.wrap(function, point))
            self.replace(owner, attribute, wrapper)
        return True

    def _expected(self, point: Probe) -> bool:
        if point.stage == UNATTRIBUTED:
            return False
        try:
            return point.since is None or Version(self.version) >= Version(point.since)
        except InvalidVersion:
            return True
