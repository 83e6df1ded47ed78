"""What the names of folders and files say of a deployment and its workload, and which parts say neither.

A file that cannot be read is a warning with its name and line, and whole records beside a damaged one are kept. Jobs
without results and planned concurrencies without one are listed. Finding no point at all exits with status 2.

Every `.json` and `.jsonl` file at any depth is identified by content as vLLM, sa-bench, SGLang, genai-perf, AIPerf,
GuideLLM or InferenceX output. It may hold one object, an array or appended objects, with comment lines between them and
commas before closing brackets. Raw request exports and hidden files are skipped, and archives are named but not
unpacked. Only known keys are copied, so hosts, ports, seeds and command lines stay out of the store.

A job is a folder named like `1003_1P_3D_20250923_040000` or `1004_4A_…`, or one that has `<id>.json` metadata or worker
logs (`<node>_decode_w0.out`), directly or in `logs/`.

- Workers: Metadata, the job's name, its logs.
- GPUs (`gpus_source`): `--gpus`; an aggregated result; workers × GPUs per worker; the file name (`ctx4_gen8`,
  `gpus_12`); nodes × GPUs per node, with a warning. Otherwise unknown.
- Nominal lengths: The result, an `isl_N_osl_N` in a file or folder name, metadata.
- Data set: A folder named `sa-bench_custom_LABEL`, the result. A file counts by its name alone, and synthetic prompts
  have no data set.
- Streaming: The result's flag. Without a flag, answers count as not streamed if AIPerf or GuideLLM has only whole
  latencies, or if there is no ITL, no median TPOT of 0.1 ms or more, and the median TTFT of answers of several tokens
  is within 1% of their whole latency.

vLLM writes neither its data set nor its lengths. Add them with `--metadata dataset_name=random random_input_len=512
random_output_len=128`; `dataset_path` and `streaming` are read too.

A file may have 256 MiB and 100 damaged records. A reading may cover 2,000,000 files in 40 levels of folders.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import Path

from tqperf.results.points import SWEEP_FOLDER, Result
from tqperf.serving.jobs import RESULT_FOLDER
from tqperf.serving.records import Record, name

Place = tuple[str, ...]  # what is left of the folders above a file, outermost first

_DATE = r"20\d\d[-_.]?[01]\d[-_.]?[0-3]\d(?:[T_ -]?\d\d[-_:]?\d\d(?:[-_:]?\d\d)?Z?)?"
_LOAD = r"(?:max[-_])?concurrency|conc|(?:req(?:uest)?[-_])?rate|qps|rps|num[-_]?prompts"
_SETTING = rf"(?:{_LOAD}|isl|osl|seed|port)[-_=]?(?:\d+(?:\.\d+)?|inf)"
_REPEAT = r"(?:run|trial|try|repeat|search_iter|build|night|day)[-_=]?\d+"
_COMMIT = r"(?=[a-f]*\d)(?=\d*[a-f])[a-f\d]{7,40}"
_PASSING = re.compile(rf"(?:^|[-_ .])(?:{_DATE}|{_SETTING}|{_REPEAT}|{_COMMIT})(?![a-z\d])", re.IGNORECASE)
# NVIDIA's tools write below artifacts/ and profile_runs/. A long number is a year, a time of day or a build.
_NO_NAME = re.compile(r"artifacts|profile_runs|\d{3,}|0\d|20\d\d-[01]\d|\d\d-\d\d-\d\d", re.IGNORECASE)
_YEAR = re.compile(r"20\d\d(?:-[01]\d)?")
_LAYOUT = re.compile(r"(?<![a-z\d])(tp|pp|dp|ep|tep|dep)[-_=]?(\d{1,4})(?!\d)", re.IGNORECASE)

# `vllm bench sweep` names a folder SERVE--key=value-key=value-BENCH--key=value…, or gives either part a name.
_SECTION = re.compile(r"(?:^|-)(SERVE|BENCH|SLA|WL)--")
_SIMPLE_VALUE = re.compile(r"(-?[\d.]+(?:e-?\d+)?|inf|True|False|None)-(.+)")
_NO_DIFFERENCE = ("host", "port", "base_url", "seed", "api_key")
_LOAD_OPTIONS = ("max_concurrency", "request_rate", "num_prompts", "num_warmups", "model")
_WORKLOAD_OPTIONS = (
    *("dataset_name", "input_len", "output_len", "random_input_len", "random_output_len", "random_prefix_len"),
    *("random_range_ratio", "sharegpt_output_len", "hf_output_len", "ignore_eos", "temperature", "top_p", "top_k"),
)


def lasting(text: str) -> str:
    """A name without its parts that tell of a time, a commit, a repeat, a load or a length."""
    return _PASSING.sub("", text).strip("-_ ")


def place_of(path: str, results: Iterable[Result]) -> Place:
    """For results that belong to no job, whose deployment is named after their folder.

    That name must be the same whichever path led to the file, and on every night. A short number may count replicas,
    so it goes only where it is the file's load, a month or a day.
    """
    loads = frozenset(f"{load:g}" for result in results for load in (result.concurrency, result.request_rate) if load)
    return _place(os.path.dirname(os.path.abspath(path)), loads)


@lru_cache(4096)
def _place(path: str, loads: frozenset[str]) -> Place:
    kept: list[str] = []
    dated = False
    for folder in Path(path).parts[1:]:
        dated = bool(_YEAR.fullmatch(folder)) or (dated and folder.isdecimal())
        is_load = len(loads) <= 2 and folder.removeprefix("c") in loads
        if SWEEP_FOLDER.match(folder):
            # The server's parameters vary a command that only the folder above stands for.
            if server := "-".join(_spelled(_sections(folder).get("SERVE", {}))):
                kept[-1:] = ["/".join((*kept[-1:], server))]
        elif not (dated or is_load or _NO_NAME.fullmatch(folder) or RESULT_FOLDER.fullmatch(folder)):
            kept.extend(filter(None, [lasting(folder)]))
    return tuple(filter(None, map(name, kept)))


def named_layout(path: str, place: Place) -> str | None:
    """Such as tp8 in a file's name, unless its folder says the same."""
    own, folder = (
        [kind.lower() + size for kind, size in _LAYOUT.findall(text)]
        for text in (os.path.basename(path), "".join(place[-1:]))
    )
    return " ".join(word for word in own if word not in folder) or None


