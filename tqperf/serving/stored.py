"""Sweeps in the store, and the series of the history that their points continue.

Each point is in the `points` table of the first finished run that read it.

Each reading is a run of kind `serving`, which `tqperf report` can render again. A point goes into the `points` table of
the first run that reads it, wherever its job has moved since, so `runs/*/points/*.parquet` holds each point once. It
keeps the GPU count of that first reading.

`tqperf check` follows output throughput, TPOT and TTFT for each model, workload, deployment and load, in the order in
which the jobs ran, and names the job at which a change begins. A series is called, for example,
`serving/example/model/512x128/1P1D-on-8-h100/concurrency-8/output_tps`.

Repeats within one job, one `vllm bench sweep` or one AIPerf `profile_runs/` are one *occasion*, up to a pause of 12
hours, and so are results with the same time. Steps are sought among the occasions' medians, so a regression takes three
occasions on each side to be confirmed. Until there are four in all, the repeats can make a series `suspect`.

A folder keeps the name under which it was first stored. Another folder of that name is told apart by its parent, unless
the first no longer exists on this machine, which counts as a move. Renaming a folder begins new series.
"""

import json
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from tqperf.errors import DamagedRunError, NewerFormatError, StoreError, some_of
from tqperf.results.points import POINTS, Point
from tqperf.results.run import UNFINISHED, Manifest
from tqperf.results.store import Store
from tqperf.results.writer import RunWriter
from tqperf.serving.copies import likeness
from tqperf.serving.inferencex import AGGREGATE
from tqperf.serving.jobs import RESULT_FOLDER
from tqperf.serving.paths import Place, distinct_names, place_of
from tqperf.serving.ranking import LENGTH_TOLERANCE, Ranking, rank
from tqperf.serving.records import name
from tqperf.serving.sweep import Sweep
from tqperf.serving.upgrade import FormerSeries, setup
from tqperf.stats.summary import grouped
from tqperf.validation import validated
from tqperf.verdicts.history.serving import (
    Key,
    is_former,
    noted,
    rounded_lengths,
    series_key,
    series_time,
    undated_warning,
)

KIND = "serving"
_SWEEP_FILE = "sweep.json"
_TELLING = ("point_id", "tool", "job", "model", "concurrency", "output_tps", "duration_s", "measured_at")


def store_ranking(
    store: Store, ranking: Ranking, paths: Sequence[str], gpus: Sequence[str], warnings: list[str]
) -> RunWriter:
    """Begins a run that holds the sweep. The caller adds the report and finishes it."""
    stored, series = StoredPoints(), StoredSeries(store)
    for manifest, rows in _earlier_runs(store):
        stored.add(manifest, rows)
        series.add(manifest)
    sweep = ranking.sweep
    # A stored point never changes, so one in a doubtful unit waits until it is read with the right one.
    sound = [point for point in sweep.points if not point.is_implausible]
    new = {point.point_id: point for point in sound if point not in stored}
    suite = {"paths": list(paths), "gpus": list(gpus), "slo": list(map(str, ranking.limits)), "new_points": len(new)}
    folder = name(Path(paths[0]).expanduser().resolve().name) or KIND
    suite |= series.notes(sound, warnings) | {"dated": stored.late_dates(sound)}
    warnings += stored.undated_warnings(sound)
    writer = store.begin(Manifest.new(KIND, folder, suite, {}))
    writer.append(POINTS, list(new.values()))
    # The others are kept as they were read this time, since --gpus may differ and their first run may be deleted.
    document = {
        "points": [point.point_id if point.point_id in new else vars(point) for point in sweep.points],
        "missing": [vars(missing) for missing in sweep.missing],
        "warnings": sweep.warnings,
    }
    writer.write(_SWEEP_FILE, json.dumps(document, default=datetime.isoformat).encode())
    return writer


def _earlier_runs(store: Store) -> Iterator[tuple[Manifest, list[dict[str, Any]]]]:
    """Those that the history counts, oldest first, each with what tells its points apart."""
    for run_id in store.run_ids():
        try:
            manifest = store.manifest(run_id)
            if manifest.kind != KIND or store.outcome(run_id) is UNFINISHED:
                continue
            parts = store.arrow_parts(run_id, POINTS, _TELLING)
        except (DamagedRunError, NewerFormatError):
            continue
        yield manifest, [row for part in parts for row in part.to_pylist()]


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


