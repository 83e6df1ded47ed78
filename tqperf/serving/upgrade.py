"""Carries on the series of release 0.2.0, which knew no servers and named deployments after a sweep's loads."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tqperf.errors import InputError
from tqperf.results.points import POINTS, Point
from tqperf.results.run import Manifest
from tqperf.results.store import Store
from tqperf.serving.paths import place_of
from tqperf.serving.sweep import read_sweep
from tqperf.stats.summary import grouped
from tqperf.verdicts.history.serving import Key, noted, rounded_lengths, series_conditions, series_key, series_time

Folders = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class _Stored:
    time: float
    point: Point
    folder: Mapping[str, Any]  # as its run noted it


class FormerSeries:
    def __init__(self, store: Store, manifests: Sequence[Manifest]) -> None:
        self._series: dict[Key, list[_Stored]] = defaultdict(list)
        for manifest in manifests:
            folders, continued = noted(manifest)
            for point in store.rows(manifest.run_id, POINTS):
                if point.status != "failed":
                    key, folder = series_key(point, folders), folders.get(point.folder or "", {})
                    stored = _Stored(series_time(point, manifest), point, folder)
                    self._series[continued.get(key, key[0]), key[1]].append(stored)

    def heirs(
        self, points: Sequence[Point], keys: Mapping[str, Key], folders: Folders, taken: Collection[Key]
    ) -> dict[Key, str]:
        """The name under which each series of these points goes on, where a former one has a bearing on it."""
        alike, by_id = grouped(points, setup), {point.point_id: point for point in points}
        decided: dict[Key, str] = {}
        apart: dict[Key, str] = {}  # noted, or whichever is next read alone would take the series over
        for former, stored in self._series.items():
            if former in taken:
                continue
            latest = sorted(stored, key=lambda one: one.time)[-1]
            fitting = [point for point in alike.get(setup(latest.point), ()) if _may_follow(latest, point, folders)]
            if all(keys[point.point_id] == former for point in fitting):
                continue
            apart |= {keys[point.point_id]: keys[point.point_id][0] for point in fitting}
            if again := by_id.get(latest.point.point_id) or _read_again(latest):
                fitting = [point for point in fitting if point.server == again.server]
            if len(heirs := {keys[point.point_id] for point in fitting}) == 1:
                decided.setdefault(heirs.pop(), former[0])
        return apart | decided

    def misplaced(self, keys: Mapping[str, Key], continued: Mapping[Key, str]) -> dict[str, str]:
        """By id, the right series of the points that are read again and turn out not to belong to their stored one."""
        moved: dict[str, str] = {}
        for former, stored in self._series.items():
            own = {one.point.point_id: keys[one.point.point_id] for one in stored if one.point.point_id in keys}
            if len(set(own.values())) > 1:
                names = {point_id: continued.get(key, key[0]) for point_id, key in own.items()}
                moved |= {point_id: name for point_id, name in names.items() if name != former[0]}
        return moved


def setup(point: Point) -> tuple[object, ...]:
    """What every release has told series apart by."""
    return point.model, point.topology, point.gpus, point.gpu_type, point.load, *series_conditions(point).values()


def _may_follow(stored: _Stored, point: Point, folders: Folders) -> bool:
    former, folder = stored.point, folders.get(point.folder or "", {})
    if stored.folder.get("name") != folder.get("name"):
        if not (stored.folder and folder):
            return False
        was, now = place_of(os.path.join(stored.folder["path"], "file"), [former]), tuple(folder["place"])
        has_moved = not os.path.isdir(stored.folder["path"])
        if was != now and not (has_moved and was[-1:] == now[-1:]):
            return False
    if former.sweep_folder:  # whose name gives lengths and traits that were not stored
        is_alike = point.point_id == former.point_id or point.sweep_folder == former.sweep_folder
        return is_alike and point.streaming == former.streaming
    return (rounded_lengths(former), former.traits) == (rounded_lengths(point), point.traits)


def _read_again(stored: _Stored) -> Point | None:
    """From its file, if that is still where it was."""
    source = stored.point.source
    for path in (source, os.path.join(stored.folder.get("path", ""), os.path.basename(source))):
        with suppress(InputError, StopIteration):
            return next(point for point in read_sweep([path]).points if point.point_id == stored.point.point_id)
    return None
