"""Finds the Slurm jobs and result files below the user's paths, and what files and folders say of the deployment."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from tqperf.errors import InputError
from tqperf.serving.records import Record, count, dig, moment, name, read_records

ROLES = ("prefill", "decode", "agg")
JOB_FOLDER = re.compile(
    r"(?P<id>\d+)_(?:(?P<prefill>\d{1,9})P_(?P<decode>\d{1,9})D|(?P<agg>\d{1,9})A)(?:_(?P<time>\d{8}_\d{6}))?",
    re.IGNORECASE,
)
RESULT_FOLDER = re.compile(
    r"(?P<profiler>vllm|sglang|gap|aiperf|sa-bench)_(?:isl_\d+_osl_\d+.*|custom_(?P<label>.+))", re.IGNORECASE
)
WORKER_LOG = re.compile(r"(?P<node>.+)_(?P<role>prefill|decode|agg)_w(?P<worker>\d+)\.out")
_FRONTEND_LOG = re.compile(r".+_frontend_\d+\.out")

MAX_ENTRIES = 2_000_000
MAX_DEPTH = 40
_LEVELS_UP = 4  # from a load's subfolder, through its result folder and logs/, to the job
_RAW_EXPORTS = ("inputs.json", "profile_export.json", "profile_export.jsonl", "profile_export_raw.jsonl")
_ARCHIVES = (".tar", ".tgz", ".gz", ".zip", ".zst", ".xz", ".bz2", ".7z")
_METADATA_FILE = re.compile(r"\d+\.json")


@dataclass(frozen=True, kw_only=True)
class SlurmJob:
    id: str | None = None  # None stands for loose files
    folder: str | None = None
    started_at: datetime | None = None
    workers: dict[str, int] = field(default_factory=dict)  # by role
    gpus_per_worker: dict[str, int] = field(default_factory=dict)
    nodes: int | None = None
    gpus_per_node: int | None = None
    gpu_type: str | None = None
    frontends: int | None = None
    isl: int | None = None
    osl: int | None = None
    concurrencies: tuple[int, ...] = ()  # as planned


def is_metadata(record: Record) -> bool:
    return "version" in record and any(isinstance(record.get(key), dict) for key in ("run_metadata", "resources"))


def describe_job(folder: str, file_names: Iterable[str], metadata: Record) -> SlurmJob:
    """Metadata outranks the folder's name, which outranks the logs: a worker that never started leaves none."""
    named = JOB_FOLDER.match(folder)
    resources = dig(metadata, "resources", "run_metadata")
    plan = dig(metadata, "benchmark", "profiler_metadata")
    names = list(file_names)
    logs = [match for match in map(WORKER_LOG.fullmatch, names) if match]
    logged = defaultdict(set)
    for log in logs:
        logged[log["role"]].add(log["worker"])
    # Version 1.0 writes counts for the roles of both modes.
    roles = {"aggregated": ("agg",), "disaggregated": ("prefill", "decode")}.get(str(dig(resources, "mode")), ROLES)

    def by_role(key: str) -> dict[str, int]:
        return {role: value for role in roles if (value := count(dig(resources, key.format(role))))}

    from_name = {role: int(named[role]) for role in ROLES if named and named[role]}
    stated_id = dig(metadata, "job_id", "run_metadata.slurm_job_id")
    planned = plan.get("concurrencies") if isinstance(plan, dict) else None
    return SlurmJob(
        id=named["id"] if named else name(folder if folder.isdecimal() or not stated_id else str(stated_id)),
        folder=name(folder),
        started_at=moment((named and named["time"]) or dig(metadata, "generated_at", "run_metadata.run_date")),
        workers=by_role("{}_workers") or from_name or {role: len(workers) for role, workers in logged.items()},
        gpus_per_worker=by_role("gpus_per_{}"),
        nodes=sum(by_role("{}_nodes").values()) or len({log["node"] for log in logs}) or None,
        gpus_per_node=count(dig(resources, "gpus_per_node")),
        gpu_type=name(dig(resources, "gpu_type")),
        frontends=sum(bool(_FRONTEND_LOG.fullmatch(file_name)) for file_name in names) or None,
        isl=count(dig(plan, "isl")) or None,
        osl=count(dig(plan, "osl")) or None,
        concurrencies=tuple(map(int, re.findall(r"\d{1,9}", str(planned)))),
    )


@dataclass(frozen=True)
class ResultFile:
    path: str
    job: SlurmJob
    folders: tuple[str, ...]  # the names of the folders above it, nearest first, up to its job
    named: bool = False  # given by the user


