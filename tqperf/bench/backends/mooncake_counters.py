"""Reads what Mooncake's client has timed from the page that it serves, and asks the master where a GET's values lay."""

import contextlib
import functools
import http.client
import os
import random
import re
import threading
import urllib.parse
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import psutil

from tqperf.cluster.child import free_ports
from tqperf.probe.patches import Patches
from tqperf.probe.stages import DATA, MASTER_ALLOCATE, MASTER_COMMIT, MASTER_LOOKUP, MASTER_REMOVE, OTHER
from tqperf.probe.transfers import GET, PUT, REMOVE, Reading, Readings

# The histogram of each part: a request to the master by its name, or the transfers of a batch.
_HISTOGRAMS = {
    PUT: {MASTER_ALLOCATE: "BatchUpsertStart", DATA: "batch_put", MASTER_COMMIT: "BatchUpsertEnd"},
    GET: {MASTER_LOOKUP: "BatchGetReplicaList", DATA: "batch_get"},
    REMOVE: {MASTER_REMOVE: "BatchRemove"},
}
_SUM = re.compile(
    r"\nmooncake_(?:client_rpc_latency_sum\{[^}]*rpc_name=\"(\w+)\"[^}]*\}"
    r"|transfer_(batch_put|batch_get)_latency_sum(?:\{[^}]*\})?) (\S+)"
)
_FUNCTIONS = {"put": [PUT], "list": [], "get": [GET], "clear": [REMOVE]}  # any other kind of call may use all
_POSITIONAL = 7  # the arguments of `setup` that TransferQueue passes
_MOST_LOOKED_UP = 1000  # values of one GET, which gives each path's share to within about 3%
_NOT_SPLIT = "Mooncake's `transfer` is not split into parts, since {}."


@dataclass
class _Calls:
    """Those of one function since the last reading."""

    seconds: float = 0
    batches: list[tuple[Sequence[str], Sequence[int]]] = field(default_factory=list)  # keys and sizes


