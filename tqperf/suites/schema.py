"""What a suite may say. pydantic checks it by these annotations."""

import os
from collections.abc import Callable, Sequence
from dataclasses import InitVar, dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, InstanceOf, WrapValidator, with_config

from tqperf.durations import STARTUP_DEADLINE_S
from tqperf.errors import suggest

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
VARIANT_SETTINGS = ("backend", "device", "config", "settings", "env", "libraries")  # all but the code under test
CYCLE_AXES = ("samples", "fields", "length", "clients")
WORKERS, PROMPTS, COPIES = LOAD_AXES = ("workers", "prompts", "copies")  # of a step, and of a profile
SWEEP_AXES = (*CYCLE_AXES, *LOAD_AXES)
USUAL_PACE = 10.0  # as when 8 workers take a minute over 1,024 prompts of 5 trajectories
COMPARING_ROUNDS = 3  # by default; an interval from one round leaves out the spread between starts
MOST_CLIENTS = 256
_LONGEST_BUDGET_S = 43_200  # the history takes a run without a status after a day for killed


def _within(low: float, high: float, rule: str = "") -> WrapValidator:
    def check(value: Any, to_number: Callable[[Any], float]) -> float:
        # pydantic would take true for 1.
        if isinstance(value, bool) or not low <= (number := to_number(value)) <= high:
            raise ValueError(rule or f"It must be from {low:,} to {high:,}.")
        return number

    return WrapValidator(check)


def _one_of(choices: Sequence[str]) -> AfterValidator:
    def choose(value: str) -> str:
        if match := next((choice for choice in choices if choice.lower() == value.lower()), None):
            return match
        raise ValueError(suggest(value, choices))

    return AfterValidator(choose)


def _pace_or_folder(value: Any) -> float | str | None:
    if value is None or (isinstance(value, str) and os.path.isdir(os.path.expanduser(value))):
        return value and os.path.abspath(os.path.expanduser(value))
    if type(value) not in (int, float) or not 1e-6 <= value <= 1e6:
        raise ValueError("It must be a positive number of trajectories a second, or a profile's folder.")
    return float(value)


def split_names(value: Any) -> Any:
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else value


# YAML reads the release 0.2 or a variable's `true` as a number and a switch, but they are text here.
Text = Annotated[str, BeforeValidator(lambda it: str(it) if isinstance(it, int | float) else it)]
Names = Annotated[list[Text], BeforeValidator(split_names)]
Clients = Annotated[int, _within(1, MOST_CLIENTS)]
Deadline = Annotated[float, _within(1e-9, 1e9, "It must be a positive number of seconds.")]
Pace = Annotated[float, _within(1e-6, 1e6, "It must be a positive number of trajectories a second.")]
_OR_EMPTY = BeforeValidator(lambda it: it or {})
_closed = with_config(ConfigDict(extra="forbid"))


@_closed
@dataclass
class Variant:
    """One configuration under test."""

    # `SimpleStorage`, `MooncakeStore`, `Yuanrong`, `RayStore`, or `Ray` for plain object transfer.
    backend: Annotated[Text, _one_of(BACKENDS)]
    device: Annotated[Text, _one_of(DEVICES)] = "cpu"  # `cpu`, `gpu` or `npu`
    transferqueue: Text | None = None  # a release, a folder or `git+URL@REF`; by default the installed one
    # The backend's section of TransferQueue's `config.yaml`, with the keys, types and defaults of the version under
    # test.
    config: Annotated[dict[str, Any], _OR_EMPTY] = field(default_factory=dict)
    # Variables for the clients and all that they start; their values are not stored.
    env: Annotated[dict[str, Text], _OR_EMPTY] = field(default_factory=dict)
    optional: bool = False  # left out with a warning where its backend cannot load
    # The other sections of that file, checked likewise, as in `{controller: {polling_mode: true}}`.
    settings: Annotated[dict[str, Any], _OR_EMPTY] = field(default_factory=dict)
    reference_of: Text | None = None  # makes this the reference of the variant named; `reference` sets it for you
    libraries: Names = field(default_factory=list)  # its own versions, each as `NAME==VERSION` or the path of a wheel


@_closed
@dataclass
class SweepAxis:
    """Repeats every scale, step or profile with one dimension set to each value."""

    # `samples`, `fields`, `length` or `clients` of the cycle; `workers` or `prompts` of a step; `copies` of a profile.
    over: Annotated[Text, _one_of(SWEEP_AXES)]
    # Two or more whole numbers.
    values: Annotated[list[Annotated[int, _within(1, 2**63)]], AfterValidator(lambda values: sorted(set(values)))]


