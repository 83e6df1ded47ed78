"""Read-only questions to git, through a cached mirror."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

from tqperf.errors import InputError
from tqperf.folders import home

_DEADLINE_S = 600


class Repository:
    def __init__(self, url: str) -> None:
        self.url = str(Path(url).expanduser().resolve()) if Path(url).expanduser().is_dir() else url
        self._mirror = home("git", hashlib.sha256(self.url.encode()).hexdigest()[:20])
        self._fetched = False

    def resolve(self, ref: str) -> str:
        """The commit that `ref` names now. Only a whole commit id is answered without asking the remote."""
        if not (len(ref) == 40 and self._find(ref) == ref):
            self._fetch()
        commit = self._find(ref)
        if commit is None:
            raise InputError(f"{self.url} has no branch, tag or commit '{ref}'.")
        return commit

    def is_branch(self, ref: str) -> bool:
        """Once `ref` has been resolved. A tag of the same name would have won."""
        return ref == "HEAD" or bool(
            self._find(f"refs/heads/{ref.removeprefix('refs/heads/')}") and not self._find(f"refs/tags/{ref}")
        )

    def archive(self, commit: str, folder: str) -> bytes:
        return _git(self._mirror, "archive", "--format=zip", commit, folder)

    def subject(self, commit: str) -> str:
        return _git(self._mirror, "log", "-1", "--format=%s", commit).decode(errors="replace").strip()

    def commits_between(self, good: str, bad: str) -> list[str]:
        """The commits after `good` up to `bad`, oldest first, along first parents."""
        if _git(self._mirror, "merge-base", good, bad).decode().strip() != good or good == bad:
            raise InputError(f"The good commit {good[:10]} must come before the bad commit {bad[:10]}.")
        return _git(self._mirror, "rev-list", "--first-parent", "--reverse", f"{good}..{bad}").decode().split()

    def _find(self, ref: str) -> str | None:
        try:
            return _git(self._mirror, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
        except InputError:
            return None

    def _fetch(self) -> None:
        if self._fetched:
            return
        self._mirror.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self._mirror}.lock", timeout=_DEADLINE_S):
            _git(self._mirror, "init", "--bare", "--quiet")
            # The URL may hold a token, so it is not saved as a remote.
            refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD:refs/remote-head"]
            _git(self._mirror, "fetch", "--quiet", "--prune", "--no-write-fetch-head", "--", self.url, *refs)
            _git(self._mirror, "symbolic-ref", "HEAD", "refs/remote-head")
        self._fetched = True


def working_commit(folder: Path, package: str) -> str | None:
    """The commit of a checkout that tracks the package, with `-dirty` if the package has been edited."""
    root = folder / package if (folder / package).is_dir() else folder
    try:
        _git(root, "ls-files", "--error-unmatch", "__init__.py")
        edited = _git(root, "--no-optional-locks", "status", "--porcelain", "--", ".", ":!*.pyc")
        return _git(root, "rev-parse", "HEAD").decode().strip() + ("-dirty" if edited else "")
    except InputError:
        return None


def working_subject(folder: Path) -> str:
    return _git(folder, "log", "-1", "--format=%s").decode(errors="replace").strip()


def _git(folder: Path, *arguments: str) -> bytes:
    if not shutil.which("git"):
        raise InputError("git is not installed.")
    try:
        return subprocess.run(
            ["git", "-C", str(folder), *arguments],
            check=True,
            capture_output=True,
            stdin=subprocess.DEVNULL,
            timeout=_DEADLINE_S,
            env={**os.environ, "GIT_TERMINAL_PROMPT": "0"},
        ).stdout
    except subprocess.CalledProcessError as error:
        raise InputError(
            f"git {arguments[0]} failed: {' '.join(error.stderr.decode(errors='replace').split())}"
        ) from error
    except subprocess.TimeoutExpired as error:
        raise InputError(f"git {arguments[0]} did not finish in {_DEADLINE_S} s.") from error
