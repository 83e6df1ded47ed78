"""The kinds of run, and what the commands that read the store do with each."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Kind:
    is_history: bool = False  # `check` follows its cells, or else its points
    is_measured: bool = False  # its name is a suite's, whose runs `check` expects to succeed and to go on
    has_cells: bool = False  # `latest` counts it in `compare`
    has_spans: bool = False  # `latest` counts it in `export`
    of_versions: bool = False  # its variants are compared with their references, and not with each other


KINDS = {
    "breakdown": Kind(is_history=True, is_measured=True, has_cells=True, has_spans=True),
    "ab": Kind(has_cells=True, has_spans=True, of_versions=True),
    "bisect": Kind(has_cells=True, has_spans=True, of_versions=True),
    "tune": Kind(has_cells=True, has_spans=True),
    "import": Kind(is_history=True, has_cells=True),
    "replay": Kind(),
    "serving": Kind(is_history=True),
}
WITH_CELLS = [name for name, kind in KINDS.items() if kind.has_cells]
WITH_SPANS = [name for name, kind in KINDS.items() if kind.has_spans]


def kind_named(name: str) -> Kind:
    """A kind that a later release wrote is shown as a measuring run, and is not history."""
    return KINDS.get(name, Kind())
