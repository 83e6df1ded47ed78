"""A driver in a container beside its Ray node, as in infra/kuberay.yaml."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support.programs import need_program, unavailable

MANIFEST = Path(__file__).resolve().parents[2] / "infra" / "kuberay.yaml"
# All that Ray reads of a node's process is its command line.
STRANGER = f"(exec -a raylet bash -c 'sleep 100; :' --node_id={'0f' * 28}) &"


@pytest.mark.system
@pytest.mark.parametrize("beside", ["", STRANGER], ids=["alone", "beside another cluster's node"])
def test_a_driver_that_cannot_see_rays_processes_is_told_so(ray_address, monkeypatch, beside):
    if os.geteuid():
        unavailable("making a PID namespace needs root")
    monkeypatch.setenv("RAY_gcs_server_request_timeout_seconds", "3")
    command = [need_program("unshare"), "--pid", "--fork", "--kill-child", "--mount-proc"]
    command += ["bash", "-c", f'{beside} "$@"', "driver"]
    command += [sys.executable, "-m", "tqperf", "doctor", "quick", "--ray-address", ray_address]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    said = " ".join(done.stderr.split())
    assert done.returncode == 2
    assert "cannot see any process of the Ray cluster" in said and "shareProcessNamespace" in said


def test_the_manifest_gives_its_driver_the_node_and_keeps_other_pods_and_hosts_out():
    parts = {part["kind"]: part for part in yaml.safe_load_all(MANIFEST.read_text())}
    groups = (parts["RayCluster"]["spec"]["headGroupSpec"], *parts["RayCluster"]["spec"]["workerGroupSpecs"])
    head = groups[0]["template"]["spec"]
    node, driver = head["containers"]
    assert head["shareProcessNamespace"]
    assert all(mount in driver["volumeMounts"] for mount in node["volumeMounts"])
    assert groups[0]["rayStartParams"]["include-dashboard"] == "false"
    assert {"livenessProbe", "readinessProbe"} <= node.keys()
    for pod in (group["template"] for group in groups):
        assert not pod["spec"].get("hostNetwork")
        own, policy = {"matchLabels": pod["metadata"]["labels"]}, parts["NetworkPolicy"]["spec"]
        assert (policy["podSelector"], policy["ingress"]) == (own, [{"from": [{"podSelector": own}]}])
        roce = parts["NetworkAttachmentDefinition"]["metadata"]["name"]
        assert pod["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"] == roce