def sweep_workload(folder: str, record: Record) -> tuple[Record, list[str]]:
    """What a sweep's parameters say of the workload: as keys that a result could have, and the rest as key=value."""
    options = {key: value for key, value in _sections(folder).get("BENCH", {}).items() if key not in _LOAD_OPTIONS}
    if options.pop("", None):  # named, so only the result has them
        options = {_key(key): str(value) for key, value in record.items() if _key(key) in _WORKLOAD_OPTIONS}
        if record.get("burstiness", 1) != 1:
            options["burstiness"] = str(record["burstiness"])
    known = {"dataset_name": options.pop("dataset_name", None) or record.get("dataset_name") or "random"}
    for key in ("input_len", "output_len") if str(known["dataset_name"]).startswith("random") else ():
        if length := options.pop(f"random_{key}", None) or options.pop(key, None):
            known[f"random_{key}"] = length
    return known, _spelled(options)


def _sections(folder: str) -> dict[str, dict[str, str]]:
    _, *parts = _SECTION.split(folder)
    return {section: _parameters(text) for section, text in zip(parts[::2], parts[1::2], strict=True)}


def _parameters(text: str) -> dict[str, str]:
    """A dash joins the pairs, and may also stand in a key or a value. A name in their place has the key ''."""
    key, *rest = text.split("=")
    if not rest:
        return {"": text}
    found = {}
    for between in rest[:-1]:
        value, following = _value_and_key(between)
        found[_key(key)], key = value, following
    return found | {_key(key): rest[-1]}


def _value_and_key(text: str) -> tuple[str, str]:
    for key in sorted((*_NO_DIFFERENCE, *_LOAD_OPTIONS, *_WORKLOAD_OPTIONS), key=len, reverse=True):
        if _key(text).endswith(f"_{key}") and text[-len(key) - 1] == "-" and not _SIMPLE_VALUE.fullmatch(text):
            return text[: -len(key) - 1], key
    if simple := _SIMPLE_VALUE.fullmatch(text):
        return simple[1], simple[2]
    value, _, key = text.rpartition("-")
    return value, key


def _key(text: str) -> str:
    return text.replace("-", "_")


def _spelled(parameters: dict[str, str]) -> list[str]:
    kept = sorted((key, value) for key, value in parameters.items() if key not in _NO_DIFFERENCE)
    return [f"{key}={value}" if key else value for key, value in kept]


def distinct_names(places: Iterable[Place], taken: Collection[str] = ()) -> dict[Place, str | None]:
    """The last folder of each, with as many above it as tell it from the others and from the `taken` names."""
    names: dict[Place, str | None] = {}
    unnamed, depth = set(places), 0
    while unnamed:
        depth += 1
        namesakes = defaultdict(list)
        for place in unnamed:
            namesakes["/".join(place[-depth:])].append(place)
        for text, alike in namesakes.items():
            for place in alike:
                if (len(alike) == 1 and text not in taken) or depth >= len(place):
                    names[place] = text or None
        unnamed -= names.keys()
    return names
