"""Reads paths into points, each with its count of GPUs, and lists what should be there and is not."""

import hashlib
import json
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from tqperf.durations import seconds_per
from tqperf.errors import InputError, suggest
from tqperf.results.points import SWEEP_FOLDER, Point, Result
from tqperf.serving.copies import Found, without_copies
from tqperf.serving.dates import Dates, stated_date
from tqperf.serving.guidellm import benchmarks_of
from tqperf.serving.inferencex import AGGREGATE, aggregate_server
from tqperf.serving.jobs import RESULT_FOLDER, ResultFile, SlurmJob, describe_job, is_metadata, survey
from tqperf.serving.paths import distinct_names, named_layout, place_of, sweep_workload
from tqperf.serving.records import Record, UnreadableRecord, count, name, ratio, read_records
from tqperf.serving.servers import Server, server_of
from tqperf.serving.tools import parse_result, without_unstreamed_latencies
from tqperf.stats.summary import grouped

_ENCODER = json.JSONEncoder(default=str, sort_keys=True)
_LENGTHS = re.compile(r"isl_?(\d{1,9})_osl_?(\d{1,9})", re.IGNORECASE)
_GPUS_OPTION = re.compile(r"(?:(.+)=)?\s*([1-9]\d{0,8})")
_ROLE_GPUS = re.compile(r"(?<![a-z])ctx_?(\d{1,9})_gen_?(\d{1,9})")
_ALL_GPUS = re.compile(r"(?<![a-z])gpus_?(\d{1,9})")


@dataclass(frozen=True, kw_only=True)
class Missing:
    """A job without any result, or the planned concurrencies that one of its result folders lacks."""

    job: str | None
    no_results: bool
    result_folder: str | None = None
    concurrencies: list[int] = field(default_factory=list)

    def __str__(self) -> str:
        planned = ", ".join(map(str, self.concurrencies))
        if self.no_results:
            return f"Job {self.job} has no results{f' (planned concurrencies: {planned})' if planned else ''}."
        place = f" in {self.result_folder}" if self.result_folder else ""
        return f"Job {self.job} has no result{place} for the planned concurrency {planned}."


@dataclass(frozen=True)
class Sweep:
    points: list[Point]
    missing: list[Missing] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # the missing results included


@dataclass(frozen=True)
class Gpus:
    total: int | None = None
    source: str | None = None
    prefill: int | None = None
    decode: int | None = None


def read_sweep(
    paths: Iterable[str | os.PathLike[str]],
    gpus: Iterable[int | str] = (),
    time_unit: str | None = None,
    date: str | None = None,
) -> Sweep:
    """Every point below `paths`.

    Each of `gpus` is a GPU count for all points, or `JOB=COUNT` or `FOLDER=COUNT` for some. `time_unit` is that of
    latencies for which a file names none, and `date` that of results for which nothing gives one.
    """
    option, unit_s = GpuOption(gpus), time_unit and seconds_per(time_unit)
    if time_unit and not unit_s:
        raise InputError(f"--time-unit takes s, ms, us or ns, not {time_unit!r}.")
    surveyed = survey(paths)
    warnings, jobs = surveyed.warnings, surveyed.jobs
    read = [one for file in surveyed.files for one in _results(file, unit_s or None, jobs, warnings)]
    found = without_copies(read, warnings)
    dates = Dates({one.file.path for one in found if not one.measured_at}, date)
    loose = grouped((one for one in found if not one.file.job.id and not one.is_described), lambda one: one.file.path)
    places = {path: place_of(path, [one.result for one in own]) for path, own in loose.items()}
    folders = distinct_names(places.values())
    points = []
    repeats: Counter[str] = Counter()
    for one in found:
        folder = None
        if (place := places.get(one.file.path)) is not None and not one.is_described:
            folder = folders[place]
            if not one.server.name:
                one.server = Server(named_layout(one.file.path, place))
        repeats[one.identity] += 1
        counted = option.count(one.file, folder, one.server, warnings)
        points.append(_point(one, counted, folder, dates, f"{one.identity}-{repeats[one.identity]}"))
    missing = list(_missing(jobs, points))
    warnings = list(dict.fromkeys([*warnings, *map(str, missing)]))
    if not points:
        tools = "vLLM, sa-bench, SGLang, genai-perf, AIPerf, GuideLLM or InferenceX"
        raise InputError(" ".join([f"No {tools} result was found.", *warnings[:10]]))
    option.check_used({job.id for job in jobs} | {point.job or point.folder for point in points})
    return Sweep(sorted(points, key=_order), missing, warnings)


