"""Sweeps in the store, and their points as readings of the history, which follows each configuration across jobs.

Each point is in the `points` table of the first finished run that read it.
"""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from tqperf.errors import DamagedRunError, NewerFormatError, StoreError
from tqperf.results.run import UNFINISHED, Manifest
from tqperf.results.store import Store
from tqperf.results.writer import RunWriter
from tqperf.serving.points import POINTS
from tqperf.serving.ranking import Ranking, rank
from tqperf.serving.records import name
from tqperf.serving.series import StoredSeries, noted, series_conditions, series_key, series_time
from tqperf.serving.sweep import Sweep
from tqperf.validation import validated
from tqperf.verdicts.history.series import Reading

KIND = "serving"
_SWEEP_FILE = "sweep.json"

# At a fixed request rate a slower server keeps its throughput, so latency is followed too.
_LATENCIES = (("tpot", ("mean", "p50")), ("ttft", ("mean", "p50")))


def store_ranking(
    store: Store, ranking: Ranking, paths: Sequence[str], gpus: Sequence[str], warnings: list[str]
) -> RunWriter:
    """Begins a run that holds the sweep. The caller adds the report and finishes it."""
    stored, series = set(), StoredSeries()
    for manifest, point_ids in _earlier_runs(store):
        stored.update(point_ids)
        series.add(store, manifest)
    sweep = ranking.sweep
    # A stored point never changes, so one in a doubtful unit waits until it is read with the right one.
    sound = [point for point in sweep.points if not point.is_implausible]
    new = {point.point_id: point for point in sound if point.point_id not in stored}
    suite = {"paths": list(paths), "gpus": list(gpus), "slo": list(map(str, ranking.limits)), "new_points": len(new)}
    folder = name(Path(paths[0]).expanduser().resolve().name) or KIND
    writer = store.begin(Manifest.new(KIND, folder, suite | series.notes(sound, warnings), {}))
    writer.append(POINTS, list(new.values()))
    # The others are kept as they were read this time, since --gpus may differ and their first run may be deleted.
    document = {
        "points": [point.point_id if point.point_id in new else vars(point) for point in sweep.points],
        "missing": [vars(missing) for missing in sweep.missing],
        "warnings": sweep.warnings,
    }
    writer.write(_SWEEP_FILE, json.dumps(document, default=datetime.isoformat).encode())
    return writer


def _earlier_runs(store: Store) -> Iterator[tuple[Manifest, list[str]]]:
    """Those that the history counts, oldest first, each with the ids of its points."""
    for run_id in store.run_ids():
        try:
            manifest = store.manifest(run_id)
            if manifest.kind != KIND or store.outcome(run_id) is UNFINISHED:
                continue
            parts = store.arrow_parts(run_id, POINTS, ["point_id"])
        except (DamagedRunError, NewerFormatError):
            continue
        yield manifest, [point_id for part in parts for point_id in part["point_id"].to_pylist()]


def load_ranking(store: Store, run_id: str) -> Ranking:
    """What a serving run showed, from the store alone."""
    own = {point.point_id: point for point in store.rows(run_id, POINTS)}
    try:
        document = json.loads(store.read(run_id, _SWEEP_FILE) or b"")
        points = [own[entry] if isinstance(entry, str) else entry for entry in document["points"]]
        sweep = validated(Sweep, document | {"points": points})
    except (KeyError, TypeError, ValueError) as error:
        raise StoreError(f"Run {run_id} has no whole {_SWEEP_FILE}. Read the sweep again.") from error
    limits: Sequence[str] = store.manifest(run_id).suite.get("slo", [])
    return rank(sweep, limits)


def serving_readings(store: Store, manifest: Manifest) -> Iterator[Reading]:
    folders, continued = noted(manifest)
    for point in store.rows(manifest.run_id, POINTS):
        if point.status == "failed":
            continue
        values = {"output_tps": point.output_tps}
        for metric, statistics in _LATENCIES:
            statistic = next((name for name in statistics if point.latency(metric, name)), statistics[0])
            values[f"{metric}_{statistic}"] = point.latency(metric, statistic)
        key, conditions, time = series_key(point, folders), series_conditions(point), series_time(point, manifest)
        for quantity, value in values.items():
            is_rate = quantity == "output_tps"
            yield Reading(
                name=f"{continued.get(key, key[0])}/{quantity}",
                value=value or 0.0,  # the history leaves zeros out
                conditions=conditions,
                unit="tokens/s" if is_rate else "s",
                higher_is_better=is_rate,
                measured_at=time,
                origin=f"job {point.job}" if point.job else f"{point.source}, line {point.line}",
            )
