"""Signing through git's `gpg.ssh.program`, with a private key that only the program can find."""

from pathlib import Path

import pytest

from council import Council
from tests.support.record import expect_error
from tests.support.scenario import run_git


def install_program(team, script):
    program = team.root / "password manager"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    run_git(team.path, "config", "gpg.ssh.program", program)


@pytest.fixture
def public_key(team):
    """The owner's public key. Its private key has moved to where only the program looks."""
    vault = team.owner_key.rename(team.root / "vault")
    check = '[ "$1 $2 $3 $4 $5" = "-Y sign -n git -f" ] && grep -q ^ssh-ed25519 "$6"'
    install_program(team, f'{check} && exec ssh-keygen -q -Y sign -n git -f {vault} "$7"')
    return Path(f"{team.owner_key}.pub").read_text().strip()


def test_the_program_signs_for_gits_signing_key(team, public_key):
    run_git(team.path, "config", "user.signingkey", public_key)
    entry = team.open_council("owner", key=None, interactive=True).observe("Hello.")
    assert team.builder.show(entry.id).entry.author == "owner"


def test_the_program_signs_genesis(team, public_key, tmp_path):
    run_git(tmp_path, "init", "--quiet", "--initial-branch=main", "new")
    path = tmp_path / "new"
    run_git(path, "commit", "--quiet", "--allow-empty", "--message=Start")
    run_git(path, "config", "gpg.ssh.program", team.root / "password manager")
    Council.init(path, overseer={"owner": f"{team.owner_key}.pub"}, seat=["solo"])
    assert team.open_council(None, path).count_entries() == 1


def test_a_seats_key_file_never_goes_to_the_program(team):
    install_program(team, "exit 1")
    assert team.builder.observe("Hello.").commit


@pytest.mark.parametrize("script", ["echo locked >&2; exit 1", "exit 0", None])
def test_a_program_that_gives_no_signature_records_nothing(team, public_key, script):
    install_program(team, script)
    if script is None:
        run_git(team.path, "config", "gpg.ssh.program", team.root / "absent")
    with expect_error("not-signed" if script else "no-program", advice="gpg.ssh.program"):
        team.open_council("owner", key=public_key).observe("Hello.")
    assert team.builder.count_entries() == 1
