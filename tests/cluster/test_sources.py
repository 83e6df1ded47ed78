import subprocess
import sys
from pathlib import Path

import pytest
from support.scratch import MANAGER, Scratch

from tqperf.cluster.facts import gather
from tqperf.cluster.git import Repository
from tqperf.cluster.sources import fetch, loaded_commit, unpack
from tqperf.errors import InputError
from tqperf.suites.references import split_git_source


def unpacked(source, tmp_path):
    return Path(unpack(fetch(str(source)).archive, str(tmp_path / "cache"))) / "transfer_queue"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("git+https://example.org/tq.git@v1", ("https://example.org/tq.git", "v1")),
        ("git+https://example.org/tq.git", ("https://example.org/tq.git", "HEAD")),
        ("git+ssh://git@example.org/tq.git@fix/get", ("ssh://git@example.org/tq.git", "fix/get")),
        ("git+https://me:secret@example.org/tq", ("https://me:secret@example.org/tq", "HEAD")),
        ("git+git@example.org:team/tq.git@main", ("git@example.org:team/tq.git", "main")),
        ("git+/srv/tq@main~2", ("/srv/tq", "main~2")),
    ],
)
def test_git_sources_split_into_url_and_ref(text, parts):
    assert split_git_source(text) == parts


def test_a_branch_is_followed_and_each_commit_is_cached_apart(tmp_path):
    scratch = Scratch(tmp_path / "repo")
    first = scratch.commit("First")
    before = unpacked(f"git+file://{scratch.folder}@main", tmp_path)
    second = scratch.append(MANAGER, "CHANGED = True").commit("Second")
    after = unpacked(f"git+{scratch.folder}", tmp_path)
    assert [loaded_commit(str(folder / "__init__.py")) for folder in (before, after)] == [first, second]
    assert "CHANGED" in (after / MANAGER).read_text() and "CHANGED" not in (before / MANAGER).read_text()
    assert unpacked(f"git+{scratch.folder}@{first}", tmp_path) == before
    with pytest.raises(InputError, match="no branch, tag or commit 'nope'"):
        fetch(f"git+{scratch.folder}@nope")
    with pytest.raises(InputError, match="must come before"):
        repository = Repository(str(scratch.folder))
        repository.commits_between(repository.resolve(second), repository.resolve(first))


def test_an_edited_folder_is_not_taken_for_its_commit(tmp_path):
    scratch = Scratch(tmp_path / "repo")
    commit = scratch.commit("First")
    assert loaded_commit(str(unpacked(scratch.folder, tmp_path) / "__init__.py")) == commit
    scratch.append(MANAGER, "CHANGED = True")
    assert loaded_commit(str(unpacked(scratch.package, tmp_path) / "__init__.py")) == f"{commit}-dirty"


def test_a_folder_without_the_package_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no transfer_queue package"):
        fetch(str(tmp_path))


def test_content_is_that_of_the_package_wherever_it_lies_and_whatever_its_commit(tmp_path):
    scratch, installed = Scratch(tmp_path / "repo"), gather({})["contents"]["transferqueue"]
    first = scratch.commit("Start")
    (scratch.folder / "README.md").write_text("Words")
    second = scratch.commit("Describe it")
    same = [scratch.folder, *(f"git+{scratch.folder}@{commit}" for commit in (first, second))]
    assert {fetch(str(source)).content for source in same} == {installed}
    scratch.append("config.yaml", "# edited")
    assert fetch(str(scratch.folder)).content != installed


def test_a_library_that_is_edited_in_place_has_other_content(tmp_path, monkeypatch):
    (package := tmp_path / "nixl").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    seen = set()
    for text in ("LIMIT = 1", "LIMIT = 2"):
        (package / "__init__.py").write_text(text)
        seen.add(gather({})["contents"]["nixl"])
    assert len(seen) == 2


def test_what_a_killed_run_had_begun_to_unpack_is_removed(tmp_path):
    source, cache = fetch(str(Scratch(tmp_path / "copy").folder)), tmp_path / "cache"
    dying = "import os, sys, tqperf.cluster.sources as sources; sources.compileall.compile_dir = lambda *_, **__: "
    dying += "os._exit(0); sources.unpack(sys.stdin.buffer.read(), sys.argv[1])"
    subprocess.run([sys.executable, "-c", dying, cache], input=source.archive, check=True, timeout=60)
    assert any(cache.glob("*/transfer_queue"))
    folder = Path(unpack(source.archive, str(cache)))
    assert [path for path in cache.iterdir() if path.is_dir()] == [folder]
