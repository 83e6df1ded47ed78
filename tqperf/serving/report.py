"""A serving sweep as a report, and its way into the store."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tqperf.report import words
from tqperf.report.render import html
from tqperf.report.render.blocks import Block, Bullets, Chart, Document, Line, Phrase, Section, Table
from tqperf.results.points import Point
from tqperf.results.run import Outcome, Run
from tqperf.results.store import Store
from tqperf.serving.exports import points_csv, serving_json
from tqperf.serving.paths import distinct_names
from tqperf.serving.ranking import Front, Ranking, can_rank
from tqperf.serving.stored import load_ranking, store_ranking

MOST_CHARTS = 12
MOST_TERMINAL_POINTS = 500
_MOST_LINES = 50
Files = Mapping[str, str | None]  # a short name for each source
_DEFINITIONS = (
    "Per GPU is output tokens a second over all GPUs, prefill included. "
    "Per user is 1 / mean TPOT, which leaves out queueing and the first token."
)


def publish_sweep(
    store: Store, ranking: Ranking, paths: Sequence[str], gpus: Sequence[str] = ()
) -> tuple[Run, dict[str, bytes]]:
    """Stores the sweep with its report. Returns the run, and the report's files by name."""
    warnings = list(ranking.warnings)
    writer = store_ranking(store, ranking, paths, gpus, warnings)
    run = Run(manifest=writer.manifest, outcome=Outcome(status="ok", warnings=warnings))
    files = serving_files(run, ranking)
    for name, data in files.items():
        writer.write(name, data)
    return replace(run, outcome=writer.finish(run.outcome), files=writer.files), files


def reopen(store: Store, run: Run, draw: bool) -> tuple[Document, dict[str, Any], dict[str, bytes]]:
    ranking = load_ranking(store, run.run_id)
    return serving_report(run, ranking), serving_json(run, ranking), serving_files(run, ranking) if draw else {}


def serving_files(run: Run, ranking: Ranking) -> dict[str, bytes]:
    """The charts, `points.csv` and the page, by name."""
    from tqperf.serving.chart import front_chart

    stems = _chart_stems(ranking).items()
    charts = {f"{stem}.png": front_chart(ranking.fronts[index], ranking, _limits(ranking)) for index, stem in stems}
    return charts | {"points.csv": points_csv(ranking), html.PAGE: html.render(serving_report(run, ranking), charts)}


def serving_report(run: Run, ranking: Ranking, details: bool = True) -> Document:
    """Without `details` it lacks the tables that only a page shows, which take seconds for a large sweep."""
    points, warnings, stems = ranking.sweep.points, run.outcome.warnings, _chart_stems(ranking)
    fronts = sorted(enumerate(ranking.fronts), key=lambda entry: entry[1].best is None)
    files = _file_names(ranking)
    bests = [
        (Phrase(front.title, link=f"#front-{index}"), f": {best}")
        for index, front in fronts
        if (best := _best(front, ranking, files))
    ]
    unranked = len(fronts) - len(bests)
    jobs = len({point.job for point in points} - {None})
    counts = words.count(len(points), "point") + f" of {words.count(jobs, 'job')}" * bool(jobs)
    within = f", ranked within {_limits(ranking)}" * bool(ranking.limits)
    answer: list[Block] = [
        Bullets([*bests[:_MOST_LINES], *_more(bests)]),
        Section("The other workloads", [Bullets(bests[_MOST_LINES:])], "detail"),
    ]
    if unranked:
        answer.append(f"No point can be ranked in {words.count(unranked, 'workload')}; the warnings say why.")
    answer.append(f"{counts}, {run.manifest.suite.get('new_points', 0):,} new to the store{within}.")
    notes = [_DEFINITIONS]
    if len(_drawable(ranking)) > len(stems):
        notes.append(f"Only the {MOST_CHARTS} workloads with the most points have a chart.")
    if many := len(points) > MOST_TERMINAL_POINTS:
        notes.append(f"Above {MOST_TERMINAL_POINTS} points, the tables are in the report and in --format csv only.")
    evidence: list[Block] = [
        Section("The other warnings", [Bullets(warnings[_MOST_LINES:])], "detail"),
        *(Phrase(note, "muted") for note in notes),
        *_settings(ranking),
    ]
    brief = [("ttft", "p99"), ("tpot", "mean"), *((limit.metric, limit.statistic) for limit in ranking.limits)]
    every = [(metric, statistic) for metric in ("ttft", "tpot", "itl", "e2e") for statistic in ("mean", "p50", "p99")]
    for index, front in fronts if details or not many else ():
        shown = [("e2e", "p99"), *brief] if front.points[0].streaming is False else brief
        table = _front_table(front, ranking, files, shown)
        blocks: list[Block] = [
            *([Chart(stems[index], "Throughput per GPU against speed per user")] if index in stems else []),
            Section("Points", [table], "detail") if many else table,
            Section("Every latency", [_front_table(front, ranking, files, every, rates=False)], "detail"),
        ]
        evidence.append(Section(front.title, blocks, anchor=f"front-{index}"))
    title = f"Serving sweep: {run.manifest.name}"
    return Document.of_run(run, title, answer, evidence, [*warnings[:_MOST_LINES], *_more(warnings)])


