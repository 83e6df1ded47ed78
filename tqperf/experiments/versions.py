"""Compares two versions of TransferQueue.

A version is a release, a folder, `git+URL@REF` or `installed`. With `--repo`, anything else that does not begin with
`/`, `.` or `~` is a branch, tag or commit of that repository. The run needs no Prefect, is stored with the kind `ab`,
and has the JSON of any run.
"""

import os
from collections.abc import Sequence

from tqperf.bench.job import Job
from tqperf.errors import InputError
from tqperf.suites.references import RELEASE, two_versions
from tqperf.suites.schema import INSTALLED, Suite
from tqperf.verdicts.assessment import Assessment


def ab_job(
    base: str,
    new: str,
    suite: Suite,
    repo: str | None = None,
    results: str | None = None,
    ray_address: str | None = None,
    base_libraries: Sequence[str] = (),
    new_libraries: Sequence[str] = (),
) -> Job:
    sides = two_versions(suite, _source(base, repo), _source(new, repo), base_libraries, new_libraries)
    return Job(sides, results, ray_address, "ab")


def ab(
    base: str,
    new: str,
    suite: Suite,
    repo: str | None = None,
    results: str | None = None,
    ray_address: str | None = None,
    base_libraries: Sequence[str] = (),
    new_libraries: Sequence[str] = (),
) -> Assessment:
    """Measure and store a run of kind `ab`, which the history leaves out. A failed side shows in `run.outcome`."""
    with ab_job(base, new, suite, repo, results, ray_address, base_libraries, new_libraries) as job:
        job.run()
    return job.assessment


def _source(version: str, repo: str | None) -> str:
    """With a repository, whatever is not plainly a path or a URL is a ref of it, even if a folder has that name."""
    if version == INSTALLED or version.startswith("git+"):
        return version
    if repo and version and not version.startswith(("/", ".", "~")):
        return f"git+{repo.removeprefix('git+')}@{version}"
    if os.path.isdir(folder := os.path.expanduser(version)):
        return os.path.abspath(folder)
    if RELEASE.fullmatch(version):
        return version
    raise InputError(
        f"'{version:.300}' is not a release (0.1.9), an existing folder, git+URL@REF or `{INSTALLED}`. "
        "For a branch, tag or commit, name its repository with --repo."
    )
