"""One start of one variant: a private TransferQueue with its clients.

A variant that has failed is not started again, the others still run, finished iterations are kept, and the run exits 3
with the status `partial`, or `failed` if nothing was measured. What TransferQueue, Mooncake and Prefect printed is in
the run's `run.log`.

Ctrl-C, SIGTERM and cancellation in Prefect end everything that the run started and write its status. Each server runs
under a small supervisor that ends it, by process id, when tqperf's end of a pipe closes, so SIGKILL leaves no process
or temporary folder behind either. Two runs on one host have separate ports, folders and processes, and they take turns
if they share a `TQPERF_HOME`, or a temporary Prefect server's database.
"""

import contextlib
import secrets
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent import futures
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import ray

from tqperf.bench.actor import ClientSetup, Opened
from tqperf.bench.backends.base import Process
from tqperf.bench.launch import Launcher, RemoteClient, Request
from tqperf.bench.observed import Observed, observe
from tqperf.bench.plan import Group, Plan, VariantPlan
from tqperf.bench.processes import Processes
from tqperf.cluster.libraries import unused_libraries
from tqperf.errors import MeasurementError, PreflightError, TqperfError
from tqperf.probe import counter, server_log, usage
from tqperf.probe.operation import Operation
from tqperf.probe.server_log import Log
from tqperf.probe.steady import collect_if_due
from tqperf.probe.transfers import Readings
from tqperf.suites.workload import is_under_load

NO_MESSAGES = (
    "This TransferQueue does not pass its messages as releases 0.1.8 to 0.1.11 do, so the stages that wait for a "
    "server are not split into parts."
)
_CLOSE_DEADLINE_S = 10
_LAST_WORDS_S = 20
# Long enough for the order to start to reach every client.
_START_DELAY_S, _START_DELAY_ACROSS_NODES_S, _START_DELAY_PER_CLIENT_S = 0.01, 0.05, 0.005


class Ending(NamedTuple):
    """What a server has to tell after an iteration."""

    log: Log
    values_held: int


def _ending(values_held: Callable[[Any], int], trims: bool, server: Any) -> Ending:
    ending = Ending(server_log.take_log(server), values_held(server))
    if trims:
        usage.trim_heap(server)
    return ending


