"""The examples that users copy: the GitHub job, and the commands that move a bucket into Compose."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support.interface import TESTS

from tqperf.results.store import Store

ROOT = Path(__file__).resolve().parents[2]


def test_the_github_job_needs_nothing_that_a_forks_pull_request_lacks():
    (text,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "review.md").read_text(), re.DOTALL)
    (job,) = yaml.safe_load(text)["jobs"].values()
    assert not re.search(r"\b(vars|secrets)\.", text)
    assert job["steps"][0]["with"].keys() == {"repository", "ref"}


@pytest.mark.system
def test_a_store_that_is_moved_into_the_bucket_of_compose_arrives_whole(s3, tmp_path):
    def run(line):
        subprocess.run([sys.executable, *shlex.split(line)[1:]], cwd=tmp_path, check=True, timeout=120)

    def contents(folder):
        return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}

    setup = yaml.safe_load((ROOT / "infra" / "compose.yaml").read_text())["services"]["setup"]
    download, upload = re.findall(r"^python -c .*", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)
    old, moved = TESTS / "fixtures" / "store-format-1-history", tmp_path / "moved"
    shutil.copytree(old, moved)
    run(setup["command"][-1].splitlines()[0])
    run(upload)
    assert Store("s3://tqperf").run_ids() == Store(old).run_ids()
    shutil.rmtree(moved)
    run(download)
    assert contents(moved) == contents(old)
