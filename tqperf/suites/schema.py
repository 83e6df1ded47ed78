"""What a suite may say. OmegaConf checks the types; it needs these classes to be mutable."""

from dataclasses import dataclass, field
from typing import Any

from omegaconf import MISSING

from tqperf.durations import STARTUP_DEADLINE_S

BACKENDS = ("SimpleStorage", "MooncakeStore", "Yuanrong", "RayStore", "Ray")
DEVICES = ("cpu", "gpu", "npu")
PAYLOAD_KINDS = ("dense", "jagged", "nontensor", "mixed", "rollout", "multimodal")
CYCLE, RL_STEP, STREAM = SCENARIOS = ("cycle", "rl-step", "stream")
ITEM_BYTES = {
    "float64": 8,
    "float32": 4,
    "float16": 2,
    "bfloat16": 2,
    "int64": 8,
    "int32": 4,
    "int16": 2,
    "int8": 1,
    "uint8": 1,
    "bool": 1,
}
INSTALLED = "installed"  # as a source of TransferQueue
SWEEP_AXES = ("samples", "fields", "length", "clients")


@dataclass
class Variant:
    """One configuration under test."""

    backend: str = MISSING
    device: str = "cpu"
    transferqueue: str | None = None  # a release, a folder or git+URL@REF; by default the installed one
    config: dict[str, Any] = field(default_factory=dict)  # the backend's own keys in TransferQueue's config
    env: dict[str, str] = field(default_factory=dict)  # for every process of the variant
    optional: bool = False  # left out with a warning, where its backend cannot load
    settings: dict[str, Any] = field(default_factory=dict)  # the sections of TransferQueue's config outside `backend`
    reference_of: str | None = None  # the variant for which this one is the yardstick


@dataclass
class SweepAxis:
    """Repeats every scale with one dimension set to each value."""

    over: str = MISSING
    values: list[int] = MISSING


@dataclass
class Step:
    """The size of the scenarios rl-step and stream."""

    workers: int = 2
    prompts: int = 32
    trajectories: int = 4  # for each prompt
    prompt_length: int = 256  # in tokens, at most
    response_length: int = 1024
    images: int = 0  # in each trajectory
    polls: int = 4  # calls of kv_list during the rollout
    poll_s: float = 0.1  # before each


@dataclass
class Suite:
    name: str = "suite"
    scales: list[str] = field(default_factory=lambda: ["small"])
    payloads: list[str] = field(default_factory=lambda: ["dense"])
    sweep: SweepAxis | None = None
    warmup: int = 1
    iterations: int = 5
    rounds: int = 1
    seed: int = 0
    writers: int = 1
    readers: int = 1
    writer_nodes: list[str] = field(default_factory=list)  # addresses, host names or Ray node ids
    reader_nodes: list[str] = field(default_factory=list)
    deadline_s: float = 300  # for one operation
    startup_deadline_s: float = STARTUP_DEADLINE_S  # for each wait at start-up
    probes: bool = True
    ceilings: bool = True
    allow_fallback: bool = False
    check: bool = False  # end with a check of the history
    variants: dict[str, Variant] = field(default_factory=dict)
    budget_s: float | None = None  # go on measuring for up to this long, until every comparison is settled
    tolerance: float = 0.05  # the change that does not matter, as a share
    reference: str | None = None  # a fixed TransferQueue that takes turns with each variant, or `auto`
    paired: bool = True  # the variants are alive together and take turns
    fork: bool = True  # processes are forked from one that has imported torch
    trim_heap: bool = False  # every process gives back its free memory before each iteration
    hotspots: bool = False  # end with iterations that are not timed, in which every process's stacks are sampled
    scenario: list[str] = field(default_factory=lambda: [CYCLE])  # shipped ones, and folders of profiles
    step: Step = field(default_factory=Step)
