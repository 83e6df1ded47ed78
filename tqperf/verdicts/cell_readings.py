"""The cells of a measuring run as readings of the history."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

from tqperf.results.rows import CELLS
from tqperf.results.run import Manifest
from tqperf.results.store import Store
from tqperf.verdicts.environment import SUITE_SETTINGS, machines
from tqperf.verdicts.series import Reading, canonical

_NAME = ("variant", "scale", "payload", "op")
_PAYLOAD = ("bytes", "samples", "fields", "length", "writers", "readers")
_PATH = ("backend", "transport", "gdr", "device")
_COLUMNS = (*_NAME, *_PAYLOAD, *_PATH, "nodes", "tq_version", "tq_commit", "total_s", "stages_s")


def cell_readings(store: Store, manifest: Manifest) -> Iterator[Reading]:
    for table in store.arrow_parts(manifest.run_id, CELLS, _COLUMNS):
        names, payloads, paths, builds = (
            zip(*(_values(table, column) for column in columns), strict=True)
            for columns in (_NAME, _PAYLOAD, _PATH, ("total_s", "tq_version", "tq_commit"))
        )
        stages = table["stages_s"]
        known: dict[object, dict[str, str]] = {}
        for row, (name, payload, path, nodes, (total_s, version, commit)) in enumerate(
            zip(names, payloads, paths, _nodes(table), builds, strict=True)
        ):
            if (name[0], nodes) not in known:
                known[name[0], nodes] = _surroundings(manifest, name[0], dict(nodes))
            yield Reading(
                name="/".join((manifest.name if manifest.kind != "import" else "imported", *name)),
                value=total_s,
                conditions={**known[name[0], nodes], "payload": str(payload), "transport": str(path)},
                version=version,
                commit=commit,
                stages=partial(_stages, stages, row),
            )


def _surroundings(manifest: Manifest, variant: str, nodes: Mapping[str, str]) -> dict[str, str]:
    own = (manifest.suite.get("variants") or {}).get(variant) or {}
    # The TransferQueue under test is what varies within a series.
    settings = {key: manifest.suite.get(key) for key in SUITE_SETTINGS} | own | {"transferqueue": None}
    clients = {node for process, node in nodes.items() if process.startswith(("writer", "reader"))}
    return {
        "suite settings": canonical({key: value for key, value in settings.items() if value not in (None, {})}),
        "placement": str(len(clients)),
        "hardware": " ".join(sorted(set(map(canonical, machines(manifest.environment, nodes))))),
    }


def _values(table: Any, column: str) -> list[Any]:
    return list(table[column].to_pylist()) if column in table.schema.names else [None] * table.num_rows


def _nodes(table: Any) -> list[tuple[tuple[str, str], ...]]:
    """Each row's processes and nodes. Converting the map column itself takes ten times as long."""
    column = table["nodes"].combine_chunks()
    pairs = list(zip(column.keys.to_pylist(), column.items.to_pylist(), strict=True))
    return [tuple(pairs[start:end]) for start, end in pairwise(column.offsets.to_pylist())]


def _stages(column: Any, row: int) -> dict[str, float]:
    return dict(column[row].as_py() or ())
