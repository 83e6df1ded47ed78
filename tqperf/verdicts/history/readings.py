"""What a measuring run adds to the history: each cell's time, its counts, its ratio to a reference, and its soak.

A series is one cell's `total_s` over the finished runs, named `SUITE/VARIANT/SCALE/PAYLOAD/OP`. The TransferQueue under
test varies within it. A change in any of these starts a new series, named with `#2` and announced in a warning:

- `warmup`, `iterations`, `rounds`, `probes`, `trim_heap`, `steady` or `seed`, or the variant's backend, device,
  `config`, `settings`, `env` or `libraries`;
- the payload's size or shape, or the number of clients;
- the observed transport or GDR path, the number of client nodes, or their hardware. Addresses do not count;
- the method: tqperf's release (but not its patch number), `fork`, `paired`, whether the processes really were forked
  and took turns, whether the run had a budget, and for `rl-step` and `stream` any key of `step`.

A suite with a check also has series of each call's counted `lines` and `requests`, such as `…/clear/requests`. They are
the same on any host, so they need no reference, and a change shows on its first night.

A soak adds what all processes would hold after 10,000 steps, in series such as `nightly/simple/tiny/dense/bytes after
10,000 steps`.

Imports and serving sweeps are series too. Runs of `ab`, `tune`, `bisect` and `replay` are not. A run that was
interrupted gives no point. One in which a variant failed gives only the cells that have all their iterations.
"""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import Any

import pyarrow as pa

from tqperf.errors import DamagedRunError
from tqperf.probe.inside import Inside
from tqperf.probe.stages import OPERATIONS, STEP, folded, is_client, one_sided
from tqperf.redaction import redact_variables
from tqperf.results.cells import summarise
from tqperf.results.rows import CELLS, ITERATIONS, SOAK, Iteration
from tqperf.results.run import Manifest
from tqperf.results.store import Store
from tqperf.stats.summary import grouped, middle_mean
from tqperf.suites.schema import RL_STEP, STREAM, VARIANT_SETTINGS
from tqperf.suites.workload import split_load_label
from tqperf.verdicts.compare import stage_deltas
from tqperf.verdicts.comparing.environment import SUITE_SETTINGS, machines
from tqperf.verdicts.comparing.turns import matches, references
from tqperf.verdicts.drifts import DESCRIPTORS, MEMORY, THREADS
from tqperf.verdicts.explaining.leaks import soak_drifts
from tqperf.verdicts.explaining.parts import part_deltas
from tqperf.verdicts.history.series import COUNTS, REFERENCE, Reading, canonical, digest

_LONG_JOB = 10_000  # iterations, after which a soak's series say what the processes would hold
_HELD_UNITS = {MEMORY: "bytes", DESCRIPTORS: "descriptors", THREADS: "threads"}

_NAME = ("variant", "scale", "payload", "op")
_PAYLOAD = ("bytes", "samples", "fields", "length", "writers", "readers")
_PATH = ("backend", "transport", "gdr", "device")
_NEEDED = (*_NAME, *_PAYLOAD, *_PATH, "nodes", "n", "total_s")  # every release has written these
_COLUMNS = (
    *_NEEDED,
    "client_s",
    "tq_version",
    "tq_commit",
    "stages_s",
    "missing_stages",
    "inside_s",
    "code_digest",
    "code_parts",
    *COUNTS,
)


def cell_readings(store: Store, manifest: Manifest) -> list[Reading]:
    # Release 0.1.0 stored the cells twice if it was interrupted while it reported.
    columns = (*_COLUMNS, "totals_s", "first_turns") if references(manifest.suite) else _COLUMNS
    tables = store.arrow_parts(manifest.run_id, CELLS, columns)
    found = (one for table in tables for one in _readings(store, manifest, _checked(manifest, table)))
    readings = list({one.name: one for one in found}.values())
    return [*readings, *_of_soaks(store, manifest, readings)]


def rebuilt_readings(store: Store, manifest: Manifest) -> list[Reading]:
    """What `cell_readings` gives, from the iterations."""
    cells = summarise(store.rows(manifest.run_id, ITERATIONS))
    return list(_readings(store, manifest, CELLS.to_arrow(cells))) if cells else []


def _checked(manifest: Manifest, table: Any) -> Any:
    schema = table.schema
    if missing := [column for column in _NEEDED if schema.get_field_index(column) < 0]:
        raise DamagedRunError(f"Run {manifest.run_id} has damaged cells: the column '{missing[0]}' is missing.")
    try:
        expected = _schema(tuple(schema.names))
        return table if schema.equals(expected) else table.cast(expected)
    except (pa.ArrowException, ValueError) as error:
        raise DamagedRunError(f"Run {manifest.run_id} has damaged cells: {error}") from error


