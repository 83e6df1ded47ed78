"""A serving sweep for scripts and spreadsheets. The keys and columns are a promise.

- `status`: `failed`: no completion or no output token; it has no latencies and never ranks. `partial`: some requests
  failed, or the run was cancelled; it ranks and is marked. Otherwise `ok`.
- `output_tps_per_gpu`: Output tokens a second over all GPUs, prefill included.
- `tps_per_user`: 1 / mean TPOT. Where a tool gives no mean, the median stands in and `tps_per_user_from` is `p50`.
  NVIDIA's own mean of per-request speeds is `reported_tps_per_user`.
- `ttft_s`, `tpot_s`, `itl_s`, `e2e_s`: Each statistic that the file has, in seconds. NVIDIA's `inter_token_latency` is
  TPOT here, and its `inter_chunk_latency` is ITL.
- `ttfo_s`: AIPerf's time to the first output token. For a reasoning model, this is what genai-perf calls TTFT.
- `isl`, `osl`, `measured_isl`, `measured_osl`: Nominal lengths, and tokens over completed requests.
- `concurrency`, `request_rate`, `arrivals`: The cap and the offered rate, null if there is none. `arrivals` is `rate`,
  `unlimited` or `trace`.
- `streaming`: Null if unknown. Where it is false, only `e2e_s` is kept, since the tools then report the whole latency
  as TTFT; such a point does not rank.
- `deployment`, `folder`, `server`, `server_settings`: The deployment in words, its two sources, and the SGLang settings
  that it spells or abbreviates.
- `repeat`: The `run_number` that `vllm bench sweep` gave it.
- `within_slo`, `pareto`: Whether the point meets every limit, and whether it is on its front.

Unknown values are null. The JSON document also has `fronts[]` (with the `point_id` of the `best`), `missing[]` and
`new_points`. CSV has the same keys, with a column such as `ttft_p99_s` for each statistic.

`--format legacy` prints the blocks of NVIDIA Dynamo's `parse.py`, newest job first, with these differences:

- A job has one block for each result folder.
- TP is the known GPUs per worker, or blank.
- A failed run is `failed` and a missing value `n/a`, never 0.
- Output TPS/User is filled for every tool: NVIDIA's own figure where there is one, else 1 / TPOT.

Every format also stores the run, with `report.html`, `points.csv` and the charts. The 12 workloads with the most points
get a chart, and above 500 points the terminal shows only the summary.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from tqperf.report.document import outcome_json
from tqperf.report.render.escape import csv_bytes, inert, one_line
from tqperf.results.points import LATENCIES, Point
from tqperf.results.run import Run
from tqperf.serving.ranking import Ranking
from tqperf.serving.sweep import job_order

_RULE = "=" * 16
_LEGEND = (
    *("slurm id", "Prefill TP", "Prefill DP", "Decode TP", "Decode DP", "Frontends", "Profiler type", "ISL", "OSL"),
    *("Request rate", "Concurrencies", "Output TPS", "Output TPS/User"),
    *("Mean ITL (ms)", "Mean TTFT (ms)", "Mean TPOT (ms)"),
)
_FIRST_KEYS = dict.fromkeys(("job", "tool", "model", "workload", "topology", "gpus", "status", "pareto"))


def serving_json(run: Run, ranking: Ranking) -> dict[str, Any]:
    return {
        **outcome_json(run),
        "slo": list(map(str, ranking.limits)),
        "new_points": run.manifest.suite.get("new_points"),
        "points": _point_documents(ranking),
        "fronts": [
            {
                "model": front.model,
                "workload": front.workload,
                "pareto": [point.point_id for point in front.pareto],
                "best": front.best and front.best.point_id,
            }
            for front in ranking.fronts
        ],
        "missing": [vars(missing) for missing in ranking.sweep.missing],
    }


def points_csv(ranking: Ranking) -> bytes:
    """One row a point, with a column such as ttft_p99_s for each statistic that any point has."""
    documents = _point_documents(ranking)
    latencies = [f"{metric}_s" for metric in LATENCIES]
    plain = [key for key in documents[0] if key not in latencies]
    statistics = [(key, name) for key in latencies for name in sorted({name for row in documents for name in row[key]})]
    return csv_bytes(
        [*plain, *(f"{key.removesuffix('_s')}_{name}_s" for key, name in statistics)],
        ([*map(row.get, plain), *(row[key].get(name) for key, name in statistics)] for row in documents),
    )


def _point_documents(ranking: Ranking) -> list[dict[str, Any]]:
    return [
        _FIRST_KEYS
        | vars(point)
        | {
            "measured_at": point.measured_at and point.measured_at.isoformat(),
            "workload": front.workload,
            "topology": point.topology,
            "within_slo": ranking.within_limits(point),
            "pareto": ranking.on_front(point),
            "deployment": point.configuration,
        }
        for front in ranking.fronts
        for point in front.points
    ]


def legacy_text(ranking: Ranking) -> str:
    """The layout of Dynamo's parse.py, with a block for each workload of a job."""
    blocks = defaultdict(list)
    for front in ranking.fronts:
        for point in front.points:
            blocks[job_order(point.job), point.job_folder or point.source, point.result_folder, front.title].append(
                point
            )
    lines = [_RULE, "The following log will be reported according to this order:", "----", *_LEGEND]
    for key in sorted(blocks, key=lambda key: key[0], reverse=True):
        lines += [_RULE, *_legacy_block(key[1], blocks[key])]
    return "\n".join(lines)


def _legacy_block(folder: str, points: Sequence[Point]) -> list[str]:
    first = points[0]

    def listed(values: Iterable[float | None], factor: int = 1) -> str:
        cells = [
            "failed" if point.status == "failed" else "n/a" if value is None else f"{value * factor:.12g}"
            for point, value in zip(points, values, strict=True)
        ]
        return ", ".join(cells) if set(cells) != {"n/a"} else ""

    def role(gpus: int | None, workers: int | None) -> tuple[int | None, int | None]:
        return gpus // workers if gpus and workers and not gpus % workers else None, workers

    settings = (
        inert(one_line(folder)),
        *role(first.prefill_gpus, first.prefill_workers),
        *role(first.decode_gpus, first.decode_workers),
        first.frontends,
        first.result_folder.partition("_")[0] if first.result_folder else first.tool,
        first.isl,
        first.osl,
    )
    unrated = {"unlimited": "inf", "trace": "trace"}
    return [
        *(str(value or "") for value in settings),
        ", ".join(str(point.request_rate or unrated.get(point.arrivals or "", "n/a")) for point in points),
        ", ".join(str(point.concurrency or "n/a") for point in points),
        listed(point.output_tps for point in points),
        # The script printed NVIDIA's own figure here, and existing sheets must stay comparable.
        listed(point.reported_tps_per_user or point.tps_per_user for point in points),
        *(listed((point.latency(metric, "mean") for point in points), 1000) for metric in ("itl", "ttft", "tpot")),
    ]