@dataclass
class Survey:
    files: list[ResultFile] = field(default_factory=list)
    jobs: list[SlurmJob] = field(default_factory=list)  # those that were read whole
    warnings: list[str] = field(default_factory=list)
    _seen: set[tuple[int, int]] = field(default_factory=set)
    _enclosing: dict[str, SlurmJob | None] = field(
        default_factory=dict
    )  # a shell's pattern names thousands of siblings
    _entries: int = 0

    def add(self, path: str) -> None:
        is_folder = os.path.isdir(path)
        if not is_folder and not os.path.isfile(path):
            self.warnings.append(f"{path} is not a file or a folder.")
            return
        job, folders = self._surroundings(os.path.abspath(path))
        if is_folder:
            self._walk(path, job, folders, 0)
        elif self._first_visit(path):
            self.files.append(ResultFile(path, job, folders, named=True))

    def _surroundings(self, path: str) -> tuple[SlurmJob, tuple[str, ...]]:
        """The job that `path` lies in, so that a part of a job gives the same points as the whole."""
        folders: list[str] = []
        for _ in range(_LEVELS_UP):
            path = os.path.dirname(path)
            if path not in self._enclosing and os.path.basename(path)[:1].isdecimal():
                self._enclosing[path] = self._job(path, _names(path), [])
            if job := self._enclosing.get(path):
                return job, tuple(folders)
            folders.append(os.path.basename(path))
        return SlurmJob(), tuple(folders)

    def _walk(self, path: str, job: SlurmJob, above: tuple[str, ...], depth: int) -> None:
        if not self._first_visit(path):
            return
        try:
            entries = sorted(os.scandir(path), key=lambda entry: entry.name)
        except OSError as error:
            self.warnings.append(f"{path} is left out: {error.strerror}.")
            return
        self._entries += len(entries)
        if self._entries > MAX_ENTRIES or depth > MAX_DEPTH:
            raise InputError(f"At {path}, the limit of {MAX_ENTRIES:,} files or {MAX_DEPTH} levels is passed.")
        own = os.path.basename(os.path.abspath(path))
        names = [entry.name for entry in entries]
        found = self._job(path, names, self.warnings) if not job.id or JOB_FOLDER.match(own) else None
        if found:
            self.jobs.append(found)
        job, folders = (found, ()) if found else (job, (own, *above))
        for entry in entries:
            lower = entry.name.lower()
            # AIPerf repeats each phase of a run, its warm-up too, below phases/.
            if lower.startswith(".") or lower in _RAW_EXPORTS or (lower == "phases" and "phase_manifest.json" in names):
                continue
            if os.path.isdir(entry.path):
                self._walk(entry.path, job, folders, depth + 1)
            elif lower.endswith((".json", ".jsonl")):
                if not os.path.isfile(entry.path):
                    self.warnings.append(f"{entry.path} is left out: it is a broken link or not a plain file.")
                elif self._first_visit(entry.path):
                    self.files.append(ResultFile(entry.path, job, folders))
            elif lower.endswith(_ARCHIVES) and not job.id:
                self.warnings.append(f"{entry.path} is an archive. Unpack it to have it read.")

    def _job(self, path: str, names: list[str], warnings: list[str]) -> SlurmJob | None:
        folder = os.path.basename(os.path.abspath(path))
        metadata = [
            record
            for name in filter(_METADATA_FILE.fullmatch, names)
            if (folder.startswith(name[:-5]) or not folder[:1].isdecimal()) and os.path.isfile(f"{path}/{name}")
            for _, record in read_records(os.path.join(path, name), warnings if JOB_FOLDER.match(folder) else [])
            if is_metadata(record)
        ]
        inside = [*names, *(_names(os.path.join(path, "logs")) if "logs" in names else [])]
        has_logs = any(map(WORKER_LOG.fullmatch, inside))
        # A bare number is also how people name a folder of one load, or of one day's jobs.
        numbered = folder.isdecimal() and (not names or "log.out" in inside or any(map(RESULT_FOLDER.match, inside)))
        if JOB_FOLDER.match(folder) or numbered or len(metadata) == 1 or (has_logs and not _holds_jobs(path, names)):
            return describe_job(folder, inside, metadata[0] if len(metadata) == 1 else {})
        return None

    def _first_visit(self, path: str) -> bool:
        """Overlapping paths and symbolic links must neither double a point nor loop."""
        status = os.stat(path)
        size = len(self._seen)
        self._seen.add((status.st_dev, status.st_ino))
        return len(self._seen) > size


def survey(paths: Iterable[str | os.PathLike[str]]) -> Survey:
    found = Survey()
    for path in paths:
        found.add(os.path.expanduser(path))
    return found


def _holds_jobs(path: str, names: list[str]) -> bool:
    """Whether logs/ is a folder of jobs, as it often is, and not one job's own."""
    return any(JOB_FOLDER.match(name) or name.isdecimal() for name in (*names, *_names(os.path.join(path, "logs"))))


def _names(path: str) -> list[str]:
    try:
        return os.listdir(path)
    except OSError:
        return []
