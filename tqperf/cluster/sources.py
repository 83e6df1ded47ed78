"""The TransferQueue under test: a release, a folder or a git commit, kept apart from the installed one.

A variant's `transferqueue` is one of these:

- `installed`: The one in tqperf's environment, which is the default.
- `0.1.9`: That release, fetched once with pip.
- `../TransferQueue`: A checkout, or the package's folder, as it is when the run starts. In a file the path is relative
  to the file.
- `git+URL@REF`: That commit. A branch is fetched again in every run, so a nightly follows it.

The `transfer_queue` package alone is cached below `TQPERF_HOME` (default `~/.tqperf`), copied to every node, and put
first on the path of the clients, the controller and the storage units. Each of them reports what it loaded; the version
and commit are stored, and a difference between them fails the variant. A folder with uncommitted edits is stored as
`COMMIT-dirty`. Dependencies are not installed, so that TransferQueue is the only thing that varies.
"""

import compileall
import hashlib
import io
import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata, util
from pathlib import Path

from filelock import FileLock

from tqperf.cluster.facts import content_digest
from tqperf.cluster.git import Repository, working_commit, working_subject
from tqperf.errors import InputError, PreflightError
from tqperf.folders import home
from tqperf.results.files import write_file
from tqperf.suites.references import RELEASE, split_git_source
from tqperf.suites.schema import INSTALLED

PACKAGE = "transfer_queue"
_ORIGIN = "tqperf-origin.json"
_INSTALL_DEADLINE_S = 600
_EXECUTABLE = 0o111


@dataclass(frozen=True)
class Source:
    """`archive` is a zip file of the package; None stands for the installed one."""

    archive: bytes | None = None
    commit: str | None = None
    subject: str | None = None  # the commit's

    @cached_property
    def digest(self) -> str:
        """Tells one content from another. The installed package is told by its version and commit."""
        return hashlib.sha256(self.archive).hexdigest()[:20] if self.archive else INSTALLED

    @property
    def content(self) -> str | None:
        """The package's digest, which its commit has no part in. A survey takes that of the installed one."""
        if self.archive is None:
            return None
        with zipfile.ZipFile(io.BytesIO(self.archive)) as opened:
            names = (name for name in opened.namelist() if name != _ORIGIN and not name.endswith("/"))
            return content_digest((name.removeprefix(f"{PACKAGE}/"), opened.read(name)) for name in names)

    def default_config(self) -> str | None:
        """The text of the package's config.yaml, if it can be read from here."""
        if self.archive is not None:
            path = zipfile.Path(io.BytesIO(self.archive), f"{PACKAGE}/config.yaml")
            return path.read_text() if path.exists() else None
        spec = util.find_spec(PACKAGE)
        return Path(spec.origin).with_name("config.yaml").read_text() if spec and spec.origin else None


def fetch(requested: str | None) -> Source:
    if not requested or requested == INSTALLED:
        return Source()
    if requested.startswith("git+"):
        url, ref = split_git_source(requested)
        repository = Repository(url)
        commit = repository.resolve(ref)
        return Source(_with_origin(repository.archive(commit, PACKAGE), commit), commit, repository.subject(commit))
    folder = Path(requested).expanduser()
    if folder.is_dir():
        head = working_commit(folder, PACKAGE)
        return Source(_with_origin(_zipped(folder), head), head, head and working_subject(folder))
    if release := RELEASE.fullmatch(requested):
        return Source(installed_archive(f"transferqueue=={release[1]}", _zipped, home("releases", f"{release[1]}.zip")))
    raise InputError(f"transferqueue '{requested}' is not a release (0.1.9), an existing folder or git+URL@REF.")


def unpack(archive: bytes, cache: str) -> str:
    """Runs on each node. Returns the folder to put on PYTHONPATH, which is named for its content."""
    folder = Path(cache, Source(archive).digest)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock", timeout=_INSTALL_DEADLINE_S):
        if not folder.exists():
            with _draft_of(folder) as draft:
                with zipfile.ZipFile(io.BytesIO(archive)) as opened:
                    for entry in opened.infolist():
                        file = Path(opened.extract(entry, draft))
                        file.chmod(file.stat().st_mode | entry.external_attr >> 16 & _EXECUTABLE)
                compileall.compile_dir(draft, ddir=folder, quiet=2)
                Path(draft).rename(folder)
    return str(folder)


def loaded_commit(package_file: str) -> str | None:
    """The commit of the package that a process has imported, where that is known."""
    root = Path(package_file).parents[1]
    if (root / _ORIGIN).exists():
        commit: str | None = json.loads((root / _ORIGIN).read_text())["commit"]
        return commit
    for distribution in metadata.distributions(name="transferqueue", path=[str(root)]):
        if vcs := json.loads(distribution.read_text("direct_url.json") or "{}").get("vcs_info"):
            return str(vcs["commit_id"])
    return working_commit(root, PACKAGE)


def installed_archive(requirement: str, pack: Callable[[Path], bytes], cached: Path) -> bytes:
    """What `pack` makes of a folder into which pip has installed it alone. `cached` keeps that for later runs."""
    cached.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{cached}.lock", timeout=_INSTALL_DEADLINE_S), _draft_of(cached) as target:
        if not cached.exists():
            command = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", target]
            try:
                subprocess.run(
                    [*command, "--", requirement],
                    check=True,
                    capture_output=True,
                    text=True,
                    timeout=_INSTALL_DEADLINE_S,
                )
            except subprocess.SubprocessError as error:
                reason = " ".join(str(getattr(error, "stderr", None) or error).strip().splitlines()[-2:])
                raise PreflightError(f"pip could not install {requirement}: {reason}") from error
            write_file(cached, pack(Path(target)))
        return cached.read_bytes()


def _draft_of(path: Path) -> tempfile.TemporaryDirectory[str]:
    """For whoever holds the lock of `path`, so that any other draft is that of a run that was killed."""
    prefix = f"{path.name}.draft-"
    for left in path.parent.glob(f"{prefix}*"):
        shutil.rmtree(left, ignore_errors=True)
    return tempfile.TemporaryDirectory(prefix=prefix, dir=path.parent)


def _zipped(folder: Path) -> bytes:
    package = folder if (folder / "interface.py").exists() else folder / PACKAGE
    if not (package / "__init__.py").exists():
        raise InputError(f"The folder {folder} holds no {PACKAGE} package.")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file in sorted(package.rglob("*")):
            if file.is_file() and "__pycache__" not in file.relative_to(package).parts:
                # A ZipInfo has a fixed date, so equal content gives an equal archive.
                archive.writestr(zipfile.ZipInfo(f"{PACKAGE}/{file.relative_to(package)}"), file.read_bytes())
    return buffer.getvalue()


def _with_origin(archive: bytes, commit: str | None) -> bytes:
    buffer = io.BytesIO(archive)
    with zipfile.ZipFile(buffer, "a") as opened:
        opened.writestr(zipfile.ZipInfo(_ORIGIN), json.dumps({"commit": commit}))
    return buffer.getvalue()