class Session(Processes):
    """`client_class` names the class that each actor runs, as module:name, since the driver must not import torch.

    In a `counted` session every line is traced, so none of its times is true.
    """

    observed: Observed
    start_s: float

    def __init__(
        self,
        plan: Plan,
        variant: VariantPlan,
        group: Group,
        client_class: str,
        round_number: int = 0,
        log: Callable[[str, str], None] = lambda name, text: None,
        launcher: Launcher | None = None,
        counted: bool = False,
    ) -> None:
        super().__init__(plan.suite.deadline_s, log)
        self.plan, self.variant, self.group, self.round = plan, variant, group, round_number
        self.config = variant.config(group.demand)
        self.processes: dict[str, Process] = {}
        self.warnings: list[str] = []
        self.storage_is_visible: bool | None = None  # whether the check after clear can see stored data
        self.forked, self.counted = False, counted
        self._client_class, self._launcher = client_class, launcher or Launcher()
        self._clock_offsets: dict[RemoteClient, float] = {}  # each client's clock less the driver's
        self._splits_transfer = plan.suite.probes and variant.backend.splits_transfer
        self.is_steady = plan.suite.steady and not counted
        self.iterations = 0  # so far, of any kind

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.stop(politely=failure is None)

    def start(self, stopping: Collection["futures.Future[None]"] = ()) -> Self:
        """Its clients load at once. Its servers wait for the ports and memory of the sessions that are `stopping`."""
        began = time.monotonic()
        try:
            self._start(stopping)
            self._start_instruments()
            self._check_libraries()
        except BaseException:
            self.stop(politely=False)
            raise
        self.start_s = time.monotonic() - began
        return self

    def time(
        self,
        what: str,
        clients: Sequence[RemoteClient],
        method: str,
        first: Sequence[Request] = (),
        then: Sequence[Request] = (),
    ) -> list[Operation]:
        """Have the clients start a timed method together. The operations come back on the driver's clock.

        `first` and `then` are untimed, and for some of the same clients. A client reads the costs of the processes on
        its own node. Those on other nodes are read from here.
        """
        own, offsets = {self.processes[client.name].address for client in clients}, self._clock_offsets
        distant = {
            agent: partial(usage.costs, self._pids(node)) for node, agent in self._agents.items() if own != {node}
        }
        before, after = {}, {}
        if len(clients) == 1 and not distant:  # there is nobody to disturb, and a round trip outlasts a small call
            timed = Request(what, method, {clients[0]: [None]})
            self._in_one_trip(what, clients[0], [*first, timed, *then])
        else:
            self.request(*first)
            before = self.ask(distant)
            delay_s = _START_DELAY_ACROSS_NODES_S if distant else _START_DELAY_S
            start = time.time() + delay_s + _START_DELAY_PER_CLIENT_S * len(clients)
            timed = Request(what, method, {each: [start + offsets[each] if clients[1:] else None] for each in clients})
            self.request(timed)
            after = self.ask(distant)
            self.request(*then)
        cpu = {name: rise for at in after for name, rise in usage.risen(before[at][0], after[at][0]).items()}
        memory = {name: size for _, sizes in after.values() for name, size in sizes.items()}
        return [
            replace(
                reply.value,
                started_at=reply.value.started_at - offsets[client],
                process=client.name,
                output=reply.output,
                cpu_by_process_s={**cpu, **reply.value.cpu_by_process_s},
                rss_by_process_bytes={**memory, **reply.value.rss_by_process_bytes},
            )
            for client, reply in zip(clients, timed.replies, strict=True)
        ]

    def ask_nodes(self, question: Callable[[Mapping[str, int], Any], Mapping[str, Any]]) -> dict[str, Any]:
        """One process of each node answers for all there, whose ids it is given. The answers are by process."""
        answers = self.ask({agent: partial(question, self._pids(node)) for node, agent in self._agents.items()})
        return {name: answer for own in answers.values() for name, answer in own.items()}

    def server_logs(self) -> dict[str, Log]:
        """By server, since they were last taken."""
        return self.ask(dict.fromkeys(self.servers, server_log.take_log))

    def ending_iteration(self, client: RemoteClient) -> Request:
        """Its reply is each server's `Ending`. Their heaps are trimmed too, if the suite says so."""
        ending = partial(_ending, self.variant.backend.values_held, self.plan.suite.trim_heap)
        return Request("Looking into the processes", "ask", {client: [dict.fromkeys(self.servers, ending)]})

    def reading_counters(self, clients: Sequence[RemoteClient]) -> Request:
        """After a GET, while the master still knows where its values are. Other calls can wait for `parse`."""
        return Request.to_all("Reading Mooncake's counters", "read_counters", clients if self._splits_transfer else ())

    def transfer_readings(self) -> dict[str, Readings]:
        """By client, since this was last called."""
        if not self._splits_transfer:
            return {}
        taken: list[Readings] = self.call("Reading Mooncake's counters", self.clients, "take_readings")
        self.warnings += {each.warning for each in taken if each.warning} - set(self.warnings)
        return dict(zip(self._client_names, taken, strict=True))

    def stop(self, politely: bool) -> None:
        """Neither a cancel nor a polite close frees a blocked actor, so every client is killed in the end."""
        try:
            if politely:
                self.servers = {}
                # The first writer goes last, since the controller and the servers go with it.
                for clients in (self.clients[1:], self.clients[:1]):
                    with contextlib.suppress(TqperfError):
                        self.call("Closing", clients, "close", deadline_s=_CLOSE_DEADLINE_S)
        finally:
            self.kill_clients()
            # Release 0.1.8 reserves its units' CPUs in a placement group, which outlives them.
            for process in self.processes.values():
                if process.placement_group is not None:
                    ray.util.remove_placement_group(process.placement_group)

    def _start(self, stopping: Collection["futures.Future[None]"]) -> None:
        variant, suite, placement, token = self.variant, self.plan.suite, self.group.placement, secrets.token_hex(4)
        deadline_s = suite.startup_deadline_s
        variables = variant.backend.environment(self.config, placement.writers[0].address == "127.0.0.1")
        if self.counted:
            variables |= counter.VARIABLES
        variables |= variant.requested.env
        self.writers, self.readers = self._launcher.spawn_clients(self.plan, variant, placement, variables)
        clients, call = self.clients, partial(self.call, deadline_s=deadline_s)
        suffix = f"_{token}" if variant.backend.shares_storage(self.config) else ""
        setup = ClientSetup(
            variant.requested.backend,
            variant.device,
            suite.probes,
            token,
            suffix,
            deadline_s,
            suite.trim_heap,
            self.is_steady,
        )
        loading = {client: client.actor.load.remote(self._client_class, setup) for client in clients}
        self.wait("Starting the clients", loading, deadline_s)
        futures.wait(stopping)
        # The client gives up on its server first, since only it can show the server's last output.
        patient_s = deadline_s + _LAST_WORDS_S
        for index, node in enumerate(placement.nodes):
            host = clients[placement.clients.index(node)]
            (self.config,) = call("Starting the backend", [host], "host", self.config, index == 0, deadline_s=patient_s)
        self.warnings += self.config.pop("tqperf_warnings", [])
        opened: list[Opened] = call("Starting TransferQueue", clients[:1], "open", self.config, True)
        ((self.processes, self.servers),) = call("Starting TransferQueue", clients[:1], "started")
        opened += call("Joining TransferQueue", clients[1:], "open", self.config, False)
        states = dict(zip(self._client_names, opened, strict=True))
        self.processes = {name: state.process for name, state in states.items()} | self.processes
        self.warnings += opened[0].warnings
        self.forked = all(state.forked for state in opened)
        folders = self._launcher.folders(self.plan, variant.source)
        self.observed = observe(variant, placement, states, self.processes, folders, suite.allow_fallback)

    def _start_instruments(self) -> None:
        self._clock_offsets = {client: self._clock_offset(client) for client in self.clients}
        watched = {each: (each.name, self._pids(self.processes[each.name].address)) for each in self.clients}
        self.call_each("Starting the instruments", "watch", watched)
        if self.is_steady:
            self.ask_all(collect_if_due)
        if self.plan.suite.probes and self.variant.backend.uses_transferqueue:
            start_log = partial(server_log.start_log, with_own_time=is_under_load(self.plan.suite))
            started = self.ask(dict.fromkeys(self.servers, start_log))
            if not all(started.values()):
                self.warnings.append(NO_MESSAGES)

    def _check_libraries(self) -> None:
        folders = {name: self._launcher.folders(self.plan, own) for name, own in self.variant.libraries.items()}
        asked = {self.writers[0].name: partial(unused_libraries, folders)} if folders else {}
        if unused := [name for names in self.ask(asked).values() for name in names]:
            raise PreflightError(f"The library {unused[0]} has no effect: the clients load nothing of it.")

    @property
    def _agents(self) -> dict[str, str]:
        """A Python process on each node, by the node's address."""
        return {self.processes[name].address: name for name in [*self.servers, *self._client_names]}

    def _pids(self, address: str) -> dict[str, int]:
        return {name: process.pid for name, process in self.processes.items() if process.address == address}

    def _clock_offset(self, client: RemoteClient) -> float:
        """From the quickest of a few round trips, so that clients on other nodes can be started together."""
        if len(self.plan.site.nodes) == 1:
            return 0.0
        trips = []
        for _ in range(5):
            sent = time.time()
            try:
                theirs = ray.get(client.actor.clock.remote(), timeout=self.plan.suite.startup_deadline_s)
            except ray.exceptions.RayError as error:
                raise MeasurementError(f"The {client.name} stopped answering as it started.") from error
            back = time.time()
            trips.append((back - sent, theirs - (sent + back) / 2))
        return float(min(trips)[1])
