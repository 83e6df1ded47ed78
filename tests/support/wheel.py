"""Installs tqperf outside the checkout, without the network."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_OFFLINE = ("--no-build-isolation", "--no-deps", "--no-index", "--quiet", "--disable-pip-version-check")


def copy_sources(folder):
    """What a build reads. Building in a copy keeps stale files in the checkout's build/ out of the wheel."""
    for name in ("tqperf", "flows", "tasks"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


def build_wheel(folder):
    source = copy_sources(folder / "source")
    subprocess.run([sys.executable, "-m", "pip", "wheel", *_OFFLINE, "--wheel-dir", folder, source], check=True)
    shutil.rmtree(source)
    return next(folder.glob("tqperf-*.whl"))


def install(requirement, folder):
    """Make a virtual environment with `requirement` (a wheel or a git URL), and return its bin folder.

    The dependencies are this interpreter's. A path in a .pth file is not searched for further .pth files, so the
    editable install of the checkout stays out of reach.
    """
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = folder / "bin" / "python"
    subprocess.run(
        [python, "-m", "pip", "install", *_OFFLINE, "--ignore-installed", requirement], check=True, cwd=folder
    )
    where = [python, "-c", "import tqperf.flows; print(tqperf.flows.__file__)"]
    assert subprocess.check_output(where, cwd=folder, text=True).startswith(str(packages))
    return folder / "bin"