class StoredPoints:
    """The results that the earlier runs of a store hold, under whatever id."""

    def __init__(self) -> None:
        self._ids: set[str] = set()
        self._alike: dict[tuple[object, ...], list[dict[str, Any]]] = defaultdict(list)
        self._undated: dict[str, bool] = {}  # whether the history has it at the time of its reading

    def add(self, manifest: Manifest, rows: Sequence[dict[str, Any]]) -> None:
        for row in rows:
            self._ids.add(row["point_id"])
            self._alike[likeness(row["model"], row["concurrency"], row["output_tps"])].append(row)
            if not row["measured_at"]:
                self._undated[row["point_id"]] = is_former(manifest) or bool(row["job"])
        for point_id, _ in manifest.suite.get("dated", ()):
            self._undated.pop(point_id, None)

    def __contains__(self, point: Point) -> bool:
        if point.point_id in self._ids:
            return True
        alike = self._alike.get(likeness(point.model, point.concurrency, point.output_tps), ())
        # An aggregate has another id than its result, and so has a copy that was taken out of its job.
        return bool(point.output_tps) and any(
            (row["tool"] == AGGREGATE) != (point.tool == AGGREGATE)
            or (bool(row["job"]) != bool(point.job) and row["duration_s"] == point.duration_s)
            for row in alike
        )

    def late_dates(self, points: Sequence[Point]) -> list[tuple[str, float]]:
        """For points that were stored without one. `--date` would put all the nights of a history on one day."""
        return [
            (point.point_id, point.measured_at.timestamp())
            for point in points
            if point.measured_at
            and point.point_id in self._undated
            and not (point.date_source == "option" and self._undated[point.point_id])
        ]

    def undated_warnings(self, points: Sequence[Point]) -> list[str]:
        undated = [
            point
            for point in points
            if not (point.measured_at or point.is_numbered or point.status == "failed")
            and (point.point_id not in self._ids or self._undated.get(point.point_id) is False)
        ]
        return [undated_warning(undated)] if undated else []