def _more(lines: Sequence[Line]) -> list[str]:
    return [f"{len(lines) - _MOST_LINES:,} more are in the report."] if len(lines) > _MOST_LINES else []


def _drawable(ranking: Ranking) -> list[int]:
    return [index for index, front in enumerate(ranking.fronts) if any(map(can_rank, front.points))]


def _chart_stems(ranking: Ranking) -> dict[int, str]:
    """By the index of each front that has a chart."""
    largest = sorted(_drawable(ranking), key=lambda index: -len(ranking.fronts[index].points))[:MOST_CHARTS]
    return {index: f"pareto-{number}" for number, index in enumerate(sorted(largest), 1)}


def _limits(ranking: Ranking) -> str:
    return " and ".join(map(str, ranking.limits))


def _origin(point: Point, files: Files) -> str:
    """A file comes with as many of its folders as tell it from the others."""
    return f"job {point.job}" if point.job else f"{files[point.source]}:{point.line}"


def _file_names(ranking: Ranking) -> dict[str, str | None]:
    paths = {point.source: tuple(point.source.split("/")) for point in ranking.sweep.points if not point.job}
    names = distinct_names(paths.values())
    return {source: names[parts] for source, parts in paths.items()}


def _settings(ranking: Ranking) -> list[Block]:
    """What lies behind the abbreviations in the deployments' names."""
    settings = {
        point.configuration: set(point.server_settings.split())
        for point in ranking.sweep.points
        if point.server_settings and point.server_settings not in (point.server or "")
    }
    if len(settings) < 2:
        return []
    shared = set.intersection(*settings.values())
    lines = [f"{name}: {', '.join(sorted(own - shared)) or 'none of these'}" for name, own in settings.items()]
    return [Section("Where the servers' settings differ", [Bullets(lines)])]


def _best(front: Front, ranking: Ranking, files: Files) -> str | None:
    """None where the points lack what a ranking needs."""
    within = f" within {_limits(ranking)}" if ranking.limits else ""
    best = front.best
    if best is None:
        passing = any(map(ranking.within_limits, front.points)) or not ranking.limits
        return None if passing else f"no point is{within}."
    return (
        f"the best{within} is {_origin(best, files)}, {best.configuration}, {best.load}"
        f"{' (partly failed)' * (best.status == 'partial')}, with {_rate(best.output_tps_per_gpu)} tokens/s per GPU "
        f"and {_rate(best.tps_per_user)} per user."
    )


def _front_table(
    front: Front, ranking: Ranking, files: Files, latencies: Sequence[tuple[str, str]], rates: bool = True
) -> Table:
    rows, best = [], front.best
    origin = "Job" if any(point.job for point in front.points) else "File"
    for point in front.points:
        row: dict[str, Line | None] = {
            origin: _origin(point, files).removeprefix("job "),
            "Deployment": point.configuration if point.topology or point.gpus or point.folder or point.server else None,
            "Load": point.load,
        }
        if rates:
            lengths, standing = (point.measured_isl, point.measured_osl), _standing(point, ranking)
            row |= {
                "Standing": Phrase(f"{standing}, best", "good") if point is best else standing,
                "Measured ISL/OSL": None if None in lengths else "/".join(f"{length:.0f}" for length in lengths),
                "Tokens/s": None if point.status == "failed" else _rate(point.output_tps),
                "Per GPU": _rate(point.output_tps_per_gpu),
                "Per user": _rate(point.tps_per_user),
            }
        rows.append(
            row | {f"{metric.upper()} {at}": words.seconds(point.latency(metric, at)) for metric, at in latencies}
        )
    return Table.of("", rows, 3 + rates)


def _standing(point: Point, ranking: Ranking) -> str:
    if point.status == "failed":
        return "FAILED"
    unknown = any(limit.value(point) is None for limit in ranking.limits)
    outside = "limit unknown" if unknown else "over limit"
    place = "front" if ranking.on_front(point) else "" if ranking.within_limits(point) else outside
    trouble = f"{point.failed:,} failed" if point.failed else "cancelled"
    return ", ".join(filter(None, (place, trouble if point.status == "partial" else "")))


def _rate(value: float | None) -> str | None:
    return None if value is None else f"{value:,.1f}"
