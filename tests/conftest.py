import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from tqperf.cli.main import invoke

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def samples():
    folder = Path(__file__).resolve().parents[2] / "shared" / "samples"
    if not folder.is_dir():
        pytest.skip("the public sample files are not in ../shared/samples")
    return folder


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """No test touches the user's store or tqperf home."""
    monkeypatch.setenv("TQPERF_RESULTS", str(tmp_path / "results"))
    monkeypatch.setenv("TQPERF_HOME", str(tmp_path / "tqperf-home"))


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def tqperf(capsys):
    """Runs a command line in this process."""

    def call(*arguments):
        capsys.readouterr()
        status = invoke([str(argument) for argument in arguments])
        return Finished(status, *capsys.readouterr())

    return call
