"""One start of one variant: fresh clients, controller and servers, all ended on exit."""

import contextlib
import math
import os
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import ray

from tqperf.bench.actor import ClientActor, ClientSetup, Opened
from tqperf.bench.backends.base import Process
from tqperf.bench.crew import Crew, Member
from tqperf.bench.insight import Insight
from tqperf.bench.observed import Observed, observe
from tqperf.bench.plan import Group, Plan, VariantPlan
from tqperf.cluster import sources
from tqperf.cluster.forks import pinned
from tqperf.cluster.survey import Node
from tqperf.errors import MeasurementError, TqperfError
from tqperf.folders import home
from tqperf.probe.operation import Operation
from tqperf.results.rows import Ceiling

_CLOSE_DEADLINE_S = 10
_LAST_WORDS_S = 20
# Long enough for the order to start to reach every client.
_START_DELAY_S = 0.05
_START_DELAY_PER_CLIENT_S = 0.005


class Session:
    """`client_class` names the class that each actor runs; `log` gets a process's name and its output.

    `launcher` is what Ray runs in place of Python, if anything.
    """

    observed: Observed
    insight: Insight
    start_s: float

    def __init__(
        self,
        plan: Plan,
        variant: VariantPlan,
        group: Group,
        client_class: str,
        round_number: int = 0,
        log: Callable[[str, str], None] = lambda name, text: None,
        launcher: str | None = None,
    ) -> None:
        self.plan, self.variant, self.group, self.round = plan, variant, group, round_number
        self.config = variant.config(group.demand)
        self.crew = Crew(log)
        self.writers: list[Member] = []
        self.readers: list[Member] = []
        self.processes: dict[str, Process] = {}
        self.warnings: list[str] = []
        self.storage_is_visible: bool | None = None  # whether the check after clear can see stored data
        self.forked = False
        self._client_class, self._launcher = client_class, launcher
        self._clock_offsets: dict[Member, float] = {}  # each client's clock less the driver's
        self._token = secrets.token_hex(4)

    def __enter__(self) -> Self:
        began = time.monotonic()
        try:
            self._start()
        except BaseException:
            self.stop(politely=False)
            raise
        self.start_s = time.monotonic() - began
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.stop(politely=failure is None)

    def call(
        self, what: str, members: Sequence[Member], method: str, *arguments: Any, deadline_s: float | None = None
    ) -> list[Any]:
        """Call a client method on several members at once, by default under the suite's `deadline_s`."""
        calls = {member: member.actor.call.remote(method, *arguments) for member in members}
        return [reply.value for reply in self.crew.wait(what, calls, deadline_s or self.plan.suite.deadline_s)]

    def time(self, what: str, members: Sequence[Member], method: str) -> list[Operation]:
        """Have the members start a timed method together. The operations come back on the driver's clock."""
        return self.insight.with_distant_costs(members, partial(self._time, what, members, method))

    def _time(self, what: str, members: Sequence[Member], method: str) -> list[Operation]:
        offsets = self._clock_offsets
        start = time.time() + _START_DELAY_S + _START_DELAY_PER_CLIENT_S * len(members)
        calls = {
            member: member.actor.call.remote(method, start + offsets[member] if len(members) > 1 else None)
            for member in members
        }
        return [
            replace(
                reply.value,
                started_at=reply.value.started_at - offsets[member],
                process=member.name,
                output=reply.output,
            )
            for member, reply in zip(members, self.crew.wait(what, calls, self.plan.suite.deadline_s), strict=True)
        ]

    def measure_ceilings(self) -> list[Ceiling]:
        what, writer, reader = "Measuring the ceilings", self.writers[:1], self.readers[:1]
        (copies,) = self.call(what, writer, "copy_ceilings")
        (port,) = self.call(what, reader, "listen_for_stream")
        return [*copies, *self.call(what, writer, "send_stream", self.processes[reader[0].name].address, port)]

    def _start(self) -> None:
        suite, placement = self.plan.suite, self.group.placement
        deadline_s = suite.startup_deadline_s
        environment, folders = self._environment()
        self.writers = self._spawn("writer", placement.writers, environment)
        self.readers = self._spawn("reader", placement.readers, environment)
        members = self.crew.members
        suffix = f"_{self._token}" if self.variant.backend.shares_storage(self.config) else ""
        backend, device = self.variant.requested.backend, self.variant.device
        setup = ClientSetup(backend, device, suite.probes, self._token, suffix, deadline_s)
        loading = {member: member.actor.load.remote(self._client_class, setup) for member in members}
        self.crew.wait("Starting the clients", loading, deadline_s)

        def step(what: str, some: Sequence[Member], method: str, *arguments: Any) -> list[Any]:
            return self.call(what, some, method, *arguments, deadline_s=deadline_s)

        # The client gives up on its server first, since only it can show the server's last output.
        patient_s = deadline_s + _LAST_WORDS_S
        for index, node in enumerate(placement.nodes):
            host = members[placement.clients.index(node)]
            (self.config,) = self.call(
                "Starting the backend", [host], "host", self.config, index == 0, deadline_s=patient_s
            )
        self.warnings += self.config.pop("tqperf_warnings", [])
        opened: list[Opened] = step("Starting TransferQueue", members[:1], "open", self.config, True)
        ((self.processes, self.crew.named_actors),) = step("Starting TransferQueue", members[:1], "started")
        opened += step("Joining TransferQueue", members[1:], "open", self.config, False)
        clients = {member.name: state for member, state in zip(members, opened, strict=True)}
        self.processes = {name: state.process for name, state in clients.items()} | self.processes
        self.warnings += opened[0].warnings
        self.forked = all(state.forked for state in opened)
        self.observed = observe(self.variant, placement, clients, self.processes, folders, suite.allow_fallback)
        self._clock_offsets = {member: self._clock_offset(member) for member in members}
        self.insight = Insight(self.crew, self.processes, suite.deadline_s)
        self.warnings += self.insight.start(with_logs=suite.probes and self.variant.backend.uses_transferqueue)

    def _environment(self) -> tuple[dict[str, str], list[str]]:
        """Ray hands an actor's environment on to the actors that it creates: the controller and the units."""
        loopback = self.group.placement.writers[0].address == "127.0.0.1"
        variables = self.variant.backend.environment(self.config, loopback) | self.variant.requested.env
        if self.variant.source.archive is None:
            return variables, []
        unpack = ray.remote(num_cpus=0)(_unpack)
        asked = [unpack.options(**pinned(node)).remote(self.variant.source.archive) for node in self.plan.site.nodes]
        try:
            folders, inherited = zip(*ray.get(asked, timeout=self.plan.suite.startup_deadline_s), strict=True)
        except ray.exceptions.RayError as error:
            raise MeasurementError(f"Cannot put the TransferQueue under test on every node: {error}") from error
        # Ray would fill in ${PYTHONPATH} itself, but an unset one as an empty entry, which is the working folder.
        rest = variables.get("PYTHONPATH", "${PYTHONPATH}").replace("${PYTHONPATH}", ":".join(inherited))
        entries = dict.fromkeys(filter(None, [*folders, *rest.split(":")]))
        return variables | {"PYTHONPATH": ":".join(entries)}, list(folders)

    def _spawn(self, role: str, nodes: Sequence[Node], environment: dict[str, str]) -> list[Member]:
        members = []
        runtime = {"env_vars": environment} | ({"py_executable": self._launcher} if self._launcher else {})
        for index, node in enumerate(nodes):
            options = pinned(node) | self._accelerator_share(node)
            actor = ClientActor.options(runtime_env=runtime, **options).remote()
            members.append(Member(role if len(nodes) == 1 else f"{role} {index}", actor))
            self.crew.members.append(members[-1])
        return members

    def _accelerator_share(self, node: Node) -> dict[str, Any]:
        """One device each, or an equal part of one where the node has fewer devices than clients."""
        if self.variant.device == "cpu":
            return {}
        free = node.free[self.variant.device.upper()]
        clients = self.group.placement.count_on(node) * self.plan.sharing_device(self.variant)
        each = math.ceil(clients / max(1, math.floor(free)))
        share = math.floor(min(1.0, free) / each * 10_000) / 10_000  # Ray counts in ten-thousandths
        return {"num_gpus": share} if self.variant.device == "gpu" else {"resources": {"NPU": share}}

    def _clock_offset(self, member: Member) -> float:
        """From the quickest of a few round trips, so that clients on other nodes can be started together."""
        if len(self.plan.site.nodes) == 1:
            return 0.0
        trips = []
        for _ in range(5):
            sent = time.time()
            try:
                theirs = ray.get(member.actor.clock.remote(), timeout=self.plan.suite.startup_deadline_s)
            except ray.exceptions.RayError as error:
                raise MeasurementError(f"The {member.name} stopped answering as it started.") from error
            back = time.time()
            trips.append((back - sent, theirs - (sent + back) / 2))
        return float(min(trips)[1])

    def stop(self, politely: bool) -> None:
        try:
            if politely:
                # The first writer goes last, since the controller and the servers go with it.
                for members in (self.crew.members[1:], self.crew.members[:1]):
                    self.crew.named_actors = {}
                    with contextlib.suppress(TqperfError):
                        self.call("Closing", members, "close", deadline_s=_CLOSE_DEADLINE_S)
        finally:
            self.crew.kill()
            # Release 0.1.8 reserves its units' CPUs in a placement group, which outlives them.
            for process in self.processes.values():
                if process.placement_group is not None:
                    ray.util.remove_placement_group(process.placement_group)


def _unpack(archive: bytes) -> tuple[str, str]:
    """The package's folder on this node, and the node's own PYTHONPATH."""
    return sources.unpack(archive, str(home("transferqueue"))), os.environ.get("PYTHONPATH", "")
