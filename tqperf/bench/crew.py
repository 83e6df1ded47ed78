"""A variant's client actors, and every wait on them: each has a deadline and names its cause."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ray

from tqperf.bench.messages import Health, Reply
from tqperf.errors import MeasurementError, PreflightError

# A driver that is blocked in Ray does not see signals, so it waits in slices.
_SLICE_S = 0.25
# A call that has taken this long is checked for dead processes, which would make it wait for good.
_PATROL_S = 3.0
_HEALTH_DEADLINE_S = 2.0


@dataclass(frozen=True)
class Member:
    name: str  # writer or reader, numbered when there are several
    actor: Any


class Crew:
    def __init__(self, log: Callable[[str, str], None]) -> None:
        self.members: list[Member] = []
        self.named_actors: Mapping[str, Mapping[str, str]] = {}  # TransferQueue's own, by role
        self._log = log

    def wait(self, what: str, calls: Mapping[Member, Any], deadline_s: float) -> list[Reply]:
        """The replies, in the order of `calls`."""
        members = {reference: member for member, reference in calls.items()}
        replies: dict[Member, Reply] = {}
        started = patrolled = time.monotonic()
        while pending := [reference for reference, member in members.items() if member not in replies]:
            left = started + deadline_s - time.monotonic()
            for reference in ray.wait(pending, timeout=max(0.0, min(_SLICE_S, left)))[0]:
                replies[members[reference]] = self._reply(what, members[reference], reference)
            if len(replies) == len(members):
                break
            if left <= 0:
                raise self._timeout(what, [member for member in calls if member not in replies], deadline_s)
            if time.monotonic() - patrolled > _PATROL_S:
                if dead := self._dead():
                    raise MeasurementError(f"{what} failed: {dead}.")
                patrolled = time.monotonic()
        return [replies[member] for member in calls]

    def kill(self) -> None:
        """Neither a cancel nor a polite close frees a blocked actor."""
        for member in self.members:
            with contextlib.suppress(ray.exceptions.RayError):
                ray.kill(member.actor)

    def living_named_actors(self) -> list[str]:
        listed: Sequence[Any] = ray.util.list_named_actors(all_namespaces=True)
        return [role for role, name in self.named_actors.items() if name in listed]

    def _reply(self, what: str, member: Member, reference: Any) -> Reply:
        try:
            reply: Reply = ray.get(reference)
        except ray.exceptions.RayError as error:
            self._log(member.name, str(error))
            cause = "ran out of memory" if isinstance(error, ray.exceptions.OutOfMemoryError) else "died"
            raise MeasurementError(f"{what} failed: the {member.name} {cause}.") from error
        self._log(member.name, reply.output)
        if reply.refused:
            raise PreflightError(reply.error)
        if reply.error is not None:
            cause = self._dead() or reply.error.removesuffix(".")
            raise MeasurementError(f"{what} failed in the {member.name}: {cause}.")
        return reply

    def _timeout(self, what: str, late: Sequence[Member], deadline_s: float) -> MeasurementError:
        details = [self._dead()]
        for member, health in self._health(late).items():
            if health is None:
                details.append(f"the {member.name} does not answer at all")
            elif isinstance(health, Health) and health.open_stages:
                details.append(f"the {member.name} was in stage {', '.join(health.open_stages)}")
        said = "; ".join(filter(None, details)) or f"still waiting for the {late[0].name}"
        return MeasurementError(f"{what} did not finish within its deadline of {deadline_s:g} s: {said}.")

    def _dead(self) -> str | None:
        health = self._health(self.members)
        dead = [member.name for member, state in health.items() if state == "dead"]
        dead += [name for state in health.values() if isinstance(state, Health) for name in state.dead_servers]
        # These die with the first writer, and are then not the cause.
        if not dead and self.named_actors:
            living = self.living_named_actors()
            dead = [role for role in self.named_actors if role not in living]
        return f"the {' and the '.join(dead)} died" if dead else None

    def _health(self, members: Sequence[Member]) -> dict[Member, Health | str | None]:
        asked = {member: member.actor.health.remote() for member in members}
        ready = ray.wait(list(asked.values()), num_returns=len(asked), timeout=_HEALTH_DEADLINE_S)[0]
        states: dict[Member, Health | str | None] = {}
        for member, reference in asked.items():
            try:
                states[member] = ray.get(reference) if reference in ready else None
            except ray.exceptions.RayError:
                states[member] = "dead"
        return states