def _results(file: ResultFile, unit_s: float | None, jobs: list[SlurmJob], warnings: list[str]) -> Iterator[Found]:
    foreign, recognised = [], False
    before = len(warnings)
    records = ((line, part) for line, whole in read_records(file.path, warnings) for part in benchmarks_of(whole))
    for line, record in records:
        try:
            result = parse_result(record)
        except UnreadableRecord as error:
            warnings.append(f"{file.path}, line {line}: a record is left out, since {error}.")
            continue
        if result:
            yield _found(file, line, record, result, unit_s, warnings)
        elif is_metadata(record):
            if not file.job.id:
                jobs.append(describe_job(os.path.basename(file.path).partition(".")[0], [], record))
        elif "experiments" not in record:  # genai-perf's raw export, under whatever name it was given
            foreign.append(line)
            continue
        recognised = True
    # Jobs keep other JSON beside their logs, such as each node's settings.
    expected = recognised or file.named or not file.job.id or any(map(RESULT_FOLDER.match, file.folders))
    if expected and (foreign or (not recognised and len(warnings) == before)):
        more = f" The same goes for {len(foreign) - 1:,} more." if len(foreign) > 1 else ""
        warnings.append(f"{file.path}, line {[*foreign, 1][0]}: this is not a result of a known tool.{more}")


def _found(
    file: ResultFile, line: int, record: Record, result: Result, unit_s: float | None, warnings: list[str]
) -> Found:
    identity, measured_at = _identity(file, result), result.measured_at
    if result.assumed_unit and unit_s:
        result = parse_result(record, unit_s) or result
    if sweep_folder := next(filter(SWEEP_FOLDER.match, file.folders[:2]), None):
        known, others = sweep_workload(sweep_folder, record)
        result = parse_result(record | known, unit_s) or result
        result = replace(result, dataset=name(", ".join(filter(None, (result.dataset, *others)))))
    try:
        measured_at = measured_at or stated_date(record)
    except ValueError as error:
        warnings.append(f"{file.path}, line {line}: its date is passed over, since {error}")
    is_aggregate = result.tool == AGGREGATE
    server = aggregate_server(record) if is_aggregate else server_of(record)
    number = record.get("run_number")
    # Outside a sweep's own files, text is a user's metadata, such as the number of a CI run.
    is_users = isinstance(number, str) and not os.path.basename(file.path).startswith(("run=", "summary"))
    repeat = None if is_users else count(number)
    return Found(file, line, without_unstreamed_latencies(result), identity, server, measured_at, repeat, is_aggregate)


def _identity(file: ResultFile, result: Result) -> str:
    """Stores hold this hash, so its inputs are fixed. None depends on where the job lies or on options.

    `result` is the record as its tool wrote it, with any false TTFT.
    """
    values = (result.model, result.measured_at, result.concurrency, result.request_rate, result.completed)
    text = _ENCODER.encode([file.job.id, *values, result.duration_s, result.output_tps, result.ttft_s])
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _dated(found: Found, dates: Dates) -> tuple[datetime | None, str | None]:
    if found.measured_at:
        return found.measured_at, "result"
    if found.file.job.started_at:
        return found.file.job.started_at, "job"
    return dates.of(found.file.path)


def _point(found: Found, gpus: Gpus, own_folder: str | None, dates: Dates, point_id: str) -> Point:
    file, job, result = found.file, found.file.job, found.result
    measured_at, date_source = _dated(found, dates)
    folder = next(filter(None, map(RESULT_FOLDER.fullmatch, file.folders)), None)
    label = name(folder["label"]) if folder else None
    named = next(filter(None, map(_LENGTHS.search, (os.path.basename(file.path), *file.folders))), None)
    # A job's planned lengths belong to its synthetic runs only.
    isl, osl = map(int, named.groups()) if named else (None, None) if label or result.dataset else (job.isl, job.osl)
    failed = result.status == "failed"
    basis = next((statistic for statistic in ("mean", "p50") if result.tpot_s.get(statistic)), None)
    is_sa_bench = result.tool == "vllm" and folder and folder["profiler"].lower() == "sa-bench"
    placed: dict[str, Any] = {
        "tool": "sa-bench" if is_sa_bench else result.tool,
        "isl": result.isl or isl,
        "osl": result.osl or osl,
        "dataset": label or result.dataset,
        "measured_at": measured_at,
    }
    return Point(
        **vars(result) | placed,
        point_id=point_id,
        source=name(file.path) or "",
        line=found.line,
        job=job.id,
        job_folder=job.folder,
        result_folder=name(folder[0]) if folder else None,
        folder=own_folder,
        prefill_workers=job.workers.get("prefill", 0) if job.workers else None,
        decode_workers=job.workers.get("decode", 0) if job.workers else None,
        agg_workers=job.workers.get("agg", 0) if job.workers else None,
        frontends=job.frontends,
        gpu_type=job.gpu_type,
        gpus=gpus.total,
        gpus_source=gpus.source,
        prefill_gpus=gpus.prefill,
        decode_gpus=gpus.decode,
        output_tps_per_gpu=None if failed else ratio(result.output_tps, gpus.total),
        tps_per_user=ratio(1, result.tpot_s[basis]) if basis else None,
        tps_per_user_from=basis,
        server=found.server.name,
        server_settings=found.server.settings,
        repeat=found.repeat,
        date_source=date_source,
    )


