"""Makes Ray's workers by forking a process that has imported Ray, torch and tensordict, which is most of a start.

    fork_server.py serve NAME NODE_ID             the server of one node
    fork_server.py launch NAME SCRIPT ARGUMENT…   what Ray runs in place of Python

A launcher starts before any package is on its path, so this file uses the standard library alone.
"""

import fcntl
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import struct
import sys
from collections.abc import Mapping
from typing import Any, NoReturn

FORKED = "TQPERF_FORKED"
# Variables that nothing reads while the server imports, so a worker can still be given its own.
READ_LATE = ("MC_", "MOONCAKE_", "TQ_", "TQPERF_")
# Ray and the shell set these for each worker.
_SET_BY_RAY = ("RAY_", "__RAY_", "PYTHONPATH", "OMP_NUM_THREADS", "SPT_NOENV", "SHLVL", "PWD", "OLDPWD", "_")
# What every worker would import. TransferQueue is what differs between them, and the backends' native libraries read
# their variables or start threads as they load.
_PRELOADED = (
    *("ray", "ray.dag", "torch", "tensordict", "omegaconf", "msgspec", "zmq.asyncio"),
    *("tqperf.bench.actor", "tqperf.probe.server_log", "tqperf.probe.usage"),
)
_STREAMS = (0, 1, 2)


def address(name: str, node_id: str) -> str:
    """An abstract socket, which leaves no file behind. Any user could connect to it, so both ends check the other."""
    return f"\0tqperf-{name}-{node_id[:32]}"


def launch(name: str, arguments: list[str]) -> NoReturn:
    """Lives as long as the worker, for Ray to watch. Becomes the worker itself if the node has no server for it."""
    node_id = next((word.partition("=")[2] for word in arguments if word.startswith("--node-id=")), "")
    with socket.socket(socket.AF_UNIX) as link:
        if not link.connect_ex(address(name, node_id)) and _is_own(link):
            socket.send_fds(link, [b"."], _STREAMS)
            link.sendall(json.dumps([arguments, dict(os.environ), os.getcwd()]).encode() + b"\n")
            if link.recv(1):
                link.recv(1)
                sys.exit()
    os.execv(sys.executable, [sys.executable, *arguments])


def serve(name: str, node_id: str) -> None:
    own = dict(os.environ)
    gc.disable()  # importing torch makes many objects and no garbage
    for module in _PRELOADED:
        importlib.import_module(module)
    gc.collect()  # or each worker would have an overdue collection
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address(name, node_id))
        listener.listen(socket.SOMAXCONN)
        os.mkdir("ready")
        while True:
            link, _ = listener.accept()
            if _is_own(link) and not os.fork():
                break
            link.close()
    _, streams, _, _ = socket.recv_fds(link, 1, len(_STREAMS))
    with link.makefile() as request:
        arguments, environment, folder = json.loads(request.readline())
    # A variable such as MALLOC_MMAP_THRESHOLD_ would come too late, so that worker is left to its launcher.
    if _read_early(environment).items() <= own.items():
        _become_worker(link, streams, arguments, environment, folder)


def _become_worker(
    link: socket.socket, streams: list[int], arguments: list[str], environment: dict[str, str], folder: str
) -> None:
    # The kernel ends this process when the launcher's end of the link closes, without a thread to watch it.
    fcntl.fcntl(link, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(link, fcntl.F_SETSIG, signal.SIGKILL)
    link.sendall(b".")
    fcntl.fcntl(link, fcntl.F_SETFL, os.O_ASYNC)
    os.setsid()  # Ray signals a worker's whole group
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for stream, number in zip(streams, _STREAMS, strict=True):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.update(environment | {FORKED: "1"})
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    numpy: Any = sys.modules["numpy"]
    numpy.random.seed()
    sys.argv = arguments
    runpy.run_path(arguments[0], run_name="__main__")


def _read_early(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not name.startswith(READ_LATE + _SET_BY_RAY)}


def _is_own(link: socket.socket) -> bool:
    _, user, _ = struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII")))
    return bool(user == os.geteuid())


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(*sys.argv[2:])
    else:
        launch(sys.argv[2], sys.argv[3:])
