"""The calls of one step, who makes them and in which order. A script holds shapes and no data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tqperf.bench.payloads.layout import Field
from tqperf.probe.operation import Operation
from tqperf.probe.stages import call_kind
from tqperf.suites.workload import Workload

TRAINER = -1  # the reader; the writers count from 0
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


Phase = Mapping[int, Sequence[ScriptCall]]  # each process's part; they start together, once the phase before has ended


@dataclass(frozen=True)
class Script:
    phases: Sequence[Phase]
    warnings: Sequence[str] = ()
    untimed: int = 0  # the first phases, which only provide what later ones need

    def calls(self) -> Iterator[ScriptCall]:
        return (call for phase in self.phases for part in phase.values() for call in part)


@dataclass(frozen=True)
class ScriptedWork(Workload):
    """`bytes` and `values` are what one step writes."""

    script: Script = field(default=Script(()), compare=False)
    bytes: int = 0
    values: int = 0

    @classmethod
    def of(cls, name: str, payload: str, script: Script) -> "ScriptedWork":
        written = [each for call in script.calls() for each in call.written]
        return cls(
            name,
            len({sample for call in script.calls() for sample in call.samples}),
            len({each.name for each in written}),
            max((int(each.lengths.max()) for each in written), default=0),
            payload,
            writers=1 + max(0, *(process for phase in script.phases for process in phase)),
            script=script,
            bytes=sum(each.nbytes for each in written),
            values=sum(len(each.lengths) for each in written),
        )


@dataclass(frozen=True)
class Done:
    """What a call did, for the driver to verify. A sample is a key, or else an index."""

    operation: Operation
    samples: Sequence[str | int]
    digests: Mapping[str, Sequence[int]]  # by field, one for each sample: of what it wrote or read
    tags: Mapping[tuple[str, str | int], Mapping[str, Any]] | None  # that it was told, by partition and sample
