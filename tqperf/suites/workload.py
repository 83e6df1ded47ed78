"""What a suite measures: each combination of scale, payload and client count.

A scale is `SAMPLESxFIELDSxLENGTH`, or one of these presets:

- `tiny`. Samples × fields × length: 64 × 4 × 1,024. Dense float32: 1 MiB.
- `small`. Samples × fields × length: 1,024 × 9 × 8,192. Dense float32: 288 MiB.
- `medium`. Samples × fields × length: 4,096 × 15 × 32,768. Dense float32: 7.5 GiB.
- `large`. Samples × fields × length: 8,192 × 18 × 100,000. Dense float32: 54.9 GiB.

Limits: 50 million values (samples × fields), 10,000 fields, 256 writers and 256 readers, and a suite file of 1 MB.
Memory runs out sooner.

A sweep over `samples`, `fields`, `length` or `clients` repeats each scale of the cycle with that dimension set to each
value, so the payload grows with it. To vary the field count at one size, list the scales instead:
`scales=[256x1x32768,256x8x4096,256x32x1024]`.

A sweep over `workers` or `prompts` repeats `rl-step` and `stream`, under labels such as `rl-step/workers=4`. Along
`workers`, each keeps its number of prompts. A sweep over `copies` plays a profile so many times at once, each with
processes and partitions of its own. A step may have 200,000 trajectories.
"""

import re
from dataclasses import dataclass, replace
from pathlib import PurePath

from tqperf.errors import InputError, suggest
from tqperf.suites.schema import (
    CYCLE,
    CYCLE_AXES,
    ITEM_BYTES,
    LOAD_AXES,
    PAYLOAD_KINDS,
    PROMPTS,
    SCENARIOS,
    WORKERS,
    Suite,
    TrainingStep,
)

PRESETS = {
    "tiny": (64, 4, 1024),
    "small": (1024, 9, 8192),
    "medium": (4096, 15, 32768),
    "large": (8192, 18, 100000),
}
# Past these, describing the payload alone would take minutes.
MOST_VALUES = 50_000_000
MOST_FIELDS = 10_000
MOST_LENGTH = 2**36


@dataclass(frozen=True)
class Workload:
    scale: str  # the label in results
    samples: int
    fields: int
    length: int
    payload: str = "dense"  # a kind, or KIND-DTYPE
    writers: int = 1
    readers: int = 1
    fresh_partitions: bool = False  # each iteration has its own, and the list asks for all, as verl's trainer does

    @property
    def kind(self) -> str:
        return self.payload.partition("-")[0]

    @property
    def has_tensors(self) -> bool:
        """As columns. Only those go to an accelerator."""
        return self.kind not in ("nontensor", "multimodal")

    @property
    def dtype(self) -> str:
        return self.payload.partition("-")[2] or "float32"


def workloads(suite: Suite) -> list[Workload]:
    """Those of the cycle."""
    found, sweep = [], suite.sweep if suite.sweep and suite.sweep.over in CYCLE_AXES else None
    for payload in map(_payload, suite.payloads if CYCLE in suite.scenario else ()):
        for scale in suite.scales:
            base = Workload(*_scale(scale), payload, suite.writers, suite.readers)
            points = [_swept(base, sweep.over, value) for value in sweep.values] if sweep else [base]
            found += [_labelled(_checked(point)) for point in points]
    return list(dict.fromkeys(found))


def steps(scenario: str, suite: Suite) -> dict[str, TrainingStep]:
    """The sizes of `rl-step` or `stream`, by their labels. Along a sweep over workers, each has as many prompts."""
    step, over = suite.step, suite.sweep and suite.sweep.over
    if not suite.sweep or over not in (WORKERS, PROMPTS):
        return {scenario: step}

    def sized(value: int) -> TrainingStep:
        if over == PROMPTS:
            return replace(step, prompts=value)
        return replace(step, workers=value, prompts=step.prompts // step.workers * value)

    return {load_label(scenario, suite.sweep.over, value): sized(value) for value in suite.sweep.values}


def is_under_load(suite: Suite) -> bool:
    """Whether its run tells how busy the servers are."""
    return bool(suite.job or (suite.sweep and suite.sweep.over in LOAD_AXES))


def load_label(name: str, axis: str, value: int) -> str:
    return f"{name}/{axis}={value}"


def split_load_label(scale: str) -> tuple[str, int]:
    """The scenario's own label and the load, which is 0 outside a sweep of it."""
    match = re.fullmatch(rf"(.*)/(?:{'|'.join(LOAD_AXES)})=(\d+)", scale)
    return (match[1], int(match[2])) if match else (scale, 0)


def with_fresh_partitions(work: Workload) -> Workload:
    return replace(work, scale=f"{work.scale}/fresh partitions", fresh_partitions=True)


def _scale(text: str) -> tuple[str, int, int, int]:
    name = text.strip().lower()
    if name in PRESETS:
        return name, *PRESETS[name]
    match = re.fullmatch(r"(\d{1,18})\s*[x×]\s*(\d{1,18})\s*[x×]\s*(\d{1,18})", name)
    if not match:
        raise InputError(
            f"Unknown scale '{text}'. {suggest(name, PRESETS)} Or give SAMPLESxFIELDSxLENGTH, as in 256x4x4096."
        )
    samples, fields, length = map(int, match.groups())
    return f"{samples}x{fields}x{length}", samples, fields, length


def _payload(text: str) -> str:
    kind, _, dtype = text.strip().lower().partition("-")
    if kind not in PAYLOAD_KINDS:
        hint = f"Did you mean 'dense-{kind}'?" if kind in ITEM_BYTES else suggest(kind, PAYLOAD_KINDS)
        raise InputError(f"Unknown payload '{text}'. {hint}")
    if dtype and kind in ("nontensor", "rollout"):
        raise InputError(f"The payload '{kind}' takes no dtype, so '{text}' means nothing. Use '{kind}'.")
    if dtype and dtype not in ITEM_BYTES:
        raise InputError(f"Unknown dtype in the payload '{text}'. {suggest(dtype, ITEM_BYTES)}")
    return kind if dtype in ("", "float32") else f"{kind}-{dtype}"


def _swept(base: Workload, axis: str, value: int) -> Workload:
    if axis == "clients":
        return replace(base, writers=value, readers=value)
    size = {"samples": base.samples, "fields": base.fields, "length": base.length} | {axis: value}
    samples, fields, length = size.values()
    return replace(base, scale=f"{samples}x{fields}x{length}", samples=samples, fields=fields, length=length)


def _checked(work: Workload) -> Workload:
    if min(work.samples, work.fields, work.length) < 1:
        raise InputError(f"The scale {work.scale} is empty: samples, fields and length must each be 1 or more.")
    if work.samples * work.fields > MOST_VALUES or work.fields > MOST_FIELDS or work.length > MOST_LENGTH:
        raise InputError(
            f"The scale {work.scale} is past the limits of {MOST_VALUES:,} values (samples times fields), "
            f"{MOST_FIELDS:,} fields and a length of {MOST_LENGTH:,}."
        )
    return work


def _labelled(work: Workload) -> Workload:
    alone = work.writers == work.readers == 1
    return work if alone else replace(work, scale=f"{work.scale}/{work.writers}w{work.readers}r")


def scenario_label(scenario: str) -> str:
    """What stands in the place of a scale."""
    return scenario if scenario in SCENARIOS else f"profile {PurePath(scenario).name}"


def scale_label(scale: str, payload: str) -> str:
    """Both in one name, for the old script's files, which have no column for the payload."""
    return scale if payload == "dense" else f"{scale} ({payload})"
