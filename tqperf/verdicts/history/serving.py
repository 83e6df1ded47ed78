"""The points of a serving run as readings, which follow each configuration from job to job.

A series is named after what its points say. Where that would join two deployments or end a stored series, the run has
noted another name in its manifest, so that its readings depend on that run alone. A stored point never changes, so a
later run that learns its date or its right series notes that too, and `settled` applies it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from tqperf.results.points import POINTS, Point
from tqperf.results.run import Manifest
from tqperf.results.store import Store
from tqperf.verdicts.history.series import Reading, canonical

Key = tuple[str, str]  # a series' name without its quantity, and its conditions

# At a fixed request rate a slower server keeps its throughput, so latency is followed too.
_LATENCIES = (("tpot", ("mean", "p50")), ("ttft", ("mean", "p50")))


class _Entry(NamedTuple):
    run: Manifest
    reading: Reading
    point: Point

    @property
    def time(self) -> float:
        return self.reading.measured_at or 0.0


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
                result=point,
                read_at=None if point.measured_at else time,
            )


def settled(runs: Sequence[tuple[Manifest, list[Reading]]], warnings: list[str]) -> list[tuple[Manifest, Reading]]:
    """The readings of all runs, oldest run first. Those of serving sweeps come each once, and in a known order."""
    readings = [(run, one) for run, own in runs for one in own if not one.result]
    dates: dict[str, float] = {}
    moved: dict[str, str] = {}
    for run, _ in reversed(runs):
        dates |= dict(run.suite.get("dated", ()))
        moved |= dict(run.suite.get("moved", ()))
    series: dict[tuple[str, ...], list[_Entry]] = defaultdict(list)
    undated = {}
    for run, own in runs:
        for one in own:
            if not (point := one.result):
                continue
            if point.point_id in moved:
                one = replace(one, name=f"{moved[point.point_id]}/{one.name.rpartition('/')[2]}")
            if point.point_id in dates:
                point = replace(point, measured_at=datetime.fromtimestamp(dates[point.point_id], UTC))
                one = replace(one, measured_at=series_time(point, run), result=point)
            if point.measured_at or point.is_numbered or is_former(run):
                series[one.name, *one.conditions.values()].append(_Entry(run, one, point))
            else:
                undated[point.point_id] = point
    for entries in series.values():
        readings += _in_known_order(_without_copies(entries), undated)
    if undated:
        warnings.append(undated_warning(list(undated.values())))
    return readings


def _without_copies(entries: Sequence[_Entry]) -> list[_Entry]:
    """Up to release 0.2.0, a copy in another file was stored under the next number of the same id."""
    sources: dict[str, str] = {}
    return [
        entry
        for entry in entries
        if sources.setdefault(entry.point.point_id.rpartition("-")[0], entry.point.source) == entry.point.source
    ]


def _in_known_order(entries: Sequence[_Entry], undated: dict[str, Point]) -> list[tuple[Manifest, Reading]]:
    """A point without a date was measured before it was read, which places it only before what is dated later."""
    dated = [entry for entry in entries if entry.point.measured_at]
    first = min((entry.time for entry in dated), default=math.inf)
    others = [entry for entry in entries if not entry.point.measured_at]
    undated |= {entry.point.point_id: entry.point for entry in others if entry.time >= first}
    others = [entry for entry in others if entry.time < first]
    times = [entry.time for entry in others]
    if all(entry.point.is_numbered for entry in others):  # in whatever order they were read
        others.sort(key=lambda entry: int(entry.point.job or 0))
        times.sort()
    placed = [(entry.run, replace(entry.reading, measured_at=time)) for entry, time in zip(others, times, strict=True)]
    return placed + [(entry.run, entry.reading) for entry in dated]


def undated_warning(points: Sequence[Point]) -> str:
    return (
        f"Serving results without a date are left out of the history, since their order is unknown: {len(points):,}, "
        f"such as {points[0].source}. Put the date in the name of each file or of its folder, as in 2026-01-04/, or "
        "give `tqperf serving` a --date, and read them again. For names with only month and day, "
        "--date is that of the latest."
    )


def is_former(manifest: Manifest) -> bool:
    """Whether a release up to 0.2.0 stored it, which took the time of reading for a missing date."""
    return "dated" not in manifest.suite


def noted(manifest: Manifest) -> tuple[dict[str, dict[str, Any]], dict[Key, str]]:
    """A run's folders by their names in its points, and the stored series that its own continue."""
    continued = {(name, conditions): early for name, conditions, early in manifest.suite.get("continued", ())}
    return dict(manifest.suite.get("folders", ())), continued


def series_conditions(point: Point) -> dict[str, str]:
    deployment = (point.prefill_gpus, point.decode_gpus, point.frontends, point.tp_size, point.dp_size)
    return {"tool": point.tool, "deployment": canonical(deployment)}


def series_key(point: Point, folders: Mapping[str, Mapping[str, Any]]) -> Key:
    if point.folder and point.folder in folders:
        point = replace(point, folder=folders[point.folder]["name"])
    parts = ("serving", point.model, rounded_lengths(point), *point.traits, point.configuration, point.load)
    name = "/".join(part.replace(",", "").replace("requests/s", "rps").replace(" ", "-") for part in parts if part)
    return name, " ".join(series_conditions(point).values())


def rounded_lengths(point: Point) -> str:
    # Measured lengths wander from job to job, output lengths most, so they are rounded hard.
    isl = point.isl or f"~{float(f'{point.measured_isl or 0:.2g}'):.0f}"
    osl = point.osl or f"~{float(f'{point.measured_osl or 0:.1g}'):.0f}"
    return f"{isl}x{osl}"


def series_time(point: Point, manifest: Manifest) -> float:
    job = int(point.job[-6:]) if point.job and point.is_numbered else 0
    return (point.measured_at or manifest.started_at).timestamp() + job / 1e6
