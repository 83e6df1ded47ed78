"""Keeps a fork server on each node that has clients, for as long as a job lasts.

Most of a start is five processes that each import Ray, torch and tensordict. So a run imports those and its own code
once on each node, and forks its clients, controllers and storage units from that process. Each then loads its own
TransferQueue. The variants of a round start together. Forked processes share their address layout and hash seed for the
length of a run.

Nothing is forked if a variant uses an accelerator, has libraries of its own, or sets a variable that could be read
during those imports (any but `MC_*`, `MOONCAKE_*` and `TQ_*`), or if the nodes have tqperf in different places.
`starts.json` says which way each start went.

The embedded Ray also skips its own import before a forked worker. Forking and taking turns each move some times by a
tenth, so `check` and `compare` list `method` among the differences.
"""

import contextlib
import secrets
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tqperf.cluster import fork_server
from tqperf.cluster.child import Child
from tqperf.cluster.survey import Node
from tqperf.errors import MeasurementError


class _Keeper:
    """An actor, so that the server has a worker's environment, and ends with the job."""

    def start(self, name: str, deadline_s: float) -> None:
        node_id = ray.get_runtime_context().get_node_id()
        command = [sys.executable, "-P", fork_server.__file__, "serve", name, node_id]
        # As this process began, and as launchers will. Ray has since changed some, such as CUDA_VISIBLE_DEVICES.
        self._server = Child("The fork server", command, psutil.Process().environ())
        self._server.wait_until((self._server.scratch / "ready").exists, deadline_s)


def pinned(node: Node) -> dict[str, Any]:
    """The options that put an actor or a task on that node."""
    return {"scheduling_strategy": NodeAffinitySchedulingStrategy(node.node_id, soft=False)} if node.node_id else {}


@contextlib.contextmanager
def fork_servers(nodes: Sequence[Node], deadline_s: float) -> Iterator[str]:
    """Yields the `py_executable` with which an actor, and every actor that it creates, is forked."""
    name, keeper = secrets.token_hex(8), ray.remote(num_cpus=0)(_Keeper)
    keepers: list[Any] = [keeper.options(**pinned(node)).remote() for node in nodes]
    try:
        try:
            for started in [each.start.remote(name, deadline_s).future() for each in keepers]:
                started.result(2 * deadline_s)
        except (ray.exceptions.RayError, TimeoutError) as error:
            cause = getattr(error, "cause", None) or error
            raise MeasurementError(f"Cannot start the fork server, which fork=false does without. {cause}") from error
        python, package = nodes[0].facts["installation"]
        script = PurePath(package).with_name("cluster") / PurePath(fork_server.__file__).name
        yield shlex.join([python, "-I", "-S", str(script), "launch", name])
    finally:
        for each in keepers:
            with contextlib.suppress(ray.exceptions.RayError):
                ray.kill(each)
