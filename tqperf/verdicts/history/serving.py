"""The points of a serving run as readings, which follow each configuration from job to job.

A series is named after what its points say. Where that would join two deployments or end a stored series, the run has
noted another name in its manifest, so that its readings depend on that run alone.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tqperf.results.points import POINTS, Point
from tqperf.results.run import Manifest
from tqperf.results.store import Store
from tqperf.verdicts.history.series import Reading, canonical

Key = tuple[str, str]  # a series' name without its quantity, and its conditions

# At a fixed request rate a slower server keeps its throughput, so latency is followed too.
_LATENCIES = (("tpot", ("mean", "p50")), ("ttft", ("mean", "p50")))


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
    """Slurm numbers jobs in order, which separates points that have one date or none."""
    job = int(point.job[-6:]) if point.job and point.job.isdecimal() else 0
    return (point.measured_at or manifest.started_at).timestamp() + job / 1e6
