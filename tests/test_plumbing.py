"""The stand-ins for standard modules that are slow to import give those modules' answers."""

import hashlib
import os
import shutil

import pytest

from proctor.support import digests
from proctor.support.paths import remove_tree, which


@pytest.mark.parametrize("size", [0, 100, digests.LONG])
def test_a_digest_is_that_of_hashlib(size):
    assert digests.sha256(b"x" * size) == hashlib.sha256(b"x" * size).hexdigest()


@pytest.mark.parametrize("path", [None, "", ":", "a:b", "b:a", "c:b", "missing"])
@pytest.mark.parametrize("name", ["tool", "./tool", "a/tool", "b/tool", "c/tool", "sh", ""])
def test_a_program_is_found_as_by_shutil(tmp_path, monkeypatch, name, path):
    monkeypatch.chdir(tmp_path)
    for folder in "a", "b", "c/tool":
        os.makedirs(folder)
    for file, mode in ("tool", 0o755), ("a/tool", 0o644), ("b/tool", 0o755):
        (tmp_path / file).touch(mode)
    assert which(name, path) == shutil.which(name, path=path)


def test_removing_a_tree_follows_no_link(tmp_path):
    kept, tree = tmp_path / "kept", tmp_path / "tree"
    for folder in kept, tree / "inner":
        folder.mkdir(parents=True)
        (folder / "file").touch()
    (tree / "inner" / "link").symlink_to(kept)
    (tree / "broken").symlink_to("nowhere")
    os.mkfifo(tree / "pipe")
    (tmp_path / "link").symlink_to(kept)
    for path in tree, tmp_path / "link", tmp_path / "missing":
        remove_tree(path)
    assert sorted(os.listdir(tmp_path)) == ["kept", "link"]
    assert os.listdir(kept) == ["file"]