@cache
def _schema(columns: tuple[str, ...]) -> Any:
    return pa.schema(map(CELLS.schema.field, columns))


def _readings(store: Store, manifest: Manifest, table: Any) -> Iterator[Reading]:
    """A reference has no series of its own. It gives its variant a second one, of their ratio."""
    times, twins = list(_times(manifest, table)), references(manifest.suite)
    yield from (one for one in times if one.cell[0] not in twins)
    yield from _counts(table, times, twins)
    rows = {one.cell: row for row, one in enumerate(times)}
    iterations = cache(lambda: store.rows(manifest.run_id, ITERATIONS))
    for row, twin in enumerate(times):
        own = rows.get((twins[twin.cell[0]], *twin.cell[1:])) if twin.cell[0] in twins else None
        if own is not None and twin.value:
            ratio = times[own].value / twin.value
            if _value(table, "n", row) != _value(table, "n", own):
                ratio = _paired_ratio(table, row, own) or _ratio_of(iterations(), twin, times[own]) or ratio
            yield _ratio(times[own], twin, ratio, (manifest.environment.get("references") or {}).get(twin.cell[0], ""))


def _counts(table: Any, times: Sequence[Reading], twins: Collection[str]) -> Iterator[Reading]:
    """They are the same on any host, so they need no reference. Those of single calls in a step vary by timing."""
    for unit in COUNTS:
        for own, count in zip(times, _values(table, unit), strict=True):
            if count and own.cell[0] not in twins and own.cell[3] in (*OPERATIONS, STEP):
                conditions = {key: value for key, value in own.conditions.items() if key != "hardware"}
                yield _beside(own, f"{own.name}/{unit}", count, unit, conditions)


def _of_soaks(store: Store, manifest: Manifest, readings: Sequence[Reading]) -> Iterator[Reading]:
    """A rate can be zero, which has no ratio to another. What it adds up to in a long job has."""
    if not manifest.suite.get("soak_s"):
        return
    firsts = {one.cell[0]: one for one in reversed(readings) if one.unit == "s"}
    for (variant, scale, payload), rows in grouped(store.rows(manifest.run_id, SOAK), lambda row: row.key).items():
        drifts = list(soak_drifts(rows, _HELD_UNITS)) if variant in firsts else []
        for metric, own in grouped(drifts, lambda drift: drift.metric).items():
            rates = (drift.per_iteration or 0 for drift in own if drift.is_growing)
            value = sum(drift.level for drift in own) + _LONG_JOB * sum(rates)
            name = f"{manifest.name}/{variant}/{scale}/{payload}/{_HELD_UNITS[metric]} after {_LONG_JOB:,} steps"
            yield _beside(firsts[variant], name, value, _HELD_UNITS[metric], firsts[variant].conditions)


def _beside(timed: Reading, name: str, value: float, unit: str, conditions: Mapping[str, str]) -> Reading:
    """Another quantity of the same build."""
    of_build: dict[str, Any] = {key: getattr(timed, key) for key in ("version", "commit", "cell", "whole")}
    return Reading(name=name, value=value, unit=unit, conditions=conditions, **of_build)


def _paired_ratio(table: Any, a: int, b: int) -> float | None:
    """As the run's own comparison has it, over the rounds that both sides had. The host has drifted in the others."""
    left, right = (
        dict(zip(_value(table, "first_turns", row) or (), _value(table, "totals_s", row) or (), strict=False))
        for row in (a, b)
    )
    if not (common := left.keys() & right.keys()):
        return None
    a_s, b_s = (middle_mean([seconds for turn in common for seconds in side[turn]]) for side in (left, right))
    return b_s / a_s


def _ratio_of(rows: Sequence[Iteration], a: Reading, b: Reading) -> float | None:
    """The same, for cells that do not name their turns."""
    found = matches((row for row in rows if row.key == a.cell), (row for row in rows if row.key == b.cell))
    return found[0].estimate().ratio if found else None


def _ratio(own: Reading, twin: Reading, value: float, content: str) -> Reading:
    def missing() -> list[str] | None:
        mine, theirs = own.missing_stages(), twin.missing_stages()
        return sorted(one_sided(own.stages(), twin.stages())) if mine is None or theirs is None else mine + theirs

    def excess() -> dict[str, float]:
        return stage_deltas(*(folded(side.stages(), missing() or ()) for side in (twin, own)))

    name = f"{own.name}/vs-{(twin.commit or '')[:10] or twin.version}"
    conditions = {**own.conditions, REFERENCE: content}
    return dataclasses.replace(
        own,
        name=name,
        value=value,
        unit="×",
        conditions=conditions,
        former_id=lambda: digest(name, {key: value for key, value in conditions.items() if key != "method"}),
        time_name=own.name,
        reference_s=twin.value,
        whole=own.whole and twin.whole,
        stages=excess,
        parts=lambda: part_deltas(twin.parts(), own.parts()),
        missing_stages=missing,
    )


