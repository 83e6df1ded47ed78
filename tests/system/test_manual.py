"""The manual's first run and its review, as they are written."""

import os
import re
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.system

ROOT = Path(__file__).resolve().parents[2]
AUTHOR = {f"GIT_{who}_{key}": "tqperf@example.invalid" for who in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}


@pytest.fixture
def clone(tmp_path):
    """What the commands need of one, with tqperf already installed."""
    (folder := tmp_path / "clone").mkdir()
    for name in ("Makefile", "pyproject.toml", "constraints.txt", ".venv"):
        (folder / name).symlink_to(ROOT / name)
    return folder


def follow(page, folder):
    script = "\n".join(re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs" / page).read_text()))
    ours = ("TQPERF_RESULTS", "MAKEFLAGS", "ARGS")  # the last two come from the `make` that runs these tests
    env = {name: value for name, value in os.environ.items() if name not in ours} | AUTHOR
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return " ".join(done.stdout.split())


def test_the_first_run_compares_both_backends_and_can_be_read_again(clone):
    printed = follow("first-run.md", clone)
    assert printed.count("mooncake against simple:") >= 2 and "simple at small: PUT takes" in printed
    assert len(list(clone.glob("results/runs/*/report.html"))) == len(list(clone.glob("*.parquet"))) == 1


def test_the_review_of_the_practice_repository_names_its_culprit(clone):
    printed = follow("review.md", clone)
    assert re.search(r"Slower: \w{8} “Copy values before sending them” against \w{8} “Release 0.1.11”", printed)
    assert "Culprit: get_data in the storage unit (storage/simple_storage.py:189)" in printed
