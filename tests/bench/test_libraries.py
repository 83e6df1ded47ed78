"""A side with its own version of a library."""

import shutil
import zipfile
from dataclasses import replace
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.made_reviews import review
from support.suites import measured

from tqperf.cluster.libraries import fetch_library
from tqperf.cluster.sources import unpack
from tqperf.verdicts.assessment import assess

SLOW_FRAMES = """
import time
_send = Socket.send_multipart
def send_slowly(*args, **kwargs):
    time.sleep(0.02)
    return _send(*args, **kwargs)
Socket.send_multipart = send_slowly
"""


def wheel(folder, name, version, fill):
    """`fill` puts the files in the folder that it is given."""
    (info := (root := folder / name) / f"{name}-{version}.dist-info").mkdir(parents=True)
    fill(root)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    (info / "WHEEL").write_text("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    (info / "RECORD").touch()
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for file in filter(Path.is_file, root.rglob("*")):
            archive.write(file, file.relative_to(root))
    return str(path)


def slow_zmq(root):
    installed = Path(find_spec("zmq").origin).parent
    for name in ("zmq", "pyzmq.libs"):
        shutil.copytree(installed.with_name(name), root / name, ignore=shutil.ignore_patterns("__pycache__"))
    with (root / "zmq/asyncio.py").open("a") as file:
        file.write(SLOW_FRAMES)


def program(root):
    (root / "master").touch(0o755)


def test_a_librarys_programs_can_still_be_run_where_it_is_unpacked(tmp_path):
    folder = unpack(fetch_library(wheel(tmp_path, "idle", "1", program)).archive, str(tmp_path / "cache"))
    assert Path(folder, "master").stat().st_mode & 0o100


def test_the_same_code_with_another_library_is_never_cleared_by_its_work():
    run = review(put=None)
    assert {each.basis for each in assess(run).comparisons} == {"work"}
    variants = run.manifest.suite["variants"]
    suite = {"variants": variants | {"b": variants["b"] | {"libraries": ["pyzmq==26.0.0"]}}}
    found = assess(replace(run, manifest=replace(run.manifest, suite=suite))).comparisons
    assert {(each.basis, each.work.doubt) for each in found} == {("time", "the variants' libraries")}


@pytest.mark.system
def test_a_slower_library_is_found_by_time_and_the_environment_stays_as_it_is(tqperf, tmp_path, ray_address):
    before, library = metadata.version("pyzmq"), wheel(tmp_path, "pyzmq", "99", slow_zmq)
    words = [
        "scales=[16x2x256]",
        "rounds=2",
        "soak_s=null",
        "probes=false",
        "variants.simple.config.num_data_storage_units=1",
    ]
    words += ["--new-library", library, "--ray-address", ray_address]
    done = tqperf("ab", "installed", "installed", *words, "--fail-on-regression", "--format", "json")
    assert done.status == 1, done.err
    found = done.json["comparisons"]
    assert {(each["verdict"], each["basis"]) for each in found} == {("slower", "time")}
    assert metadata.version("pyzmq") == before


@pytest.mark.system
def test_a_library_that_nothing_loads_is_refused(tmp_path, ray_address):
    variants = {"simple": {"backend": "SimpleStorage", "libraries": [wheel(tmp_path, "idle", "1", program)]}}
    (error,) = measured(tmp_path, ray_address, variants).run.outcome.errors
    assert "has no effect: the clients load nothing of it" in error