def _times(manifest: Manifest, table: Any) -> Iterator[Reading]:
    suite = "imported" if manifest.kind == "import" else manifest.name
    settings, places = cache(partial(_settings, manifest)), cache(partial(_places, manifest))
    asked = manifest.suite.get("iterations", 1) * manifest.suite.get("rounds", 1)
    groups = (_NAME, _PAYLOAD, _PATH, ("n", "client_s", "total_s", "tq_version", "tq_commit", "code_digest"))
    columns = [zip(*(_values(table, column) for column in group), strict=True) for group in groups]
    methods = [_method(manifest, scripted) for scripted in (False, True)]
    for row, (name, payload, path, result, nodes) in enumerate(zip(*columns, _nodes(table), strict=True)):
        calls, client_s, total_s, version, commit, code_digest = result
        title, (hidden, stored) = "/".join((suite, *name)), settings(name[0])
        others = payload, path, *places(nodes)
        yield Reading(
            name=title,
            value=total_s,
            conditions=_conditions(hidden, *others, methods[split_load_label(name[1])[0] in (RL_STEP, STREAM)]),
            former_id=partial(digest, title, _conditions(stored, *others)),
            version=version,
            commit=commit,
            code_digest=code_digest,
            cell=name,
            whole=calls >= asked * max(len(client_s or ()), 1),
            stages=partial(_mapping, table, "stages_s", row),
            code_parts=partial(_mapping, table, "code_parts", row),
            parts=partial(_parts, table, row),
            missing_stages=list if name[3] == STEP else partial(_value, table, "missing_stages", row),
        )


@lru_cache(maxsize=4096)
def _conditions(
    settings: str, payload: object, path: object, placement: int, hardware: str, method: str | None = None
) -> Mapping[str, str]:
    return ({"method": method} if method else {}) | {
        "suite settings": settings,
        "payload": canonical(payload),
        "transport": canonical(path),
        "placement": str(placement),
        "hardware": hardware,
    }


def _method(manifest: Manifest, scripted: bool) -> str | None:
    """What moves times and stages whatever is under test. Probes change with a release, but not with its patches."""
    if manifest.kind == "import":
        return None
    keys = ("fork", "paired", "step") if scripted else ("fork", "paired")
    release = manifest.tqperf_version.split(".")[:2]
    return canonical([release, manifest.environment.get("method"), *(manifest.suite.get(key) for key in keys)])


def _settings(manifest: Manifest, variant: str) -> tuple[str, str]:
    """With the variables hidden as they are today, and as the run stored them."""
    own = (manifest.suite.get("variants") or {}).get(variant) or {}
    chosen = {key: manifest.suite.get(key) for key in SUITE_SETTINGS} | {key: own.get(key) for key in VARIANT_SETTINGS}
    chosen |= {key: manifest.suite.get(key) or None for key in ("trim_heap", "steady")}  # off, or not known to the run
    stored = {key: value for key, value in chosen.items() if value not in (None, {}, [])}
    as_stored = canonical(stored)
    return canonical(stored | {"env": redact_variables(stored["env"])}) if "env" in stored else as_stored, as_stored


def _places(manifest: Manifest, nodes: tuple[tuple[str, str], ...]) -> tuple[int, str]:
    """How many nodes the clients were on, and their hardware. The other processes float from night to night."""
    clients = {process: node for process, node in nodes if is_client(process)}
    return len(set(clients.values())), " ".join(sorted(set(map(canonical, machines(manifest.environment, clients)))))


def _values(table: Any, column: str) -> list[Any]:
    return list(table[column].to_pylist()) if column in table.schema.names else [None] * table.num_rows


def _nodes(table: Any) -> list[tuple[tuple[str, str], ...]]:
    """Each row's processes and nodes. Converting the map column itself takes ten times as long."""
    column = table["nodes"].combine_chunks()
    pairs = list(zip(column.keys.to_pylist(), column.items.to_pylist(), strict=True))
    return [tuple(pairs[start:end]) for start, end in pairwise(column.offsets.to_pylist())]


def _value(table: Any, column: str, row: int) -> Any:
    return table[column][row].as_py() if column in table.schema.names else None


def _mapping(table: Any, column: str, row: int) -> dict[str, Any]:
    return dict(_value(table, column, row) or ())


def _parts(table: Any, row: int) -> Inside:
    return {stage: dict(parts) for stage, parts in _value(table, "inside_s", row) or ()}
