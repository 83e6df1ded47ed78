"""What a session sees beyond the timed client: the servers' logs, and every process's costs and stacks."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from tqperf.bench.backends.base import Process
from tqperf.bench.crew import Crew, Member
from tqperf.probe import sampler, server_log, usage
from tqperf.probe.inside import Servers
from tqperf.probe.operation import Operation

NO_MESSAGES = (
    "This TransferQueue does not pass its messages as releases 0.1.8 to 0.1.11 do, so the stages that wait for a "
    "server are not split into parts."
)


class Insight:
    def __init__(self, crew: Crew, processes: Mapping[str, Process], deadline_s: float) -> None:
        self._crew, self._processes, self._deadline_s = crew, processes, deadline_s
        self._clients = {member.name: member for member in crew.members}
        self._logging: list[str] = []

    def start(self, with_logs: bool) -> list[str]:
        """Returns warnings."""
        calls = {
            member: member.actor.call.remote("watch", name, self._pids(self._processes[name].address))
            for name, member in self._clients.items()
        }
        self._crew.wait("Starting the instruments", calls, self._deadline_s)
        started = self.ask(dict.fromkeys(self._crew.named_actors, server_log.start_log)) if with_logs else {}
        self._logging = [name for name, works in started.items() if works]
        return [] if all(started.values()) else [NO_MESSAGES]

    def ask(self, questions: Mapping[str, Callable[[Any], Any]]) -> dict[str, Any]:
        """Run a function in each of these Python processes. It is given the client or the server."""
        asked: dict[Member, dict[str, Callable[[Any], Any]]] = {}
        for name, question in questions.items():
            asked.setdefault(self._clients.get(name, self._crew.members[0]), {})[name] = question
        calls = {member: member.actor.call.remote("ask", own) for member, own in asked.items()}
        replies = self._crew.wait("Looking into the processes", calls, self._deadline_s)
        return {name: answer for reply in replies for name, answer in reply.value.items()}

    def ask_all(self, question: Callable[[Any], Any]) -> dict[str, Any]:
        return self.ask(dict.fromkeys([*self._clients, *self._crew.named_actors], question))

    def servers(self) -> Servers:
        """Their logs since this was last called."""
        return Servers(self.ask(dict.fromkeys(self._logging, server_log.take_log)))

    def with_distant_costs(self, members: Sequence[Member], act: Callable[[], list[Operation]]) -> list[Operation]:
        """A client reads the costs on its own node. Those on other nodes are read from here, before and after."""
        own = {self._processes[member.name].address for member in members}
        agents = {self._processes[name].address: name for name in [*self._crew.named_actors, *self._clients]}
        questions = {agents[node]: partial(usage.costs, self._pids(node)) for node in agents if own != {node}}
        if not questions:
            return act()
        before, operations, after = self.ask(questions), act(), self.ask(questions)
        cpu = {name: own for at in after for name, own in usage.risen(before[at][0], after[at][0]).items()}
        memory = {name: size for _, sizes in after.values() for name, size in sizes.items()}
        return [
            dataclasses.replace(
                each,
                cpu_by_process_s={**cpu, **each.cpu_by_process_s},
                rss_by_process_bytes={**memory, **each.rss_by_process_bytes},
            )
            for each in operations
        ]

    @contextlib.contextmanager
    def sampling(self, failures: list[str]) -> Iterator[dict[str, list[sampler.Sighting]]]:
        """Yields the processes that are being sampled. On leaving, each has what was seen of it."""
        started = self.ask_all(sampler.start_sampler)
        seen: dict[str, list[sampler.Sighting]] = {name: [] for name, failure in started.items() if not failure}
        failures += filter(None, started.values())
        yield seen
        for name, found in self.ask(dict.fromkeys(seen, sampler.finish_sampler)).items():
            seen[name] = found.seen
            failures += [found.failure] * bool(found.failure)

    def _pids(self, address: str) -> dict[str, int]:
        return {name: process.pid for name, process in self._processes.items() if process.address == address}
