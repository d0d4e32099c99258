"""A failed write leaves a user's file, or a repository's hook, as it was."""

import errno
import os
import resource
import stat
from contextlib import contextmanager

import pytest

from council import Council
from council.agent_config.install import install_agent_config
from council.config_paths import write_private_file
from council.errors import Unfinished
from council.files import replace_file
from tests.support.scenario import run_git

USER_HOOK = b"#!/bin/sh\nexit 0\n"


@contextmanager
def limit_file_size(size):
    """Make the kernel fail any write past `size` bytes, as a full disk would."""
    original = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, original[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original)


def read_directory(directory):
    return {
        path.name: (path.read_bytes(), path.lstat().st_mode)
        for path in directory.iterdir()
        if path.is_file()
    }


@pytest.fixture
def hook(tmp_path):
    run_git(tmp_path, "init", "--quiet", "--bare", "remote.git")
    (tmp_path / "remote.git/hooks").mkdir(exist_ok=True)
    return tmp_path / "remote.git/hooks/pre-receive"


def test_replace_file_keeps_the_mode_and_the_symlink(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_bytes(b"old")
    target.chmod(0o751)
    link.symlink_to("target")
    replace_file(link, b"new\r\n")
    assert link.is_symlink()
    assert read_directory(tmp_path).keys() == {"target", "link"}
    assert read_directory(tmp_path)["target"] == (b"new\r\n", stat.S_IFREG | 0o751)


def test_a_new_file_gets_the_default_mode(tmp_path):
    (tmp_path / "expected").touch()
    replace_file(tmp_path / "directory/new", b"new")
    assert (tmp_path / "directory/new").stat().st_mode == (tmp_path / "expected").stat().st_mode


def test_a_failed_fsync_leaves_the_old_file_and_no_temporary_file(tmp_path, monkeypatch):
    def fail_fsync(descriptor):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    (tmp_path / "file").write_bytes(b"old")
    expected = read_directory(tmp_path)
    monkeypatch.setattr(os, "fsync", fail_fsync)
    with pytest.raises(Unfinished, match="file cannot be written, and is unchanged: Input/output"):
        replace_file(tmp_path / "file", b"new")
    assert read_directory(tmp_path) == expected


def test_a_private_file_and_its_directories_are_owner_only(tmp_path):
    write_private_file(tmp_path / "keys/key", b"secret")
    assert read_directory(tmp_path / "keys") == {"key": (b"secret", stat.S_IFREG | 0o600)}
    assert stat.S_IMODE((tmp_path / "keys").stat().st_mode) == 0o700


def test_a_private_file_is_replaced_only_on_request(tmp_path):
    write_private_file(tmp_path / "key", b"old")
    expected = read_directory(tmp_path)
    with pytest.raises(FileExistsError):
        write_private_file(tmp_path / "key", b"new")
    assert read_directory(tmp_path) == expected
    write_private_file(tmp_path / "key", b"new", replace=True)
    assert (tmp_path / "key").read_bytes() == b"new"


def test_a_failed_agents_install_does_not_truncate_agents_md(tmp_path):
    (tmp_path / "AGENTS.md").write_text("Our rules.\n" * 50)
    expected = read_directory(tmp_path)
    with pytest.raises(Unfinished, match=r"AGENTS\.md"), limit_file_size(100):
        install_agent_config(tmp_path)
    assert read_directory(tmp_path) == expected


@pytest.mark.parametrize("content", [b"One\r\nTwo\nThree\n", b"One\rTwo\r", b"One\r\nTwo"])
def test_agents_install_keeps_each_line_ending(tmp_path, content):
    (tmp_path / "AGENTS.md").write_bytes(content)
    install_agent_config(tmp_path)
    updated = (tmp_path / "AGENTS.md").read_bytes()
    assert updated.startswith(content) and b"council:end" in updated


@pytest.mark.parametrize("existing", ["none", "council", "file", "symlink"])
def test_a_failed_hook_install_leaves_the_existing_hook(hook, existing):
    if existing == "council":
        Council.hook_install(hook.parent.parent)
    elif existing != "none":
        if existing == "symlink":
            hook.symlink_to("shared")
        hook.write_bytes(USER_HOOK)
        hook.chmod(0o755)
    expected = read_directory(hook.parent)
    with pytest.raises(Unfinished, match="pre-receive"), limit_file_size(100):
        Council.hook_install(hook.parent.parent)
    assert read_directory(hook.parent) == expected


def test_hook_install_does_not_write_through_a_users_symlink(hook):
    hook.symlink_to("shared")
    hook.write_bytes(USER_HOOK)
    Council.hook_install(hook.parent.parent)
    backup = hook.with_name("pre-receive.before-council")
    assert backup.is_symlink() and backup.read_bytes() == USER_HOOK
    assert b"council.forge.hook" in hook.read_bytes() and os.access(hook, os.X_OK)


def test_hook_install_resumes_after_an_interruption(hook):
    backup = hook.with_name("pre-receive.before-council")
    for path in (hook, backup):
        path.write_bytes(USER_HOOK)
    Council.hook_install(hook.parent.parent)
    assert backup.read_bytes() == USER_HOOK and b"council.forge.hook" in hook.read_bytes()
