"""The kinds of run, and what the commands that read the store do with each.

A feature's functions are named as `module:function` and imported when they are needed, since features sit above the
store.
"""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Kind:
    # For `check`: (store, manifest) -> readings, called once for each run that is not excluded, perhaps from several
    # threads. Without it, the kind is not history.
    readings: str | None = None
    is_measured: bool = False  # its name is a suite's, whose runs `check` expects to succeed and to go on
    has_cells: bool = False  # `latest` counts it in `compare`
    has_spans: bool = False  # `latest` counts it in `export`
    of_versions: bool = False  # its variants are compared with their references, and not with each other


_CELL_READINGS = "tqperf.verdicts.history.series:cell_readings"
KINDS = {
    "breakdown": Kind(readings=_CELL_READINGS, is_measured=True, has_cells=True, has_spans=True),
    "ab": Kind(has_cells=True, has_spans=True, of_versions=True),
    "bisect": Kind(has_cells=True, has_spans=True, of_versions=True),
    "tune": Kind(has_cells=True, has_spans=True),
    "import": Kind(readings=_CELL_READINGS, has_cells=True),
    "replay": Kind(),
    "serving": Kind(readings="tqperf.serving.stored:serving_readings"),
}
WITH_CELLS = [name for name, kind in KINDS.items() if kind.has_cells]
WITH_SPANS = [name for name, kind in KINDS.items() if kind.has_spans]


def kind_named(name: str) -> Kind:
    """A kind that a later release wrote is shown as a measuring run, and is not history."""
    return KINDS.get(name, Kind())
