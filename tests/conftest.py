import atexit
import gc
import json
import os
import secrets
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from tqperf.cli.main import invoke

# Ray and Prefect read these when they are imported. Tests use neither the user's cluster nor the user's server.
for inherited in ("RAY_ADDRESS", "PREFECT_API_URL", "PREFECT_PROFILE"):
    os.environ.pop(inherited, None)
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
os.environ["PREFECT_HOME"] = tempfile.mkdtemp(prefix="tqperf-tests-")
os.environ["DO_NOT_TRACK"] = "1"
os.environ["PREFECT_SERVER_ANALYTICS_ENABLED"] = "false"
atexit.register(shutil.rmtree, os.environ["PREFECT_HOME"], ignore_errors=True)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
# Collecting garbage at the default rate slows the large imports.
gc.set_threshold(100_000)


@pytest.fixture(scope="session")
def samples():
    folder = Path(__file__).resolve().parents[2] / "shared" / "samples"
    if not folder.is_dir():
        pytest.skip("the public sample files are not in ../shared/samples")
    return folder


@pytest.fixture(scope="session")
def ray_address():
    """A running Ray that this process has not joined. Its one GPU is only declared."""
    from tqperf.cluster.connection import embedded_ray

    with embedded_ray(cpus=8, resources={"GPU": 1}) as address:
        yield address


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """The URL of a running Prefect server. `on_prefect` points this process and its children at it."""
    from tqperf.flows.hosting.server import temporary_server

    with temporary_server(tmp_path_factory.mktemp("prefect")) as url:
        yield url


@pytest.fixture
def on_prefect(prefect_api, monkeypatch):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", prefect_api)
    with temporary_settings({PREFECT_API_URL: prefect_api}):
        yield prefect_api


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """A running S3 server. `s3` points this process and its children at it."""
    from support.s3 import running_s3

    with running_s3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return s3_server


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """No test touches the user's store or tqperf home."""
    monkeypatch.setenv("TQPERF_RESULTS", str(tmp_path / "results"))
    monkeypatch.setenv("TQPERF_HOME", str(tmp_path / "tqperf-home"))


@pytest.fixture
def store(private_folders):
    from tqperf.results.store import Store

    return Store()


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
