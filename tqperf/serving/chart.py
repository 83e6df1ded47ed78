"""One Pareto front, among all the points of its model and workload."""

from collections.abc import Sequence
from typing import Any

from matplotlib.lines import Line2D

from tqperf.report.render.figures import INK, MARKERS, MUTED, SERIES, chart, label, to_png, wrapped
from tqperf.results.points import Point
from tqperf.serving.ranking import Front, Ranking, can_rank, position
from tqperf.stats.summary import grouped

_OTHERS = "others"
_MOST_LABELS = 12


def front_chart(front: Front, ranking: Ranking, limits: str) -> bytes:
    with chart(9, 5) as figure:
        axes = figure.subplots()
        handles = []
        for index, (name, points) in enumerate(_by_job(front).items()):
            colour = "#B8BEC5" if name == _OTHERS else SERIES[index]
            style: dict[str, Any] = {"color": colour, "marker": MARKERS[index], "linestyle": "", "markersize": 7}
            for within in (True, False):
                own = [point for point in points if ranking.within_limits(point) is within]
                fill = colour if within else "white"
                axes.plot(*_coordinates(own), **style, markerfacecolor=fill, zorder=1 if name == _OTHERS else 3)
            handles.append(Line2D([], [], **style, label=wrapped(label(name, 100), 40)))
        handles += axes.plot(*_coordinates(front.pareto), color=INK, linewidth=1, zorder=2, label="Pareto front")
        if ranking.limits:
            outside = wrapped(f"not within {limits}", 30)
            handles.append(
                Line2D([], [], color=MUTED, marker="o", markerfacecolor="white", linestyle="", label=outside)
            )
        # Reruns lie close together, and share the label of the first.
        labelled = {(p.job, p.configuration, p.load, p.status): p for p in reversed(front.pareto)}.values()
        for point in labelled if len(labelled) <= _MOST_LABELS else front.pareto[:1]:
            text = point.load.replace("concurrency ", "c=") + ", partly failed" * (point.status == "partial")
            axes.annotate(text, position(point), xytext=(6, 6), textcoords="offset points", fontsize=8)
        median = any(point.tps_per_user_from == "p50" for point in front.points)
        axes.set_xlabel(f"Tokens/s per user: 1 / mean TPOT{' (median where there is no mean)' * median}")
        axes.set_ylabel("Output tokens/s per GPU, over all GPUs")
        axes.set_title(wrapped(front.title, 80, 2), fontweight="bold")
        axes.margins(0.12)
        axes.set_ylim(0, axes.dataLim.y1 * 1.12)
        axes.set_xlim(left=max(0.0, axes.get_xlim()[0]))
        axes.grid()
        figure.legend(handles=handles, loc="outside right upper", title="c: concurrency", alignment="left")
        return to_png(figure)


def _coordinates(points: Sequence[Point]) -> tuple[list[float], list[float]]:
    return [position(point)[0] for point in points], [position(point)[1] for point in points]


def _by_job(front: Front) -> dict[str, list[Point]]:
    """There are few markers, so deployments on the front get them first and the rest share a grey one."""

    def name(point: Point) -> str:
        return f"job {point.job}, {point.configuration}" if point.job else point.configuration

    drawn = list(filter(can_rank, front.points))
    names = list(dict.fromkeys(map(name, (*front.pareto, *drawn))))
    kept = set(names if len(names) <= len(MARKERS) else names[: len(MARKERS) - 1])
    groups = grouped(drawn, lambda point: name(point) if name(point) in kept else _OTHERS)
    return dict(sorted(groups.items(), key=lambda group: (group[0] == _OTHERS, group[0])))
