"""Wrappers for git, gpg and ssh-keygen, the references for Council's keys and signatures."""

import subprocess

PAYLOAD = b"tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904\n" + (
    b"author builder <builder@example.com> 1700000000 +0000\n"
    b"committer builder <builder@example.com> 1700000000 +0000\n\nAn entry\n"
)
SSH_KEY_TYPES = ["ed25519", "rsa -b 2048", "ecdsa -b 256", "ecdsa -b 384", "ecdsa -b 521"]


def run_command(*command, stdin=b"", check=True):
    process = subprocess.run([str(part) for part in command], input=stdin, capture_output=True)
    assert not check or process.returncode == 0, process.stderr
    return process


def create_ssh_key(path, kind="ed25519", passphrase=""):
    run_command(
        "ssh-keygen", "-q", "-t", *kind.split(), "-N", passphrase, "-C", "a comment", "-f", path
    )
    return path


def sign_with_ssh_keygen(key, *options, namespace="git"):
    command = ["ssh-keygen", "-Y", "sign", "-n", namespace, "-f", key, *options]
    return run_command(*command, stdin=PAYLOAD).stdout


def run_gpg(*arguments, passphrase="", **options):
    unattended = ["--batch", "--pinentry-mode=loopback", "--passphrase", passphrase]
    return run_command("gpg", *unattended, *arguments, **options).stdout


def create_gpg_key(
    name="builder", kind="ed25519", usage="sign", expiry="never", clock_options=(), passphrase=""
):
    run_gpg(
        *clock_options, "--quick-generate-key", name, kind, usage, expiry, passphrase=passphrase
    )
    return list_gpg_fingerprints(name)[0]


def list_gpg_fingerprints(name):
    lines = run_gpg("--with-colons", "--list-keys", name).decode().splitlines()
    return [line.split(":")[9] for line in lines if line.startswith("fpr:")]


def export_gpg_keys(*names):
    return run_gpg("--armor", "--export", *names).decode()


def sign_with_gpg(name, *options):
    return run_gpg(*options, "--armor", "--detach-sign", "--local-user", name, stdin=PAYLOAD)


def build_clock_options(day):
    """Return the gpg options that set its clock to noon on `day`, given as YYYYMMDD."""
    return (f"--faked-system-time={day}T120000!",)


def is_accepted_by_git(directory, signature, ssh_public=""):
    """Return whether `git verify-commit` accepts `PAYLOAD` with `signature`."""
    repo, allowed_signers = directory / "stock.git", directory / "allowed_signers"
    if not repo.exists():
        run_command("git", "init", "--bare", repo)
    allowed_signers.write_text(f"builder {ssh_public}\n")
    header = b"\ngpgsig " + signature.rstrip(b"\n").replace(b"\n", b"\n ") + b"\n\n"
    commit = PAYLOAD.replace(b"\n\n", header)
    git = ["git", "-C", repo, "-c", f"gpg.ssh.allowedSignersFile={allowed_signers}"]
    commit_id = run_command(
        *git, "hash-object", "-t", "commit", "-w", "--stdin", stdin=commit
    ).stdout
    return (
        run_command(*git, "verify-commit", commit_id.decode().strip(), check=False).returncode == 0
    )
