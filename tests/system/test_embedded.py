"""A real `tqperf run` on a host that has a network, seen from its neighbour and from its other users."""

import json
import os
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from support.network import FIRST, FIRST_PUBLIC, two_hosts
from support.scratch import Scratch
from support.services import TQPERF, private_environment, service
from support.suites import write_suite
from support.waiting import wait_for

pytestmark = pytest.mark.system
VARIANTS = {
    "simple": {"backend": "SimpleStorage", "transferqueue": "copy", "settings": {"metrics": {"enabled": True}}},
    "http": {"backend": "MooncakeStore"},
    "p2p": {"backend": "MooncakeStore", "config": {"metadata_server": "P2PHANDSHAKE"}},
    **({"yuanrong": {"backend": "Yuanrong"}} if find_spec("yr") else {}),
    **({"nixl": {"backend": "RayStore"}} if find_spec("nixl") else {}),
}
LOOK_AROUND = """
import json, os, ray
with open({file!r}, "a") as file:
    mode = int(ray._raylet.get_authentication_mode())
    session = ray._private.worker.global_worker.node.get_session_dir_path()
    closed = [folder for folder in __import__("pathlib").Path(session).parents if not folder.stat().st_mode & 0o077]
    print(json.dumps([mode, bool(closed), os.environ["PYTHONPATH"]]), file=file)
"""
# As Docker's default seccomp profile: the system call numbered 438, pidfd_getfd, fails with EPERM.
WITHOUT_PIDFD_GETFD = """
import ctypes, struct, sys
from tqperf.bench.backends.mooncake_master import start_master
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, 438), (0x06, 0, 0, 0x50001), (0x06, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code)), 0, 0) == 0
master = start_master("127.0.0.1", True, 60)
from tqperf.bench.backends.mooncake import _fetch
from mooncake.store import MooncakeDistributedStore
store, url = MooncakeDistributedStore(), f"http://127.0.0.1:{master.metadata_port}/metadata"
assert store.setup("127.0.0.1", url, 2**24, 2**24, "tcp", "", f"127.0.0.1:{master.rpc_port}") == 0
assert "tcp" in _fetch(f"{url}?key=mooncake/ram/{store.get_hostname()}", 30)
store.close()
print(master.warnings[0], flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def hosts():
    with two_hosts() as hosts:
        yield hosts


@pytest.fixture(scope="module")
def run(hosts, tmp_path_factory):
    """Its user has turned Ray's token off for some cluster, and has no PYTHONPATH."""
    (own, neighbour), folder = hosts, tmp_path_factory.mktemp("embedded")
    Scratch(folder / "copy").append("__init__.py", LOOK_AROUND.format(file=str(folder / "seen")))
    suite = write_suite(folder, VARIANTS, rounds=1, reference=None, ceilings=True)
    env = private_environment(folder, HOME=str(folder), RAY_AUTH_MODE="disabled")
    for name in ("PYTHONPATH", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"):
        env.pop(name, None)
    seen = SimpleNamespace(listeners=set(), reached=set())
    with service([*own.prefix, TQPERF, "run", suite], env, folder / "output") as process:
        for listener in own.watch(process, 600):
            seen.listeners.add(listener)
            if any(neighbour.reaches(address, listener.port) for address in (FIRST, FIRST_PUBLIC)):
                seen.reached.add(listener)
    assert process.returncode == 0, (folder / "output").read_text()
    seen.workers = [json.loads(line) for line in (folder / "seen").read_text().splitlines()]
    return seen


def test_nothing_listens_beyond_loopback(run):
    assert {"gcs_server", "raylet", "mooncake_master", "ray::_ClientHos"} <= {each.program for each in run.listeners}
    assert [listener for listener in run.listeners if not listener.on_loopback] == []


def test_the_neighbour_reaches_no_port(run):
    assert run.reached == set()


def test_ray_wants_its_token_and_keeps_its_files_from_other_users(run):
    assert {(token, closed) for token, closed, _ in run.workers} == {(1, True)}


def test_the_working_folder_is_not_on_the_path_of_a_version_under_test(run):
    assert {os.path.isabs(entry) for *_, path in run.workers for entry in path.split(":")} == {True}


def test_a_metadata_server_that_cannot_be_confined_is_replaced_and_that_is_said(hosts):
    own, _ = hosts
    command = [*own.prefix, sys.executable, "-c", WITHOUT_PIDFD_GETFD]
    env = os.environ | {"MC_TCP_BIND_ADDRESS": "127.0.0.1"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env) as process:
        assert "the stage 'register' is slower" in process.stdout.readline()
        assert [listener.address for listener in own.listeners()] == ["127.0.0.1"] * 3


@pytest.mark.parametrize("signals", [[signal.SIGKILL], [signal.SIGINT] * 3], ids=["SIGKILL", "Ctrl-C again and again"])
def test_a_run_that_is_given_no_time_leaves_no_folder(tmp_path, prefect_api, signals):
    suite = write_suite(tmp_path, {"tcp": VARIANTS["http"]}, iterations=50_000)
    (temporary := tmp_path / "tmp").mkdir()
    env = private_environment(tmp_path, PREFECT_API_URL=prefect_api, TMPDIR=str(temporary))
    # A shell's background job ignores SIGINT, and would hand that on.
    with service(["env", "--default-signal=INT", TQPERF, "run", suite], env, tmp_path / "output") as process:
        wait_for(lambda: any(tmp_path.glob("results/runs/*/iterations/*")), "the first iteration", 240)
        folders = {Path(child.cwd()) for child in psutil.Process(process.pid).children(recursive=True)}
        folders = {folder for folder in folders if folder.match("/tmp/tqperf-*")}
        assert len(folders) == 3  # of Ray, the fork server and the master
        for number in signals:
            process.send_signal(number)
            time.sleep(0.1)
        process.wait(60)
    wait_for(lambda: not any(map(Path.exists, folders)), f"{folders} to go", 30)
    assert not list(temporary.iterdir())