@dataclass
class StoredSeries:
    """What the earlier runs of a store settle about the series of a new one."""

    _store: Store
    _former: list[Manifest] = field(default_factory=list)  # the runs of release 0.2.0
    _taken: set[Key] = field(default_factory=set)  # series that a run of a later release has continued
    _folders: dict[str, dict[str, Any]] = field(default_factory=dict)  # by their name in the history
    _continued: dict[Key, str] = field(default_factory=dict)
    # Release 0.1.0 named series without folders, streaming and most data sets. Their points, with time and run.
    _early: dict[Key, list[tuple[float, str, Point]]] = field(default_factory=lambda: defaultdict(list))

    def add(self, manifest: Manifest) -> None:
        """Runs are added oldest first."""
        if "continued" in manifest.suite:
            folders, continued = noted(manifest)
            self._folders |= {folder["name"]: folder for folder in folders.values()}
            self._continued |= continued
            if is_former(manifest):
                self._former.append(manifest)
            else:
                self._taken |= {(name, conditions) for (_, conditions), name in continued.items()}
            return
        for point in self._store.rows(manifest.run_id, POINTS):
            if point.status != "failed":
                self._early[series_key(point, {})].append((series_time(point, manifest), manifest.run_id, point))

    def notes(self, points: Sequence[Point], warnings: list[str]) -> dict[str, Any]:
        """What the manifest of a run with these points must hold."""
        folders = self._name_folders(points)
        ran = [point for point in points if point.status != "failed"]
        keys = {point.point_id: series_key(point, folders) for point in ran}
        continued = {key: self._continued[key] for key in keys.values() if key in self._continued}
        moved = {}
        if self._former and any(point.folder or point.server for point in ran):
            former = FormerSeries(self._store, self._former)
            continued = former.heirs(ran, keys, folders, self._taken) | continued
            moved = former.misplaced(keys, continued)
        if self._early:
            continued = self._heirs(ran, keys) | continued
            warnings += self._mixed(keys)
        # In lists, since a manifest hides the value of any key that looks like a secret's.
        return {
            "folders": list(map(list, folders.items())),
            "continued": [[*key, name] for key, name in continued.items()],
            "moved": list(map(list, moved.items())),
        }

    def _heirs(self, points: Sequence[Point], keys: Mapping[str, Key]) -> dict[Key, str]:
        """The early series that the series of these points continue."""
        alike: dict[tuple[object, ...], dict[str, Point]] = defaultdict(dict)
        for point in points:
            alike[setup(point)][point.point_id] = point
        taken = {(name, conditions) for (_, conditions), name in self._continued.items()}
        decided: dict[Key, str] = {}
        undecided: dict[Key, str] = {}
        for early, stored in self._early.items():
            *_, (_, _, latest) = sorted(stored, key=lambda entry: entry[0])
            candidates = alike[setup(latest)] if early not in taken else {}
            # The latest point itself, read again, shows what its series is of. Otherwise only one heir may fit.
            again = candidates.get(latest.point_id)
            fitting = [again] if again else [point for point in candidates.values() if _may_follow(latest, point)]
            heirs = {key for point in fitting if (key := keys[point.point_id]) == early or key not in self._early}
            if len(heirs) > 1:  # noted, or whichever is next read alone would take the series over
                undecided |= {key: key[0] for key in sorted(heirs)}
            elif heirs and early not in heirs:
                decided.setdefault(heirs.pop(), early[0])
        return undecided | decided

    def _mixed(self, keys: Mapping[str, Key]) -> list[str]:
        mixed = [
            early
            for early, stored in self._early.items()
            if len({keys[point.point_id] for _, _, point in stored if point.point_id in keys}) > 1
        ]
        if not mixed:
            return []
        runs = sorted({run_id for early in mixed for _, run_id, _ in self._early[early]})
        return [
            f"Release 0.1.0 stored several folders or data sets as one series: {some_of([name for name, _ in mixed])}. "
            "Such a series goes on with those of its latest point. To separate the stored points too, delete these "
            f"runs from the store and read their files again: {some_of(runs, 20)}."
        ]

    def _name_folders(self, points: Sequence[Point]) -> dict[str, dict[str, Any]]:
        """A folder keeps its first name. It takes a stored folder's name only if that one is gone, as after a move."""
        known = {tuple(folder["place"]): name for name, folder in self._folders.items()}
        files = grouped(points, lambda point: (point.folder, point.source))
        places: dict[str, tuple[Place, str]] = {
            folder: (place_of(source, own), os.path.dirname(os.path.abspath(source)))
            for (folder, source), own in files.items()
            if folder
        }
        taken = {name for name, folder in self._folders.items() if os.path.isdir(folder["path"])}
        taken |= {known[place] for place, _ in places.values() if place in known}
        names = known | distinct_names({place for place, _ in places.values()} - known.keys(), taken)
        return {
            folder: {"name": names[place], "place": place, "path": path} for folder, (place, path) in places.items()
        }


def _may_follow(early: Point, point: Point) -> bool:
    """Whether `point` could be the next of a series whose folder, streaming flag and data set were not stored."""
    if point.folder and os.path.dirname(os.path.normpath(early.source)):
        # The source is as it was typed, perhaps from within the deployment's folder.
        was, now = place_of(os.path.join("/", early.source), [early]), place_of(point.source, [point])
        shared = 1 if os.path.isabs(early.source) and not os.path.exists(early.source) else len(was)
        if was and was[-shared:] != now[-shared:]:
            return False
    labelled = (folder := RESULT_FOLDER.fullmatch(point.result_folder or "")) and folder["label"]
    was_seen = early.dataset or labelled or (point.tool == "sglang" and not (point.dataset or "").startswith("random"))
    if bool(early.job) != bool(point.job) or (was_seen and early.dataset != point.dataset):
        return False
    if bool(early.ttft_s and not early.came_at_once) != bool(point.ttft_s):
        return False
    if early.isl and early.osl and point.isl and point.osl:
        return (early.isl, early.osl) == (point.isl, point.osl)
    lengths = ((early.measured_isl, point.measured_isl), (early.measured_osl, point.measured_osl))
    close = all(math.isclose(a or 0, b or 0, rel_tol=LENGTH_TOLERANCE) for a, b in lengths)
    return rounded_lengths(early) == rounded_lengths(point) or (
        close and (early.isl, early.osl) != (point.isl, point.osl)
    )
