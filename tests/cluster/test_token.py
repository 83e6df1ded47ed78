import resource
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tqperf.cluster.connection import _token_setting
from tqperf.errors import PreflightError


@pytest.fixture
def token(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    monkeypatch.delenv("RAY_AUTH_TOKEN_PATH", raising=False)
    return tmp_path / ".ray" / "auth_token"


def test_a_write_that_fails_leaves_no_token(token):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))  # as a full disk, which allows empty files
    try:
        with pytest.raises(PreflightError, match="Ray needs that token"):
            _token_setting()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(token.parent.iterdir()) == []


def test_an_empty_token_is_replaced_and_a_whole_one_kept(token):
    token.parent.mkdir()
    token.touch()
    assert _token_setting() == {"RAY_AUTH_TOKEN_PATH": str(token)}
    made = token.read_text()
    _token_setting()
    assert (len(made), token.read_text(), token.stat().st_mode & 0o777) == (64, made, 0o600)


def test_no_ray_without_token_authentication_can_be_installed():
    project = tomllib.loads((Path(__file__).resolve().parents[2] / "pyproject.toml").read_text())["project"]
    (ray,) = [each for each in map(Requirement, project["dependencies"]) if each.name == "ray"]
    assert "2.51.9" not in ray.specifier
