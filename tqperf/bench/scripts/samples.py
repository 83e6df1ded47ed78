"""Made-up samples for a profile's calls. A profile counts keys and never names them, so their identity is inferred."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count, islice

from tqperf.bench.scripts.script import KEYLESS


@dataclass(eq=False)
class Sample:
    """Calls are named by their position in the profile."""

    name: str
    partition: str
    made_by: int
    writers: dict[str, int] = field(default_factory=dict)  # the last, by field
    users: list[int] = field(default_factory=list)


Shelf = tuple[str, bool, frozenset[str]]  # partition, whether they have keys, and fields


class Samples:
    def __init__(self) -> None:
        self._shelves: dict[Shelf, OrderedDict[Sample, None]] = defaultdict(OrderedDict)
        self._numbers = count()

    def new(self, number: int, partition: str, keyed: bool, call: int) -> list[Sample]:
        prefix = "key_" if keyed else KEYLESS
        return [Sample(f"{prefix}{next(self._numbers)}", partition, call) for _ in range(number)]

    def find(
        self, number: int | None, partition: str | None, keyed: bool | None, fits: Callable[[frozenset[str]], bool]
    ) -> list[Sample]:
        """Up to `number` of one partition, all with keys or all without: the fullest, then the longest unused."""
        groups: dict[tuple[str, bool], list[Sample]] = defaultdict(list)
        for (own, has_keys, fields), shelf in sorted(self._shelves.items(), key=lambda item: -len(item[0][2])):
            if partition in (None, own) and keyed in (None, has_keys) and fits(fields):
                groups[own, has_keys] += islice(shelf, number)
        return max((group[:number] for group in groups.values()), key=len, default=[])

    def take(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            self._shelves[_shelf(sample)].pop(sample, None)

    def keep(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            self._shelves[_shelf(sample)][sample] = None


def _shelf(sample: Sample) -> Shelf:
    return sample.partition, not sample.name.startswith(KEYLESS), frozenset(sample.writers)
