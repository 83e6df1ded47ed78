"""The calls of one step, who makes them and in which order. A script holds shapes and no data."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tqperf.bench.payloads.layout import Field
from tqperf.probe.operation import Operation
from tqperf.probe.stages import call_kind
from tqperf.suites.workload import Workload

TRAINER = -1  # the reader; the writers count from 0
PARTITION = "train"  # of the shipped scripts
KEYLESS = "#"  # begins the name of a sample that TransferQueue knows by its index alone
_WITH_META = ("get_data", "put", "clear_samples", "set_custom_meta", "kv_retrieve_keys")


@dataclass(frozen=True, kw_only=True)
class ScriptCall:
    function: str  # of the package, or `client.` and a method
    partition: str | None
    samples: Sequence[str] = ()
    written: Sequence[Field] = ()
    wanted: Sequence[str] = ()  # the fields that it reads or asks about
    tags: Sequence[Mapping[str, Any]] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # further arguments
    after: Sequence[int] = ()  # the calls of its part that must have ended
    delay_s: float = 0  # after those
    meta_of: int | None = None  # the call of its part whose result it passes on, in place of `samples`
    inserts: bool = False  # it makes samples without keys
    checks_tags: bool = False  # of the samples that `get_meta` returns, which therefore have no keys
    answer: bool | None = None  # what it must return
    retry_s: float | None = None  # a `get_meta` that finds too few samples is made again after this long
    of_tags_alone: bool = False  # it clears keys that have no fields

    @property
    def bare(self) -> str:
        """The function without its owner and its `async_`."""
        return self.function.rpartition(".")[2].removeprefix("async_")

    @property
    def needs_meta(self) -> bool:
        """Whether it takes the metadata of samples that exist."""
        return self.bare in _WITH_META and self.meta_of is None and not self.inserts

    @property
    def kind(self) -> str:
        return call_kind(self.function, tags_only=self.bare in ("kv_put", "kv_batch_put") and not self.written)

    def with_fresh_keys(self, stamp: str) -> "ScriptCall":
        return replace(self, samples=[each if each.startswith(KEYLESS) else each + stamp for each in self.samples])

    def in_copy(self, copy: int) -> "ScriptCall":
        """On samples and a partition of that copy's own."""
        partition, options = self.partition and f"{self.partition}_copy_{copy}", dict(self.options)
        if "sampling_config" in options:
            options["sampling_config"] = options["sampling_config"] | {"partition_id": partition}
        samples = [f"{each}_copy_{copy}" for each in self.samples]
        return replace(self, partition=partition, samples=samples, options=options)


def step_call(function: str, samples: Sequence[str] = (), **more: Any) -> ScriptCall:
    return ScriptCall(function=function, partition=PARTITION, samples=samples, **more)


def in_a_row(*calls: ScriptCall) -> Sequence[ScriptCall]:
    return [replace(call, after=range(number)[-1:]) for number, call in enumerate(calls)]


Phase = Mapping[int, Sequence[ScriptCall]]  # each process's part; they start together, once the phase before has ended


@dataclass(frozen=True)
class Script:
    phases: Sequence[Phase]
    warnings: Sequence[str] = ()
    untimed: int = 0  # the first phases, which only provide what later ones need

    def calls(self) -> Iterator[ScriptCall]:
        return (call for phase in self.phases for part in phase.values() for call in part)

    @property
    def processes(self) -> int:
        return 1 + max(process for phase in self.phases for process in phase) - TRAINER

    def copied(self, copies: int) -> "Script":
        """So many jobs that keep in step on one TransferQueue. The trainers of the later ones are among the writers."""
        size = self.processes
        phases = [
            {
                process + copy * size: [call.in_copy(copy) for call in part]
                for copy in range(copies)
                for process, part in phase.items()
            }
            for phase in self.phases
        ]
        return replace(self, phases=phases)


@dataclass(frozen=True)
class ScriptedWork(Workload):
    """`bytes` and `values` are what one step writes."""

    script: Script = field(default=Script(()), compare=False)
    bytes: int = 0
    values: int = 0

    @classmethod
    def of(cls, name: str, payload: str, script: Script) -> "ScriptedWork":
        written = Counter(each for call in script.calls() for each in call.written)
        return cls(
            name,
            len({sample for call in script.calls() for sample in call.samples}),
            len({each.name for each in written}),
            max((int(each.lengths.max()) for each in written), default=0),
            payload,
            writers=max(1, script.processes - 1),
            script=script,
            bytes=sum(each.nbytes * times for each, times in written.items()),
            values=sum(len(each.lengths) * times for each, times in written.items()),
        )


@dataclass(frozen=True)
class Done:
    """What a call did, for the driver to verify. A sample is a key, or else an index."""

    operation: Operation
    samples: Sequence[str | int]
    digests: Mapping[str, Sequence[int]]  # by field, one for each sample: of what it wrote or read
    tags: Mapping[tuple[str, str | int], Mapping[str, Any]] | None  # that it was told, by partition and sample
    tries: Sequence[Operation] = ()  # before it, that found too few samples
