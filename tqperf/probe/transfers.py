"""Splits Mooncake's `transfer` by what its client timed, and says where the bytes went.

The client's counters are sums over its threads. So they give the shares of a group of calls: those of one function, in
one process, between two readings.
"""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tqperf.probe.operation import Operation

PROCESS, HOST, LINK = PATHS = "process", "host", "link"
PUT, GET, REMOVE = (f"MooncakeDistributedStore.batch_{name}" for name in ("upsert_from", "get_into", "remove"))


@dataclass(frozen=True)
class Reading:
    """What a client did since its last reading. Functions are named as their spans are."""

    start_s: float  # by its `perf_counter`
    end_s: float
    shares: Mapping[str, Mapping[str, float]]  # by function and part; those of a function add up to 1
    first_keys: Mapping[str, str] = field(default_factory=dict)  # by function; a PUT and its GET have the same
    holders: Mapping[str, float] = field(default_factory=dict)  # the share of a GET's bytes at each endpoint


@dataclass(frozen=True)
class Readings:
    """Those of one client."""

    readings: Sequence[Reading] = ()
    host: str = ""  # as endpoints name it
    copied_from: frozenset[str] = frozenset()  # its own endpoints, if it reaches them without the transport
    warning: str | None = None

    def path(self, endpoint: str) -> str:
        if endpoint in self.copied_from:
            return PROCESS
        return HOST if endpoint.rpartition(":")[0] == self.host else LINK


def with_transfers(operations: Sequence[Operation], clients: Mapping[str, Readings]) -> list[Operation]:
    """The operations with the shares of their groups, and a PUT or GET with the paths of its bytes."""
    everyone = [reading for client in clients.values() for reading in client.readings]
    holders = {reading.first_keys[GET]: reading.holders for reading in everyone if reading.holders}
    joined = list(operations)
    for process, client in clients.items():
        for reading in client.readings:
            members = {
                index: reading.shares.keys() & {span.name for span in each.spans}
                for index, each in enumerate(operations)
                if each.process == process and reading.start_s <= each.clock_s < reading.end_s
            }
            callers = Counter(function for functions in members.values() for function in functions)
            for index, functions in members.items():
                moved = [reading.first_keys[function] for function in functions & reading.first_keys.keys()]
                joined[index] = dataclasses.replace(
                    operations[index],
                    part_shares={function: reading.shares[function] for function in functions},
                    split_as_group=any(callers[function] > 1 for function in functions),
                    path_shares=_by_path(client, holders.get(moved[0], {})) if moved else {},
                )
    return joined


def _by_path(client: Readings, holders: Mapping[str, float]) -> dict[str, float]:
    shares = dict.fromkeys(PATHS, 0.0) if holders else {}
    for endpoint, share in holders.items():
        shares[client.path(endpoint)] += share
    return shares
