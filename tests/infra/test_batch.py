"""The batch jobs. Slurm is real. PBS and LSF are not packaged, so their launchers are replaced by a local one."""

import getpass
import http.client
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
from support.network import FIRST, FIRST_PUBLIC, two_hosts
from support.pfw import call, write
from support.programs import need_program
from support.services import service

from tqperf.cluster.child import free_ports

pytestmark = pytest.mark.system
BATCH = Path(__file__).resolve().parents[2] / "infra" / "batch"
COUNT = """
import pathlib, ray, sys
folder = pathlib.Path(ray.init()["session_dir"]).parents[1]
pathlib.Path("folder").write_text(f"{folder} {folder.stat().st_mode & 0o777:o}")
sys.exit(40 + len(ray.nodes()))
"""


@pytest.fixture
def env(tmp_path):
    for rank in (1, 2):
        write(tmp_path / "my traces" / f"{rank}.pfw", [call("read", 0, rank, pid=rank, ret=10)])
    return os.environ | {
        "PATH": f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "TQPERF_BATCH": str(BATCH),
        "TQPERF_RAY_CPUS": "1",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",  # as on any Linux host
    }


@pytest.fixture
def slurm(tmp_path, env):
    """A one-node Slurm of this test's own."""
    host, user, (controller, node) = socket.gethostname().partition(".")[0], getpass.getuser(), free_ports(2)
    (tmp_path / "slurm.conf").write_text(f"""
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller}
SlurmdPort={node}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={tmp_path}/munge.socket
StateSaveLocation={tmp_path}/state
SlurmdSpoolDir={tmp_path}/spool
SlurmctldPidFile={tmp_path}/slurmctld.pid
SlurmdPidFile={tmp_path}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=1
PartitionName=all Nodes=ALL Default=YES State=UP
""")
    # The cgroup v2 plugin needs systemd even when nothing uses cgroups.
    (tmp_path / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    env["SLURM_CONF"] = str(tmp_path / "slurm.conf")
    (tmp_path / "munge.key").write_bytes(os.urandom(128))
    (tmp_path / "munge.key").chmod(0o600)
    files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munged = [
        need_program("munged"),
        "-F",
        "--force",
        *(f"--{flag}={tmp_path}/munge.{end}" for flag, end in files.items()),
    ]
    with ExitStack() as stack:
        try:
            socket.getaddrinfo("127.0.0.1", node, socket.AF_INET, flags=socket.AI_ADDRCONFIG)
        except socket.gaierror:
            # Slurm resolves no address at all in a network namespace whose only one is 127.0.0.1.
            subprocess.run([need_program("ip"), "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
            stack.callback(subprocess.run, ["ip", "address", "del", "127.0.0.2/8", "dev", "lo"])
        for command in (munged, [need_program("slurmctld"), "-D"], [need_program("slurmd"), "-D"]):
            daemon = stack.enter_context(subprocess.Popen(command, env=env))
            stack.callback(daemon.terminate)
            time.sleep(1)
        yield


def test_the_slurm_job_runs_a_command_on_its_ray(slurm, env, tmp_path):
    command = [
        "sbatch",
        "--wait",
        "-o",
        "out",
        "-e",
        "err",
        BATCH / "tqperf.slurm",
        "analyze",
        "my traces",
        "--format",
        "json",
    ]
    done = subprocess.run(command, env=env, cwd=tmp_path, timeout=90)

    assert done.returncode == 0, (tmp_path / "err").read_text()
    assert json.loads((tmp_path / "out").read_text())["layers"]["posix"]["time_sum_s"] == 3
    assert not list(tmp_path.glob(".tqperf-job*"))


@pytest.mark.parametrize(
    ("scheduler", "launcher", "leading"), [("pbs", "pbsdsh", "-n 2 --"), ("lsf", "blaunch", "-no-shell b")]
)
def test_the_other_jobs_start_one_ray_node_a_host(env, tmp_path, scheduler, launcher, leading):
    (tmp_path / "hosts").write_text("a\na\nb\nb\n")
    (tmp_path / launcher).write_text(
        f'#!/bin/bash\n[[ "$*" == "{leading} "* ]] && shift {len(leading.split())} && exec "$@"\n'
    )
    (tmp_path / launcher).chmod(0o755)
    (tmp_path / "count.py").write_text(COUNT)
    env |= dict.fromkeys(("PBS_NODEFILE", "LSB_DJOB_HOSTFILE"), str(tmp_path / "hosts"))
    env |= dict.fromkeys(("PBS_O_WORKDIR", "LS_SUBCWD"), str(tmp_path))
    env |= {
        "PBS_O_PATH": env["PATH"],
        "TQPERF_ARGS": "profile -o 'my profile' -- python count.py",
        "HOME": str(tmp_path),
    }
    # Ray would replace 127.0.0.1 with the host's outward address, and the switch against that forbids a second node.
    env |= {"TQPERF_RAY_HEAD": "127.0.0.2"}
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")

    assert subprocess.run(["bash", BATCH / f"tqperf.{scheduler}"], env=env, timeout=150).returncode == 42
    assert (tmp_path / "my profile").is_dir()
    folder, mode = (tmp_path / "folder").read_text().split()
    assert mode == "700" and not Path(folder).exists()


def test_a_job_of_one_node_listens_only_on_loopback(env, tmp_path):
    (tmp_path / "hosts").write_text("a\n")
    env |= {"LSB_DJOB_HOSTFILE": str(tmp_path / "hosts"), "LS_SUBCWD": str(tmp_path), "TQPERF_ARGS": "doctor legacy"}
    env |= {"TQPERF_RAY_CPUS": "4"}
    with (
        two_hosts() as (host, _),
        service([*host.prefix, "bash", BATCH / "tqperf.lsf"], env, tmp_path / "output") as job,
    ):
        listeners = list(host.watch(job, 150))
    assert job.returncode == 0, (tmp_path / "output").read_text()
    assert "raylet" in {listener.program for listener in listeners}
    assert [listener for listener in listeners if not listener.on_loopback] == []


def test_a_job_of_two_nodes_shows_no_page_on_another_network(env, tmp_path):
    """What stays open there speaks gRPC, which Ray guards with the job's token."""

    def shows_a_page(port):
        connection = http.client.HTTPConnection(FIRST_PUBLIC, port, timeout=2)
        with closing(connection), suppress(OSError, http.client.HTTPException):
            connection.request("GET", "/metrics")
            return connection.getresponse().status

    (tmp_path / "hosts").write_text("a\nb\n")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    env |= {"LSB_DJOB_HOSTFILE": str(tmp_path / "hosts"), "LS_SUBCWD": str(tmp_path), "TQPERF_ARGS": "doctor legacy"}
    env |= {"TQPERF_RAY_CPUS": "4", "TQPERF_RAY_HEAD": FIRST, "HOME": str(tmp_path)}
    with two_hosts() as (head, other):
        (tmp_path / "blaunch").write_text(f'#!/bin/bash\nshift 2 && exec {" ".join(other.prefix)} "$@"\n')
        (tmp_path / "blaunch").chmod(0o755)
        with service([*head.prefix, "bash", BATCH / "tqperf.lsf"], env, tmp_path / "output") as job:
            pages = {listener: other.call(shows_a_page, listener.port) for listener in head.watch(job, 200)}
    assert job.returncode == 0, (tmp_path / "output").read_text()
    assert {"gcs_server", "raylet"} <= {listener.program for listener in pages}
    assert [listener for listener in pages if pages[listener]] == []