class ClientCounters:
    """Nothing here runs under a timer but the noting of each batch's time."""

    def __init__(self, store_class: Any, deadline_s: float) -> None:
        self._class, self._deadline_s = store_class, deadline_s
        self._port: int | None = None
        self._calls: dict[str, _Calls] = defaultdict(_Calls)
        self._lock = threading.Lock()
        self._locating = False
        self._sums: dict[str, float] | None = None
        self._read_at = 0.0
        self._readings: list[Reading] = []
        self._host, self._copied_from = "", frozenset[str]()
        self._warning: str | None = None

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """A store that is set up in this block serves its counters, if its version can."""
        patches, setup = Patches(), self._class.setup

        def with_page(store: Any, *args: Any, **kwargs: Any) -> Any:
            if len(args) == _POSITIONAL:
                (port,) = free_ports(1)
                kwargs = {"enable_client_http_server": True, "client_http_port": port} | kwargs
                self._port = kwargs["client_http_port"]
            return setup(store, *args, **kwargs)

        if "client_http_port" in (setup.__doc__ or ""):
            patches.replace(self._class, "setup", with_page)
        try:
            yield
        finally:
            patches.remove()

    def start(self, store: Any, address: str, over_rdma: bool) -> None:
        """`address` is one at which the store's listeners accept connections."""
        listeners = psutil.Process().net_connections("tcp")
        ports = {each.laddr.port for each in listeners if each.status == psutil.CONN_LISTEN}
        if self._port is None:
            self._warning = _NOT_SPLIT.format("this version's client serves no counters, as that of 0.3.13 does")
            return
        if self._port not in ports:  # another process took it first, and its counters are not ours
            self._warning = _NOT_SPLIT.format(f"a client could not listen on port {self._port} to serve its counters")
            return
        self._store, self._url = store, f"http://{address}:{self._port}/metrics"
        self._host = store.get_hostname().rpartition(":")[0]
        if _copies_in_process(over_rdma):
            # With P2PHANDSHAKE, a segment goes by the port of the handshake.
            self._copied_from = frozenset({store.get_hostname(), *(f"{self._host}:{port}" for port in ports)})
        self._read_page()
        if self._sums is not None:
            for function in _HISTOGRAMS:
                name = function.partition(".")[2]
                setattr(self._class, name, self._noting(getattr(self._class, name), function))

    def begin(self, kind: str) -> None:
        """Before a call that is to be split by itself. It reads only if an earlier one would be counted with it."""
        if any(function in self._calls for function in _FUNCTIONS.get(kind, _HISTOGRAMS)):
            self.read()
        self._locating = kind in ("put", "get")

    def read(self) -> None:
        """While no call is in flight. A GET's values must not have been cleared yet."""
        if not self._calls:
            return
        calls, self._calls = self._calls, defaultdict(_Calls)
        before, start_s = self._sums, self._read_at
        self._read_page()
        if before is None or self._sums is None:
            return
        risen = {name: seconds - before.get(name, 0) for name, seconds in self._sums.items()}
        shares = {function: _shares(_HISTOGRAMS[function], risen, own.seconds) for function, own in calls.items()}
        if unknown := [function for function, own in shares.items() if not own]:
            self._warning = _NOT_SPLIT.format(f"its client's counters do not cover {' and '.join(unknown)}")
        first_keys = {name: min(min(keys) for keys, _ in own.batches) for name, own in calls.items() if own.batches}
        holders = self._holders(calls[GET]) if GET in first_keys else {}
        known = {function: own for function, own in shares.items() if own}
        self._readings.append(Reading(start_s, self._read_at, known, first_keys, holders))
        if GET in first_keys:
            self._read_page()  # asking for the holders was a lookup too

    def take(self) -> Readings:
        """Those since this was last called."""
        self.read()
        readings, self._readings = self._readings, []
        return Readings(readings, self._host, self._copied_from, self._warning)

    def _noting(self, call: Callable[..., Any], function: str) -> Callable[..., Any]:
        @functools.wraps(call)
        def noting(store: Any, *args: Any, **kwargs: Any) -> Any:
            start = perf_counter()
            try:
                return call(store, *args, **kwargs)
            finally:
                seconds = perf_counter() - start
                with self._lock:
                    self._calls[function].seconds += seconds
                    if self._locating and function != REMOVE and len(args) >= 3 and args[0]:
                        self._calls[function].batches.append((args[0], args[2]))

        return noting

    def _read_page(self) -> None:
        try:
            found = _SUM.findall(fetch_page(self._url, self._deadline_s))
            self._sums = {request or batch: float(microseconds) / 1e6 for request, batch, microseconds in found}
        except OSError as error:
            self._sums = None
            cause = f"its client's counters could not be read ({error}). MC_STORE_CLIENT_METRIC=0 turns them off"
            self._warning = _NOT_SPLIT.format(cause)
        self._read_at = perf_counter()

    def _holders(self, calls: _Calls) -> dict[str, float]:
        """The share of the bytes at each endpoint, or nothing unless every value was found in memory."""
        sizes: Mapping[str, int] = {key: size for batch in calls.batches for key, size in zip(*batch, strict=True)}
        if len(sizes) > _MOST_LOOKED_UP:
            sizes = Counter(random.choices(list(sizes), list(sizes.values()), k=_MOST_LOOKED_UP))
        replicas, whole = self._store.batch_get_replica_desc(list(sizes)), sum(sizes.values())
        held: Counter[str] = Counter()
        for key, size in sizes.items():
            own = replicas.get(key, ())
            if len(own) != 1 or not own[0].is_memory_replica():
                return {}
            held[own[0].get_memory_descriptor().buffer_descriptor.transport_endpoint] += size
        return {endpoint: size / whole for endpoint, size in held.items() if size}


def fetch_page(url: str, deadline_s: float) -> str:
    """Raises OSError. Unlike urllib, this asks no proxy."""
    place = urllib.parse.urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(place.netloc, timeout=deadline_s)) as connection:
        try:
            connection.request("GET", place._replace(scheme="", netloc="").geturl())
            response = connection.getresponse()
            page = response.read().decode()
        except http.client.HTTPException as error:
            raise OSError(repr(error)) from error
    if response.status != http.client.OK:
        raise OSError(f"HTTP status {response.status}")
    return page


def _shares(histograms: Mapping[str, str], risen: Mapping[str, float], whole_s: float) -> dict[str, float]:
    """Nothing if a part was not timed, or if the parts are too long to be of these calls alone."""
    parts = {part: risen.get(name, 0) / whole_s for part, name in histograms.items()}
    rest = 1 - sum(parts.values())
    return parts | {OTHER: rest} if min(parts.values()) > 0 and rest >= 0 else {}


def _copies_in_process(over_rdma: bool) -> bool:
    """Mooncake's own rule. Otherwise even the values in a client's own segment pass through the transport."""
    setting = os.environ.get("MC_STORE_MEMCPY")
    return not over_rdma if setting is None else setting.lower() not in ("false", "0", "no", "off")