def _missing(jobs: Sequence[SlurmJob], points: Sequence[Point]) -> Iterator[Missing]:
    measured: dict[str | None, dict[str | None, set[int | None]]] = defaultdict(lambda: defaultdict(set))
    for point in points:
        measured[point.job][point.result_folder].add(point.concurrency)
    for job in jobs:
        if job.id not in measured:
            yield Missing(job=job.id, no_results=True, concurrencies=list(job.concurrencies))
            continue
        for folder, concurrencies in measured[job.id].items():
            if lacking := [planned for planned in job.concurrencies if planned not in concurrencies]:
                yield Missing(job=job.id, no_results=False, result_folder=folder, concurrencies=lacking)


def job_order(job: str | None) -> tuple[int, str]:
    """Sorts job ids as numbers."""
    return len(job or ""), job or ""


def _order(point: Point) -> tuple[object, ...]:
    unlimited = float("inf")
    workload = (point.model or "", point.isl or 0, point.osl or 0, point.dataset or "")
    deployment = job_order(point.job), point.folder or "", point.server or ""
    return (*workload, deployment, point.concurrency or unlimited, point.request_rate or unlimited)


class GpuOption:
    """What `--gpus` says: a count for all points, and counts for jobs and folders."""

    def __init__(self, options: Iterable[int | str]) -> None:
        self._counts: dict[str | None, int] = {}
        self._used: set[str] = set()
        for option in options:
            if not (match := _GPUS_OPTION.fullmatch(str(option).strip())):
                raise InputError(
                    f"--gpus takes a count such as 8, or a job's or a folder's, such as 1008=8, not {option!r}."
                )
            self._counts[match[1] and match[1].strip()] = int(match[2])

    def count(self, file: ResultFile, folder: str | None, server: Server, warnings: list[str]) -> Gpus:
        counts = _gpu_counts(file.job, os.path.basename(file.path))
        if server.gpus and server.gpus < 2**40:
            counts = [Gpus(server.gpus, "result", server.prefill_gpus, server.decode_gpus)]
        best = counts[0] if counts else Gpus()
        if given := self._given(file, folder, server):
            return replace(best if best.total == given else Gpus(given), source="option")
        if best.source == "nodes":
            warnings.append(
                f"Job {file.job.id}: {best.total} GPUs is all that its nodes have. If it used fewer, give --gpus."
            )
        warnings.extend(
            f"Job {file.job.id}: its metadata gives {best.total} GPUs, which is used, "
            f"but a file name says {other.total}."
            for other in counts
            if other.source == "file name" and other.total != best.total
        )
        return best

    def check_used(self, known: Collection[str | None]) -> None:
        """`known` has the jobs, those without results too, and the deployments' folders."""
        for key in self._counts:
            if key and key not in self._used and key not in known:
                hint = suggest(key, sorted(filter(None, known))[-20:])
                raise InputError(f"--gpus names the job or folder {key!r}, which was not found. {hint}")

    def _given(self, file: ResultFile, folder: str | None, server: Server) -> int | None:
        """The job's count, or else the nearest folder's, or that for a word in the server's name."""
        nearness = {key: near for key in self._counts if key and (near := _nearness(key, file, folder, server))}
        self._used.update(nearness)
        return self._counts.get(max(nearness, key=nearness.__getitem__, default=None))


def _nearness(key: str, file: ResultFile, folder: str | None, server: Server) -> tuple[float, int] | None:
    """How deep the folder that `key` names lies on the way to the file, and how fully it is named."""
    if key == file.job.id:
        return math.inf, 0
    if file.job.id and key.isdecimal():  # another job's number, which a folder of one load may share
        return None
    above, named = Path(os.path.abspath(file.path)).parent.parts, Path(os.path.expanduser(key)).parts
    for depth in range(len(above), 0, -1):
        if named and above[:depth][-len(named) :] == named:
            return depth, len(named)
    whole = Path(os.path.abspath(os.path.expanduser(key))).parts
    if above[: len(whole)] == whole:
        return len(whole), len(whole)
    # A sweep's folder also names the load, so one parameter of its server stands for it.
    is_parameter = "=" in key and f"-{key}-" in f"-{(folder or '').rpartition('/')[2]}-"
    if key == folder or is_parameter:
        return len(above), 0
    return (0, len(key)) if f" {key.casefold()} " in f" {server.name or ''} ".casefold() else None


def _gpu_counts(job: SlurmJob, file_name: str) -> list[Gpus]:
    """Every GPU count that can be had, the most trustworthy first."""
    found = []
    active = {role: workers for role, workers in job.workers.items() if workers}
    if active and all(role in job.gpus_per_worker for role in active):
        each = {role: workers * job.gpus_per_worker[role] for role, workers in active.items()}
        found.append(Gpus(sum(each.values()), "workers", each.get("prefill"), each.get("decode")))
    roles, total = _ROLE_GPUS.search(file_name.lower()), _ALL_GPUS.search(file_name.lower())
    prefill, decode = map(int, roles.groups()) if roles else (0, 0)
    found.append(Gpus(int(total[1]) if total else prefill + decode, "file name", prefill or None, decode or None))
    found.append(Gpus((job.nodes or 0) * (job.gpus_per_node or 0), "nodes"))
    return [gpus for gpus in found if gpus.total and gpus.total < 2**40]
