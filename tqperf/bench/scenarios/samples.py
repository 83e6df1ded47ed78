"""Made-up samples for a profile's calls. A profile counts keys and never names them, so their identity is inferred."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count, islice

from tqperf.bench.scenarios.script import KEYLESS


@dataclass(eq=False)
class MadeSample:
    """Calls are named by their position in the profile."""

    name: str
    partition: str
    made_by: int
    writers: dict[str, int] = field(default_factory=dict)  # the last, by field
    users: list[int] = field(default_factory=list)
    reads: Counter[str] = field(default_factory=Counter)  # by function


Shelf = tuple[str, bool, frozenset[str]]  # partition, whether they have keys, and fields


class Samples:
    def __init__(self) -> None:
        # Each function goes round a shelf by itself, as when a job reads and then writes one shard after another.
        self._shelves: dict[Shelf, dict[str, OrderedDict[MadeSample, None]]] = defaultdict(lambda: {"": OrderedDict()})
        self._numbers = count()

    def new(self, number: int, partition: str, keyed: bool, call: int) -> list[MadeSample]:
        prefix = "key_" if keyed else KEYLESS
        return [MadeSample(f"{prefix}{next(self._numbers)}", partition, call) for _ in range(number)]

    def find(
        self,
        function: str,
        number: int | None,
        partition: str | None,
        keyed: bool | None,
        fits: Callable[[frozenset[str]], bool],
    ) -> list[MadeSample]:
        """Up to `number` of one partition, all with keys or all without.

        First come those that `function` has read least, then the fullest, then those that it used longest ago.
        """
        groups: dict[tuple[str, bool], list[MadeSample]] = defaultdict(list)
        for own, has_keys, fields in sorted(self._shelves, key=lambda shelf: -len(shelf[2])):
            if partition in (None, own) and keyed in (None, has_keys) and fits(fields):
                groups[own, has_keys] += islice(self._order((own, has_keys, fields), function), number)
        ranked = (sorted(group, key=lambda sample: sample.reads[function])[:number] for group in groups.values())
        return max(ranked, key=len, default=[])

    def use(self, samples: Iterable[MadeSample], function: str, kind: str, call: int, fields: Iterable[str]) -> None:
        writers, clears = dict.fromkeys(fields if kind == "put" else (), call), kind == "clear"
        for sample in samples:
            if clears or writers.keys() - sample.writers.keys():
                for order in self._shelves[_shelf(sample)].values():
                    order.pop(sample, None)
            sample.users.append(call)
            sample.writers |= writers
            sample.reads[function] += kind == "get"
            if not clears:
                for order in self._shelves[_shelf(sample)].values():
                    order[sample] = None
                self._order(_shelf(sample), function).move_to_end(sample)

    def _order(self, shelf: Shelf, function: str) -> OrderedDict[MadeSample, None]:
        orders = self._shelves[shelf]
        if function not in orders:
            orders[function] = orders[""].copy()
        return orders[function]


def _shelf(sample: MadeSample) -> Shelf:
    return sample.partition, not sample.name.startswith(KEYLESS), frozenset(sample.writers)
