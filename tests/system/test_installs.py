"""tqperf runs from outside the checkout."""

import json
import subprocess

import pytest
from support.wheel import build_wheel, copy_sources, install

pytestmark = pytest.mark.system


def git_url(folder):
    source = copy_sources(folder / "source")
    git = ["git", "-C", source, "-c", "user.name=tqperf", "-c", "user.email=tqperf@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
        subprocess.run([*git, *arguments], check=True)
    return f"git+file://{source}"


@pytest.mark.parametrize("requirement", [build_wheel, git_url])
def test_an_installed_tqperf_runs(requirement, tmp_path, on_prefect):
    programs = install(requirement(tmp_path), tmp_path / "venv")
    small = ["scales=[tiny]", "rounds=1", "iterations=2", "variants.simple=null", "--format", "json"]
    done = subprocess.run([programs / "tqperf", "run", *small], cwd=tmp_path, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert any(file.endswith("breakdown.png") for file in json.loads(done.stdout)["files"])
    assert not {"flows", "tasks"} & {path.name for path in programs.parent.glob("lib/*/site-packages/*")}
