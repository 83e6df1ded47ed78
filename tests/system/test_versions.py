"""Other releases and commits of TransferQueue. CI has downloaded the releases beforehand."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.interface import assert_released_keys
from support.scratch import MANAGER, Scratch
from support.suites import write_suite

from tqperf.cluster.sources import fetch, unpack
from tqperf.results.store import Store

pytestmark = pytest.mark.system

PROBE = """
from tqperf.probe.install import Probes, Recorder
probes = Probes(Recorder())
print(probes.version, probes.warnings)
"""


@pytest.fixture(autouse=True)
def downloaded_releases(monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", str(Path(__file__).parents[2] / ".tools" / "releases"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")


@pytest.mark.parametrize("release", ["0.1.8", "0.1.9", "0.1.10", "0.1.11"])
def test_every_probe_point_exists_in_the_release(release, tmp_path):
    env = os.environ | {"PYTHONPATH": unpack(fetch(release).archive, str(tmp_path))}
    assert subprocess.check_output([sys.executable, "-c", PROBE], env=env, text=True) == f"{release} []\n"


def test_two_releases_are_compared_in_one_command(tqperf, tmp_path, ray_address, on_prefect):
    variants = {
        "old": {"backend": "SimpleStorage", "transferqueue": "0.1.8"},
        "new": {"backend": "SimpleStorage", "transferqueue": "0.1.10"},
        "between": {"backend": "SimpleStorage", "transferqueue": "0.1.9"},
        "old-tcp": {"backend": "MooncakeStore", "transferqueue": "0.1.8"},
    }
    done = tqperf("run", write_suite(tmp_path, variants), "--ray-address", ray_address, "--format", "json")
    assert done.status == 0, done.err
    run = Store().load()
    (crowded,) = run.outcome.warnings
    assert "one after another, because together they reserve 10 Ray CPUs, and 8 are free" in crowded
    assert {(item.variant, item.tq_version) for item in run.cells} == {
        (name, variant["transferqueue"]) for name, variant in variants.items()
    }
    assert len(done.json["comparisons"]) == 12
    for item in run.cells:
        waiting = {"retrieve_meta", "notify", "set_custom_meta", "transfer"}
        assert item.inside_s.keys() == waiting & item.stages_s.keys(), item.key
    assert all(found["ratio"] > 0 and found["stage"] for found in done.json["comparisons"])
    assert tqperf("doctor", "--ray-address", ray_address, "--format", "json").json["nodes"][0]["free"]["CPU"] == 8


def test_bisect_names_the_slow_commit_and_its_stage_past_one_that_does_not_run(tqperf, tmp_path, ray_address):
    scratch = Scratch(tmp_path / "repo")
    good = scratch.commit("Start")
    scratch.append(MANAGER, "# harmless").commit("Add a comment")
    slow = scratch.plant(MANAGER, "_generate_values", "import time; time.sleep(0.7)").commit("Tidy the values")
    scratch.plant(MANAGER, "_generate_values", "for _ in range(2): pass")
    broken = scratch.append("__init__.py", "import not_written_yet").commit("Start a feature")
    scratch.replace("__init__.py", "import not_written_yet", "").replace(MANAGER, "range(2): pass", "range(1): pass")
    scratch.commit("Drop the feature")
    scratch.append(MANAGER, "# harmless too").commit("Add another comment")
    suite = write_suite(tmp_path, {"tcp": {"backend": "MooncakeStore"}}, iterations=4)
    where = ["--repo", scratch.folder, "--good", good, "--bad", "main", "--ray-address", ray_address]
    done = tqperf("bisect", suite, *where, "--op", "put", "--format", "json")
    assert done.status == 1, done.err
    assert_released_keys("bisect", done.json, measured=True)
    assert (done.json["commit"], done.json["subject"], done.json["stage"]) == (slow, "Tidy the values", "key_gen")
    assert [step["commit"] for step in done.json["steps"] if step["verdict"] == "skipped"] == [broken]
    culprit = done.json["comparison"]["culprits"][0]
    assert (culprit["function"], culprit["file"], culprit["changed"]) == (
        "_generate_values",
        f"transfer_queue/{MANAGER}",
        True,
    )
