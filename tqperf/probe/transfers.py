"""Splits Mooncake's `transfer` by what its client timed, and says where the bytes went.

The client's counters are sums over its threads. So they give the shares of a group of calls: those of one function, in
one process, between two readings.

Mooncake's client times its requests to the master and its transfers. `run` and `replay` read those counters, and split
`transfer` by them. The parts add up to the stage, and stand where the other parts do, except in Perfetto: they are
sums, and have no start.

The counters are sums over the client's threads, so each part gets the share of the stage that it has of the threads'
time. They do not tell calls apart either:

- The cycle. Shares are those of: Each call. Counters are read: Once all readers have finished their GET, and after the
  iteration.
- `rl-step`, `stream` and other scripts. Shares are those of: All writes, all reads or all clears of one process in one
  phase. `split_as_group` is true, and the report has a `*`, where those were several. Counters are read: Once all
  processes have finished the phase.
- `replay`. Shares are those of: The same for all of a client's requests, so the slowest have the same shares as the
  rest. A warning says so. Counters are read: Before the first request and after the last.

Each client serves its counters on a port of its own, which is confined like its others. `tqperf profile` opens no such
port in your program, and leaves `transfer` whole. So does a Mooncake whose `setup` has no `client_http_port`, or one
under `MC_STORE_CLIENT_METRIC=0`: `inside_s` then has no `transfer`, and a warning says why.

Every client lends the store a segment, and the master picks one for each value. After each GET of the cycle, the reader
asks it which. `path_shares` has the share of the bytes of that GET, and of the PUT that wrote them, on each path:

- `process`: The caller's own, and the bytes were copied in memory. Over RDMA, or with `MC_STORE_MEMCPY=0`, they pass
  through the transport all the same, and count as `host`.
- `host`: At the caller's address.
- `link`: At another address.

Above 1,000 values, the shares are from 1,000 that are drawn by size, and are right to about three points in each
iteration. They are left out if a value has several replicas or is on disk. They decide which ceiling applies.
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