@_closed
@dataclass
class TrainingStep:
    """The size of the scenarios rl-step and stream."""

    workers: Clients = 2  # the writing processes
    prompts: Annotated[int, _within(1, 100_000)] = 32  # which the workers share
    trajectories: Annotated[int, _within(1, 1024)] = 4  # for each prompt
    prompt_length: Annotated[int, _within(1, 2**24)] = 256  # the most tokens; lengths are log-normal, as in `rollout`
    response_length: Annotated[int, _within(1, 2**24)] = 1024  # likewise
    images: Annotated[int, _within(0, 64)] = 0  # tensors in each trajectory's `multi_modal_inputs`
    polls: Annotated[int, _within(0, 10_000)] = 4  # calls of `kv_list` during the rollout
    # The pause before each, and after a `get_meta` that found too few samples.
    poll_s: Annotated[float, _within(0, 60)] = 0.1
    pace: Pace | None = None  # the trajectories that a worker writes in a second; by default all at once
    outruns: bool = False  # in `stream`, the reader asks for batches before they are written

    def due_s(self, worker: int, trajectories: int) -> float:
        """When a worker has so many ready. The workers are staggered, so that their writes do not come together."""
        return max(0.0, trajectories - worker / self.workers) / self.pace if self.pace else 0.0


@_closed
@dataclass
class TrainingJob:
    """The job for which the servers' capacity is worked out."""

    workers: Annotated[int, _within(1, 1_000_000)] | None = None  # its size, for which the headroom is told
    # The trajectories that a worker writes in a second, or a profile's folder. By default `step.pace`, or else 10.
    pace: Annotated[float | str | None, BeforeValidator(_pace_or_folder)] = None


@dataclass(frozen=True)
class Given:
    """What a suite's values cannot tell: which of them somebody chose."""

    keys: frozenset[str] = frozenset()  # in the file or by an override
    overridden: frozenset[tuple[str, ...]] = frozenset()  # each key in its parts


@_closed
@dataclass
class Suite:
    name: Text = "suite"  # names the run; by default the file's name
    scales: Names = field(default_factory=lambda: ["small"])  # presets, or `SAMPLESxFIELDSxLENGTH`
    payloads: Names = field(default_factory=lambda: ["dense"])  # the kinds of data
    sweep: SweepAxis | None = None  # repeats the measurement along one dimension
    warmup: Annotated[int, _within(0, 100_000)] = 1  # iterations that are verified and stored, and left out of cells
    # For each scale and payload in each round. A `run` with a budget multiplies them where they are cheap: by eight at
    # `tiny`, and by two at 16 MiB.
    iterations: Annotated[int, _within(1, 100_000)] = 5
    # Fresh starts of each variant: three with several variants or a reference, and in `ab`. With a budget, those after
    # the second run only if they fit. An override asks for exactly that many, and sets the file's budget aside, with
    # the soak that it paid for.
    rounds: Annotated[int, _within(1, 10_000)] = 1
    seed: Annotated[int, _within(0, 2**63 - 1)] = 0  # decides the payloads' shapes and content
    writers: Clients = 1  # the clients that write in the cycle
    readers: Clients = 1  # and those that read
    writer_nodes: Names = field(default_factory=list)  # addresses, host names or Ray node ids
    reader_nodes: Names = field(default_factory=list)  # likewise
    deadline_s: Deadline = 300.0  # for one operation, or one step of preparing or verifying it
    # For each wait at start-up: the embedded Ray, each check of preflight, and each step of starting a variant.
    startup_deadline_s: Deadline = float(STARTUP_DEADLINE_S)
    probes: bool = True  # `false` measures totals alone, and batches and hidden retries are then unknown
    ceilings: bool = True  # measure the hardware's ceilings, and what each stage's cost goes with
    allow_fallback: bool = False  # run what the hardware gives, and label it
    check: bool = False  # end with a check of the history
    variants: dict[str, Variant] = field(default_factory=dict)  # by name; `variants.NAME=null` leaves one out
    # The most that the run takes, up to 12 hours. It adds rounds until every comparison is settled.
    budget_s: Annotated[float, _within(0, _LONGEST_BUDGET_S)] | None = None
    # The change that does not matter, as a share.
    tolerance: Annotated[float, _within(0, 0.999, "It is a share from 0 to below 1, such as 0.05 for 5%.")] = 0.05
    reference: Text | None = None  # a fixed TransferQueue that takes turns with each variant, or `auto`
    paired: bool = True  # `false` measures the variants one after another, and not in turns
    fork: bool = True  # `false` starts every process as a fresh interpreter
    trim_heap: bool = False  # every process gives back its free memory before each iteration
    hotspots: bool = False  # count the work and sample the stacks of all processes, in untimed rounds
    # How long to look for leaks and drift, in one further start of each variant.
    soak_s: Annotated[float, _within(0, _LONGEST_BUDGET_S)] | None = None
    # One or more of `cycle`, `rl-step`, `stream` and the folders of profiles. Each works with `run`, `ab`, `bisect`,
    # `tune` and the history.
    scenario: Names = field(default_factory=lambda: [CYCLE])
    step: TrainingStep = field(default_factory=TrainingStep)  # the size of `rl-step` and `stream`
    job: TrainingJob | None = None  # with it, or with a sweep over workers, a run tells the servers' capacity
    steady: bool = False  # in the cycle, keeps full garbage collections out of the timed calls, and repeats the list
    if TYPE_CHECKING:
        given: Given = Given()
    else:  # no field, so that `asdict` does not store it, while `replace` keeps it
        given: InitVar[InstanceOf[Given]] = Given()

        def __post_init__(self, given: Given) -> None:
            self.given = given
