"""Calls into the processes of one start.

Every wait has a deadline. A call that has run for three seconds is also checked for dead processes, since a dead
controller would make it wait for good. The message names the iteration, the operation and the cause.
"""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from typing import Any

import ray

from tqperf.bench.actor import Liveness, Reply
from tqperf.bench.launch import RemoteClient, Request
from tqperf.errors import MeasurementError, PreflightError

Question = Callable[[Any], Any]  # runs in another process, and is given its client or its server

# A call that has taken this long is checked for dead processes, which would make it wait for good.
_PATROL_S = 3.0
_LIVENESS_DEADLINE_S = 2.0


class Processes:
    """`log` gets a process's name and its output."""

    def __init__(self, deadline_s: float, log: Callable[[str, str], None]) -> None:
        self.writers: list[RemoteClient] = []
        self.readers: list[RemoteClient] = []
        self.servers: Mapping[str, Mapping[str, str]] = {}  # the Ray names of TransferQueue's own actors, by role
        self._deadline_s, self._log = deadline_s, log
        self._is_killed = False

    @property
    def clients(self) -> list[RemoteClient]:
        return [*self.writers, *self.readers]

    def call(
        self, what: str, clients: Sequence[RemoteClient], method: str, *arguments: Any, deadline_s: float | None = None
    ) -> list[Any]:
        """Call a method of several clients at once."""
        return self.call_each(what, method, dict.fromkeys(clients, arguments), deadline_s)

    def call_each(
        self, what: str, method: str, arguments: Mapping[RemoteClient, Sequence[Any]], deadline_s: float | None = None
    ) -> list[Any]:
        return [reply.value for reply in self._at_once(Request(what, method, arguments), deadline_s)]

    def request(self, *requests: Request) -> None:
        """One after another. Those of a single client share a round trip."""
        clients = {client for each in requests for client in each.arguments}
        if len(clients) == 1 < len(requests):
            self._in_one_trip(next(each.doing for each in requests if each.arguments), clients.pop(), requests)
            return
        for each in requests:
            each.replies.extend(self._at_once(each))

    def ask(self, questions: Mapping[str, Question], what: str = "Looking into the processes") -> dict[str, Any]:
        """The answers of these Python processes, by name. The first writer passes questions on to the servers."""
        named = {client.name: client for client in self.clients}
        asked: dict[RemoteClient, dict[str, Question]] = {}
        for name, question in questions.items():
            asked.setdefault(named.get(name, self.writers[0]), {})[name] = question
        answers = self.call_each(what, "ask", {each: [own] for each, own in asked.items()})
        return {name: answer for own in answers for name, answer in own.items()}

    def ask_all(self, question: Question) -> dict[str, Any]:
        return self.ask(dict.fromkeys([*self._client_names, *self.servers], question))

    def wait(self, what: str, calls: Mapping[RemoteClient, Any], deadline_s: float | None = None) -> list[Reply]:
        """The replies, by default under the suite's `deadline_s`. Waiting in Python, not Ray, lets signals through."""
        pending = {reference.future(): client for client, reference in calls.items()}
        replies: dict[RemoteClient, Reply] = {}
        deadline_s = deadline_s or self._deadline_s
        end = time.monotonic() + deadline_s
        while pending:
            if self._is_killed:
                raise MeasurementError(f"{what} was given up.")
            left = end - time.monotonic()
            done = futures.wait(pending, max(0.0, min(_PATROL_S, left)), futures.FIRST_COMPLETED).done
            for future in done:
                client = pending.pop(future)
                replies[client] = self._reply(what, client, future)
            if not done and left <= _PATROL_S:
                raise self._timeout(what, list(pending.values()), deadline_s)
            if not done and (dead := self._dead()):
                raise MeasurementError(f"{what} failed: {dead}.")
        return [replies[client] for client in calls]

    def kill_clients(self) -> None:
        self._is_killed = True
        for client in self.clients:
            with contextlib.suppress(ray.exceptions.RayError):
                ray.kill(client.actor)

    @property
    def _client_names(self) -> list[str]:
        return [client.name for client in self.clients]

    def _at_once(self, request: Request, deadline_s: float | None = None) -> list[Reply]:
        calls = {client: client.actor.call.remote(request.method, *own) for client, own in request.arguments.items()}
        return self.wait(request.doing, calls, deadline_s)

    def _in_one_trip(self, what: str, client: RemoteClient, requests: Sequence[Request]) -> None:
        own = [each for each in requests if client in each.arguments]
        calls = [(each.method, *each.arguments[client]) for each in own]
        (whole,) = self.wait(what, {client: client.actor.call_in_turn.remote(calls)})
        for request, reply in zip(own, whole.value, strict=False):
            request.replies.append(self._checked(request.doing, client, reply))

    def _reply(self, what: str, client: RemoteClient, future: "futures.Future[Reply]") -> Reply:
        try:
            reply = future.result()
        except ray.exceptions.RayError as error:
            self._log(client.name, str(error))
            cause = "ran out of memory" if isinstance(error, ray.exceptions.OutOfMemoryError) else "died"
            raise MeasurementError(f"{what} failed: the {client.name} {cause}.") from error
        return self._checked(what, client, reply)

    def _checked(self, what: str, client: RemoteClient, reply: Reply) -> Reply:
        self._log(client.name, reply.output)
        if reply.refused:
            raise PreflightError(reply.error)
        if reply.error is not None:
            cause = self._dead() or reply.error.removesuffix(".")
            raise MeasurementError(f"{what} failed in the {client.name}: {cause}.")
        return reply

    def _timeout(self, what: str, late: Sequence[RemoteClient], deadline_s: float) -> MeasurementError:
        details = [self._dead()]
        for client, liveness in self._liveness(late).items():
            if liveness is None:
                details.append(f"the {client.name} does not answer at all")
            elif isinstance(liveness, Liveness) and liveness.open_stages:
                details.append(f"the {client.name} was in stage {', '.join(liveness.open_stages)}")
        said = "; ".join(filter(None, details)) or f"still waiting for the {late[0].name}"
        return MeasurementError(f"{what} did not finish within its deadline of {deadline_s:g} s: {said}.")

    def _dead(self) -> str | None:
        liveness = self._liveness(self.clients)
        dead = [client.name for client, state in liveness.items() if state == "dead"]
        dead += [name for state in liveness.values() if isinstance(state, Liveness) for name in state.dead_servers]
        # These die with the first writer, and are then not the cause.
        if not dead and self.servers:
            living: Sequence[Any] = ray.util.list_named_actors(all_namespaces=True)
            dead = [role for role, name in self.servers.items() if name not in living]
        return f"the {' and the '.join(dead)} died" if dead else None

    def _liveness(self, clients: Sequence[RemoteClient]) -> dict[RemoteClient, Liveness | str | None]:
        asked = {client: client.actor.liveness.remote().future() for client in clients}
        done = futures.wait(asked.values(), _LIVENESS_DEADLINE_S).done
        return {
            client: None if future not in done else "dead" if future.exception() else future.result()
            for client, future in asked.items()
        }
