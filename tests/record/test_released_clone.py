"""What release 0.1.0 left in a clone and on a server still works.

`format-1-clone/` was written by that release and must never be regenerated. Each seat's key is
derived from its name, so the fixture holds no private key.
"""

import hashlib
import shutil
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from council import Council
from council.config_paths import get_council_home, write_private_file
from council.forge import hook
from council.git.repository import Repo
from tests.support.scenario import SEATS, get_reason_codes, run_git

FIXTURE = Path(__file__).parent / "format-1-clone"


@pytest.fixture
def remote(tmp_path):
    path = tmp_path / "remote.git"
    run_git(tmp_path, "clone", "--quiet", "--mirror", FIXTURE / "remote.bundle", path)
    (path / "council").mkdir()
    shutil.copy(FIXTURE / "seen.sqlite", path / "council")
    script = (FIXTURE / "pre-receive").read_text().replace("{python}", sys.executable)
    (path / "hooks" / "pre-receive").write_text(script)
    (path / "hooks" / "pre-receive").chmod(0o755)
    return path


@pytest.fixture
def clone(tmp_path, remote):
    path = tmp_path / "clone"
    run_git(tmp_path, "init", "--quiet", "--initial-branch=empty", path)
    run_git(path, "fetch", "--quiet", FIXTURE / "clone.bundle", "refs/*:refs/*")
    run_git(path, "remote", "add", "origin", remote)
    shutil.copytree(FIXTURE / "outbox", path / ".git" / "council" / "outbox")
    shutil.copytree(FIXTURE / "ballots", get_council_home() / "ballots")
    for seat in SEATS:
        key = Ed25519PrivateKey.from_private_bytes(hashlib.sha256(seat.encode()).digest())
        content = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
        write_private_file(get_council_home() / "keys" / seat, content)
    return path


def test_r10_the_outbox_is_sent_whole_and_the_hook_enforces_its_objection(clone):
    with Council.open(clone, "skeptic") as council:
        result = council.sync()
        assert (len(result.sent), result.drafts) == (4, [])
        assert get_reason_codes(council.gate("contested")) in (
            ["objection"],
            ["objection", "window"],
        )
        assert "+unsent" in council.show("unsent").diff
        assert council.verify(full=True).sound
    pushed = run_git(clone, "push", "origin", "origin/contested:main", check=False)
    assert "skeptic objects" in pushed.stderr


def test_g6_the_hooks_times_still_count(remote):
    repo = Repo(remote)
    update = hook.RefUpdate(
        repo.get_local_tip("main"), repo.get_local_tip("clear"), "refs/heads/main"
    )
    # With no stored time, the window would start at this call and still be open.
    assert hook.list_rejections(repo, [update], datetime(2030, 1, 1, tzinfo=UTC)) == []


def test_v2_the_sealed_ballots_can_be_revealed(clone):
    for seat in SEATS:
        with Council.open(clone, seat) as council:
            council.reveal("ship")
            vote_result = council.close("ship") if seat == SEATS[-1] else None
    assert (vote_result.outcome, vote_result.tally.reject) == ("passed", 1)
