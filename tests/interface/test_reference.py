"""The generated reference leaves out nothing that a release has promised."""

import re

import pytest
import yaml
from support.interface import TESTS

REFERENCE = TESTS.parent / "docs" / "reference"


def promised(name):
    return [yaml.safe_load(path.read_text()) for path in (TESTS / "interface" / "released").rglob(name)]


def test_every_python_name_is_there():
    names = {name.replace(":", ".") for release in promised("python.yaml") for name in release["parameters"]}
    assert names - set(re.findall(r"### `(.*)`", (REFERENCE / "python.md").read_text())) == set()


@pytest.mark.parametrize("kind", ["suite keys", "variant keys"])
def test_every_key_of_a_suite_has_a_meaning(kind):
    keys = {key for release in promised("python.yaml") for key in release[kind]}
    assert keys - set(re.findall(r"(?m)^\| `(\w+)` \|.*\| \S.*\. \|$", (REFERENCE / "suites.md").read_text())) == set()
